"""Words: a map of their vectors, and the n-grams that a text filter fires on."""

import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

import plait
from plait import Tensor
from plait._arrays import Array
from plait._errors import InputError
from plait._training.model import Model
from plait.formats import WordVectors
from plait.formats._diagram import legible, width_of
from plait.formats._messages import quoted
from plait.formats._words import composed, first_places, words_of
from plait.plots._figure import COLOURS, MARKERS, Figure, array_of, chart, legend, shown, task_of
from plait.tasks._builtin.classify.networks import Convolutional, Ensemble
from plait.tasks._builtin.classify.task import Classify

Convolve = Callable[[list[str]], Tensor]

_WORDS_BY_DEFAULT, _MOST_WORDS, _MAP_SIZE = 60, 300, (6.4, 5.6)
_FILTERS_BY_DEFAULT, _MOST_FILTERS, _NGRAMS_EACH = 6, 24, 5


def word_map(
    vectors: Model | WordVectors,
    words: Iterable[str] | Mapping[str, Iterable[str]] | None = None,
    *,
    title: str | None = None,
) -> Figure:
    """Words by the first two principal components of their vectors' directions.

    `words` is up to 300 of them, or a dict of groups that each get a colour. Without it, the first 60 are drawn.
    """
    known, table = vectors.word_vectors() if isinstance(vectors, Model) else vectors
    rows = first_places(map(composed, known))
    given = words if isinstance(words, Mapping) else {"": known[:_WORDS_BY_DEFAULT] if words is None else words}
    groups = {name: group.split() if isinstance(group, str) else list(group) for name, group in given.items()}
    chosen = [word for group in groups.values() for word in group]
    found = [rows.get(composed(word), rows.get(composed(word).lower(), -1)) for word in chosen]
    if -1 in found:
        raise InputError(f"there is no vector for {quoted(chosen[found.index(-1)])}")
    if not 2 <= len(chosen) <= _MOST_WORDS or len(groups) > len(COLOURS):
        raise InputError(
            f"a map has 2 to {_MOST_WORDS} words in up to {len(COLOURS)} groups, not {len(chosen)} in {len(groups)}"
        )

    points, shares = _components(array_of([table[row] for row in found], "a vector for each word", 2))
    names = (
        f"{which} principal component ({share:.0%} of the variance)"
        for which, share in zip(("first", "second"), shares, strict=True)
    )
    figure, axes = chart(title or "Map of word vectors", next(names), next(names), _MAP_SIZE)
    owners, entries = np.repeat(range(len(groups)), list(map(len, groups.values()))), []
    for number, name in enumerate(groups):
        xs, ys = points[owners == number].T
        entries.append((axes.scatter(xs, ys, s=14, color=COLOURS[number], marker=MARKERS[number]), name))
    axes.margins(0.12)
    for word, point, offset in zip(chosen, points, _offsets(chosen, points), strict=True):
        leader = (
            {"arrowstyle": "-", "color": "#bbbbbb", "linewidth": 0.5, "shrinkA": 0} if abs(offset[1]) > 10 else None
        )
        style = {"textcoords": "offset points", "ha": "center", "va": "center", "size": 8, "arrowprops": leader}
        axes.annotate(shown(word, 20), tuple(point), offset, **style)  # type: ignore[arg-type]
    if isinstance(words, Mapping):
        legend(figure, entries, 4)
    return figure


def _components(vectors: Array) -> tuple[Array, Array]:
    directions = np.pad(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-30), [(0, 0), (0, 1)])
    left, sizes, _ = np.linalg.svd(directions - directions.mean(axis=0), full_matrices=False)
    return left[:, :2] * sizes[:2], sizes[:2] ** 2 / (np.sum(sizes**2) or 1)


