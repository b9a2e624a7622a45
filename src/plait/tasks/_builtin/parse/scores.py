"""The measures of the CoNLL 2018 shared task (Zeman et al. 2018). Each is an F1, since the words may differ."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from plait._training.metric import Scores
from plait.formats import Sentence, Word
from plait.formats._words import composed

MEASURES = {  # Each with the columns that a model must have learnt for it to mean something.
    "tokens": set(), "sentences": set(), "words": set(),
    "upos": {"upos"}, "xpos": {"xpos"}, "ufeats": {"feats"}, "alltags": {"upos"}, "lemmas": {"lemma"},
    "uas": {"head"}, "las": {"head", "deprel"}, "clas": {"head", "deprel"},
    "mlas": {"head", "deprel", "upos"}, "blex": {"head", "deprel", "lemma"},
}  # fmt: skip

_CONTENT_RELATIONS = {
    "acl", "advcl", "advmod", "amod", "appos", "ccomp", "compound", "conj", "csubj", "dep", "discourse", "dislocated",
    "expl", "fixed", "flat", "goeswith", "iobj", "list", "nmod", "nsubj", "nummod", "obj", "obl", "orphan", "parataxis",
    "reparandum", "root", "vocative", "xcomp",
}  # fmt: skip
_FUNCTION_RELATIONS = {"aux", "case", "cc", "clf", "cop", "det", "mark"}
_UNIVERSAL_FEATURES = {
    "Abbr", "Animacy", "Aspect", "Case", "Definite", "Degree", "Evident", "Foreign", "Gender", "Mood", "NumType",
    "Number", "Person", "Polarity", "Polite", "Poss", "PronType", "Reflex", "Tense", "VerbForm", "Voice",
}  # fmt: skip
_COUNTED = {"tokens": "tokens", "sentences": "sentences", "clas": "content", "mlas": "content", "blex": "content"}
_ROOT, _NOWHERE = -1, -2

Span = tuple[int, int]  # In the text without its spaces.


@dataclass(slots=True)
class _Placed:
    """A word, with its place in the text. Other words are named by their index in the whole text."""

    word: Word
    span: Span  # That of its token.
    in_multiword: bool
    head: int
    relation: str  # Without its subtype.
    function_words: list[int] = field(default_factory=list)

    @property
    def morphology(self) -> tuple[str, list[str]]:
        return composed(self.word.upos), _universal(self.word.feats)


class _Text:
    def __init__(self, sentences: Iterable[Sentence]) -> None:
        self.words: list[_Placed] = []
        self.spans: dict[str, set[Span]] = {"tokens": set(), "sentences": set()}
        end = 0
        for sentence in sentences:
            first, sentence_start = len(self.words), end
            for token in sentence.tokens:
                span = end, (end := end + len("".join(token.form.split())))
                self.spans["tokens"].add(span)
                for word in token.words:
                    head = _NOWHERE if word.head is None else first + word.head - 1 if word.head else _ROOT
                    relation = composed(word.deprel).partition(":")[0]
                    self.words.append(_Placed(word, span, len(token.words) > 1, head, relation))
            self.spans["sentences"].add((sentence_start, end))
        for index, placed in enumerate(self.words):
            if placed.relation in _FUNCTION_RELATIONS and placed.head >= 0:
                self.words[placed.head].function_words.append(index)


def counts_of(gold_sentences: Iterable[Sentence], system_sentences: Iterable[Sentence]) -> Counter[str]:
    """What is right by each measure, and how many there are of all things, gold's and the system's together.

    The two must spell the same text.
    """
    gold, system, counts = _Text(gold_sentences), _Text(system_sentences), Counter[str]()
    for name in "tokens", "sentences":
        counts[name] = len(gold.spans[name] & system.spans[name])
        counts[f"all {name}"] = len(gold.spans[name]) + len(system.spans[name])
    counts["all words"] = len(gold.words) + len(system.words)
    counts["all content"] = sum(word.relation in _CONTENT_RELATIONS for word in gold.words + system.words)
    in_gold = dict(_align(gold.words, system.words))
    names = {**in_gold, _ROOT: _ROOT}
    for s, g in in_gold.items():
        counts.update(_right_measures(gold.words, system.words, g, s, names))
    return counts


def scores_of(counts: Counter[str], names: Iterable[str]) -> Scores:
    return {name: 200 * counts[name] / (counts[f"all {_COUNTED.get(name, 'words')}"] or 1) for name in names}


def _right_measures(gold: list[_Placed], system: list[_Placed], g: int, s: int, in_gold: dict[int, int]) -> list[str]:
    """The measures by which system word `s`, which is gold word `g`, is right."""
    wanted, found = gold[g], system[s]
    upos, ufeats = (a == b for a, b in zip(wanted.morphology, found.morphology, strict=True))
    xpos = composed(wanted.word.xpos) == composed(found.word.xpos)
    lemma = composed(wanted.word.lemma) in ("_", composed(found.word.lemma))
    uas = wanted.head == in_gold.get(found.head)
    las = uas and wanted.relation == found.relation
    clas = las and wanted.relation in _CONTENT_RELATIONS
    mlas = (clas and upos and ufeats) and (
        [(i, gold[i].relation, gold[i].morphology) for i in wanted.function_words]
        == [(in_gold.get(i), system[i].relation, system[i].morphology) for i in found.function_words]
    )
    is_right = {
        "words": True, "upos": upos, "xpos": xpos, "ufeats": ufeats, "alltags": upos and xpos and ufeats,
        "lemmas": lemma, "uas": uas, "las": las, "clas": clas, "mlas": mlas, "blex": clas and lemma,
    }  # fmt: skip
    return [name for name, right in is_right.items() if right]


@functools.lru_cache(4096)
def _universal(feats: str) -> list[str]:
    return sorted(feature for feature in feats.split("|") if feature.partition("=")[0] in _UNIVERSAL_FEATURES)


def _align(gold: list[_Placed], system: list[_Placed]) -> Iterator[tuple[int, int]]:
    """Pairs of a system word and its gold word: by their spans or, around multiword tokens, by their forms."""
    g = s = 0
    while g < len(gold) and s < len(system):
        if gold[g].in_multiword or system[s].in_multiword:
            in_gold, in_system = _multiword_stretch(gold, system, g, s)
            forms = [_form(gold[i]) for i in in_gold], [_form(system[i]) for i in in_system]
            yield from ((in_system[j], in_gold[i]) for i, j in _common_subsequence(*forms))
            g, s = in_gold.stop, in_system.stop
        elif gold[g].span == system[s].span:
            yield s, g
            g, s = g + 1, s + 1
        elif gold[g].span[0] <= system[s].span[0]:
            g += 1
        else:
            s += 1


def _form(placed: _Placed) -> str:
    return (placed.word.form if placed.in_multiword else "".join(placed.word.form.split())).lower()


def _multiword_stretch(gold: list[_Placed], system: list[_Placed], g: int, s: int) -> tuple[range, range]:
    """The words of each side in the stretch of text that overlapping multiword tokens cover."""
    start, end = gold[g].span if gold[g].in_multiword else system[s].span
    g += not gold[g].in_multiword and gold[g].span[0] < start
    s += not system[s].in_multiword and system[s].span[0] < start
    first_g, first_s = g, s

    def inside(words: list[_Placed], i: int) -> bool:
        return i < len(words) and (words[i].span[0] < end if words[i].in_multiword else words[i].span[1] <= end)

    while inside(gold, g) or inside(system, s):
        if s == len(system) or (g < len(gold) and gold[g].span[0] <= system[s].span[0]):
            taken, g = gold[g], g + 1
        else:
            taken, s = system[s], s + 1
        if taken.in_multiword:
            end = max(end, taken.span[1])
    return range(first_g, g), range(first_s, s)


def _common_subsequence(a: Sequence[str], b: Sequence[str]) -> Iterator[tuple[int, int]]:
    longest = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]  # For a[i:] and b[j:].
    for i in reversed(range(len(a))):
        for j in reversed(range(len(b))):
            longest[i][j] = longest[i + 1][j + 1] + 1 if a[i] == b[j] else max(longest[i + 1][j], longest[i][j + 1])
    i = j = 0
    while i < len(a) and j < len(b):
        if a[i] == b[j]:
            yield i, j
            i, j = i + 1, j + 1
        elif longest[i][j] == longest[i + 1][j]:
            i += 1
        else:
            j += 1
