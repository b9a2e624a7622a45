"""BLEU and chrF, as sacreBLEU gives them, and the share of exact matches."""

import itertools
import unicodedata
from collections import Counter
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from plait._arrays import Array
from plait._errors import needs
from plait._training.task import Evidence, Scores

Answered = Sequence[tuple[str, Sequence[str]]]  # Each text that was written, with the right ones.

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


def _bleu(answered: Answered) -> Any:
    references = [reference for _, right in answered for reference in right]
    return scorer().BLEU(force=True, tokenize=bleu_tokenizer(references))


def text_scores(answered: Answered) -> Scores:
    texts = [text for text, _ in answered]
    references = list(itertools.zip_longest(*(right for _, right in answered)))
    return {
        "bleu": _bleu(answered).corpus_score(texts, references).score,
        "chrf": scorer().CHRF().corpus_score(texts, references).score,
        "exact_match": 100 * sum(text in right for text, right in answered) / len(texts),
    }


def text_evidence(answered: Answered) -> Evidence:
    """BLEU counts runs of four tokens, so shorter texts are compared by exact matches."""
    bleu = _bleu(answered)
    if np.median([len(bleu.tokenizer(right[0]).split()) for _, right in answered]) < 4:
        return Evidence("exact_match", [(text in right, 1) for text, right in answered])

    def figure(sums: Array) -> Array:
        rows = sums.astype(int).tolist()
        return np.array([bleu.compute_bleu(row[:4], row[4:8], *row[8:], smooth_method="exp").score for row in rows])

    each = (bleu.corpus_score([text], [[reference] for reference in right]) for text, right in answered)
    return Evidence("bleu", [(*one.counts, *one.totals, one.sys_len, one.ref_len) for one in each], figure)
