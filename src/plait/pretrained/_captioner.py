"""An encoder of pictures under a decoder that attends to it: TrOCR's (Li et al., 2023), or GPT-2's."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait import Tensor, nn
from plait._arrays import Arrays
from plait._errors import InputError
from plait.pretrained import _bart, _resnet, _vit
from plait.pretrained._config import Config, renamed_by
from plait.pretrained._files import Files
from plait.pretrained._generation import Generation
from plait.pretrained._subwords import read_subwords
from plait.pretrained._tokenizer_files import library
from plait.pretrained._transformer import Shape
from plait.pretrained._viewer import Family, Viewer, viewer_in
from plait.pretrained._weights import Blueprint, blanks
from plait.pretrained._writer import Stack, Writer

VIEWERS: dict[str, Family] = _vit.FAMILIES | _resnet.FAMILIES
CAPTIONER = "vision-encoder-decoder"

_TROCR = _bart.DEFAULTS | {"has_final_bias": False}
_GPT2 = {"n_inner": None, "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5, "tie_word_embeddings": True}
_GPT2_NAMES = {
    r"^transformer\.wte": "writer.subwords",
    r"^lm_head": "writer.output",
    r"^transformer": "writer.stack",
    r"\.wpe": ".positions",
    r"\.ln_f": ".layer_norm",
    r"\.h\.": ".layers.",
    r"ln_1": "self_attn_layer_norm",
    r"ln_cross_attn": "encoder_attn_layer_norm",
    r"ln_2": "final_layer_norm",
    r"mlp\.c_fc": "fc1",
    r"mlp\.c_proj": "fc2",
    r"\.attn\.": ".self_attn.",
    r"crossattention": "encoder_attn",
    r"c_proj": "out_proj",
    r"q_attn": "q_proj",
}


class Captioner(nn.Module):
    def __init__(self, viewer: Viewer, config: Config, files: Files) -> None:
        self.viewer, self.size = viewer, config.get("d_model") or config["n_embd"]
        source_size = config.get("cross_attention_hidden_size") or self.size
        self.bridge = nn.Linear(viewer.size, source_size) if viewer.size != source_size else None
        self.writer = _bart.writer_of(config, source_size) if config["model_type"] == "trocr" else _gpt2_writer(config)
        self.generation, self.target = (
            Generation.of(files),
            read_subwords(files, config["vocab_size"], config["model_type"]),
        )

    def remember(self, states: Tensor) -> tuple[Tensor, ...]:
        return self.writer.remember(self.bridge(states) if self.bridge else states)


def _gpt2_writer(config: Config) -> Writer:
    config.require(scale_attn_weights=True, scale_attn_by_inverse_layer_idx=False)
    size, window, activation = config["n_embd"], config["n_positions"], config.activation("activation_function")
    shape = Shape(size, config["n_head"], config["n_inner"] or 4 * size, activation, True, config["layer_norm_epsilon"])
    (stack := Stack(shape._replace(source_size=size), config["n_layer"])).positions = nn.Embedding(window, size)
    return Writer(stack, config["vocab_size"], window, is_tied=config["tie_word_embeddings"])


def _renamed_gpt2(theirs: Arrays) -> Arrays:
    """Its matrices are `[inputs, outputs]`, with the queries, keys and values side by side."""
    ours = {key: array.T if ".layers." in key else array for key, array in renamed_by(_GPT2_NAMES, theirs).items()}
    for key in [key for key in ours if "c_attn" in key]:
        roles = "qkv" if "self_attn" in key else "kv"
        ours |= {
            key.replace("c_attn", f"{role}_proj"): part
            for role, part in zip(roles, np.split(ours[key], len(roles)), strict=True)
        }
    return ours


def captioner_in(files: Files, tunes_viewer: bool = False) -> Blueprint[Captioner]:
    """The subwords' vectors of a decoder that `is_new` must learn."""
    with files.explaining():
        seeing, writing = files.config["encoder"], files.config["decoder"]
        if seeing["model_type"] not in VIEWERS or writing["model_type"] not in ("trocr", "gpt2"):
            parts = f"{seeing['model_type']} under a {writing['model_type']}"
            raise InputError(f"it is a {parts}, and plait reads only {', '.join(VIEWERS)} under trocr or gpt2")
    viewer = viewer_in(files, VIEWERS[seeing["model_type"]], own=seeing)
    config = Config((_TROCR if writing["model_type"] == "trocr" else _GPT2) | writing)

    def renamed(theirs: Arrays) -> Arrays:
        seen, written = (
            {key.removeprefix(side): own for key, own in theirs.items() if key.startswith(side)}
            for side in ("encoder.", "decoder.")
        )
        ours = _bart.renamed(written, config) if config["model_type"] == "trocr" else _renamed_gpt2(written)
        ours |= {key.replace("enc_to_dec_proj", "bridge"): own for key, own in theirs.items() if "enc_to_dec" in key}
        return ours | {f"viewer.{key}": np.asarray(own) for key, own in viewer.renamed(seen).items()}

    fixed = [
        viewer.fixed if tunes_viewer else "^viewer",
        *[r"subwords\.|^writer\.output"] * (not writing.get("is_new")),
    ]
    return Blueprint(files, lambda: Captioner(viewer.make(), config, files), renamed, "|".join(fixed))


