"""How a parser is scored: on the gold words or, with `raw`, from the text."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from plait._training.metric import Counts, Metric, Scores
from plait.formats import Sentence, Token
from plait.tasks._builtin.parse import text
from plait.tasks._builtin.parse.confidence import CLAIMS, bare, filled_in, verdicts
from plait.tasks._builtin.parse.scores import MEASURES, counts_of, scores_of
from plait.tasks._shared.measures import calibration_counts, calibration_error

_SEGMENTATION = ("tokens", "sentences", "words")
_MAIN_MEASURES = ("las", "uas", "upos", "xpos", "ufeats", "lemmas", "words")
_WEIGHTS = {"sentences": 0.1, "las": 2, "uas": 2}  # Sentences are few, so their score is noisy.


class ParseMetric(Metric[Sentence]):
    """In training, the tokenizer is scored on the text, and the rest on the gold words."""

    def count_each(self, examples: Iterable[Sentence]) -> Iterator[Counts]:
        if not self.options.raw or self.in_training:
            return super().count_each(examples)
        gold = list(examples)
        groups = self.task.groups(self._tokenised(text.paragraphs_of(gold)))
        found = itertools.chain.from_iterable(self.task.predict(group, self.options) for group in groups)
        return iter([counts_of(gold, found)])

    def count_group(self, examples: list[Sentence]) -> Iterator[Counts]:
        inputs = list(map(bare, examples))
        for gold, given, found in zip(examples, inputs, self.task.annotate(inputs, not self.in_training), strict=True):
            calibration = calibration_counts(verdicts(gold, found, CLAIMS["arcs"]))
            yield {**counts_of([gold], [filled_in(given, found)]), **calibration}
        if self.in_training:
            on_text = counts_of(examples, self._tokenised(text.paragraphs_to_learn_from(examples)))
            yield {("text", key): count for key, count in on_text.items()}

    def scores(self, counts: Counter[Any]) -> Scores:
        names = [name for name, columns in MEASURES.items() if columns <= self.task.columns]
        if not self.in_training:
            scores = scores_of(counts, (name for name in names if self.options.raw or name not in _SEGMENTATION))
            return scores | ({"calibration_error": calibration_error(counts)} if counts["answers"] else {})
        on_text = Counter({key[1]: count for key, count in counts.items() if isinstance(key, tuple)})
        shown = ["upos" if "upos" in names else "xpos", "ufeats", "lemmas", "las" if "las" in names else "uas"]
        return scores_of(on_text, ["sentences", "words"]) | scores_of(counts, (name for name in shown if name in names))

    def main(self, counts: Counter[Any]) -> str:
        return next(name for name in _MAIN_MEASURES if MEASURES[name] <= self.task.columns)

    def score_of(self, name: str, counts: Counter[Any]) -> float:
        return scores_of(counts, [name])[name]

    def quality(self, scores: Mapping[str, float]) -> float:
        return sum(_WEIGHTS.get(name, 1) * score for name, score in scores.items())

    def _tokenised(self, paragraphs: list[list[list[Token]]]) -> Iterator[Sentence]:
        yield from self.task.tokenizer.sentences([text.text_of(paragraph)] for paragraph in paragraphs)
