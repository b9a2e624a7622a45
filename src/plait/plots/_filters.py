"""What a network for pictures has learnt: its filters, its feature maps, and what excites its units."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait._engine.modes import switched
from plait._engine.runtime.inspection import ancestry, gradients_set_aside
from plait._errors import InputError
from plait._training.model import Model
from plait.formats import _images
from plait.plots._figure import Figure, array_of, panels, shown, task_of
from plait.pretrained._viewer import Viewer
from plait.tasks._builtin.caption import Caption
from plait.tasks._builtin.image import ConvNet, Image

Network = Callable[[Tensor], Tensor]

_MOST_PANELS, _MOST_MAPS, _MOST_UNITS, _STEPS = 48, 23, 12, 100
_MOST_COMPONENTS = 5


def filters(layer: Model | nn.Conv2d | Any, *, title: str | None = None) -> Figure:
    """The first 48 filters of a `Conv2d`, of weights in its layout, or of an `image` or `caption` model.

    Three input channels are drawn as colours. Of any other number, each filter shows its strongest.
    """
    if isinstance(layer, Model):
        layer = viewer.body.filters() if (viewer := _viewer_of(layer)) else _first_weights(layer)
    what = "weights of shape [filters, channels, height, width]"
    weights = array_of(getattr(layer, "weight", layer), what, 4)[:_MOST_PANELS].transpose(0, 2, 3, 1)
    limit, is_colour = np.abs(weights).max() or 1, weights.shape[3] == 3
    figure, all_axes = _tiles(title or "Filters", list(range(len(weights))), 8, 0.6)
    for own, axes in zip(weights, all_axes, strict=True):
        strongest = own[..., np.abs(own).sum(axis=(0, 1)).argmax()]
        image = axes.imshow(0.5 + own / (2 * limit) if is_colour else strongest, "RdBu_r", vmin=-limit, vmax=limit)
    if not is_colour:
        figure.colorbar(image, ax=all_axes, label="weight", aspect=30)
    return figure


def feature_maps(network: Model | Network, picture: Any, *, title: str | None = None) -> Figure:
    """A picture, and the first 23 channels that a network makes of it, each on a scale of its own.

    The network is a function from `[height, width, channels]` to the same form, such as the first layers of yours. For
    an `image` or `caption` model it is the first convolution, and the picture is whatever `predict` takes. For a
    pretrained one, the channels are the principal components of its last layer.
    """
    if isinstance(network, Model) and (viewer := _viewer_of(network)):
        x = pixels = viewer.preparation.fitted(_images.picture_of(picture))
        network, title = lambda _: _components(viewer, pixels), title or "What the last layer tells apart, most first"
    elif isinstance(network, Model):
        task = pictorial(network)
        pixels = pixels_for(task, picture)
        x, network = task.layout.standardised(pixels), _convolutions(task)[0]
    else:
        x = pixels = np.atleast_3d(array_of(picture, "a picture of shape [height, width, channels]", 2, 3))
    with plait.no_grad():
        maps = array_of(network(plait.tensor(x)), "feature maps of shape [height, width, channels]", 3)
    maps = maps[..., :_MOST_MAPS]
    figure, all_axes = _tiles(title or "Feature maps: lighter is higher", ["input", *range(maps.shape[2])], 6, 0.8)
    show_picture(all_axes[0], pixels)
    for channel, axes in enumerate(all_axes[1:]):
        axes.imshow(maps[..., channel], "cividis")
    return figure


def _viewer_of(model: Model) -> Viewer | None:
    return next((module for module in model._task.modules() if isinstance(module, Viewer)), None)


def _components(viewer: Viewer, pixels: Any) -> Tensor:
    states = viewer(pixels).numpy()[-math.prod(viewer.body.grid) :]
    maps = np.linalg.svd(states - states.mean(axis=0), full_matrices=False)[0][:, :_MOST_COMPONENTS]
    return plait.tensor((maps * np.sign(np.sum(maps**3, axis=0))).reshape(*viewer.body.grid, -1))


def excitation(
    network: Model | Network,
    shape: Sequence[int] | None = None,
    units: Sequence[int] | None = None,
    *,
    title: str | None = None,
) -> Figure:
    """For each unit, the input of a fixed norm that excites it most, found by gradient ascent (Erhan et al. 2009).

    Args:
        network: A function of one picture that gives units, or feature maps, of which a unit is a channel's middle. The
            units of an `image` model are its classes.
        shape: `[height, width, channels]` of the picture; a model knows its own.
        units: Which of them; without it, the first twelve.
    """
    names: Sequence[object] | None = None
    if isinstance(network, Model):
        task = task_of(network, Image)
        network, shape, names = _logits(task), task.layout.shape, task.config["targets"]["labels"]
    if shape is None or len(shape) != 3:
        raise InputError("give the shape of the network's picture, as [height, width, channels]")
    with plait.no_grad():
        count = network(plait.zeros(*shape)).shape[-1]
    chosen = list(range(min(count, _MOST_UNITS)) if units is None else units)
    if not 1 <= len(chosen) <= _MOST_PANELS or not all(unit in range(count) for unit in chosen):
        raise InputError(f"choose 1 to {_MOST_PANELS} of the units 0 to {count - 1}")
    labels = [names[unit] if names else unit for unit in chosen]
    figure, all_axes = _tiles(title or "The input that excites each unit most", labels, 4 if names else 6, 0.9)
    for picture, axes in zip(_ascended(network, shape, chosen), all_axes, strict=True):
        show_picture(axes, picture)
        if not picture.any():
            axes.text(0.5, 0.5, "never\non", transform=axes.transAxes, ha="center", va="center", color="white")
    return figure


def _ascended(network: Network, shape: Sequence[int], units: list[int]) -> Array:
    def unit_long(pictures: Array) -> Array:
        return np.asarray(pictures / (np.sqrt(np.mean(pictures**2, axis=(1, 2, 3), keepdims=True)) + 1e-30))

    random = np.random.default_rng(0)
    pictures = 0.1 * random.standard_normal((len(units), *shape))
    for step in range(_STEPS):
        with switched(gradients=True):
            xs = [plait.tensor(picture, requires_grad=True) for picture in pictures]
            outputs = zip(map(network, xs), units, strict=True)
            total = plait.add_n([y[(*(side // 2 for side in y.shape[:-1]), unit)] for y, unit in outputs])
        with gradients_set_aside(ancestry([total])):
            total.backward()
            slopes = unit_long(np.array([x.grad for x in xs]))
        pictures = 0.5 * unit_long(pictures + 0.1 * (1 - step / _STEPS) * slopes)
        is_off = ~slopes.any(axis=(1, 2, 3))  # A ReLU that is off has no slope to climb, so it starts afresh.
        pictures[is_off] = random.normal(random.normal(0, 0.3), 0.4, pictures[is_off].shape) * (step + 1 < _STEPS)
    return pictures


def _logits(task: Image) -> Network:
    """Each class's lead over the mean, so that a picture cannot win by exciting them all."""
    network = task.networks[0]

    def logits(picture: Tensor) -> Tensor:
        outputs: Tensor = network(picture if isinstance(network, ConvNet) else picture.reshape(-1))
        return plait.concat([-outputs, outputs]) if task.targets.size == 1 else outputs - plait.mean(outputs)

    return logits


