"""The studies of a language model that need only its scores: of minimal pairs, and of a pretrained model's words."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait._training.metric import Scores
from plait._training.model import Model
from plait.formats._pairs import Pair
from plait.formats._prose import split_tokens
from plait.plots._figure import COLOURS, Figure, chart, shown
from plait.plots._report import markup
from plait.plots._report.findings import Findings, counted, sampled, top_mistakes
from plait.tasks._builtin.lm.pairs import margins

MOST_WORDS, LONGEST_LINE, TYPICAL_LINE = 3_000, 60, 14

_MOST_PAIRS, _MOST_GROUPS = 500, 70


def bars(tokens: Sequence[str], bits: Any, unit: str, rotation: int = 60) -> Figure:
    figure, axes = chart(f"The surprisal of each {unit} of a line", unit, "bits", (max(5.6, 0.2 * len(tokens)), 3.4))
    axes.bar(range(len(tokens)), bits, color=COLOURS[0])
    axes.set_xticks(range(len(tokens)), [shown(token, 16) for token in tokens], rotation=rotation)
    return figure


def of_lines(model: Model, texts: list[str], options: Any) -> Findings:
    lines = [split_tokens(text)[:LONGEST_LINE] for text in texts]
    lines = sampled(lines, max(1, MOST_WORDS * len(lines) // sum(map(len, lines))))
    scored = model._task.predict([" ".join(line) for line in lines], dataclasses.replace(options, words=True))
    each = (
        (word.surprisal, line[: place + 1])
        for line, own in zip(lines, scored, strict=True)
        for place, word in enumerate(own)
    )
    listed = [
        markup.mistake({"After": " ".join(before) or "(the start of a line)", "Word": word, "Bits": f"{bits:.1f}"})
        for bits, (*before, word) in top_mistakes(each)
    ]
    words, bits, _ = zip(*min(scored, key=lambda own: abs(len(own) - TYPICAL_LINE)), strict=True)
    explanation = f"Of {sum(map(len, lines)):,} words, these have the highest surprisal."
    return Findings([bars(words, bits, "word")], listed, explanation, "The most surprising words")


def of_pairs(model: Model, pairs: list[Pair], scores: Scores, options: Any) -> Findings:
    some = sampled(pairs, _MOST_PAIRS)
    bits = np.array(margins(model._task, some, options)) * math.log2(10)
    figure, axes = chart("How much likelier the acceptable sentence is", "bits", "pairs")
    reach = max(1.0, float(np.abs(bits[np.isfinite(bits)]).max(initial=0)))
    sides, colours = [bits[bits > 0].clip(max=reach), bits[bits <= 0].clip(-reach, -reach / 1000)], COLOURS[:2]
    axes.hist(sides, np.linspace(-reach, reach, 41).tolist(), stacked=True, color=colours, label=["right", "wrong"])
    axes.legend()
    wrong = [(-margin, pair) for margin, pair in zip(bits.tolist(), some, strict=True) if not margin > 0]
    mistakes = [
        markup.mistake(
            {"Acceptable": pair.good, "Model": pair.bad, "Bits": f"{gap:.1f}"}
            | ({"Group": pair.group} if pair.group else {})
        )
        for gap, pair in top_mistakes(wrong)
    ]
    order = "In these it prefers the unacceptable sentence by the most."
    return Findings([figure, *_by_group(scores)], mistakes, counted(len(wrong), len(some), len(pairs), "pairs", order))


def _by_group(scores: Scores) -> list[Figure]:
    groups = sorted((score, key[1]) for key, score in scores.items() if isinstance(key, tuple) and key[0] == "accuracy")
    if not 1 < len(groups) <= _MOST_GROUPS:
        return []
    figure, axes = chart("The accuracy on each group of pairs", "accuracy", "", (6.4, 1.2 + 0.2 * len(groups)))
    axes.barh(range(len(groups)), [score for score, _ in groups], color=COLOURS[0])
    axes.set_yticks(range(len(groups)), [shown(name, 45) for _, name in groups])
    axes.axvline(50, color="grey", linestyle=":")
    axes.set(xlim=(0, 100), ylim=(-0.6, len(groups) - 0.4))
    return [figure]
