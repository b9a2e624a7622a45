"""One epoch of a running text, as batches of windows."""

import itertools
from dataclasses import dataclass

import numpy as np

from plait._arrays import Array
from plait.formats._arpa import END, UNKNOWN

# Each run of lines starts from an empty state, so that the network learns to score a lone line too.
_LINES_IN_A_RUN, _FEWEST_RUNS = 32, 200  # On average; a short text has shorter runs.


@dataclass(frozen=True)
class Window:
    ids: Array  # The tokens to predict, after the one before them.
    stream: int
    continues: bool  # Whether it follows on from its stream's window in the batch before.

    def __len__(self) -> int:
        return len(self.ids) - 1


def batches_of(ids: Array, streams: int, length: int, carry: bool, random: np.random.Generator) -> list[list[Window]]:
    """Cuts the text into runs of lines, shuffles those, and deals their windows to streams that run side by side."""
    ids = np.append(END, _with_unknown_words(ids, random))
    line_ends = np.flatnonzero(ids[1:-1] == END) + 1
    lines_in_a_run = np.clip(len(line_ends) / _FEWEST_RUNS, 2, _LINES_IN_A_RUN)
    cuts = line_ends[random.random(len(line_ends)) < 1 / lines_in_a_run] if carry else line_ends
    runs = random.permutation(list(itertools.pairwise([0, *cuts, len(ids) - 1]))).tolist()
    spans = [(at, min(at + length, end), at > start) for start, end in runs for at in range(start, end, length)]

    batches: list[list[Window]] = [[] for _ in range(-(-len(spans) // streams))]
    for number, (start, end, continues) in enumerate(spans):
        stream, step = divmod(number, len(batches))
        batches[step].append(Window(ids[start : end + 1], stream, continues and step > 0))
    return batches


def _with_unknown_words(ids: Array, random: np.random.Generator) -> Array:
    """If the text has none, half of the words that occur once stand in for them."""
    if (counts := np.bincount(ids))[UNKNOWN]:
        return ids
    is_rare = (counts == 1)[ids] & (ids != END)
    return np.where(is_rare & (random.random(len(ids)) < 0.5), UNKNOWN, ids)
