"""What a language model is asked, and how its answers are printed."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from plait._training.sampling import Sampling
from plait._training.settings import Options, setting
from plait.formats._arpa import SPACE_MARK

_FORMULA = re.compile(r"=.|[-+@].*[(|!]")  # What a spreadsheet would run, and not show.


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Options that a model remembers."""

    tokens: str = setting("words", "words, which spaces divide, or characters", choices=["words", "characters"])
    carry: bool = setting(True, "Whether a network's state goes on from line to line, in training and in evaluate")


@dataclass(frozen=True, kw_only=True)
class LanguageOptions(Reading, Options):
    words: bool = setting(False, "Whether to give each word's surprisal")
    next: int | None = setting(None, "How many of the likeliest next words to give", least=1)
    kenlm: bool = setting(False, "Whether an unknown word has the probability of all of them together, as in KenLM")


@dataclass(frozen=True, kw_only=True)
class LineSampling(Sampling):
    temperature: float = setting(1.0, "What the log probabilities are divided by; 0 takes the likeliest", below=1e6)
    max_length: int = setting(500, "The most tokens that are added to the prompt")


class Surprisal(NamedTuple):
    word: str
    surprisal: float
    unknown: bool


def printed(answered: Iterable[tuple[str, Any]], options: LanguageOptions) -> Iterator[str]:
    for number, (line, answer) in enumerate(answered, 1):
        if options.next:
            yield "\t".join(f"{_visible(word)}\t{probability:.6g}" for word, probability in answer.items())
        elif options.words:
            heading = ["line\tposition\tword\tsurprisal\tunknown"] if number == 1 else []
            rows = (
                f"{number}\t{position}\t{_cell(word)}\t{bits:.4f}\t{unknown:d}"
                for position, (word, bits, unknown) in enumerate(answer, 1)
            )
            yield "\n".join([*heading, *rows])
        else:
            yield f"{answer:.6f}\t" + re.sub(r"\s+", " ", line, flags=re.ASCII).strip(" ")


def _visible(token: str) -> str:
    return SPACE_MARK if token == " " else token


def _cell(token: str) -> str:
    """As R, pandas and spreadsheets read it."""
    token = "'" + token if _FORMULA.match(token) else _visible(token)
    return '"' + token.replace('"', '""') + '"' if '"' in token else token
