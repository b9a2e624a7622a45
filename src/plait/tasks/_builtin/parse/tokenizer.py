"""Finds tokens and sentences in raw text: a small BiLSTM says what ends with each letter."""

import functools
import itertools
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import plait
from plait import Tensor, nn
from plait.formats import Sentence
from plait.formats._arrivals import arriving_groups
from plait.formats._words import composed, straightened
from plait.tasks._builtin.parse import text
from plait.tasks._builtin.parse.text import Boundary

_HASHES = 2**16  # Of n-grams. Their table has as many rows, or fewer for a very small treebank.
_PASSAGE = 100  # Letters, in training.
_WINDOW, _MARGIN = 500, 25  # Letters that are decided at once in prediction, and those that are read on either side.
_WINDOWS_AT_ONCE = 64
_LONGEST_SENTENCE = 2_500  # Words. Text that shows no sentence end for so long gets one.

_CATEGORIES = "Cc Cf Cn Co Cs Ll Lm Lo Lt Lu Mc Me Mn Nd Nl No Pc Pd Pe Pf Pi Po Ps Sc Sk Sm So Zl Zp Zs".split()  # noqa: SIM905
_SPLIT = frozenset([Boundary.MULTIWORD, Boundary.SENTENCE_AND_MULTIWORD])
_LAST = frozenset([Boundary.SENTENCE, Boundary.SENTENCE_AND_MULTIWORD])


class Passage(NamedTuple):
    """A stretch of training text."""

    features: NDArray[np.int32]
    boundaries: list[int]


class _Window(NamedTuple):
    letters: list[str]
    own: slice  # The rest are context.
    is_last: bool  # In its paragraph.


class Tokenizer(nn.Module):
    """It learns from passages of a treebank's text, and turns new text into sentences with nothing but forms."""

    def __init__(self, size: int, config: dict[str, Any]) -> None:
        self.multiwords: dict[str, list[str]] = config["multiwords"]
        self.spaces_in_tokens: bool = config["spaces_in_tokens"]
        self.curly_quotes: bool = config["curly_quotes"]
        self.ngrams = nn.EmbeddingBag(config["rows"], size, mode="sum")
        self.ngrams.weight.assign(0.05 * self.ngrams.weight.numpy())
        self.dropout = nn.Dropout(0.1)
        self.lstm = nn.LSTM(size, size, bidirectional=True)
        self.classifier = nn.MLP([2 * size, size, len(Boundary)])

    @staticmethod
    def gather(sentences: Sequence[Sentence]) -> dict[str, Any]:
        tokens = [token for sentence in sentences for token in sentence.tokens]
        forms = {composed(token.form) for token in tokens}
        written = "".join(token.form for token in tokens)
        return {
            "multiwords": text.gather_multiwords(tokens),
            "spaces_in_tokens": any(len(form.split()) > 1 for form in forms),
            "curly_quotes": written.count("“") + written.count("”") > written.count('"'),
            "rows": min(_HASHES, 8 * sum(map(len, forms))),
        }

    def __call__(self, features: NDArray[np.int32]) -> Tensor:
        """`[letters, boundaries]`."""
        return self._score(features % self.ngrams.num_embeddings)

    @plait.block
    def _score(self, rows: NDArray[np.int32]) -> Tensor:
        states, _ = self.lstm(self.dropout(4 * self.ngrams(rows)))  # Scaled, so that rare n-grams learn faster.
        return self.classifier(self.dropout(states))

    def loss(self, passage: Passage, random: np.random.Generator) -> Tensor:
        """Some n-grams are swapped for random ones, since that is what an unseen n-gram is hashed to."""
        noise = random.random(passage.features.shape) < 0.1
        noise[:, 0] = False
        features = np.where(noise, random.integers(_HASHES, size=noise.shape, dtype=np.int32), passage.features)
        return plait.cross_entropy(self(features), passage.boundaries)

    def sentences(self, paragraphs: Iterable[Iterable[str]], *, one_each: bool = False) -> Iterator[Sentence]:
        """The sentences in paragraphs of lines, in flat memory. With `one_each`, a paragraph is one sentence."""
        tokens: list[tuple[str, Sequence[str]]] = []
        numbers, words, starts_paragraph = itertools.count(1), 0, not one_each
        for token, parts, ends_sentence, ends_paragraph in self._tokens(paragraphs):
            tokens.append((token, parts))
            words += len(parts) or 1
            if ends_paragraph or (not one_each and (ends_sentence or words >= _LONGEST_SENTENCE)):
                yield text.sentence_of(tokens, ["# newpar"] * starts_paragraph + [f"# sent_id = {next(numbers)}"])
                tokens, words, starts_paragraph = [], 0, ends_paragraph and not one_each

    def _tokens(self, paragraphs: Iterable[Iterable[str]]) -> Iterator[tuple[str, Sequence[str], bool, bool]]:
        """Each token's text, its words if it has several, and whether it ends its sentence and its paragraph."""
        letters: list[str] = []  # What is left of the windows before: the start of a token.
        boundaries: list[int] = []
        for window, decided in self._decided(paragraphs):
            start, ends = 0, len(letters) + 1 + np.flatnonzero(decided >= Boundary.TOKEN)
            letters += window.letters[window.own]
            boundaries += decided.tolist()
            for end in ends.tolist():
                token, boundary = letters[start:end], boundaries[end - 1]
                parts = text.split_token(token, boundaries[start:end], self.multiwords) if boundary in _SPLIT else ()
                parts = parts if len(parts) < _LONGEST_SENTENCE else ()
                yield "".join(token), parts, boundary in _LAST, window.is_last and end == len(letters)
                start = end
            del letters[:start], boundaries[:start]

    def _decided(self, paragraphs: Iterable[Iterable[str]]) -> Iterator[tuple[_Window, NDArray[np.intp]]]:
        """Each window, and the likeliest boundary that is allowed after each of its own letters."""
        windows = itertools.chain.from_iterable(map(_windows, paragraphs))
        for group in arriving_groups(windows, _WINDOWS_AT_ONCE):
            codes = [self._codes(window.letters) for window in group]
            with plait.no_grad():
                tensors = [self(_features(each)) for each in codes]
            for window, each, tensor in zip(group, codes, tensors, strict=True):
                logits = tensor.numpy()
                if not self.spaces_in_tokens:
                    logits[each & 1 == 1, : Boundary.TOKEN] = -np.inf
                if not self.multiwords:
                    logits[:, [Boundary.WORD, *_SPLIT]] = -np.inf
                if window.is_last:
                    logits[-1, : Boundary.TOKEN] = -np.inf
                yield window, logits[window.own].argmax(axis=1)

    def training_text(self, sentences: Sequence[Sentence]) -> list[Passage]:
        """A treebank's paragraphs."""
        paragraphs = map(text.boundaries_of, text.paragraphs_to_learn_from(sentences))
        return [Passage(_features(self._codes(letters)), list(map(int, ends))) for letters, ends in paragraphs]

    def _codes(self, letters: Sequence[str]) -> NDArray[np.uint32]:
        return np.fromiter(map(_code, letters, itertools.repeat(self.curly_quotes)), np.uint32, len(letters))


