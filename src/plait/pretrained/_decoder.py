"""A pretrained language model that reads from left to right, written for one text. Its layers come from its family."""

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array, Arrays
from plait._errors import InputError
from plait._ops.products import linear
from plait.pretrained._chat import Message
from plait.pretrained._config import Config, renamed_by
from plait.pretrained._scoring import WordScores, by_word, check_length, in_batches
from plait.pretrained._subwords import word_numbers
from plait.pretrained._tokenizer import Tokenizer

Cache = tuple[Tensor, ...]  # For each layer, `[subwords, heads of keys and then of values, size]`.

_ROWS_OF_LOGITS = 64  # of one text, at a time
_PIECE_OF_A_PROMPT = 256


class Layer(nn.Module, ABC):
    """A Transformer's layer, in two halves. Causal attention comes between them."""

    window: int | None = None
    scale: float | None = None

    @abstractmethod
    def project(self, xs: Tensor, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The queries, keys and values, each `[n, heads, size]`."""

    @abstractmethod
    def finish(self, xs: Tensor, attended: Tensor) -> Tensor:
        """The layer's output, from its input and the heads of attention side by side."""


class Parts(NamedTuple):
    subwords: nn.Embedding
    positions: nn.Embedding | None
    layers: Sequence[Layer]
    norm: nn.Module
    window: int


class Family(NamedTuple):
    parts: Callable[[Config], Parts]
    defaults: dict[str, Any]  # for the keys that a `config.json` may lack
    names: Mapping[str, str]  # patterns in the names of its files' weights, and what plait has in their place
    transposed: str = "(?!)"  # a pattern for the matrices that its files hold as `[inputs, outputs]`

    def renamed(self, theirs: Arrays) -> Arrays:
        upright = {name: array.T if re.search(self.transposed, name) else array for name, array in theirs.items()}
        return renamed_by(self.names, upright)


def split_heads(xs: Tensor, size: int) -> Tensor:
    return xs.reshape(xs.shape[0], xs.shape[1] // size, size)


class Decoder(nn.Module):
    """What `load` gives for a language model such as GPT-2. It reads up to `window` subwords, with no dropout.

    Its states have `size` numbers. `start` is the id of the mark before a text, and `ends` has those that end one.
    """

    def __init__(self, family: Family, config: Config, tokenizer: Tokenizer) -> None:
        self.subwords, self.positions, self.layers, self.norm, self.window = family.parts(config)
        self.size, self.start, self.ends = self.subwords.embedding_dim, tokenizer.start, tokenizer.ends
        is_tied = config["tie_word_embeddings"]
        self.output = None if is_tied else nn.Linear(self.size, self.subwords.num_embeddings, bias=False)
        self._tokenizer = tokenizer

    def __call__(self, ids: Sequence[int], cache: Cache = ()) -> tuple[Tensor, Cache]:
        """The states `[len(ids), size]`, and a cache with which a later call goes on from them.

        A cache is a value like any other, so several continuations may start from one.
        """
        longer: list[Tensor] = []
        return self._read(ids, cache, longer.append), tuple(longer)

    def logits(self, states: Tensor) -> Tensor:
        """For each state, the score of each subword that could come next."""
        return linear(states, self._output_weight)

    def tokenize(self, text: str | Sequence[Message], *, marks: bool = False) -> list[int]:
        """The ids of a prompt, with any mark that the tokenizer puts first; or of a conversation, by its template.

        A conversation is a list such as `[{"role": "user", "content": "Hello"}]`. With `marks`, something like
        `<|endoftext|>` in a text is that mark, and not text.
        """
        if not isinstance(text, str):
            return self._tokenizer.of_conversation(text)
        return list(self._tokenizer.subwords.encoded(text, reads_marks=marks, adds_marks=True).ids)

    def detokenize(self, ids: Sequence[int], after: Sequence[int] = ()) -> str:
        """The text that they add after some others, less any marks."""
        return self._tokenizer.text_after(after, ids)

    def generate(
        self,
        ids: Sequence[int],
        max_length: int,
        choose: Callable[[Array], Any] = np.argmax,
        stop: Collection[int] | None = None,
    ) -> Iterator[int]:
        """The next ids, each of which `choose` picks from the logits. Under `plait.map`, several prompts are batched.

        It ends after `max_length` of them, at the end of the window, or before one of `stop`: by default, `ends`.
        """
        unread, cache, stop = list(ids) or [self.start], Cache(), self.ends if stop is None else stop
        self._check_length(len(unread))
        steps = min(max_length, self.window + 1 - len(unread))
        while steps and len(unread) > _PIECE_OF_A_PROMPT:
            with plait.no_grad():
                cache, unread = self(unread[:_PIECE_OF_A_PROMPT], cache)[1], unread[_PIECE_OF_A_PROMPT:]
                cache[-1][0, 0, 0].item()  # Other calls of a map get their turn, and the piece's arrays are freed.
        for _ in range(steps):
            with plait.no_grad():
                states, cache = self(unread, cache)
                logits = _last_logits(states, self._output_weight)
            if (chosen := int(choose(logits.numpy()))) in stop:
                return
            yield chosen
            unread = [chosen]

    def loss(self, ids: Sequence[int], places: Sequence[int] | None = None) -> Tensor:
        """The summed surprisal of each id but the first, in nats; or of those at some places, such as a reply's."""
        places = range(1, len(ids)) if places is None else places
        states = self._read(ids[: max(places)])
        return _surprisal(states, self._output_weight, [at - 1 for at in places], [ids[at] for at in places])

    def scores_after(self, text: str, endings: Sequence[str]) -> Tensor:
        """The natural logarithm of each ending's probability after a text, of which the last window is read."""
        before, *rests = (
            list(self._tokenizer.subwords.encoded(own, reads_marks=False).ids) for own in (text, *endings)
        )
        kept = [self.start, *before[max(0, len(before) + max(map(len, rests)) - self.window) :]]
        known, last = kept[:-1], kept[-1]
        cache = self(known)[1] if known else ()
        states = (self._read([last, *ids[:-1]], cache) for ids in rests)
        weight = self._output_weight
        return -plait.stack(
            [_surprisal(own, weight, list(range(len(ids))), ids) for own, ids in zip(states, rests, strict=True)]
        )

    def subword_scores(self, texts: Iterable[str]) -> list[Array]:
        """For each text, the natural logarithm of each subword's probability, after the mark `start`.

        A text past the window is read in windows that overlap by half.
        """
        encodings = (self._tokenizer.subwords.encoded(text, reads_marks=False) for text in texts)
        return [scores[:, 0] for scores in self._scored([encoding.ids for encoding in encodings], None)]

    def word_scores(self, sentences: Iterable[Sequence[str]]) -> list[WordScores]:
        """For each list of words, each word's `log_probabilities`, and whether it has an `unknown` subword.

        A subword holds the space before it. But it is that space which says that the word before has ended, so its
        probability is moved there (Oh and Schuler, 2024; Pimentel and Meister, 2024).
        """
        subwords, sentences = self._tokenizer.subwords, list(sentences)
        encodings = [subwords.encoded(" ".join(words), reads_marks=False) for words in sentences]
        scored = self._scored([[*encoding.ids, self.start] for encoding in encodings], self._word_ends)
        found = []
        for words, encoding, scores in zip(sentences, encodings, scored, strict=True):
            numbers = word_numbers(encoding, words)
            logs, unknown = by_word(scores[:-1, 0], np.array(encoding.ids) == subwords.unknown, numbers, len(words))
            endings = scores[np.searchsorted(numbers, range(len(words)), "right"), 1]
            found.append(WordScores(logs + np.diff(endings, prepend=0), unknown))
        return found

    def next_scores(self, text: str) -> Array:
        """The natural logarithm of each subword's probability after a text, of which the last window is read."""
        ids = self._tokenizer.subwords.encoded(text, reads_marks=False).ids
        with plait.no_grad():
            states = self._read([self.start, *ids[max(0, len(ids) + 1 - self.window) :]])
            return plait.log_softmax(_last_logits(states, self._output_weight)).numpy()

    @property
    def _output_weight(self) -> Tensor:
        return (self.output or self.subwords).weight

    @functools.cached_property
    def _word_ends(self) -> Tensor:
        """What to add to the logits, to leave only those of subwords before which a word has ended."""
        return nn.Buffer(np.where(self._tokenizer.ends_a_word(self.subwords.num_embeddings), 0, -np.inf))

    def _check_length(self, length: int) -> None:
        if not 0 < length <= self.window:
            raise InputError(
                f"the text has {length:,} subwords, and this model reads from 1 to {self.window:,} at once"
            )

    def _read(self, ids: Sequence[int], cache: Cache = (), keep: Callable[[Tensor], None] | None = None) -> Tensor:
        first = cache[0].shape[0] if cache else 0
        self._check_length(len(ids) and first + len(ids))
        xs, positions = _embedded(self.subwords, self.positions, list(ids), first)
        for number, layer in enumerate(self.layers):
            queries, memory = _first_half(layer, xs, positions)
            memory = plait.append(cache[number], memory) if cache else memory
            xs = _second_half(layer, xs, queries, memory)
            if keep:
                keep(memory)
        states: Tensor = self.norm(xs)
        return states

    def _scored(self, texts: list[list[int]], subset: Tensor | None) -> list[Array]:
        """For each id, its log probability and, in a second column, that of the `subset` at its place."""

        def compute(window: _Window) -> list[Tensor]:
            states, weight = self._read([self.start, *window.ids[:-1]]), self._output_weight
            pieces = (slice(at, at + _ROWS_OF_LOGITS) for at in range(window.known, len(window.ids), _ROWS_OF_LOGITS))
            return [_log_probabilities(states[rows], weight, window.ids[rows], subset) for rows in pieces]

        windows = [list(_windows(ids, self.window)) for ids in texts]
        scores = in_batches((window for own in windows for window in own), lambda window: len(window.ids), compute)
        return [
            np.concatenate([np.empty((0, 1 if subset is None else 2)), *(next(scores) for _ in own)]) for own in windows
        ]


class _Window(NamedTuple):
    ids: list[int]
    known: int  # how many of them have been scored already


def _windows(ids: list[int], size: int) -> Iterator[_Window]:
    check_length(ids)
    known = 0
    while known < len(ids):
        first = max(0, known - size // 2)
        yield _Window(ids[first : first + size], known - first)
        known = first + size


# The layers are arguments, so that one trace serves them all.


@plait.block
def _embedded(subwords: nn.Embedding, table: nn.Embedding | None, ids: Any, first: int) -> tuple[Tensor, Tensor]:
    positions = plait.arange(ids.shape[0]) + first
    return subwords(ids) if table is None else subwords(ids) + table(positions), positions


@plait.block
def _first_half(layer: Layer, xs: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
    queries, keys, values = layer.project(xs, positions)
    return queries, plait.concat([keys, values], axis=1)


@plait.block
def _second_half(layer: Layer, xs: Tensor, queries: Tensor, memory: Tensor) -> Tensor:
    keys, values = plait.chunk(memory, 2, axis=1)
    heads = plait.attention(queries, keys, values, causal=True, window=layer.window, scale=layer.scale)
    return layer.finish(xs, heads.reshape(heads.shape[0], heads.shape[1] * heads.shape[2]))


@plait.block
def _last_logits(states: Tensor, weight: Tensor) -> Tensor:
    return linear(states[-1], weight)


@plait.block
def _surprisal(states: Tensor, weight: Tensor, rows: Any, ids: Any) -> Tensor:
    return plait.cross_entropy(linear(states[rows], weight), ids)


@plait.block
def _log_probabilities(states: Tensor, weight: Tensor, ids: Any, subset: Tensor | None) -> Tensor:
    logits = linear(states, weight)
    columns = [plait.take_along_axis(logits, ids[:, None], axis=1)]
    total = plait.logsumexp(logits, axis=1, keepdims=True)
    if subset is not None:
        columns.append(plait.logsumexp(logits + subset, axis=1, keepdims=True))
    return plait.concat(columns, axis=1) - total
