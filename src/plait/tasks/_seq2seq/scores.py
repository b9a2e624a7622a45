"""BLEU and chrF, as sacreBLEU gives them with its default settings, and the share of exact matches."""

import itertools
from collections.abc import Sequence
from types import ModuleType

import numpy as np

from plait._arrays import Array
from plait._errors import needs
from plait._training.task import Evidence, Scores

Answered = Sequence[tuple[str, Sequence[str]]]  # Each text that was written, with the right ones.


def scorer() -> ModuleType:
    with needs("sacrebleu", "translate", "scoring a translation or a caption"):
        import sacrebleu
    return sacrebleu


def text_scores(answered: Answered) -> Scores:
    texts = [text for text, _ in answered]
    references = list(itertools.zip_longest(*(right for _, right in answered)))
    return {
        "bleu": scorer().BLEU(force=True).corpus_score(texts, references).score,
        "chrf": scorer().CHRF().corpus_score(texts, references).score,
        "exact_match": 100 * sum(text in right for text, right in answered) / len(texts),
    }


def text_evidence(answered: Answered) -> Evidence:
    """BLEU counts runs of four words, so shorter texts are compared by exact matches."""
    if np.median([len(right[0].split()) for _, right in answered]) < 4:
        return Evidence("exact_match", [(text in right, 1) for text, right in answered])
    bleu = scorer().BLEU(force=True)

    def figure(sums: Array) -> Array:
        rows = sums.astype(int).tolist()
        return np.array([bleu.compute_bleu(row[:4], row[4:8], *row[8:], smooth_method="exp").score for row in rows])

    each = (bleu.corpus_score([text], [[reference] for reference in right]) for text, right in answered)
    return Evidence("bleu", [(*one.counts, *one.totals, one.sys_len, one.ref_len) for one in each], figure)
