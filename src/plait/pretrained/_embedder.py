"""A text's vector, by the modules that a model of sentence-transformers (Reimers and Gurevych, 2019) lists."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Arrays
from plait._errors import InputError
from plait.pretrained._decoder import Decoder
from plait.pretrained._encoder import Encoder
from plait.pretrained._files import Files
from plait.pretrained._loading import DECODERS, body_in, decoder_in
from plait.pretrained._weights import Blueprint, Renamed

_POOLING: dict[str, Callable[[Tensor, Any], Tensor]] = {  # From the states, and their positions counted from 1.
    "cls": lambda states, positions: states[0],
    "max": lambda states, positions: plait.max(states, axis=0),
    "mean": lambda states, positions: plait.mean(states, axis=0),
    "mean_sqrt_len_tokens": lambda states, positions: plait.sum(states, axis=0) / plait.sqrt(plait.sum(positions > 0)),
    "weightedmean": lambda states, positions: positions @ states / plait.sum(positions),
    "lasttoken": lambda states, positions: states[-1],
}
_OLDER_KEYS = "cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken"
_ACTIVATIONS = {"Tanh": plait.tanh, "ReLU": plait.relu, "GELU": plait.gelu, "Sigmoid": plait.sigmoid, "Identity": None}


def normalised(vector: Tensor) -> Tensor:
    return vector / plait.maximum(plait.norm(vector), 1e-12)


class Embedder(nn.Module):
    """It reads the first `window` subwords of a text. A model that lists no modules takes the mean of their vectors."""

    def __init__(self, body: Encoder | Decoder, files: Files) -> None:
        self.body, self.size = body, body.size
        self._subwords = body._subwords if isinstance(body, Encoder) else body._tokenizer.subwords
        reading, usage = files.json("sentence_bert_config.json"), files.json("config_sentence_transformers.json")
        longest = reading.get("max_seq_length") or files.json("tokenizer_config.json").get("model_max_length")
        self.window, self._lowers = int(min(longest or body.window, body.window)), reading.get("do_lower_case")
        self.prompts: dict[str, str] = usage.get("prompts") or {}
        self.default_prompt: str = self.prompts.get(usage.get("default_prompt_name") or "", "")
        self.similarity: str = usage.get("similarity_fn_name") or "cosine"
        self._modes, self._pools_prompt = ["mean" if isinstance(body, Encoder) else "lasttoken"], True
        self.steps = nn.Sequential(
            *(step for kind, folder in _modules(files) for step in self._steps(files, kind, folder))
        )

    def _steps(self, files: Files, kind: str, folder: str) -> list[Any]:
        config = files.json(f"{folder}config.json") if kind in ("Pooling", "Dense", "LayerNorm") else {}
        match kind:
            case "Transformer" if not folder:
                return []
            case "Pooling" if config:
                older = [
                    mode for mode, key in zip(_POOLING, _OLDER_KEYS, strict=True) if config.get(f"pooling_mode_{key}")
                ]
                modes = config.get("pooling_mode") or older or "mean"
                self._modes, self._pools_prompt = (
                    [modes] if isinstance(modes, str) else modes,
                    config.get("include_prompt", True),
                )
                self.size *= len(self._modes)
                return []
            case "Dense" if (
                name := config["activation_function"].rpartition(".")[2]
            ) in _ACTIVATIONS and not config.get("use_residual"):
                layer, self.size = (
                    nn.Linear(self.size, config["out_features"], config.get("bias", True)),
                    config["out_features"],
                )
                return [nn.Sequential(layer, *filter(None, [_ACTIVATIONS[name]]))]
            case "LayerNorm":
                return [nn.Sequential(nn.LayerNorm(self.size))]
            case "Normalize":
                return [normalised]
            case "Dropout":
                return []
        raise InputError(f"its module {folder or kind} is not whole, or is of a kind that plait does not implement")

    def __call__(self, text: str, prompt: str = "") -> tuple[Tensor, bool]:
        """The vector, and whether the text was cut."""
        ids, lead = self._ids(prompt + text), len(self._subwords.start)
        room = self.window - lead - len(self._subwords.end)
        marked = self._subwords.marked(ids[:room])
        body = self.body
        states = body._read_window(marked) if isinstance(body, Encoder) else body._read(marked.ids or [body.start])
        skipped = 0 if self._pools_prompt or not prompt else min(lead + len(self._ids(prompt)), len(states) - 1)
        positions = np.arange(skipped, len(states), dtype=np.float32) + 1
        return self._pooled(states[skipped:] if skipped else states, positions), len(ids) > room

    def _ids(self, text: str) -> list[int]:
        return self._subwords.of_text(text.lower() if self._lowers else text)

    @plait.block
    def _pooled(self, states: Tensor, positions: Any) -> Tensor:
        vector: Tensor = self.steps(plait.concat([_POOLING[mode](states, positions) for mode in self._modes]))
        return vector


def _modules(files: Files) -> list[tuple[str, str]]:
    """The kind and the folder of each. A type only chooses among plait's own."""
    listed = json.loads(files.text("modules.json") or "[]")
    return [(module["type"].rpartition(".")[2], module["path"] and f"{module['path']}/") for module in listed]


def embedder_in(files: Files) -> Blueprint[Embedder]:
    if files.config["model_type"] in DECODERS:  # It needs no output layer, and its files may have none.
        body: Blueprint[Any] = decoder_in(files, tie_word_embeddings=True)
    else:
        body = body_in(files)

    def renamed(theirs: Arrays) -> Renamed:
        ours = {f"body.{key}": array for key, array in body.renamed(theirs).items()}
        steps = [(kind, folder) for kind, folder in _modules(files) if kind in ("Dense", "LayerNorm", "Normalize")]
        for number, (kind, folder) in enumerate(steps):
            arrays = {} if kind == "Normalize" else files.weights(folder).arrays
            ours |= {f"steps.{number}.0.{name.rpartition('.')[2]}": array for name, array in arrays.items()}
        return ours

    return Blueprint(files, lambda: Embedder(body.make(), files), renamed)
