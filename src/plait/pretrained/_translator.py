"""A pretrained model from text to text, written for one text. Its two stacks come from its family."""

import difflib
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from plait import Tensor, nn
from plait._arrays import Arrays
from plait._errors import InputError
from plait.pretrained._config import Config
from plait.pretrained._decoder import Cache
from plait.pretrained._files import Files
from plait.pretrained._generation import Generation
from plait.pretrained._sentence_pieces import SentencePieces
from plait.pretrained._subwords import Subwords, read_subwords
from plait.pretrained._weights import Blueprint, Renamed
from plait.pretrained._writer import Stack, Writer

_LANGUAGE_MARK = re.compile(r"__(\w+)__|>>(\w+)<<|([a-z]{3}_[A-Z][a-z]{3})")


class Family(NamedTuple):
    defaults: dict[str, Any]
    parts: Callable[[Config], tuple[Stack, Writer]]
    renamed: Callable[[Arrays, Config], Renamed]
    piece_models: tuple[str, str] | None = None  # The files for each side, if it has no `tokenizer.json`.


class Translator(nn.Module):
    """It reads up to `window` subwords. One that knows several languages has the mark of each in `languages`."""

    def __init__(self, family: Family, config: Config, files: Files) -> None:
        self.encoder, self.writer = family.parts(config)
        self.size, self.window = self.encoder.size, config.get("n_positions") or self.writer.window
        self.generation = Generation.of(files)
        self.source: Subwords | SentencePieces
        self.target: Subwords | SentencePieces
        if family.piece_models and not files.read("tokenizer.json"):
            self.source, self.target = (SentencePieces(files, name) for name in family.piece_models)
        else:
            self.source = self.target = read_subwords(files, config["vocab_size"])
        marks = ((_LANGUAGE_MARK.fullmatch(mark), i) for mark, i in self.source.special_marks().items())
        self.languages = {match[match.lastindex or 0]: i for match, i in marks if match}
        self.names_both = config["model_type"] == "m2m_100" and bool(self.languages)

    def language(self, name: str | None, flag: str) -> list[int]:
        """Its mark, if it is named."""
        if name is None:
            return []
        found = [own for own in self.languages if name.lower() in (own.lower(), own.lower().partition("_")[0])]
        if len(found) != 1:
            near = found or difflib.get_close_matches(name, self.languages, 5, 0.3) or list(self.languages)[:5]
            advice = f"it has such as {', '.join(near)}" if near else "it has no marks of languages, so leave that out"
            raise InputError(f"{flag} {name} is not one of this model's languages; {advice}")
        return [self.languages[found[0]]]

    def source_ids(self, text: str, language: str | None, into: str | None) -> list[int]:
        """M2M-100 is told the language that it reads, and Marian the one that it is to write."""
        if self.names_both:
            return [*self.language(language, "--language"), *self.source.of_text(text), self.generation.eos_token_id]
        return [*self.language(into, "--into"), *self.source.start, *self.source.of_text(text), *self.source.end]

    def prompt(self, into: str | None) -> list[int]:
        return [self.generation.decoder_start_token_id, *self.language(into if self.names_both else None, "--into")]

    def target_ids(self, text: str, into: str | None) -> list[int]:
        start = [] if self.names_both else self.target.start
        return [*self.prompt(into), *start, *self.target.of_text(text), self.generation.eos_token_id]

    def encode(self, ids: Sequence[int]) -> Tensor:
        return self.encoder(self.writer.embedded(ids))

    def remember(self, ids: Sequence[int]) -> Cache:
        return self.writer.remember(self.encode(ids))


def translator_in(files: Files, family: Family) -> Blueprint[Translator]:
    config = Config(family.defaults | files.config)
    fixed = r"subwords\.|^writer\.(output|bias)"
    return Blueprint(
        files, lambda: Translator(family, config, files), lambda theirs: family.renamed(theirs, config), fixed
    )
