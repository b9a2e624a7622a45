"""A model's files, in a folder or on the Hugging Face hub. Only JSON, text and safetensors are ever read."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plait._arrays import BFLOAT16, Array, Arrays
from plait._errors import InputError, MissingPackage, needs
from plait.formats._paths import FilePath, suffix_of
from plait.formats._tensors import MappedTensors
from plait.formats._writing import FOREIGN_SUFFIXES

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@\w[\w.-]*(/\w[\w.-]*)*)?", re.ASCII)
_NO_CONFIG = "it has no config.json; name a model, as save_pretrained writes one"
_FILE_SUFFIXES = FOREIGN_SUFFIXES | {
    *(".plait", ".checkpoint", ".model", ".arpa", ".lm", ".vec", ".bin", ".txt", ".csv", ".tsv", ".json", ".jsonl"),
    *(".conllu", ".gz", ".bz2", ".xz", ".zst", ".html", ".py"),
}


def is_pretrained(name: FilePath) -> bool:
    """Whether a MODEL is a folder that `transformers` saved, or is nothing here and can only be meant for the hub."""
    if os.path.lexists(name):
        return Path(name, "config.json").is_file()
    if not isinstance(name, str) or not _HUB_NAME.fullmatch(name):
        return False
    owner, _, model = name.partition("@")[0].partition("/")
    return (
        bool(model) and not os.path.isdir(owner) and _FILE_SUFFIXES.isdisjoint({suffix_of(model), Path(model).suffix})
    )


Fetch = Callable[[str], bytes | None]


class Weights(NamedTuple):
    arrays: Arrays
    """By their names in the files. They may lie there still, and be read only where they are used."""
    release: Callable[[], None] = lambda: None
    """Lets go of the pages that have been read."""


class Files:
    """A model as `transformers` has it, held in memory. A tuned one may also have `adapters`, for plait's own keys."""

    def __init__(
        self,
        name: str,
        contents: Mapping[str, bytes],
        arrays: Arrays,
        adapters: Arrays,
        fetch: Fetch = lambda file: None,
    ) -> None:
        """`fetch` gives any other file, which then joins the `contents`."""
        self.name, self.contents, self._arrays, self.adapters, self._fetch = (
            name,
            dict(contents),
            arrays,
            adapters,
            fetch,
        )
        with self.explaining():
            if not (config := self.json("config.json")):
                raise InputError(_NO_CONFIG)
        self.config = config

    def read(self, file: str) -> bytes | None:
        if file not in self.contents and (content := self._fetch(file)) is not None:
            self.contents[file] = content
        return self.contents.get(file)

    def weights(self, folder: str = "") -> Weights:
        return Weights(self._arrays)

    def text(self, file: str) -> str:
        """Empty if there is no such file."""
        return (self.read(file) or b"").decode("utf-8-sig")

    def json(self, file: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.text(file) or "{}"))
        except (TypeError, ValueError) as error:
            raise InputError(f"its {file} is damaged, and is no JSON object ({_first_line(error)})") from None

    def changed(self, arrays: Arrays, adapters: Arrays, **config: Any) -> "Files":
        """With other weights, and perhaps other keys of its configuration."""
        contents = self.contents | {"config.json": json.dumps(self.config | config, indent=2).encode()}
        return Files(self.name, contents, arrays, adapters, self.read)

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        """Whatever goes wrong in reading them is the files' fault."""
        try:
            yield
        except (MemoryError, MissingPackage):
            raise
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        except KeyError as error:
            raise InputError(f"{self.name}: its files lack {error}, so it is not a whole model") from None
        except Exception as error:  # The tokenizers library raises nothing more particular.
            raise InputError(f"{self.name}: its files are damaged or do not agree ({_first_line(error)})") from None


