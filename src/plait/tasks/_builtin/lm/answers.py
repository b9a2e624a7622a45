"""How a language model's answers are printed."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from plait.formats._arpa import SPACE_MARK
from plait.formats._tables.cells import guarded
from plait.tasks._builtin.lm.settings import LanguageSettings


class Surprisal(NamedTuple):
    word: str
    surprisal: float
    unknown: bool


def printed_lines(answered: Iterable[tuple[str | None, Any]], options: LanguageSettings) -> Iterator[str]:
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