def cut_passages(paragraphs: Sequence[Passage], random: np.random.Generator) -> list[Passage]:
    """The text in short passages, which are cut at other places each time, and shuffled."""
    passages = []
    for features, boundaries in paragraphs:
        cuts = range(random.integers(1, _PASSAGE + 1), len(features), _PASSAGE) if len(features) > _PASSAGE else ()
        for start, end in itertools.pairwise([0, *cuts, len(features)]):
            passages.append(Passage(features[start:end], boundaries[start:end]))
    return [passages[i] for i in random.permutation(len(passages))]


def _windows(lines: Iterable[str]) -> Iterator[_Window]:
    """A paragraph in overlapping windows, so that it may be of any length and still batch well."""
    rest = itertools.chain.from_iterable(map(text.letters_of, lines))
    letters, start = list(itertools.islice(rest, _WINDOW + _MARGIN)), 0
    while len(letters) == start + _WINDOW + _MARGIN:
        yield _Window(letters, slice(start, start + _WINDOW), False)
        letters, start = [*letters[-2 * _MARGIN :], *itertools.islice(rest, _WINDOW)], _MARGIN
    if letters:
        yield _Window(letters, slice(start, None), True)


def _features(codes: NDArray[np.uint32]) -> NDArray[np.int32]:
    """For each letter, hashes of its kind, itself, the last 2, 3 and 5 letters, and the next 3."""
    letters, prime = codes >> 8, np.uint32(0x01000193)
    padded = np.concatenate([np.zeros(4, np.uint32), letters, np.zeros(3, np.uint32)])

    def extended(ngrams: Any, *offsets: int) -> Any:
        for offset in offsets:
            ngrams = ngrams * prime + padded[4 + offset : 4 + offset + len(letters)]
        return ngrams

    two = extended(letters, -1)
    three = extended(two, -2)
    hashes = np.array([codes & 255, letters, two, three, extended(three, -3, -4), extended(np.uint32(1), 1, 2, 3)]).T
    return (hashes * np.uint32(0x9E3779B1) >> 16).astype(np.int32)


@functools.lru_cache(2**14)
def _code(letter: str, curly_quotes: bool) -> int:
    """From the top: 24 bits that hash it in lower case, 7 that number its Unicode category, and 1 for its space."""
    if not (curly_quotes and letter[0] in "“”„"):  # If the treebank has them, they show which side a quotation is on.
        letter = straightened(letter)
    category = _CATEGORIES.index(unicodedata.category(letter[0]))
    return zlib.crc32(letter.lower().encode(errors="replace")) >> 8 << 8 | category << 1 | letter.endswith(" ")
