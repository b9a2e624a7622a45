"""How sure a parser is of a word's arc and of its part of speech, and what comes of that."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from plait.formats import Sentence, Word
from plait.tasks._shared.calibration import Verdict

Columns = dict[str, Sequence[Any]]  # Those of CoNLL-U and, if they were asked for, the confidences.


class Claim(NamedTuple):
    """The columns that one confidence is about."""

    confidence: str
    columns: tuple[str, ...]


CLAIMS = {"arcs": Claim("confidence", ("head", "deprel")), "upos": Claim("upos_confidence", ("upos",))}


def verdicts(gold: Sentence, found: Columns, claim: Claim) -> Iterator[Verdict]:
    """Of the words for which the treebank has an answer."""
    for i, confidence in enumerate(found.get(claim.confidence, ())):
        wanted = {name: value for name in claim.columns if (value := getattr(gold.words[i], name)) not in (None, "_")}
        if wanted:
            yield confidence, all(found[name][i] == value for name, value in wanted.items())


def without_doubtful(found: Columns, threshold: float) -> Columns:
    kept = dict(found)
    for claim in CLAIMS.values():
        for name in claim.columns if claim.confidence in found else ():
            pairs, blank = zip(found[name], found[claim.confidence], strict=True), None if name == "head" else "_"
            kept[name] = [value if confidence >= threshold else blank for value, confidence in pairs]
    return kept


def filled_in(sentence: Sentence, found: Columns) -> Sentence:
    words = map(Word._make, zip(*(found.get(name, ()) for name in Word._fields), strict=True))
    return replace(sentence, words=list(words))


def bare(sentence: Sentence) -> Sentence:
    return Sentence([Word(word.id, word.form) for word in sentence], (), sentence.other_lines)
