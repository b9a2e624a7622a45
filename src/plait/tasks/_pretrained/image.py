"""The task `image`, with a pretrained encoder of pictures that has a head or gets one; and a picture's vector."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import numpy as np

import plait
from plait import Tensor
from plait._arrays import Array, Arrays
from plait._errors import InputError
from plait._training.learner import Learner
from plait._training.settings import setting
from plait._training.task import Task
from plait.formats._images import Pixels, picture_of
from plait.formats._paths import is_path
from plait.formats._tables.cells import guarded
from plait.pretrained._captioner import VIEWERS
from plait.pretrained._files import Files
from plait.pretrained._viewer import Viewer, viewer_in, with_classes
from plait.pretrained._weights import Blueprint
from plait.tasks._builtin.image import PictureReader
from plait.tasks._pretrained.base import PretrainedDescent, PretrainedSettings
from plait.tasks._pretrained.classify import Headed, probe
from plait.tasks._pretrained.embed import Vectors
from plait.tasks._shared.classifier import AnswerOptions, Case, ClassifierLearner, Prepared
from plait.tasks._shared.targets import Classes

_FEWEST_SPARED = 1_000


def unread(picture: Any) -> Path | Pixels:
    """A file is read only when it is needed, since a photograph is far larger than what a network sees of it."""
    return Path(picture) if is_path(picture) else picture_of(picture)


class PhotographReader(PictureReader):
    def _pixels(self, picture: Any) -> Path | Pixels:
        return unread(picture)

    def needs_dev(self, examples: Sequence[Case]) -> bool:
        return len(examples) >= _FEWEST_SPARED


@dataclass(frozen=True, kw_only=True)
class ImageSettings(AnswerOptions, PretrainedSettings):
    architectures: ClassVar = {"pretrained": PretrainedSettings.architectures["pretrained"] | {"epochs": 1}}

    flip: bool = setting(False, "Whether half of the pictures are mirrored, which suits photographs but not writing")


class _ProbeFirst(ClassifierLearner, PretrainedDescent):
    """The first epoch fits the head alone, which is most of the gain. Any others tune the whole network."""

    is_probed = False

    def batches(self, examples: Sequence[Prepared], random: np.random.Generator) -> Sequence[Sequence[Prepared]]:
        return super().batches(examples, random) if self.is_probed else [examples]

    def learn(self, batch: Sequence[Prepared], progress: float, random: np.random.Generator) -> float:
        if self.is_probed:
            return super().learn(batch, progress, random)
        self.is_probed = True
        return probe(self.task, batch)

    def state_dict(self) -> Arrays:
        return super().state_dict() if self.task.settings.epochs != 1 else {}

    def load_state_dict(self, state: Arrays) -> None:
        self.is_probed = True
        if state:
            super().load_state_dict(state)


class Image(Headed):
    """Label pictures."""

    name = "image"
    reader_type = PhotographReader
    settings_type = ImageSettings
    group_length = 8
    full_rate: ClassVar = 1e-5
    network: Viewer

    def blueprint(self, files: Files) -> Blueprint[Viewer]:
        return viewer_in(files, VIEWERS[files.config["model_type"]], with_head=True)

    @classmethod
    def config_for(
        cls, files: Files, earlier: Mapping[str, Any], settings: Any, examples: Sequence[Case]
    ) -> dict[str, Any]:
        labels = [case.label for case in examples]
        return cls.config_with({"labels": labels} if "base" in earlier else Classes.gather(labels), earlier, labels)

    def adapted(self, files: Files) -> Files:
        labels, changes = self.head_changes()
        return with_classes(files, VIEWERS[files.config["model_type"]], labels, **changes)

    def learner(self) -> Learner:
        return _ProbeFirst(self)

    def tuning(self) -> str:
        return "of which only the head is fitted" if self.settings.epochs == 1 else super().tuning()

    def size(self, example: Any) -> int:
        return 200

    def encoded(self, cases: Sequence[Case]) -> list[Pixels]:
        return [self.network.preparation.fitted(picture_of(case.input)) for case in cases]

    def features(self, x: Pixels) -> Tensor:
        return self.network.body.features(self.network(x))

    def outputs(self, xs: Sequence[Pixels], random: np.random.Generator | None = None) -> Tensor:
        assert self.network.head
        xs = [x[:, ::-1] if random is not None and self.settings.flip and random.random() < 0.5 else x for x in xs]
        return self.network.head.output(plait.stack(list(map(self.features, xs))))

    def embedder(self, precision: str | None) -> Task[Any]:
        return PictureVectors.opened(self.files, precision)


class _UnlabelledReader(PhotographReader):
    def examples(self, data: Any) -> NoReturn:
        raise InputError("this model gives vectors, which have no score; train the task image with it as --base")


class PictureVectors(Vectors):
    """Give each picture a vector."""

    reader_type = _UnlabelledReader
    group_length = 8
    network: Viewer

    def blueprint(self, files: Files) -> Blueprint[Viewer]:
        return viewer_in(files, VIEWERS[files.config["model_type"]])

    def predict(self, inputs: Sequence[Case], options: Any) -> list[Array]:
        fitted = (self.network.preparation.fitted(picture_of(case.input)) for case in inputs)
        return [vector.numpy() for vector in [self.network.body.pooled(self.network(pixels)) for pixels in fitted]]

    def printed(self, answered: Iterable[tuple[Any, Any]], options: Any) -> Iterator[str]:
        for case, vector in answered:
            yield from (
                f"{guarded(case.name)}\t{line}" if case.name else line
                for line in super().printed([(case, vector)], options)
            )
