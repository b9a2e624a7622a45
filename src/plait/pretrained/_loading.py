"""An encoder's files, from a folder or from the Hugging Face hub. Only JSON, text and safetensors are ever read."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from plait._arrays import Arrays
from plait._errors import InputError, needs
from plait.formats._paths import FilePath
from plait.formats._tensors import read_tensors
from plait.pretrained._encoder import Encoder
from plait.pretrained._families import renamed, shape_of
from plait.pretrained._subwords import library

Finder = Callable[[str], Path | None]  # A file of the encoder, if it has one of that name.

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


def load(name: FilePath) -> Encoder:
    """The encoder in a folder that `transformers` saved or, if there is no such folder, that of this name on the hub.

    It may be a BERT, MiniLM, DistilBERT, RoBERTa or XLM-R. A download is kept in the hub's own cache, and nothing in it
    is executed. The encoder comes in `eval()` mode, so call `train()` to fine-tune it with dropout.

    Raises:
        plait.InputError: It cannot be had, or is of another architecture, or has only pickled weights.
    """
    library()
    try:
        find = _in_folder(Path(name).expanduser()) if os.path.isdir(os.path.expanduser(name)) else _on_hub(name)
        if not (config := _json(find("config.json"))):
            raise InputError("it has no config.json; name an encoder, as save_pretrained writes one")
        shape = shape_of(config)
        weights = renamed(_weights(find), config)
        encoder = Encoder({"shape": shape._asdict(), "tokenizer": _tokenizer(find)})
        if len(encoder._subwords) > shape.subwords:
            raise InputError(
                f"its tokenizer has {len(encoder._subwords):,} subwords, but its weights {shape.subwords:,}"
            )
        encoder.load_state_dict(weights)
    except InputError as error:
        raise InputError(f"{os.fspath(name)}: {error}") from None
    except KeyError as error:
        raise InputError(f"{os.fspath(name)}: its files lack {error}, so it is not a whole encoder") from None
    except MemoryError:
        raise
    except Exception as error:  # The tokenizers library raises nothing more particular.
        raise InputError(f"{os.fspath(name)}: its files are damaged or do not agree ({_first_line(error)})") from None
    return encoder.eval()


def _in_folder(folder: Path) -> Finder:
    return lambda file: folder / file if (folder / file).is_file() else None


def _on_hub(name: FilePath) -> Finder:
    if not isinstance(name, str) or not _HUB_NAME.fullmatch(name) or os.path.exists(name):
        raise InputError("there is no such folder; name an encoder's folder, or one on the hub such as OWNER/MODEL")
    with needs("huggingface_hub", "hub", "downloading an encoder"):
        import huggingface_hub as hub
        from huggingface_hub import errors

    def find(file: str) -> Path | None:
        """A file that is in the cache is not asked for again, so a second run needs no network and is the same."""
        try:
            if known := hub.try_to_load_from_cache(name, file):
                return Path(known) if isinstance(known, str) else None
            if file == "config.json":  # This fails at once with no network, where a download tries again and again.
                hub.get_hf_file_metadata(hub.hf_hub_url(name, file))
            return Path(hub.hf_hub_download(name, file))
        except errors.RemoteEntryNotFoundError:
            return None
        except Exception as error:  # Those of a connection are not the hub's own, and differ between its versions.
            status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
            if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
                raise InputError(
                    "it is no folder, and the hub gives no such model; check the name, or log in"
                ) from None
            cause = f"it is no folder, and the hub cannot be reached ({_first_line(error)})"
            raise InputError(f"{cause}; connect, or name a folder") from None

    return find


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:150]


def _json(path: Path | None) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path else {}
    except (TypeError, ValueError) as error:
        raise InputError(f"its {path and path.name} is damaged, and is no JSON object ({_first_line(error)})") from None


def _weights(find: Finder) -> Arrays:
    if whole := find("model.safetensors"):
        return _tensors(whole)
    if not (index := _json(find("model.safetensors.index.json"))):
        advice = "pickled ones, such as pytorch_model.bin, can run code and are never opened"
        raise InputError(
            f"it has no weights in model.safetensors; {advice}; transformers' save_pretrained converts them"
        )
    arrays: Arrays = {}
    for shard in dict.fromkeys(index["weight_map"].values()):
        if not (path := find(Path(shard).name)):
            raise KeyError(shard)
        arrays |= _tensors(path)
    return arrays


def _tensors(path: Path) -> Arrays:
    """Weights that are not floats count as missing."""
    return {name: array for name, array in read_tensors(path)[0].items() if array.dtype.kind == "f"}


def _tokenizer(find: Finder) -> str:
    """The text of a `tokenizer.json`. Older BERTs have only their list of word pieces."""
    if whole := find("tokenizer.json"):
        return whole.read_text(encoding="utf-8-sig")
    if not (pieces := find("vocab.txt")):
        raise InputError("it has no tokenizer.json and no vocab.txt; save its tokenizer there with save_pretrained")
    config = _json(find("tokenizer_config.json"))
    tokenizer = library().BertWordPieceTokenizer(
        os.fspath(pieces),
        lowercase=config.get("do_lower_case", True),
        strip_accents=config.get("strip_accents"),
        handle_chinese_chars=config.get("tokenize_chinese_chars", True),
    )
    return str(tokenizer.to_str())
