"""Running text as a sequence of letters, each with the boundary that follows it: from a treebank, and back to one."""

import functools
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum

from plait.formats import Sentence, Token, Word
from plait.formats._words import composed, straightened

_NEW_PARAGRAPH = re.compile(r"#\s*new(par|doc)\b")


class Boundary(IntEnum):
    """What ends with a letter."""

    NONE = 0
    WORD = 1  # Inside a multiword token.
    TOKEN = 2
    MULTIWORD = 3
    SENTENCE = 4
    SENTENCE_AND_MULTIWORD = 5


def letters_of(line: str) -> Iterator[str]:
    """A letter here is any character with its accents, and then a space if white space or the line's end follows."""
    return map(re.Match.group, _letter().finditer(" ".join(line.split()) + " "))


@functools.cache
def _letter() -> re.Pattern[str]:
    marks = "".join(c for c in map(chr, range(0x300, 0x20000)) if unicodedata.category(c).startswith("M"))
    marks += "\u1160-\u11ff\U0001f3fb-\U0001f3ff"  # The rest of a decomposed Hangul syllable, and skin tones.
    # A set with so many members is slow to try, so the lookahead spares it the letters that come before any mark.
    return re.compile(rf"[^ ](?:(?=[^\0-\u02ff])(?:\u200d[^ ]|[{marks}]))* ?")


# From a treebank to its text.


def paragraphs_of(sentences: Iterable[Sentence]) -> list[list[list[Token]]]:
    """The tokens of each sentence of each paragraph, spaced as they were in the text."""
    paragraphs: list[list[list[Token]]] = []
    for sentence in sentences:
        if not paragraphs or any(map(_NEW_PARAGRAPH.match, sentence.comments)):
            paragraphs.append([])
        if tokens := _without_blanks(sentence.tokens):
            paragraphs[-1].append(_spaced_as_text(tokens, sentence.text))
    return list(filter(None, paragraphs))


def _without_blanks(tokens: list[Token]) -> list[Token]:
    """In running text, a token that is white space is only the space after the one before it."""
    kept: list[Token] = []
    for token in tokens:
        if token.form.strip():
            kept.append(token)
        elif kept:
            kept[-1] = kept[-1]._replace(space_after=True)
    return kept


def paragraphs_to_learn_from(sentences: Sequence[Sentence]) -> list[list[list[Token]]]:
    """Makes up for a treebank whose text is unlike any that will be tokenised."""
    paragraphs = paragraphs_of(sentences)
    if len(sentences) < 1.5 * len(paragraphs):  # It seldom shows one sentence running into the next.
        paragraphs = [list(itertools.chain.from_iterable(paragraphs))]
    if all(token.space_after for paragraph in paragraphs for tokens in paragraph for token in tokens):
        # Its text is tokenised already, as in CoNLL-X. One sentence in four is left so, since the user's may be too.
        paragraphs = [[t if i % 4 == 3 else _spaced_as_usual(t) for i, t in enumerate(each)] for each in paragraphs]
    return paragraphs


def text_of(paragraph: list[list[Token]]) -> str:
    return "".join(token.form + " " * token.space_after for tokens in paragraph for token in tokens)


def _spaced_as_text(tokens: list[Token], text: str) -> list[Token]:
    """Some treebanks have `# text` but no `SpaceAfter`. A text that is not that of the tokens is ignored."""
    spaces, end, text = [], 0, composed(text)
    for token in tokens:
        if not text.startswith(form := composed(token.form), end):
            return tokens
        start = end = end + len(form)
        while text[end : end + 1].isspace():
            end += 1
        spaces.append(end > start)
    return [Token(*token[:2], space) for token, space in zip(tokens[:-1], spaces, strict=False)] + tokens[-1:]


def _spaced_as_usual(tokens: list[Token]) -> list[Token]:
    """Punctuation clings to its word."""
    spaces, quoting = [True] * len(tokens), False
    for i, token in enumerate(tokens):
        kind = unicodedata.category(token.form[0]) if len(set(token.form)) == 1 else ""
        quoting ^= token.form == '"'
        if kind in ("Ps", "Pi") or token.form in ("¿", "¡") or (token.form == '"' and quoting):
            spaces[i] = i == len(tokens) - 1
        elif kind in ("Pe", "Pf", "Po") and token.form[0] not in "#&*/@§" and i:
            spaces[i - 1] = False
    return [token._replace(space_after=space) for token, space in zip(tokens, spaces, strict=True)]


