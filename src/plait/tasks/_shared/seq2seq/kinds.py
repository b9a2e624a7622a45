"""Which kind of token suits some parallel text."""

import statistics
from collections import Counter
from collections.abc import Sequence

from plait.tasks._shared.seq2seq.scores import bleu_tokenizer


def suitable_kind(sources: Sequence[str], targets: Sequence[str]) -> str:
    """Characters to turn single words into others, since each subword of those would be seen too seldom."""
    sides = zip(*set(zip(sources, targets, strict=True)), strict=True)
    single = [texts for texts in sides if _are_single_words(texts)]
    if len(single) == 1 and bleu_tokenizer(single[0]) != "13a":  # Those are sentences, in a script with no spaces.
        return "subwords"
    return "characters" if single else "subwords"


def _are_single_words(texts: Sequence[str]) -> bool:
    """Whether most are a word or two, and a good part of those occur once, unlike the words of stock phrases."""
    counts = Counter(word for text in texts for word in text.split())
    seen_once = sum(count == 1 for count in counts.values())
    return statistics.median(len(text.split()) for text in texts) <= 2 and seen_once > counts.total() / 4
