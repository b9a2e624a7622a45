"""From a model's files to its network."""

import functools
from collections.abc import Callable
from typing import TypeVar

from plait import nn
from plait._errors import InputError
from plait._ops.frozen import FORMATS
from plait.formats._paths import FilePath
from plait.nn._initial import leaving_blanks
from plait.pretrained import _bert_names, _gpt2, _llama, _neox, _qwen
from plait.pretrained._config import Config
from plait.pretrained._decoder import Decoder, Family
from plait.pretrained._encoder import Encoder
from plait.pretrained._files import Files
from plait.pretrained._masked import MaskedModel
from plait.pretrained._subwords import Subwords, library, read_tokenizer, subwords_of
from plait.pretrained._tokenizer import Tokenizer
from plait.pretrained._weights import Renaming, fill_blanks

Network = TypeVar("Network", bound=nn.Module)

_DECODERS: dict[str, Family] = _gpt2.FAMILIES | _neox.FAMILIES | _llama.FAMILIES | _qwen.FAMILIES


def load(name: FilePath, *, frozen: bool | str = False) -> Encoder | Decoder:
    """The model in a folder that `transformers` saved or, if there is no such folder, that of this name on the hub.

    BERT, MiniLM, DistilBERT, RoBERTa and XLM-R give an `Encoder`. GPT-2, GPT-NeoX, Llama, Mistral, Qwen2 and Qwen3 give
    a `Decoder`. A download is kept in the hub's own cache, and nothing in it is executed. The model comes in `eval()`
    mode, so call `train()` to fine-tune an encoder with dropout.

    Args:
        name: A folder, `OWNER/MODEL` or `OWNER/MODEL@REVISION`.
        frozen: Makes its matrices `plait.FrozenWeights`, which cannot learn but are faster and smaller. True keeps the
            format of the files, and `"bfloat16"` or `"int8"` rounds them to that.

    Raises:
        plait.InputError: It cannot be had, is of another architecture, has only pickled weights, or is too large.
    """
    if not isinstance(frozen, bool) and frozen not in FORMATS.keys() - {"float16"}:
        raise ValueError(f'frozen must be True, False, "float32", "bfloat16" or "int8", not {frozen!r}')
    files = open_files(name)
    return _decoder(files, frozen) if files.config["model_type"] in _DECODERS else _encoder(files, frozen)


def load_encoder(name: FilePath) -> Encoder:
    if (family := (files := open_files(name)).config["model_type"]) in _DECODERS:
        raise InputError(f"{files.name}: its architecture is {family}, which is no encoder; name one such as a BERT")
    return _encoder(files, False)


def language_model(files: Files, frozen: bool | str) -> Decoder | MaskedModel:
    if files.config["model_type"] in _DECODERS:
        return _decoder(files, frozen)
    renamed = functools.partial(_bert_names.renamed_with_head, config=files.config)
    return _filled(lambda: MaskedModel(_blank_encoder(files), files.config), files, renamed, frozen)


def open_files(name: FilePath) -> Files:
    """Those of a model of a family that plait knows."""
    library()
    files, families = Files(name), [*_bert_names.FAMILIES, *_DECODERS]
    if (family := files.config.get("model_type")) not in families or files.config.get("auto_map"):
        found = "has code of its own" if family in families else f"is {family or 'not named'}"
        raise InputError(f"{files.name}: its architecture {found}, and plait reads only {', '.join(families)}")
    with files.explaining():
        Config(files.config).require(quantization_config=None, pruned_heads={}, add_cross_attention=False)
    return files


def _blank_encoder(files: Files) -> Encoder:
    shape = _bert_names.shape_of(files.config)
    subwords = _subwords(files, shape.subwords)
    return Encoder({"shape": shape._asdict(), "tokenizer": subwords.description})


def _subwords(files: Files, rows: int) -> Subwords:
    if len(subwords := subwords_of(read_tokenizer(files))) > rows:
        raise InputError(f"its tokenizer has {len(subwords):,} subwords, but its weights {rows:,}")
    return subwords


def _encoder(files: Files, frozen: bool | str) -> Encoder:
    renamed = functools.partial(_bert_names.renamed, config=files.config)
    return _filled(lambda: _blank_encoder(files), files, renamed, frozen)


def _decoder(files: Files, frozen: bool | str) -> Decoder:
    family = _DECODERS[files.config["model_type"]]
    config = Config(family.defaults | files.config)

    def blank() -> Decoder:
        config.require(is_causal=True)
        return Decoder(family, config, Tokenizer(_subwords(files, config["vocab_size"]), config, files))

    return _filled(blank, files, family.renamed, frozen)


def _filled(blank: Callable[[], Network], files: Files, renamed: Renaming, frozen: bool | str) -> Network:
    with files.explaining():
        with leaving_blanks():
            network = blank()
        fill_blanks(network, files, renamed, frozen)
    return network.eval()
