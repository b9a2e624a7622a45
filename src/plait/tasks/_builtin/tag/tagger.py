"""What every tagger shares: its scores, and the forms of its answers."""

import itertools
import re
import statistics
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from plait._errors import InputError
from plait._training.metric import Counts, Metric, Scores
from plait._training.task import Task
from plait.formats._columns import Tagged, TokenLines
from plait.formats._conllu import as_documents
from plait.formats._messages import quoted
from plait.formats._spans import Span, find_scheme, is_span_tag, spans_of
from plait.formats._words import extended
from plait.tasks._builtin.tag.reader import SentenceTokens, TagReader, located, tags_in, tokens_of
from plait.tasks._builtin.tag.tokens import Offsets
from plait.tasks._shared.calibration import Verdict, calibrated, fit_calibration, some_of
from plait.tasks._shared.measures import calibration_counts, calibration_error, span_counts, span_scores

_NO_TAG = "_"

Decoded = tuple[list[str], Sequence[float]]  # Each token's tag and, if it was asked for, the probability of that.


def _verdicts(example: Tagged, decoded: Decoded) -> Iterator[Verdict]:
    tags, confidences = decoded
    return zip(confidences, map(str.__eq__, tags_in(example), tags), strict=False)


class TagMetric(Metric[Tagged]):
    def count_group(self, examples: list[Tagged]) -> Iterable[Counts]:
        decoded = self.task._decoded(list(map(tokens_of, examples)), not self.in_training)
        for example, (tags, confidences) in zip(examples, decoded, strict=True):
            counts = self.counts(example, list(zip(tokens_of(example), tags, strict=True)))
            yield {**counts, **calibration_counts(_verdicts(example, (tags, confidences)))}

    def counts(self, example: Tagged, answer: Tagged) -> Counts:
        gold, found = tags_in(example), tags_in(answer)
        counts = {"tokens": len(gold), "right": sum(map(str.__eq__, gold, found))}
        if not self.task.scheme:
            return counts
        if others := [tag for tag in gold if not is_span_tag(tag)]:
            raise InputError(f"the model finds spans, but the tag {quoted(others[0])} is not O, B-kind or I-kind")
        return {**counts, **span_counts(gold, found)}

    def scores(self, counts: Counter[Any]) -> Scores:
        scores = {"accuracy": 100 * counts["right"] / counts["tokens"]}
        calibration = {"calibration_error": calibration_error(counts)} if counts["answers"] else {}
        return scores | calibration | (span_scores(counts) if self.task.scheme else {})

    def main(self, counts: Counter[Any]) -> str:
        return "f1" if self.task.scheme else "accuracy"

    def quality(self, scores: Mapping[str, float]) -> float:
        return scores.get("f1", scores["accuracy"])


def gather_tags(examples: Sequence[Tagged], prefixes: str, earlier: Mapping[str, Any] = {}) -> dict[str, Any]:
    """The `tags` and the `scheme` of a `config`, after those of an earlier one. A kind of span has each prefix."""
    sequences = list(map(tags_in, examples))
    tags, scheme = sorted({tag for sequence in sequences for tag in sequence}), find_scheme(sequences)
    if earlier and bool(earlier["scheme"]) != bool(scheme) and tags != ["O"]:
        raise InputError(f"the tags of the {'data' if scheme else 'base'} mark spans, and those of the other do not")
    if scheme := earlier.get("scheme") or scheme:
        tags = [
            "O",
            *(prefix + kind for kind in sorted({tag[1:] for tag in tags if tag != "O"}) for prefix in prefixes),
        ]
    return {"tags": extended(earlier.get("tags", ()), tags), "scheme": scheme}


