"""Attention, and how a model lines up what it writes with what it reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import plait
from plait._errors import InputError
from plait._training.model import Model
from plait.formats import Ink
from plait.formats._prose import tidied
from plait.plots._figure import COLOURS, Figure, array_of, chart, labelled_grid, panels, shown, task_of
from plait.plots._filters import pixels_for, show_picture
from plait.tasks._builtin.caption import Caption
from plait.tasks._builtin.handwriting.task import Handwriting
from plait.tasks._builtin.transcribe import features
from plait.tasks._builtin.transcribe.task import Transcribe
from plait.tasks._builtin.translate import Translate

MOST_TOKENS = 200

_MOST_PANELS, _END = 24, "(end)"


def attention(weights: Any, source: Sequence[str], target: Sequence[str], *, title: str | None = None) -> Figure:
    """Weights, `[len(target), len(source)]`: a row for each token that looks, and a column for each it looks at."""
    matrix = array_of(weights, "weights of shape [len(target), len(source)]", 2)
    if matrix.shape != (len(target), len(source)):
        raise InputError(f"{len(target)} by {len(source)} tokens need weights of that shape, not {matrix.shape}")
    if max(matrix.shape) > MOST_TOKENS:
        raise InputError(f"there are {max(matrix.shape):,} tokens, and a picture has room for {MOST_TOKENS}")
    source, target = ([token if str(token).strip() else "␣" for token in tokens] for tokens in (source, target))
    figure, axes = labelled_grid(title or "Attention", source, target, "source", "target", 0.22)
    figure.colorbar(axes.imshow(matrix, "Blues", vmin=min(0, matrix.min()), aspect="auto"), label="weight")
    return figure


def alignment(model: Model, example: Any, *, title: str | None = None) -> Figure:
    """How a model lines up its answer with one input, which is given as for `predict`.

    For `translate` and `caption` that is each token's attention, over all layers and heads. For `transcribe` it is when
    each character is spelt. For `handwriting`, whose example may be `Ink` too, it is the window's character at each
    point.
    """
    task: Any = task_of(model, Translate, Caption, Transcribe, Handwriting)
    with plait.no_grad():
        if isinstance(task, Translate):
            return _of_translation(task, tidied(example), model.predict([example])[0], title)
        if isinstance(task, Caption):
            return _of_caption(task, example, model.predict([example])[0], title)
        if isinstance(task, Transcribe):
            return _of_transcript(task, example, title)
        return _of_handwriting(task, example if isinstance(example, Ink) else model.generate(example, seed=0)[0], title)


def _of_translation(task: Translate, source: str, target: str, title: str | None) -> Figure:
    weights = task.decoder.alignment(task.encode(task.numbered(source)), task.spelling.ids(target))
    columns, rows = [*task.source_spelling.divide(source), _END], [*task.spelling.divide(target), _END]
    return attention(weights, columns, rows, title=title or "Attention while translating")


def _of_caption(task: Caption, picture: Any, text: str, title: str | None) -> Figure:
    pixels, tokens = pixels_for(task, picture), [*task.spelling.divide(text), _END][:_MOST_PANELS]
    weights = task.decoder.alignment(task.encode(pixels), task.spelling.ids(text)).numpy()
    figure, all_axes = panels(title or "Where each token looks: the rest is veiled", len(tokens), 4, 1.2)
    for token, row, axes in zip(tokens, weights, all_axes, strict=False):
        show_picture(axes, pixels)
        veil = np.full((*task.encoder.sides, 4), 0.25)
        veil[..., 3] = 0.9 * (1 - row / row.max()).reshape(task.encoder.sides)
        axes.imshow(veil, extent=axes.images[0].get_extent(), interpolation="bilinear")
        axes.set(xticks=[], yticks=[], frame_on=False)
        axes.set_title(shown(token.replace("▁", " "), 14) or "␣", size=9)
    figure.supxlabel("across", size=9)
    figure.supylabel("down", size=9)
    return figure


def _of_transcript(task: Transcribe, sound: Any, title: str | None) -> Figure:
    [recording] = task.reader_type(task.settings, task).convert_inputs([sound])
    levels = features.levelled(recording.frames, task.bands)
    probabilities, seconds = plait.softmax(task(levels)).numpy(), len(levels) / 100
    figure = Figure((float(np.clip(2.5 * seconds, 5.6, 30)), 4.2))
    figure.suptitle(shown(title or "The sound, and when each character is spelt", 100))
    heard, spelt = figure.subplots(2, sharex=True)
    heard.imshow(levels.T, "cividis", origin="lower", aspect="auto", extent=(0, seconds, 0, task.bands))
    heard.set_ylabel("mel band")
    times, best = (np.arange(len(probabilities)) + 0.5) * seconds / len(probabilities), probabilities.argmax(axis=1)
    spelt.fill_between(times, 1 - probabilities[:, 0], step="mid", color=COLOURS[0], alpha=0.5, linewidth=0)
    for frame in np.flatnonzero((best > 0) & (np.diff(best, prepend=0) != 0))[: 5 * MOST_TOKENS]:
        spelt.text(times[frame], 1.05, shown(task.alphabet[best[frame] - 1]) or "␣", ha="center", size=9)
    spelt.set(xlabel="seconds", ylabel="P(not blank)", ylim=(0, 1.25), yticks=[0, 0.5, 1])
    return figure


def _of_handwriting(task: Handwriting, ink: Ink, title: str | None) -> Figure:
    if not ink.strokes or not 0 < len(ink.text) <= MOST_TOKENS:
        raise InputError(f"expected strokes, and a text of 1 to {MOST_TOKENS} characters")
    path = task.path(ink)
    centres = task.follow(path)[1].numpy()[:, 0]
    characters = np.clip(np.rint(centres), 0, len(path.text) - 1).astype(int)
    size = float(np.clip(0.6 * len(path.text), 5.6, 30)), 2.8
    figure, axes = chart(title or "The character in the window at each point", "x, in steps", "y, in steps", size)
    top = path.places[:, 1].min() - 1
    for number in np.unique(characters):
        points, colour = path.places[characters == number], COLOURS[number % 3]
        axes.scatter(points[:, 0], points[:, 1], s=12, color=colour, marker="os^"[number % 3])
        axes.text(points[:, 0].mean(), top, shown(path.text[number]), color=colour, ha="center", size=12)
    axes.set(aspect="equal", adjustable="datalim")
    axes.update_datalim([(path.places[0, 0], top - 3)])
    axes.invert_yaxis()
    return figure
