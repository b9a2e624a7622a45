"""A pretrained encoder of pictures, written for one picture, with or without a head. Its body comes from its family."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from plait import Tensor, nn
from plait._arrays import Array, Arrays
from plait.formats._images import Pixels
from plait.pretrained._config import Config
from plait.pretrained._files import Files
from plait.pretrained._heads import head_kind, labels_of, under, with_outputs
from plait.pretrained._preparation import Preparation
from plait.pretrained._weights import Blueprint

PICTURES = "ImageClassification"
FIXED = r"running_|places"  # The statistics of batches, and vectors of positions that may have been resized.


class Body(nn.Module, ABC):
    """It maps `[height, width, 3]` to `[states, size]`. The last of those stand for the places of its `grid`."""

    size: int
    grid: tuple[int, int]

    @abstractmethod
    def filters(self) -> Array:
        """Those of its first layer, `[filters, 3, height, width]`."""

    def pooled(self, states: Tensor) -> Tensor:
        """The picture's vector."""
        return states[0]

    def features(self, states: Tensor) -> Tensor:
        """What a head reads."""
        return self.pooled(states)


class Family(NamedTuple):
    name: str
    prefix: str
    defaults: dict[str, Any]
    body: Callable[[Config, tuple[int, int]], Body]
    renamed: Callable[[Arrays, Config, tuple[int, int]], Arrays]
    feature_size: Callable[[Config], int]
    output: str = "classifier"


class Head(nn.Module):
    def __init__(self, size: int, labels: int) -> None:
        self.output = nn.Linear(size, labels)


class Viewer(nn.Module):
    similarity = "cosine"

    def __init__(self, family: Family, config: Config, preparation: Preparation, labels: int = 0) -> None:
        config.require(num_channels=3)
        self.body, self.preparation = family.body(config, preparation.shape), preparation
        self.size, self.head = self.body.size, Head(family.feature_size(config), labels) if labels else None

    def __call__(self, pixels: Pixels) -> Tensor:
        """The states of a picture that has been `fitted`."""
        states: Tensor = self.body(self.preparation.standardised(pixels))
        return states


def viewer_in(
    files: Files, family: Family, with_head: bool = False, own: dict[str, Any] | None = None
) -> Blueprint[Viewer]:
    """`own` is its configuration, if it is a part of the model."""
    config = Config(family.defaults | (own or files.config))

    def preparation() -> Preparation:
        return Preparation(files, config["model_type"])

    def renamed(theirs: Arrays) -> Arrays:
        plain = {name.removeprefix(f"{family.prefix}."): array for name, array in theirs.items()}
        head = {f"head.output.{kind}": theirs[f"{family.output}.{kind}"] for kind in ("weight", "bias") if with_head}
        return head | {
            f"body.{key}": array for key, array in family.renamed(plain, config, preparation().shape).items()
        }

    return Blueprint(
        files, lambda: Viewer(family, config, preparation(), with_head * len(labels_of(files))), renamed, FIXED
    )


def with_classes(files: Files, family: Family, labels: Sequence[str], **changes: Any) -> Files:
    """Files with a head for these labels. One that they have keeps what it knows of any of them."""
    theirs = under(f"{family.prefix}.", files.weights().arrays)
    size, known = (
        family.feature_size(Config(family.defaults | files.config)),
        labels_of(files) * (head_kind(files) == PICTURES),
    )
    return with_outputs(
        files, theirs, family.output, size, known, labels, architectures=[f"{family.name}For{PICTURES}"], **changes
    )