def _offsets(words: list[str], points: Array) -> Sequence[tuple[float, float]]:
    """For each word, in typographic points, the nearest place beside its dot that earlier words have left free."""
    places = points / (np.ptp(points, axis=0) + 1e-30) * 72 * (np.array(_MAP_SIZE) - 1.1) / 1.24
    taken, offsets = np.column_stack([places, np.full((len(places), 2), 2)]), []  # Centres and half sizes.
    for word, place in zip(words, places, strict=True):
        half = np.array([width_of(legible(word, 20), 8) / 2 + 1, 4.5])
        tries = [(side * (half[0] + 3), rise) for rise in (0, 8, -8, 17, -17, 26, -26, 35, -35) for side in (1, -1, 0)]
        overlaps = [
            np.maximum(0, taken[:, 2:] + half - np.abs(taken[:, :2] - place - t)).prod(axis=1).sum() for t in tries
        ]
        offsets.append(tries[int(np.argmin(overlaps))])
        taken = np.vstack([taken, [*(place + offsets[-1]), *half]])
    return offsets


def ngrams(
    network: Model | Convolve,
    texts: Iterable[str],
    width: int = 3,
    filters: Sequence[int] | None = None,
    *,
    title: str | None = None,
) -> Figure:
    """For each of some filters over words, the five n-grams of the texts that it fires on most.

    Args:
        network: A `classify` model that has a CNN, or a function from a list of words to `[windows, filters]`.
        texts: For a function, their words are what spaces divide.
        width: The words in a filter's window. A model has filters of 3, 4 and 5.
        filters: Which of them; without it, the six that fire most strongly.
    """
    convolve, divide = (_convolution(network, width), words_of) if isinstance(network, Model) else (network, str.split)
    sentences = [words for words in map(divide, [texts] if isinstance(texts, str) else texts) if len(words) >= width]
    if not sentences:
        raise InputError(f"no text has {width} words, and so none fills a window")
    with plait.no_grad():
        outputs = plait.map(lambda words: array_of(convolve(words), "[windows, filters]", 2), sentences)
    levels: dict[str, Array] = {}
    for words, rows in zip(sentences, outputs, strict=True):
        windows = len(words) - width + 1
        if len(rows) < windows:
            raise InputError(f"{len(words)} words gave {len(rows)} windows, so the filters are wider than {width}")
        padding = (len(rows) - windows) // 2
        levels |= {" ".join(words[i : i + width]): rows[padding + i] for i in range(windows)}

    peaks = np.max(list(levels.values()), axis=0)
    chosen = list(np.argsort(-peaks)[:_FILTERS_BY_DEFAULT].tolist() if filters is None else filters)
    if not 1 <= len(chosen) <= _MOST_FILTERS or not all(number in range(len(peaks)) for number in chosen):
        raise InputError(f"choose 1 to {_MOST_FILTERS} of the filters 0 to {len(peaks) - 1}")
    figure = Figure((5.6, 0.9 + 1.15 * len(chosen)))
    figure.suptitle(shown(title or "The n-grams that each filter fires on", 100))
    for number, axes in zip(chosen, figure.subplots(len(chosen), sharex=True, squeeze=False)[:, 0], strict=True):
        best = heapq.nlargest(_NGRAMS_EACH, levels, key=lambda ngram: levels[ngram][number])[::-1]
        axes.barh(range(len(best)), [levels[ngram][number] for ngram in best], color=COLOURS[0])
        axes.set_yticks(range(len(best)), list(map(shown, best)), fontsize=9)
        axes.set_ylabel(f"filter {number}")
    axes.set_xlabel("activation")
    figure.align_ylabels()
    return figure


def has_cnn(task: Classify) -> bool:
    return task.has_networks and not task.settings.encoder and "cnn" in task.committee.networks


def _convolution(model: Model, width: int) -> Convolve:
    if not has_cnn(task := task_of(model, Classify)):
        raise InputError("this model has no filters over words; train one with --arch cnn and no encoder")
    committee, cnn = task.committee, task.committee.networks["cnn"]
    assert isinstance(committee, Ensemble) and isinstance(cnn, Convolutional)
    if not (layer := next((layer for layer in cnn.filters if layer.weight.shape[2] == width), None)):
        raise InputError(f"this model has filters of 3, 4 and 5 words, and none of {width}")

    def convolve(words: list[str]) -> Tensor:
        vectors = committee.embed(words, committee.spell([words])[0], None)
        return layer(plait.chunk(vectors, len(committee.networks), axis=1)[list(committee.networks).index("cnn")])

    return convolve
