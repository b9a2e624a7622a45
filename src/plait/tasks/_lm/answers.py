"""What a language model is asked, and how its answers are printed."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from plait._errors import InputError
from plait._training.sampling import Sampling
from plait._training.settings import TextOptions, setting
from plait.formats._arpa import SPACE_MARK
from plait.formats._tables.cells import guarded


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Options that a model remembers."""

    tokens: str = setting("words", "words, which spaces divide, or characters", choices=["words", "characters"])
    carry: bool = setting(True, "Whether a network's state goes on from line to line, in training and in evaluate")


@dataclass(frozen=True, kw_only=True)
class LanguageOptions(Reading, TextOptions):
    words: bool = setting(False, "Whether to give each word's surprisal")
    next: int | None = setting(None, "How many of the likeliest next words to give", least=1)
    kenlm: bool = setting(False, "Whether an unknown word has the probability of all of them together, as in KenLM")

    def __post_init__(self) -> None:
        if self.words and self.next:
            raise InputError("ask for each word's surprisal or for the next words, but not for both at once")


@dataclass(frozen=True, kw_only=True)
class LineSampling(Sampling):
    temperature: float = setting(1.0, "What the log probabilities are divided by; 0 takes the likeliest", below=1e6)
    max_length: int = setting(500, "The most tokens that are added to the prompt")


class Surprisal(NamedTuple):
    word: str
    surprisal: float
    unknown: bool


def printed(answered: Iterable[tuple[str | None, Any]], options: LanguageOptions) -> Iterator[str]:
    for number, (line, answer) in enumerate(answered, 1):
        if options.words:
            if number == 1:
                yield "line\tposition\tword\tsurprisal\tunknown"
            if answer:
                yield "\n".join(_row(number, position, word) for position, word in enumerate(answer, 1))
        elif line is None:
            yield ""
        elif options.next:
            yield "\t".join(f"{_cell(word)}\t{probability:.6g}" for word, probability in answer.items())
        else:
            yield f"{answer:.6f}\t" + guarded(re.sub(r"\s+", " ", line, flags=re.ASCII).strip(" "))


def _row(line: int, position: int, word: Surprisal) -> str:
    return f"{line}\t{position}\t{_cell(word.word)}\t{word.surprisal:.4f}\t{word.unknown:d}"


def _cell(token: str) -> str:
    return SPACE_MARK if token == " " else guarded(token)
