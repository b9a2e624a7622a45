"""A model's files, in a folder or on the Hugging Face hub. Only JSON, text and safetensors are ever read."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from plait._errors import InputError, MissingPackage, needs
from plait.formats._paths import FilePath, suffix_of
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


class Files:
    """`find` gives the path of the model's file of some name, or None if it has none."""

    def __init__(self, name: FilePath) -> None:
        self.name = os.fspath(name)
        with self.explaining():
            folder = Path(os.path.expanduser(name))
            self.find = _in_folder(folder) if folder.is_dir() else _on_hub(name)
            if not (config := self.json("config.json")):
                raise InputError(_NO_CONFIG)
        self.config = config

    def json(self, file: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        path = self.find(file)
        try:
            return dict(json.loads(path.read_bytes())) if path else {}
        except (TypeError, ValueError) as error:
            raise InputError(f"its {file} is damaged, and is no JSON object ({_first_line(error)})") from None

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
        if status == 404 and file != "config.json":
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
