"""From a model's name to its files, and from those to its network."""

from plait._errors import InputError
from plait._ops.frozen import FORMATS
from plait.formats._paths import FilePath
from plait.pretrained import _bart, _gpt2, _llama, _neox, _qwen, _t5, _translator
from plait.pretrained._captioner import CAPTIONER, VIEWERS
from plait.pretrained._config import Config
from plait.pretrained._decoder import Decoder, Family
from plait.pretrained._encoder import Encoder
from plait.pretrained._encoders import ENCODERS, encoder_in
from plait.pretrained._files import Files, StoredFiles
from plait.pretrained._subwords import read_subwords
from plait.pretrained._tokenizer import Tokenizer
from plait.pretrained._tokenizer_files import library
from plait.pretrained._weights import Blueprint

DECODERS: dict[str, Family] = _gpt2.FAMILIES | _neox.FAMILIES | _llama.FAMILIES | _qwen.FAMILIES
TRANSLATORS: dict[str, _translator.Family] = _t5.FAMILIES | _bart.FAMILIES
LISTENERS = "whisper", "wav2vec2"


def load(name: FilePath, *, frozen: bool | str = False) -> Encoder | Decoder:
    """The model in a folder that `transformers` saved or, if there is no such folder, that of this name on the hub.

    BERT and its kin give an `Encoder`, and GPT-2 and its kin a `Decoder`: see [the families](hub.md#models). A download
    is kept in the hub's own cache, and nothing in it is executed. The model comes in `eval()` mode, so call `train()`
    to fine-tune an encoder with dropout.

    Args:
        name: A folder, `OWNER/MODEL` or `OWNER/MODEL@REVISION`.
        frozen: Makes its matrices `plait.FrozenWeights`, which cannot learn but are faster and smaller. True keeps the
            format of the files, and `"bfloat16"` or `"int8"` rounds them to that.

    Raises:
        plait.InputError: It cannot be had, is of another architecture, has only pickled weights, or is too large.
    """
    if not isinstance(frozen, bool) and frozen not in FORMATS.keys() - {"float16"}:
        raise ValueError(f'frozen must be True, False, "float32", "bfloat16" or "int8", not {frozen!r}')
    return body_in(open_files(name)).built(frozen)


def load_encoder(name: FilePath, pairs: bool = False) -> Encoder:
    if (family := (files := open_files(name)).config["model_type"]) not in ENCODERS:
        raise InputError(f"{files.name}: its architecture is {family}, which is no encoder; name one such as a BERT")
    return encoder_in(files, pairs).built(False)


def open_files(name: FilePath) -> Files:
    """Those of a model of a family that plait knows."""
    library()
    files, families = StoredFiles(name), [*ENCODERS, *DECODERS, *TRANSLATORS, *VIEWERS, CAPTIONER, *LISTENERS]
    if (family := files.config.get("model_type")) not in families or files.config.get("auto_map"):
        found = "has code of its own" if family in families else f"is {family or 'not named'}"
        raise InputError(f"{files.name}: its architecture {found}, and plait reads only {', '.join(families)}")
    with files.explaining():
        Config(files.config).require(quantization_config=None, pruned_heads={}, add_cross_attention=False)
    return files


def body_in(files: Files) -> Blueprint[Encoder | Decoder]:
    if (family := files.config["model_type"]) not in ENCODERS | DECODERS:
        raise InputError(
            f"{files.name}: a {family} is no encoder of text and no language model; open it with plait.load"
        )
    return decoder_in(files) if family in DECODERS else encoder_in(files)


def decoder_in(files: Files, **changes: object) -> Blueprint[Decoder]:
    family = DECODERS[files.config["model_type"]]
    config = Config(family.defaults | files.config | changes)

    def make() -> Decoder:
        config.require(is_causal=True)
        return Decoder(family, config, Tokenizer(read_subwords(files, config["vocab_size"]), config, files))

    return Blueprint(files, make, family.renamed)