@functools.lru_cache(2**14)
def _spelling(form: str) -> tuple[str, ...]:
    return tuple(letters_of(form))


def boundaries_of(paragraph: list[list[Token]]) -> tuple[list[str], list[int]]:
    """A paragraph's letters, and the boundary after each."""
    letters: list[str] = []
    boundaries: list[int] = []
    for tokens in paragraph:
        for token in tokens:
            own = _spelling(token.form)
            multiword = len(token.words) > 1
            boundaries += _word_boundaries(own, token.words) if multiword else [Boundary.NONE] * len(own)
            boundaries[-1] = Boundary.TOKEN + multiword
            letters += [*own[:-1], own[-1] if token.space_after else own[-1].rstrip()]
        boundaries[-1] = Boundary.SENTENCE + multiword
    letters[-1] = letters[-1].rstrip() + " "
    return letters, boundaries


def _word_boundaries(letters: Sequence[str], words: Sequence[Word]) -> list[int]:
    """Marks where the words meet, as far from each end as they spell the token: all of `do n't`, half of `de el`."""
    boundaries: list[int] = [Boundary.NONE] * len(letters)
    spelt = [_key(letter).strip() for letter in letters]
    pieces = [[_key(letter).strip() for letter in letters_of(word.form)] for word in words]
    start, end = 0, len(spelt)
    while len(pieces) > 1 and len(pieces[-1]) < end and spelt[end - len(pieces[-1]) : end] == pieces[-1]:
        end -= len(pieces.pop())
        boundaries[end - 1] = Boundary.WORD
    while len(pieces) > 1 and start + len(pieces[0]) < end and spelt[start : start + len(pieces[0])] == pieces[0]:
        start += len(pieces.pop(0))
        boundaries[start - 1] = Boundary.WORD
    return boundaries


def _key(form: str) -> str:
    return straightened(form).lower()


def gather_multiwords(tokens: Iterable[Token]) -> dict[str, list[str]]:
    """Each multiword token's most frequent words, all in lower case."""
    multiwords = (token for token in tokens if len(token.words) > 1)
    counts = Counter((_key(token.form), tuple(_key(word.form) for word in token.words)) for token in multiwords)
    return {form: list(words) for (form, words), _ in reversed(counts.most_common())}


# From text and its boundaries to sentences.


def split_token(letters: Sequence[str], boundaries: Sequence[int], multiwords: Mapping[str, list[str]]) -> list[str]:
    """The words of a multiword token: as the treebank had them or, for a new one, cut at its boundaries."""
    form = "".join(letters).rstrip()
    if " " in form:  # CoNLL-U allows a space only in a token of one word.
        return [form]
    if (words := multiwords.get(_key(form))) is None:
        cuts = [i + 1 for i, boundary in enumerate(boundaries[:-1]) if boundary == Boundary.WORD]
        return ["".join(letters[start:end]).rstrip() for start, end in itertools.pairwise([0, *cuts, len(letters)])]
    ends = list(itertools.accumulate((len(list(letters_of(word))) for word in words), initial=0))
    pieces = ["".join(letters[start:end]).rstrip() for start, end in itertools.pairwise(ends)]
    if ends[-1] == len(letters) and list(map(_key, pieces)) == words:
        return pieces  # They keep the user's spelling.
    if len(letters) > 1 and form.isupper():
        return [word.upper() for word in words]
    return [words[0].capitalize() if form[0].isupper() else words[0], *words[1:]]


def sentence_of(tokens: Sequence[tuple[str, Sequence[str]]], comments: Sequence[str]) -> Sentence:
    """A token is its text, with any space that follows, and its words if it has several."""
    words: list[Word] = []
    ranges = []
    for text, parts in tokens:
        form, misc = (text[:-1], "_") if text.endswith(" ") else (text, "SpaceAfter=No")
        if len(parts) > 1:
            ranges.append((len(words), f"{len(words) + 1}-{len(words) + len(parts)}\t{form}" + "\t_" * 7 + f"\t{misc}"))
            words += [Word(id, part) for id, part in enumerate(parts, len(words) + 1)]
        else:
            words.append(Word._make((len(words) + 1, form, "_", "_", "_", "_", None, "_", "_", misc)))
    return Sentence(words, [*comments, f"# text = {''.join(text for text, _ in tokens).rstrip()}"], ranges)
