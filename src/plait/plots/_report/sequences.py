"""The studies of `translate`, `caption`, `transcribe` and `handwriting`."""

import dataclasses
import math
from typing import Any

import plait
from plait._training.metric import Scores
from plait._training.model import Model
from plait.formats import Ink, draw_ink
from plait.plots._alignment import MOST_TOKENS, alignment
from plait.plots._figure import task_of
from plait.plots._filters import filters
from plait.plots._report import markup
from plait.plots._report.findings import Findings, Study, counted, percent, sampled, top_mistakes
from plait.tasks._builtin.handwriting.task import Handwriting
from plait.tasks._builtin.transcribe import features
from plait.tasks._builtin.transcribe.task import Recording, Transcribe
from plait.tasks._builtin.translate import Translate
from plait.tasks._shared.measures import edit_distance
from plait.tasks._shared.seq2seq.task import Example, Seq2Seq

_MOST_SEARCHED, _TYPICAL_TOKENS, _TYPICAL_FRAMES = 1_000, 11, 200


def _compared(right: str, own: str) -> dict[str, object]:
    """Texts of a word or two are compared by their characters."""
    a, b, joiner = (right.split(), own.split(), " ") if right.count(" ") > 1 else (list(right), list(own), "")
    return {"Right": markup.marked(a, b, joiner), "Model": markup.marked(b, a, joiner)}


def of_seq2seq(model: Model, examples: list[Example], scores: Scores, options: Any) -> Findings:
    task: Seq2Seq = task_of(model, Seq2Seq)  # type: ignore[type-abstract]
    some, options = sampled(examples, _MOST_SEARCHED), dataclasses.replace(options, nbest=1)
    answers = [
        found[0] if found else ("", -math.inf) for group in task.groups(some) for found in task.predict(group, options)
    ]
    pairs = list(zip(some, answers, strict=True))
    wrong = [(math.exp(score), (example, text)) for example, (text, score) in pairs if text not in example.texts]
    mistakes = []
    for sure, (example, text) in top_mistakes(wrong):
        nearest = min(example.texts, key=lambda right: edit_distance(right, text))
        fields = _compared(nearest, text) | {"Sure": percent(sure)}
        if isinstance(task, Translate):
            mistakes.append(markup.mistake({"Source": example.source} | fields))
        else:
            mistakes.append(markup.mistake(fields, markup.photograph(example.source)))

    def length(source: Any, text: str) -> int:
        return max(len(task.spelling.ids(text)), len(task.numbered(source)) if isinstance(task, Translate) else 0)

    lengths = [(length(example.source, text), example.source) for example, (text, _) in pairs]
    count, typical = min(lengths, key=lambda pair: abs(pair[0] - _TYPICAL_TOKENS))
    figures = [alignment(model, typical)] if count <= MOST_TOKENS // 2 else []
    figures += [] if isinstance(task, Translate) else [filters(model)]
    order = (
        "That is, they match no reference, though they may be good too. These have the highest probability per token."
    )
    return Findings(figures, mistakes, counted(len(wrong), len(some), len(examples), "answers", order))


def of_transcribe(model: Model, examples: list[Recording], scores: Scores, options: Any) -> Findings:
    task, some = task_of(model, Transcribe), sampled(examples, _MOST_SEARCHED)

    def confidence_in(pair: tuple[Recording, str]) -> float:
        logits = task(features.levelled(pair[0].frames, task.bands))
        return math.exp(-max(0, plait.ctc_loss(logits, [task.labels[character] for character in pair[1]]).item()))

    wrong = list[tuple[float, tuple[Recording, str]]]()
    for group in task.groups(some):
        missed = [pair for pair in zip(group, task.predict(group, options), strict=True) if pair[0].text != pair[1]]
        wrong += zip(plait.map(confidence_in, missed), missed, strict=True)
    mistakes = [
        markup.mistake(
            _compared(recording.text, text) | {"Sure": percent(sure)}, markup.figure(alignment(model, recording))
        )
        for sure, (recording, text) in top_mistakes(wrong)
    ]
    typical = min(some, key=lambda recording: abs(len(recording.frames) - _TYPICAL_FRAMES))
    order = "These have the highest probability for the whole wrong transcript."
    return Findings(
        [alignment(model, typical)], mistakes, counted(len(wrong), len(some), len(examples), "recordings", order)
    )


def of_handwriting(model: Model, examples: list[Ink], scores: Scores, options: Any) -> Findings:
    task, some = task_of(model, Handwriting), sampled(examples)
    each = zip(task.metric_type(task, options).count_each(some), some, strict=True)
    worst = top_mistakes((-counts["log"] / counts["points"], ink) for counts, ink in each)
    mistakes = [
        markup.mistake(
            {"Text": ink.text, "Likelihood": f"{-surprisal:.2f} nats a point"},
            markup.drawing(draw_ink([ink, own]), "The writer's strokes, and then the model's"),
        )
        for (surprisal, ink), own in zip(worst, task.predict([ink.text for _, ink in worst], options), strict=True)
    ]
    texts = "".join(dict.fromkeys(ink.text for ink in some))
    written = task.predict(["".join(filter(task.alphabet, texts))[:_TYPICAL_TOKENS].strip()], options)
    explanation = (
        "No strokes are simply wrong, so these are the examples that the model finds least likely, each before its own."
    )
    return Findings(
        [alignment(model, ink) for ink in written if ink.strokes], mistakes, explanation, "The largest surprises"
    )


STUDIES: dict[str, Study] = {
    "translate": of_seq2seq,
    "caption": of_seq2seq,
    "transcribe": of_transcribe,
    "handwriting": of_handwriting,
}
