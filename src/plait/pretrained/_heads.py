"""An encoder with a head that labels a text, a pair or each subword; and how files get a new head."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array, Arrays, widened
from plait._errors import InputError
from plait.pretrained._config import Config
from plait.pretrained._encoder import Encoder, HeadNames
from plait.pretrained._encoders import encoder_in, family_of, plainly_named
from plait.pretrained._files import Files
from plait.pretrained._weights import Blueprint, Renamed

TEXTS, SUBWORDS, ANSWERS, MASKS = "SequenceClassification", "TokenClassification", "QuestionAnswering", "MaskedLM"


class Head(nn.Module):
    """With no `outputs`, it stops before that layer."""

    def __init__(self, names: HeadNames, config: Config, size: int, width: int, outputs: int | None) -> None:
        self.dense = nn.Linear(size, width, config.get("classifier_bias", True)) if names.dense else None
        eps = config.get("norm_eps") or config.get("layer_norm_eps", 1e-5)
        self.norm = nn.LayerNorm(width, eps, bias=config.get("norm_bias", True)) if names.norm else None
        self.output = nn.Linear(width, outputs) if outputs else None
        self.activation, self.pooling = names.activation, names.pooling

    def hidden(self, xs: Tensor) -> Tensor:
        xs = self.activation(self.dense(xs)) if self.dense else xs
        return self.norm(xs) if self.norm else xs


class Labeller(nn.Module):
    """An encoder, and a head with an output for each label."""

    def __init__(self, encoder: Encoder, head: Head) -> None:
        self.encoder, self.head = encoder, head
        self.subwords, self.window, self.size = encoder._subwords, encoder.window, encoder.size

    def features(self, texts: Sequence[str]) -> Tensor:
        """What the output layer reads of a text or a pair. Past the window, it is the mean over pieces that fit."""
        pieces = [self._pooled(self.encoder._read_window(marked)) for marked in self.encoder._pieces(texts)]
        return pieces[0] if len(pieces) == 1 else plait.add_n(pieces) / len(pieces)

    def __call__(self, texts: Sequence[str]) -> Tensor:
        """`[labels]`."""
        return self._output(self.features(texts))

    @plait.block
    def of_each(self, states: Tensor) -> Tensor:
        """`[subwords, labels]`."""
        return self._output(self.head.hidden(states))

    @plait.block
    def _pooled(self, states: Tensor) -> Tensor:
        pooling = self.head.pooling
        return self.head.hidden(plait.mean(states, axis=0) if pooling == "mean" else states[-(pooling == "last")])

    @plait.block
    def _output(self, features: Tensor) -> Tensor:
        assert self.head.output
        return self.head.output(features)


def head_kind(files: Files) -> str | None:
    """How the name of its class in `transformers` ends, as `SequenceClassification`."""
    name = next(iter(files.config.get("architectures") or []), "")
    return name.rpartition("For")[2] if "For" in name else None


def labels_of(files: Files) -> list[str]:
    named = files.config.get("id2label") or {str(i): f"LABEL_{i}" for i in range(files.config.get("num_labels", 2))}
    return [str(named[str(i)]) for i in range(len(named))]


def head_names(files: Files, kind: str) -> HeadNames:
    family, config = family_of(files)
    with files.explaining():
        if kind not in (heads := family.heads(config)):
            raise InputError(f"plait does not implement {family.name}For{kind}")
    return heads[kind]


def renamed_head(theirs: Arrays, files: Files, names: HeadNames) -> Arrays:
    family = family_of(files)[0]
    theirs, ours = plainly_named(theirs, family), Arrays()
    for part in "dense", "norm", "output":
        name = (getattr(names, part) or "").removeprefix(f"{family.prefix}.")
        ours |= {
            f"head.{part}.{kind}": theirs[key] for kind in ("weight", "bias") if (key := f"{name}.{kind}") in theirs
        }
    return ours | ({"head.output.bias": theirs[names.bias]} if names.bias in theirs else {})


def within_encoder(encoder: Blueprint[Encoder], theirs: Arrays) -> dict[str, Array | list[Array]]:
    return {f"encoder.{key}": array for key, array in encoder.renamed(theirs).items()}


def labeller_in(files: Files, kind: str) -> Blueprint[Labeller]:
    encoder, names = encoder_in(files, pairs=True), head_names(files, kind)

    def make() -> Labeller:
        body = encoder.make()
        return Labeller(body, Head(names, body._config, body.size, body.size, len(labels_of(files))))

    def renamed(theirs: Arrays) -> Renamed:
        return within_encoder(encoder, theirs) | renamed_head(theirs, files, names)

    return Blueprint(files, make, renamed)


def under(prefix: str, theirs: Arrays) -> Arrays:
    """As a model with a head has them: its body's weights have a prefix, which those of a bare body lack."""
    is_prefixed = any(name.startswith(prefix) for name in theirs)
    return theirs if is_prefixed else {prefix + name: array for name, array in theirs.items()}


def with_head(files: Files, kind: str, labels: Sequence[str], **changes: Any) -> Files:
    """Files for these labels. A head of this kind keeps what it knows of any of them. Another is left out."""
    (family, config), names = family_of(files), head_names(files, kind)
    prefix = f"{family.prefix}."
    theirs, known = under(prefix, files.weights().arrays), labels_of(files)
    if head_kind(files) != kind:
        theirs, known = {name: array for name, array in theirs.items() if name.startswith(prefix)}, []
    size = config.get("hidden_size") or config.get("dim") or config["d_model"]
    first = {f"{names.dense}.weight": np.eye(size) / 2} if names.dense else {}  # The new layers pass their input on.
    first |= {f"{names.dense}.bias": np.zeros(size)} if names.dense and config.get("classifier_bias", True) else {}
    first |= {f"{names.norm}.weight": np.ones(size)} if names.norm else {}
    first |= {f"{names.norm}.bias": np.zeros(size)} if names.norm and config.get("norm_bias", True) else {}
    theirs |= {name: array.astype(np.float32) for name, array in first.items() if not known}
    return with_outputs(
        files, theirs, names.output, size, known, labels, architectures=[f"{family.name}For{kind}"], **changes
    )


def with_outputs(
    files: Files, theirs: Arrays, name: str, size: int, known: Sequence[str], labels: Sequence[str], **changes: Any
) -> Files:
    """The layer of this name gets a row for each label: the one that it has, if that is `known`, or else zeros."""
    for key, shape in (f"{name}.weight", [size]), (f"{name}.bias", []):
        rows = [widened(theirs[key])[known.index(label)] if label in known else np.zeros(shape) for label in labels]
        theirs = theirs | {key: np.array(rows, np.float32)}
    changes |= {"id2label": dict(enumerate(labels)), "label2id": {label: i for i, label in enumerate(labels)}}
    return files.changed(theirs, {}, **changes)