class StoredFiles(Files):
    """Those in a folder or on the hub."""

    def __init__(self, name: FilePath) -> None:
        self.name = os.fspath(name)
        with self.explaining():
            folder = Path(os.path.expanduser(name))
            self._find = _in_folder(folder) if folder.is_dir() else _on_hub(name)
        super().__init__(self.name, {}, {}, {}, lambda file: path.read_bytes() if (path := self._found(file)) else None)

    def weights(self, folder: str = "") -> Weights:
        mapped = list(map(MappedTensors, self._paths_of_weights(folder)))

        def release() -> None:
            for each in mapped:
                each.release()

        arrays = {name: array for each in mapped for name, array in each.arrays.items() if _holds_floats(array)}
        return Weights(arrays, release)

    def _found(self, file: str) -> Path | None:
        if file.startswith("/") or not {"..", ""}.isdisjoint(re.split(r"[/\\:]", file)):
            raise InputError(f"its files name {file}, which lies outside the model")
        return self._find(file)

    def _paths_of_weights(self, folder: str) -> list[Path]:
        if whole := self._found(f"{folder}model.safetensors"):
            return [whole]
        if not (index := self._found(f"{folder}model.safetensors.index.json")):
            advice = "pickled ones, such as pytorch_model.bin, can run code and are never opened"
            cause = f"it has no weights in {folder}model.safetensors"
            raise InputError(f"{cause}; {advice}; transformers' save_pretrained converts them")
        paths = []
        for shard in dict.fromkeys(json.loads(index.read_bytes())["weight_map"].values()):
            if not (path := self._found(folder + Path(shard).name)):
                raise KeyError(shard)
            paths.append(path)
        return paths


def _holds_floats(array: Array) -> bool:
    return array.dtype == BFLOAT16 or bool(np.issubdtype(array.dtype, np.floating))


def _in_folder(folder: Path) -> Callable[[str], Path | None]:
    return lambda file: folder / file if (folder / file).is_file() else None


def _on_hub(name: FilePath) -> Callable[[str], Path | None]:
    if not isinstance(name, str) or not _HUB_NAME.fullmatch(name) or os.path.exists(name):
        raise InputError("there is no such folder; name a model's folder, or one on the hub such as OWNER/MODEL")
    with needs("huggingface_hub", "hub", "downloading a model"):
        from huggingface_hub import constants
    repository, _, revision = name.partition("@")
    cache, revision = Path(constants.HF_HUB_CACHE, "models--" + repository.replace("/", "--")), revision or "main"

    def cached(folder: str, file: str) -> Path:
        """The layout is the hub's. Its client would find this too, but takes a fifth of a second to import."""
        reference = cache / "refs" / revision
        return cache / folder / (reference.read_text() if reference.is_file() else revision) / file

    def find(file: str) -> Path | None:
        """What is in the cache, or is known to be absent, is not asked for again. So a second run needs no network."""
        if not cached("snapshots", file).is_file() and not cached(".no_exist", file).is_file():
            if path := _downloaded(repository, revision, file):
                return path
            if constants.HF_HUB_OFFLINE:
                return None
            with contextlib.suppress(OSError):  # The client notes an absence only if the hub itself reports it.
                cached(".no_exist", file).parent.mkdir(parents=True, exist_ok=True)
                cached(".no_exist", file).touch()
        return path if (path := cached("snapshots", file)).is_file() else None

    return find


def _downloaded(repository: str, revision: str, file: str) -> Path | None:
    import huggingface_hub as hub
    from huggingface_hub import errors

    try:
        # This fails at once with no network, where a download tries again and again.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, file, revision=revision))
        return Path(hub.hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # Those of a connection are not the hub's own, and differ between its versions.
        status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
        if (status == 404 or isinstance(error, errors.OfflineModeIsEnabled)) and file != "config.json":
            return None
        if isinstance(error, errors.RemoteEntryNotFoundError):
            raise InputError(_NO_CONFIG) from None
        raise InputError(_cause_of(error, status, errors)) from None


def _cause_of(error: Exception, status: int | None, errors: Any) -> str:
    if isinstance(error, errors.GatedRepoError):
        return "it is gated; accept its terms on its page of the hub, and log in with `hf auth login`"
    if isinstance(error, errors.RevisionNotFoundError):
        return "the hub has no such revision of it; check what follows the @"
    if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
        return "it is no file or folder, and the hub gives no such model; check the name, or log in"
    return f"it is no file or folder, and the hub cannot be reached ({_first_line(error)}); connect, or name a folder"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:150]