def learn_subwords(texts: Sequence[str], most: int) -> str:
    """A `tokenizer.json` like RoBERTa's, for these texts."""
    tokenizer = library().ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(texts, most, show_progress=False, special_tokens=["<s>", "<pad>", "</s>", "<unk>"])
    return str(tokenizer.to_str())


def with_new_writer(files: Files, tokenizer: str, size: int, layers: int, longest: int) -> Files:
    """From those of an encoder of pictures. The decoder's first weights are always the same."""
    family, count = VIEWERS[files.config["model_type"]], len(json.loads(tokenizer)["model"]["vocab"])
    marks = {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 0}
    decoder: dict[str, Any] = {
        "model_type": "trocr",
        "is_new": True,
        "is_decoder": True,
        "add_cross_attention": True,
        **marks,
    }
    decoder |= {"vocab_size": count, "d_model": size, "decoder_layers": layers, "decoder_ffn_dim": 4 * size}
    decoder |= {"decoder_attention_heads": max(1, size // 32), "max_position_embeddings": longest, "dropout": 0.1}
    decoder |= {"cross_attention_hidden_size": (width := viewer_in(files, family).blank().size)}
    config = {
        "model_type": CAPTIONER,
        "architectures": ["VisionEncoderDecoderModel"],
        "is_encoder_decoder": True,
        **marks,
    }
    contents = {name: own for name, own in files.contents.items() if "processor" in name} | {
        "config.json": json.dumps(config | {"encoder": files.config, "decoder": decoder}).encode(),
        "generation_config.json": json.dumps(marks | {"num_beams": 3, "max_length": longest}).encode(),
        "tokenizer.json": tokenizer.encode(),
        "tokenizer_config.json": json.dumps({"tokenizer_class": "TokenizersBackend"}).encode(),
    }
    theirs = {f"encoder.{name.removeprefix(f'{family.prefix}.')}": own for name, own in files.weights().arrays.items()}
    writer, random = (
        Blueprint(files, lambda: _bart.writer_of(Config(_TROCR | decoder), width), dict).blank(),
        np.random.default_rng(0),
    )
    for _, name, key, shape in blanks(writer):
        key = key.replace("stack.", "").replace("subwords", "embed_tokens").replace("positions", "embed_positions")
        shape = (shape[0] + 2, size) if "positions" in key else shape
        values = random.normal(0, 0.03, shape) if len(shape) == 2 else np.full(shape, name == "weight")
        theirs[f"decoder.model.decoder.{key}"] = values.astype(np.float32)
    return Files(files.name, contents, theirs, {})
