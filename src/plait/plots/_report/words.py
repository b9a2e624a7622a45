"""The studies of `lm` and `vectors`."""

import itertools
import math
from typing import Any

import numpy as np

import plait
from plait._arrays import Array
from plait._training.metric import Scores
from plait._training.model import Model
from plait.formats._arpa import END, MARKS
from plait.formats._conversations import Conversation
from plait.formats._corpus import LINE_END, Passage
from plait.formats._pairs import Pair
from plait.formats._questions import Question
from plait.plots._figure import COLOURS, Figure, chart, task_of
from plait.plots._report import markup, surprisals
from plait.plots._report.findings import Findings, Study, counted, percent, sampled, top_mistakes
from plait.plots._words import word_map
from plait.tasks._builtin.lm.task import LanguageModel
from plait.tasks._builtin.vectors.task import Vectors

_WORDS_MAPPED = 60


def of_lm(model: Model, passages: list[Any], scores: Scores, options: Any) -> Findings:
    """Each line is read on its own, since a guess at every word needs the whole distribution there."""
    if isinstance(passages[0], Pair):
        return surprisals.of_pairs(model, passages, scores, options)
    if isinstance(passages[0], Conversation):
        passages = [message["content"] for own in passages for message in own if message["role"] == "assistant"]
    if isinstance(passages[0], str):
        return surprisals.of_lines(model, passages, options)
    task, joiner = task_of(model, LanguageModel), "" if model.options["tokens"] == "characters" else " "
    lines = [passage[: surprisals.LONGEST_LINE] for passage in passages]
    lines = sampled(lines, max(1, surprisals.MOST_WORDS * len(lines) // sum(map(len, lines))))

    def guesses(line: Passage) -> list[tuple[float, int, float]]:
        """For each token: the probability of the likeliest one, that one, and the true one's surprisal."""
        ids, states, found = task.lexicon(line), None, []
        for place, true in enumerate(ids):
            logs, states = task.blend.after(ids[max(0, place - 1) : place], states)
            found.append((math.exp(logs.max()), int(logs.argmax()), -logs[true] / math.log(2)))
        return found

    guessed = plait.map(guesses, lines)
    wrong = [
        (sure, (line[:place], line[place], best))
        for line, each in zip(lines, guessed, strict=True)
        for place, ((sure, best, _), true) in enumerate(zip(each, task.lexicon(line), strict=True))
        if best != true
    ]
    mistakes = [
        markup.mistake(
            {"After": joiner.join(before) or "(the start of a line)", "Right": _spelt(true)}
            | {"Model": _spelt(task.lexicon.words[best]), "Sure": percent(sure)}
        )
        for sure, (before, true, best) in top_mistakes(wrong)
    ]
    line, each = min(zip(lines, guessed, strict=True), key=lambda pair: abs(len(pair[0]) - surprisals.TYPICAL_LINE))
    bits = [bits for _, _, bits in each] - task.spellings(line) / math.log(2)
    figure = surprisals.bars(list(map(_spelt, line)), bits, "token", rotation=60 * len(joiner))
    figures = [figure, word_map(model)] if task.network else [figure]
    order = "These have the highest probability for another token than the one that came."
    return Findings(
        figures, mistakes, counted(len(wrong), sum(map(len, lines)), sum(map(len, passages)), "next tokens", order)
    )


def _spelt(token: str) -> str:
    return MARKS[END] if token == LINE_END else "␣" if token == " " else token


def of_vectors(model: Model, questions: list[Question], scores: Scores, options: Any) -> Findings:
    space = task_of(model, Vectors).space
    covered = [(question, rows) for question in questions if (rows := space.judged_rows(question.words))]
    if not covered:
        maps = [word_map(model)] if len(space.words) > 1 else []
        return Findings(maps, (), "The model lacks a word of every question.")
    words = dict.fromkeys(space.words[row] for _, rows in sampled(covered, _WORDS_MAPPED // 3) for row in rows)
    figures = [word_map(model, itertools.islice(words, _WORDS_MAPPED))] if len(words) > 1 else []
    if questions[0].similarity is not None:
        pairs = [question for question, _ in covered]
        return _of_pairs(pairs, space.similarities(np.array([rows for _, rows in covered])), figures)

    some = sampled(covered, 1_000)
    unsolved = itertools.compress(some, ~space.solves(np.array([rows for _, rows in some])))
    wrong = [
        (cosine, (question, word)) for question, rows in unsolved for word, cosine in space.nearest(rows[:3], 1).items()
    ]
    mistakes = [
        markup.mistake(
            {"Analogy": "{} : {} :: {} : ?".format(*words), "Right": words[3], "Model": word, "Cosine": f"{cosine:.3f}"}
        )
        for cosine, ((words, _, _), word) in top_mistakes(wrong)
    ]
    order = "These have the highest cosine for the wrong word."
    return Findings(
        figures, mistakes, counted(len(wrong), len(some), len(covered), "analogies whose words it knows", order)
    )


def _of_pairs(pairs: list[Question], cosines: Array, figures: list[Figure]) -> Findings:
    judged = np.array([pair.similarity for pair in pairs])
    figure, axes = chart("Cosines against the file's similarities", "similarity in the file", "cosine")
    axes.scatter(judged, cosines, 12, COLOURS[0], alpha=0.6, linewidths=0, rasterized=True)
    true, own = (np.sort(-values).searchsorted(-values) + 1 for values in (judged, cosines))
    mistakes = [
        markup.mistake(
            {"Pair": ", ".join(pairs[i].words), "Right": f"rank {true[i]:,}, at {judged[i]:g}"}
            | {"Model": f"rank {own[i]:,}, at a cosine of {cosines[i]:.3f}"}
        )
        for _, i in top_mistakes((gap, i) for i, gap in enumerate(np.abs(true - own)) if gap)
    ]
    explanation = (
        f"Of {len(pairs):,} pairs whose words it knows, the model ranks these the furthest from where the file does."
    )
    return Findings([figure, *figures], mistakes, explanation, "The largest mistakes")


STUDIES: dict[str, Study] = {"lm": of_lm, "vectors": of_vectors}
