"""BLEU and chrF, as sacreBLEU gives them, and the share of exact matches."""

import dataclasses
import functools
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

from plait._errors import needs
from plait._training.metric import Counts, Metric, Scores

Answered = Sequence[tuple[str, Sequence[str]]]  # Each text that was written, with the right ones.

_NAMES = ("bleu", "chrf", "exact_match")

# Scripts in which spaces divide no words, or only whole phrases, by how the names of their letters start.
_HAN = ("CJK", "IDEOGRAPHIC")
_UNSPACED = (
    "HIRAGANA", "KATAKANA", "HALFWIDTH", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "YI ", "TAI ",
    "NEW TAI", "JAVANESE", "BALINESE",
)  # fmt: skip


def scorer() -> ModuleType:
    with needs("sacrebleu", "translate", "scoring a translation or a caption"):
        import sacrebleu
    return sacrebleu


def bleu_tokenizer(references: Sequence[str]) -> str:
    """sacreBLEU's name for the one that suits their script. Its own for Japanese and Korean would need MeCab."""
    letters = Counter(filter(str.isalpha, "".join(references)))

    def count(scripts: tuple[str, ...]) -> int:
        return sum(n for letter, n in letters.items() if unicodedata.name(letter, "").startswith(scripts))

    han, unspaced = count(_HAN), count(_UNSPACED)
    if han + unspaced <= letters.total() / 5:  # Under a half, as a word in Latin letters takes several times as many.
        return "13a"
    return "zh" if unspaced < han / 10 else "char"


class TextMetric(Metric[Any]):
    """In training the search is greedy, and the scores are named so."""

    def count_each(self, examples: Iterable[Any]) -> Iterator[Counts]:
        """The script of all the references chooses the tokenizer."""
        scorer()  # If it is missing, that is better said before the search.
        options = dataclasses.replace(self.options, nbest=None, beam=1 if self.in_training else self.options.beam)

        def answered(group: list[Any]) -> Answered:
            return list(zip(self.task.predict(group, options), (example.texts for example in group), strict=True))

        return text_counts(list(self.task.over_groups(answered, examples)))

    def scores(self, counts: Counter[Any]) -> Scores:
        return {"greedy_" * self.in_training + name: self.score_of(name, counts) for name in _NAMES}

    def score_of(self, name: str, counts: Counter[Any]) -> float:
        return text_score(name, counts)

    def main(self, counts: Counter[Any]) -> str:
        """BLEU counts runs of four tokens, so shorter texts are compared by exact matches."""
        return "exact_match" if 2 * counts["short"] > counts["texts"] else "bleu"

    def quality(self, scores: Mapping[str, float]) -> float:
        """BLEU is left out, since for texts of a word or two it is noise."""
        return scores["greedy_chrf"] + scores["greedy_exact_match"]


def text_counts(answered: Answered) -> Iterator[Counts]:
    """sacreBLEU's statistics of each text are those that its own tests of significance resample."""
    tokenizer = bleu_tokenizer([reference for _, right in answered for reference in right])
    measures = {"bleu": scorer().BLEU(force=True, tokenize=tokenizer), "chrf": scorer().CHRF()}
    for text, right in answered:
        is_short = len(measures["bleu"].tokenizer(right[0]).split()) < 4
        counts: dict[Any, float] = {"texts": 1, "exact": text in right, "short": is_short}
        for name, measure in measures.items():
            [statistics] = measure._extract_corpus_statistics([text], [[reference] for reference in right])
            counts |= {(name, i): number for i, number in enumerate(statistics)}
        yield counts


def text_score(name: str, counts: Counter[Any]) -> float:
    if name == "exact_match":
        return 100 * counts["exact"] / counts["texts"]
    statistics = [int(count) for key, count in counts.items() if key[0] == name]
    return float(_measure(name)._compute_score_from_stats(statistics).score)


@functools.cache
def _measure(name: str) -> Any:
    return scorer().BLEU() if name == "bleu" else scorer().CHRF()