class Tagger(Task[Tagged]):
    """Its `scheme` is the one in which it writes spans, or None if its `tags` mark none."""

    name = "tag"
    reader_type = TagReader
    metric_type: type[Metric[Any]] = TagMetric
    reads_raw_text: ClassVar = (
        False  # Otherwise a text from Python is tokenised already, unless `input` says it is not.
    )

    def __init__(self, settings: Any, config: dict[str, Any]) -> None:
        super().__init__(settings, config)
        self.tags: list[str] = config["tags"]
        self.scheme: str | None = config["scheme"]
        self.tag_ids = {tag: i for i, tag in enumerate(self.tags)}

    @abstractmethod
    def tokenize(self, text: str) -> Offsets: ...

    @abstractmethod
    def decode(self, sentences: Sequence[list[str]], with_confidence: bool) -> list[Decoded]:
        """None of them is empty."""

    def spans_in(self, tags: Sequence[str]) -> list[Span]:
        return spans_of(tags) if self.scheme else [Span(f"-{tag}", i, i + 1) for i, tag in enumerate(tags)]

    def labels_known(self) -> list[Any]:
        return sorted({tag[2:] for tag in self.tags if tag != "O"}) if self.scheme else list(self.tags)

    def calibrate(self, dev: Sequence[Tagged]) -> None:
        def judged(group: list[Tagged]) -> Iterator[Verdict]:
            return itertools.chain(*map(_verdicts, group, self._decoded(list(map(tokens_of, group)), True)))

        self.config["calibration"] = {}
        self.config["calibration"] = {"tags": fit_calibration(list(self.over_groups(judged, some_of(dev))))}

    def _decoded(
        self, inputs: Sequence[list[str]], with_confidence: bool, threshold: float | None = None
    ) -> list[Decoded]:
        found = iter(self.decode([tokens for tokens in inputs if tokens], with_confidence or bool(threshold)))
        each = (next(found) if tokens else ([], ()) for tokens in inputs)
        decoded = [(tags, calibrated(confidences, self.config, "tags")) for tags, confidences in each]
        return [(self._surer(*own, threshold), own[1]) for own in decoded] if threshold else decoded

    def _surer(self, tags: list[str], confidences: Sequence[float], threshold: float) -> list[str]:
        """In place of the others' tags stands `O` or, if they mark no spans, `_`."""
        kept = list(tags)
        for _, first, last in self.spans_in(tags):
            if statistics.fmean(confidences[first:last]) < threshold:
                kept[first:last] = ["O" if "O" in self.tag_ids else _NO_TAG] * (last - first)
        return kept

    def predict(self, inputs: Sequence[list[str]], options: Any) -> list[Tagged]:
        decoded = zip(inputs, self._decoded(inputs, False, options.threshold), strict=True)
        return [list(zip(tokens, tags, strict=True)) for tokens, (tags, _) in decoded]

    def records(self, inputs: Sequence[list[str]], options: Any) -> list[dict[str, Any]]:
        """A span's `confidence` is the mean of its tokens', and that of the whole is the least of any."""
        records = []
        for tokens, (tags, confidences) in zip(
            map(located, inputs), self._decoded(inputs, True, options.threshold), strict=True
        ):
            spans = []
            for kind, first, last in self.spans_in(tags):
                start, end = tokens.offsets[first][0], tokens.offsets[last - 1][1]
                span = {"start": start, "end": end, "label": kind[1:], "text": tokens.text[start:end]}
                if (confidence := statistics.fmean(confidences[first:last])) >= (options.threshold or 0):
                    spans.append(span | {"confidence": confidence})
            record = {"spans": spans, "text": tokens.text, "tokens": list(tokens), "tags": tags}
            records.append(record | {"confidences": list(confidences), "confidence": min(confidences, default=1.0)})
        return records

    def cell(self, record: dict[str, Any]) -> str:
        return "; ".join(f"{span['text']} ({span['label']})" for span in record["spans"])

    def printed(self, answered: Iterable[tuple[Any, Tagged]], options: Any) -> Iterator[str]:
        """Each line of the input, with the tag after it; or in MISC, if it is CoNLL-U."""
        lines = TokenLines([])
        for tokens, answer in answered:
            if isinstance(tokens, SentenceTokens):
                yield self._as_conllu(tokens, answer)
                continue
            lines = tokens if isinstance(tokens, TokenLines) else TokenLines(tokens or ())
            yield "".join(f"{line}\n" for line in lines.with_tags(tag for _, tag in answer or ()))
        yield from lines.after

    def _as_conllu(self, tokens: SentenceTokens, answer: Tagged) -> str:
        key, words = "NE" if self.scheme else "Tag", []
        for word, (_, tag) in zip(tokens.sentence, answer, strict=True):
            others = [part for part in word.misc.split("|") if part != "_" and not part.startswith(f"{key}=")]
            words.append(word._replace(misc="|".join([*others, f"{key}={re.sub('[| ]', '_', tag)}"])))
        return str(replace(tokens.sentence, words=words)).removesuffix("\n")

    def traced(self, files: Iterable[tuple[str, Iterator[str]]], options: Any) -> Iterator[str]:
        return as_documents(files)
