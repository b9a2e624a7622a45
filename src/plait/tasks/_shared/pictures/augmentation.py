"""Small random distortions, which leave any picture what it was."""

import numpy as np

from plait._arrays import Array

_TURN, _ZOOM, _STRETCH = 0.2, 0.12, 0.08  # The largest, in radians and as logarithms.
_SHIFT, _WARP = 0.07, 0.04  # As shares of the picture's size.
_KNOTS = 4  # The warp moves each point of a grid with this many a side, and the pixels between follow.


def distorted(pictures: Array, strength: float, flip: bool, random: np.random.Generator) -> Array:
    """Turns, scales, shifts and warps (Simard et al. 2003) each of `[n, height, width, channels]` in its own way."""
    count, height, width, _ = pictures.shape
    turn, zoom, stretch, *shift = strength * random.uniform(-1, 1, (5, count, 1, 1))
    mirror = random.choice([-1, 1], (count, 1, 1)) if flip else 1

    # Where each knot takes its colour from, measured from the centre. Between knots it is linear, as the rest is.
    y, x = np.linspace(-0.5, 0.5, _KNOTS)[:, None] * (height - 1), np.linspace(-0.5, 0.5, _KNOTS) * (width - 1)
    y, x = y * np.exp(_ZOOM * zoom + _STRETCH * stretch), x * np.exp(_ZOOM * zoom - _STRETCH * stretch) * mirror
    cos, sin = np.cos(_TURN * turn), np.sin(_TURN * turn)
    knots = np.array([cos * y - sin * x, sin * y + cos * x])
    sizes = np.reshape([height, width], (2, 1, 1, 1))
    knots += sizes * (_SHIFT * np.array(shift) + _WARP * strength * random.standard_normal(knots.shape))

    rows, columns = _between(height) @ (knots + (sizes - 1) / 2).astype(np.float32) @ _between(width).T
    return _sampled(pictures, rows.clip(0, height - 1), columns.clip(0, width - 1))


def _between(size: int) -> Array:
    """`[size, knots]`: each pixel's weights for the knots on either side of it."""
    distances = np.linspace(0, _KNOTS - 1, size, dtype=np.float32)[:, None] - np.arange(_KNOTS, dtype=np.float32)
    return np.asarray(np.maximum(0, 1 - np.abs(distances)))


def _sampled(pictures: Array, rows: Array, columns: Array) -> Array:
    """Each picture's colour at these points, mixed from the four pixels around each."""
    count, height, width, channels = pictures.shape
    top, left = np.floor(rows), np.floor(columns)
    down, right = (rows - top)[..., None], (columns - left)[..., None]
    corners = (top * width + left).astype(np.intp) + height * width * np.arange(count)[:, None, None]
    flat = pictures.reshape(-1, channels)  # A pixel that lies past an edge has no weight.
    a, b, c, d = (flat.take(corners + step, axis=0, mode="clip") for step in (0, 1, width, width + 1))
    upper, lower = a + right * (b - a), c + right * (d - c)
    return np.asarray(upper + down * (lower - upper))