def pictorial(model: Model) -> Image | Caption:
    task: Any = task_of(model, Image, Caption)
    assert isinstance(task, Image | Caption)
    return task


def pixels_for(task: Image | Caption, picture: Any) -> Array:
    return task.layout.fitted(_images.shrunk(picture, task.settings.image_size))


def _convolutions(task: Image | Caption) -> list[nn.Conv2d]:
    if not (found := [module for _, module in task._modules() if isinstance(module, nn.Conv2d)]):
        raise InputError("this model has no convolutions, and so no feature maps")
    return found


def _first_weights(model: Model) -> Array:
    """A unit of an MLP is a filter as large as the picture."""
    if (task := pictorial(model)).settings.arch != "mlp":
        return _convolutions(task)[0].weight.numpy()
    return task.parameters()[0].numpy().reshape(-1, *task.layout.shape).transpose(0, 3, 1, 2)


def show_picture(axes: Axes, pixels: Array) -> None:
    levels = (pixels - pixels.min()) / (np.ptp(pixels) or 1)
    axes.imshow(levels if levels.shape[2] == 3 else levels.mean(axis=2), "gray")


def _tiles(title: str, names: Sequence[object], columns: int, side: float) -> tuple[Figure, list[Axes]]:
    figure, all_axes = panels(title, len(names), columns, side)
    for name, axes in zip(names, all_axes, strict=True):
        axes.set(xticks=[], yticks=[], frame_on=False)
        axes.set_title(shown(name, 14), size=8, pad=2)
    figure.supxlabel("across", size=9)
    figure.supylabel("down", size=9)
    return figure, all_axes
