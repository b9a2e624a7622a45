"""The study of any pretrained model that has none of its own: the examples that it does worst on."""

from typing import Any

from plait._training.answering import text_of
from plait._training.metric import Scores
from plait._training.model import Model
from plait.formats._images import shrunk
from plait.formats._squad import Question
from plait.plots._filters import filters
from plait.plots._report import markup
from plait.plots._report.findings import Findings, counted, sampled, top_mistakes
from plait.tasks._pretrained.speech.task import Speech, normalised
from plait.tasks._shared.measures import edit_distance
from plait.tasks._shared.seq2seq.task import Example

_MOST_STUDIED = 200


def study(model: Model, examples: list[Any], scores: Scores, options: Any) -> Findings:
    task, some = model._task, sampled(examples, _MOST_STUDIED)
    inputs = list(map(task.reader_type(options, task).input_of, some))
    wrong = []
    for example, answer in zip(some, task.over_groups(lambda group: task.predict(group, options), inputs), strict=True):
        given, right, own = _sides(example, answer)
        if distance := edit_distance(right, own):
            wrong.append((distance / max(len(right), len(own)), (example, given, right, own)))
    mistakes = [
        markup.mistake(
            given | {"Right": markup.marked(right, own), "Model": markup.marked(own, right)},
            markup.photograph(shrunk(example.source, 256)) if model.task == "caption" else None,
        )
        for _, (example, given, right, own) in top_mistakes(wrong)
    ]
    explanation = counted(len(wrong), len(some), len(examples), "examples", "These differ most from what is right.")
    return Findings([filters(model)] if model.task == "caption" else [], mistakes, explanation, "The largest mistakes")


def _sides(example: Any, answer: Any) -> tuple[dict[str, object], list[str], list[str]]:
    """What was given, and the words of the nearest right answer and of the model's."""
    given: dict[str, object]
    match example:
        case Question():
            given, rights = {"Question": example.question, "Context": example.context}, example.answers
        case Speech():
            given, rights, answer = (
                {"File": getattr(example.sound, "name", "")},
                (normalised(example.text),),
                normalised(answer),
            )
        case Example():
            given, rights = (
                {"Source": text_of(example.source)} if isinstance(example.source, str) else {},
                example.texts,
            )
        case _:
            right, own = (
                [token if tag == "O" else f"{token}/{tag}" for token, tag in each] for each in (example, answer)
            )
            return {}, right, own
    return (
        given,
        min((right.split() for right in rights), key=lambda right: edit_distance(right, answer.split())),
        answer.split(),
    )
