"""The task `answer`: the stretch of a passage that answers a question (Rajpurkar et al. 2016)."""

import re
import string
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

import plait
from plait import Tensor
from plait._arrays import Array
from plait._errors import InputError
from plait._training.metric import Counts, Metric, Scores
from plait._training.reader import Reader, Source
from plait._training.settings import READING, LabelOption, TableOptions, option, threshold_option
from plait.formats._messages import on_one_line, quoted
from plait.formats._squad import Question, question_of, read_questions
from plait.pretrained._encoder import check_length
from plait.pretrained._files import Files
from plait.pretrained._heads import ANSWERS, Labeller, head_kind, labeller_in, with_head
from plait.pretrained._subwords import Located
from plait.pretrained._weights import Blueprint
from plait.tasks._pretrained.base import PretrainedSettings
from plait.tasks._pretrained.embed import ReadingText

# In subwords. These are the figures with which such models are trained and run.
_WINDOW, _OVERLAP, _LONGEST_ANSWER = 384, 128, 15
_CANDIDATES = 12  # In each window.


@dataclass(frozen=True, kw_only=True)
class AnswerSettings(TableOptions, LabelOption, PretrainedSettings):
    unused: ClassVar = {"pretrained": ["target_noise"]}
    fewest_steps: ClassVar = 100

    question: str | None = option(None, "The name or number of the questions' column", READING, metavar="COLUMN")
    context: str | None = option(None, "That of the passages", READING, metavar="COLUMN")
    threshold: float | None = threshold_option("answer whose probability")


class QuestionReader(Reader[Question]):
    def read(self, source: Source) -> Iterable[Question]:
        return filter(None, read_questions(source, self.hints, labelled=True))

    def read_inputs(self, source: Source) -> Iterable[Question | None]:
        return read_questions(source, self.hints, labelled=False)

    def convert(self, items: Iterable[Any]) -> Iterator[Question]:
        for item in items:
            if not isinstance(item, tuple | list) or len(item) < 2 or not all(isinstance(own, str) for own in item[:2]):
                raise InputError(f"expected a question and its context, as a pair or a dict, not {item!r:.60}")
            yield item if isinstance(item, Question) else question_of(*item[:3])

    def flaw(self, example: Question) -> str | None:
        if not example.answers:
            return "with no answer"
        return "whose answer is not in their context" if example.start < 0 and not self.task else None


class Overlap(Metric[Question]):
    """As SQuAD's own script has them: by the best of the right answers, less case, punctuation and articles."""

    def counts(self, example: Question, answer: str) -> Counts:
        found, golds = _words(answer), list(map(_words, example.answers))
        f1 = max(2 * (Counter(found) & Counter(gold)).total() / (len(found + gold) or 1) for gold in golds)
        return {"questions": 1, "exact_match": found in golds, "f1": f1}

    def scores(self, counts: Counter[Any]) -> Scores:
        return {name: 100 * counts[name] / counts["questions"] for name in ("f1", "exact_match")}


def _words(text: str) -> list[str]:
    unpunctuated = text.lower().translate(str.maketrans("", "", string.punctuation))
    return re.sub(r"\b(a|an|the)\b", " ", unpunctuated).split()


class _Window(NamedTuple):
    first: int  # Of the context's subwords.
    logs: Tensor  # `[2, 1 + subwords]`: of a start and of an end, first for no answer and then for each subword.


class Answer(ReadingText):
    """Find the answer to a question in a passage."""

    name = "answer"
    reader_type = QuestionReader
    metric_type = Overlap
    settings_type = AnswerSettings
    network: Labeller

    def blueprint(self, files: Files) -> Blueprint[Labeller]:
        return labeller_in(files, ANSWERS)

    def adapted(self, files: Files) -> Files:
        return files if head_kind(files) == ANSWERS else with_head(files, ANSWERS, ["LABEL_0", "LABEL_1"])

    def size(self, example: Question) -> int:
        return (len(example.question) + len(example.context)) // 4 * (1 if self.training else 10)

    def _windows(self, question: str, context: Located) -> Iterator[_Window]:
        subwords, length = self.network.subwords, min(_WINDOW, self.network.window)
        asked = subwords.encoded(question, reads_marks=False).ids
        if (room := length - len(subwords.marked(asked, []).ids)) < length // 4:
            raise InputError(
                f"the question {quoted(question)} has {len(asked):,} subwords, and leaves its context no room"
            )
        check_length(context.ids)
        overlap = min(_OVERLAP, length // 2, room - 1 if room > _OVERLAP else room // 2)
        for first in range(0, max(1, len(context.ids) - overlap), room - overlap):
            marked = subwords.marked(asked, ids := context.ids[first : first + room])
            logits = self.network.of_each(self.network.encoder._read_window(marked))
            yield _Window(first, plait.log_softmax(logits[[0, *range(marked.start, marked.start + len(ids))]].T))

    def loss(self, example: Question, random: np.random.Generator) -> Tensor:
        context, end = self.network.subwords.located(example.context), example.start + len(example.answers[0])
        within = [i for i, own in enumerate(context.offsets) if own[0] < end and own[1] > example.start] or [-1]
        losses = []
        for first, logs in self._windows(example.question, context):
            edges = [within[0] - first + 1, within[-1] - first + 1]
            losses.append(plait.cross_entropy(logs, edges if edges[0] > 0 and edges[1] < logs.shape[1] else [0, 0]))
        return plait.add_n(losses)

    def records(self, inputs: Sequence[Question], options: AnswerSettings) -> list[dict[str, Any]]:
        return plait.map(lambda question: self._best(question, options.threshold or 0), inputs)

    def _best(self, asked: Question, threshold: float) -> dict[str, Any]:
        """A span is widened to whole words. Those that then read the same add their probabilities."""
        context = self.network.subwords.located(asked.context)
        words, found = context.word_offsets(), dict[str, dict[str, Any]]()
        for first, logs in list(self._windows(asked.question, context)) if context.ids else ():
            for start, end, probability in _likeliest_spans(np.exp(logs.numpy()[:, 1:].astype(float))):
                start, end = words[context.words[first + start]][0], words[context.words[first + end]][1]
                record = {"answer": (text := asked.context[start:end]), "start": start, "end": end, "confidence": 0.0}
                found.setdefault(text.lower(), record)["confidence"] += probability
        nothing: dict[str, Any] = {"answer": "", "start": 0, "end": 0, "confidence": 0.0}
        best = max(found.values(), key=lambda record: record["confidence"], default=nothing)
        return (best if best["confidence"] >= threshold else nothing) | {"confidence": min(1.0, best["confidence"])}

    def predict(self, inputs: Sequence[Question], options: AnswerSettings) -> list[str]:
        return [record["answer"] for record in self.records(inputs, options)]

    def printed(self, answered: Iterable[tuple[Any, str | None]], options: AnswerSettings) -> Iterator[str]:
        return (on_one_line(answer or "") for _, answer in answered)


def _likeliest_spans(probabilities: Array) -> Iterator[tuple[int, int, float]]:
    """Each with its first and its last subword."""
    spans = np.tril(np.triu(np.outer(*probabilities)), _LONGEST_ANSWER - 1)
    for place in np.argsort(-spans, axis=None, kind="stable")[:_CANDIDATES].tolist():
        if (probability := float(spans.flat[place])) > 0:
            yield place // len(spans), place % len(spans), probability
