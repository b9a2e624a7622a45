"""The task `vectors`: a vector for each word, learnt from the words around it."""

import math
import numbers
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from plait._arrays import Array
from plait._engine.modes import generator
from plait._errors import InputError
from plait._training.learner import Learner
from plait._training.reader import Reader, Source
from plait._training.task import Task
from plait.formats import WordVectors
from plait.formats._corpus import LINE_END, Passage, as_line, corpus_of, read_corpus
from plait.formats._questions import Question, read_questions
from plait.formats._tables.cells import guarded
from plait.formats._tables.opening import is_named_as_table
from plait.formats._tables.sheet import Columns
from plait.formats._words import first_places
from plait.tasks._builtin.vectors.corpus import Corpus, Stretch
from plait.tasks._builtin.vectors.scores import QuestionMetric
from plait.tasks._builtin.vectors.space import Space
from plait.tasks._builtin.vectors.word2vec import VectorSettings, Word2Vec

_QUERY_NAMES = ("word", "query", "text")
_ANALOGY = re.compile(r"([^:]+):([^:]+)::([^:]+)(?::\s*\??)?")


class WordReader(Reader[Any]):
    """It learns from a text, and is scored on questions."""

    can_score_its_examples = False

    def read(self, source: Source) -> Iterable[Passage | Question]:
        if self.task:
            return read_questions(source, self.hints)
        return _with_words(read_corpus(self.open_texts(source), False))

    def convert(self, items: Iterable[Any]) -> Iterable[Passage | Question]:
        return map(_as_question, items) if self.task else _with_words(corpus_of(items, False))

    def read_inputs(self, source: Source) -> Iterable[str]:
        """Any word may be asked for, so a first line is a header only in a file that is named as a table."""
        self.columns = Columns()
        return (row[1] if row else "" for row in self.texts(source, _QUERY_NAMES if is_named_as_table(source) else ()))

    def convert_inputs(self, items: Iterable[Any]) -> Iterable[str]:
        return map(_as_query, items)

    def needs_dev(self, examples: Sequence[Any]) -> bool:
        return False

    def collect(self, examples: Iterable[Passage]) -> Corpus:
        return Corpus(examples)

    @staticmethod
    def amount(examples: Sequence[Stretch]) -> int:
        return sum(example.words for example in examples)

    def tally(self, examples: Sequence[Stretch]) -> str:
        return f"{self.amount(examples):,} words"


def _with_words(passages: Iterable[Passage]) -> Iterable[Passage]:
    return (passage for passage in passages if passage[0] != LINE_END)


class Vectors(Task[Any]):
    """Learn word vectors, and find neighbours and analogies."""

    name = "vectors"
    reader_type = WordReader
    metric_type = QuestionMetric
    settings_type = VectorSettings
    settings: VectorSettings

    def __init__(self, settings: VectorSettings, config: dict[str, Any]) -> None:
        super().__init__(settings, config)
        self.space = Space(config["words"])

    @classmethod
    def from_vectors(cls, vectors: WordVectors) -> Self:
        """Of a word that is listed twice, the first vector counts."""
        rows = sorted(first_places(vectors.words).values())
        settings = VectorSettings(arch="skipgram", embedding_size=vectors.vectors.shape[1])
        task = cls(settings, {"words": [vectors.words[row] for row in rows]})
        task.space.vectors = vectors.vectors if len(rows) == len(vectors.words) else vectors.vectors[rows]
        return task

    @classmethod
    def create(cls, settings: VectorSettings, examples: Sequence[Stretch], vectors: WordVectors | None) -> Self:
        assert isinstance(examples, Corpus)
        if all(2 * stretch.words == stretch.tokens for stretch in examples):
            raise InputError("each line has one word, so no word has a context; give a sentence a line")
        words, counts = examples.choose_words(settings.min_count)
        if len(words) < 2:
            found = f"fewer than two words occur {settings.min_count} times or more"
            raise InputError(f"{found}; give more text, with spaces between its words, or set a lower min_count")
        task = cls(settings, {"words": words, "counts": counts})
        task.space.vectors = _random_vectors(len(words), settings.embedding_size)
        return task

    def grown_config(self, examples: Sequence[Stretch]) -> dict[str, Any]:
        assert isinstance(examples, Corpus)
        words, counts = examples.choose_words(self.settings.min_count, self.space.words)
        return {"words": words, "counts": counts}

    def adopt(self, base: Self) -> None:
        size, added = self.settings.embedding_size, len(self.space.words) - len(base.space.words)
        self.space.vectors = np.concatenate([base.space.vectors, _random_vectors(added, size)])

    def describe(self) -> str:
        return f"{len(self.space.words):,} words with vectors of {self.settings.embedding_size}"

    def learner(self) -> Learner:
        return Word2Vec(self)

    def predict(self, inputs: Sequence[str], options: VectorSettings) -> list[dict[str, float]]:
        return [self.space.nearest(rows, options.top) if (rows := self._rows(query)) else {} for query in inputs]

    def _rows(self, query: str) -> list[int]:
        """Of a word, or of a, b and c in `a : b :: c`; none if one is unknown."""
        if (row := self.space.row(query := query.strip(" \t\r\n"))) is not None:
            return [row]
        words = match.groups() if (match := _ANALOGY.fullmatch(query)) else ()
        rows = [row for word in words if (row := self.space.row(word.strip())) is not None]
        return rows if len(rows) == 3 else []

    def records(self, inputs: Sequence[str], options: VectorSettings) -> list[dict[str, Any]]:
        return [{"word": next(iter(own), None), "cosines": own} for own in self.predict(inputs, options)]

    def printed(self, answered: Iterable[tuple[str, dict[str, float]]], options: VectorSettings) -> Iterator[str]:
        for _, nearest in answered:
            yield "\t".join(f"{guarded(word)}\t{cosine:.4f}" for word, cosine in nearest.items())

    def word_vectors(self) -> WordVectors:
        return WordVectors(list(self.space.words), self.space.vectors.copy())


def _random_vectors(count: int, size: int) -> Array:
    return (2 * generator().random((count, size), np.float32) - 1) / size


def _as_query(item: Any) -> str:
    return "{} : {} :: {}".format(*item) if isinstance(item, list | tuple) and len(item) == 3 else as_line(item)


def _as_question(item: Any) -> Question:
    match item:
        case [str(a), str(b), numbers.Real() as similarity] if math.isfinite(similarity):
            return Question((a, b), float(similarity))
        case [str(), str(), str(), str()]:
            return Question(tuple(item))
    raise InputError("a question is two words and their similarity, or the four words of an analogy")
