"""From a picture to a network's input, as a model's `preprocessor_config.json` says."""

from typing import Any

import numpy as np

from plait._arrays import Array
from plait._errors import InputError
from plait.formats._images import Pixels, reshaped
from plait.pretrained._files import Files

_CLIP = {"image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711]}
_USUAL = {
    "do_resize": True,
    "do_rescale": True,
    "do_normalize": True,
    "do_center_crop": False,
    "rescale_factor": 1 / 255,
}
_HALVES = {"image_mean": 0.5, "image_std": 0.5}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "ViT": _HALVES | {"size": 224, "resample": 2},
    "DeiT": _HALVES | {"size": 256, "resample": 3, "do_center_crop": True, "crop_size": 224},
    "Bit": _CLIP | {"size": 224, "resample": 3, "do_center_crop": True, "crop_size": 224},
    "ConvNext": _HALVES | {"size": 384, "resample": 3, "crop_pct": 224 / 256},
}
_OF_FAMILY = {"vit": "ViT", "dinov2": "Bit", "resnet": "ConvNext"}
_NEVER_CROPPED = 384  # ConvNeXt's processor warps a picture to a side as long as this.


class Preparation:
    """Every picture gets the one `shape`."""

    def __init__(self, files: Files, family: str) -> None:
        given = files.json("preprocessor_config.json") or files.json("processor_config.json").get("image_processor")
        if not given:
            raise InputError("it has no preprocessor_config.json; save its image processor there with save_pretrained")
        name = given.get("image_processor_type") or given.get("feature_extractor_type") or _OF_FAMILY[family]
        kind = name.partition("ImageProcessor")[0].removesuffix("FeatureExtractor")
        if kind not in _DEFAULTS or given.get("do_pad"):
            raise InputError(
                f"its pictures are prepared by {name}{', padded' * (kind in _DEFAULTS)}, which plait does not implement"
            )
        self._config = config = _USUAL | _DEFAULTS[kind] | {key: own for key, own in given.items() if own is not None}
        self._size = _sides(config["size"], kind in ("ViT", "DeiT")) if config["do_resize"] else None
        crop = _sides(config["crop_size"], True) if config["do_center_crop"] else self._size
        if kind == "ConvNext" and isinstance(side := self._size, int):
            self._size, crop = int(side / config["crop_pct"]) if side < _NEVER_CROPPED else (side, side), (side, side)
        if not isinstance(crop, tuple):
            raise InputError("its preprocessor_config.json gives pictures no one size, which plait needs")
        self.shape: tuple[int, int] = crop

    def fitted(self, pixels: Pixels) -> Pixels:
        height, width = sides = pixels.shape[:2]
        if isinstance(
            size := self._size, int
        ):  # That of the shorter side. Of a mere strip, only the middle is resized.
            pixels = _middle(pixels, *(min(side, 20 * min(sides)) for side in sides))
            height, width = (int(size * side / min(sides)) for side in pixels.shape[:2])
        elif size:
            height, width = size
        return _middle(reshaped(pixels, height, width, 3, int(self._config["resample"])), *self.shape)

    def standardised(self, pixels: Pixels) -> Array:
        config = self._config
        values = pixels * np.float32(config["rescale_factor"] if config["do_rescale"] else 1)
        mean, scale = (np.array(config[key], np.float32) for key in ("image_mean", "image_std"))
        return np.asarray((values - mean) / scale if config["do_normalize"] else values)


def _sides(size: Any, is_square: bool) -> int | tuple[int, int]:
    """A height and a width, or the length of the shorter side."""
    if isinstance(size, dict):
        return int(size["shortest_edge"]) if size.get("shortest_edge") else (size["height"], size["width"])
    return (size[0], size[1]) if isinstance(size, list) else (size, size) if is_square else int(size)


def _middle(pixels: Pixels, height: int, width: int) -> Pixels:
    """A picture that is too small gets a black border."""
    lacks = [max(0, wanted - side) for wanted, side in zip((height, width), pixels.shape, strict=False)]
    pixels = np.pad(pixels, [*(((lack + 1) // 2, lack // 2) for lack in lacks), (0, 0)])
    top, left = (len(pixels) - height) // 2, (pixels.shape[1] - width) // 2
    return pixels[top : top + height, left : left + width].copy()
