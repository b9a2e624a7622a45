"""How a language model's answers are printed."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from plait._training.task import Task
from plait.formats._arpa import SPACE_MARK
from plait.formats._tables.cells import guarded, name_key
from plait.tasks._builtin.lm.settings import LineOptions

_HEADING = "line", "position", "word", "surprisal", "unknown"


class Surprisal(NamedTuple):
    word: str
    surprisal: float
    unknown: bool


class LineAnswers(Task[Any]):
    """Of every language model."""

    def records(self, inputs: Sequence[str], options: LineOptions) -> list[dict[str, Any]]:
        answers = self.predict(inputs, options)
        if options.words:
            return [{"words": [word._asdict() for word in words]} for words in answers]
        if options.next:
            return [{"next": next(iter(own)), "confidence": max(own.values()), "probabilities": own} for own in answers]
        return [{"log10_probability": answer} for answer in answers]

    def table_rows(self, record: dict[str, Any] | None, options: LineOptions) -> list[dict[str, Any]]:
        if not options.words:
            return super().table_rows(record, options)
        words = enumerate(record["words"] if record else (), 1)
        return [{"position": position} | word for position, word in words] or [dict.fromkeys(_HEADING[1:])]

    def printed(self, answered: Iterable[tuple[str | None, Any]], options: LineOptions) -> Iterator[str]:
        return _printed_lines(answered, options)

    def traced(self, files: Iterable[tuple[str, Iterator[str]]], options: LineOptions) -> Iterator[str]:
        """The tables of words become one."""
        heading = None
        for file, lines in files:
            if options.words and (own := next(lines)) != heading:
                yield f"file\t{(heading := own)}"
            yield from super().traced([(file, lines)], options)


def _printed_lines(answered: Iterable[tuple[str | None, Any]], options: LineOptions) -> Iterator[str]:
    if options.words:
        yield from _table_of_words(answered)
        return
    for line, answer in answered:
        if line is None:
            yield ""
        elif options.next:
            yield "\t".join(f"{_cell(word)}\t{probability:.6g}" for word, probability in answer.items())
        else:
            yield f"{answer:.6f}\t" + guarded(re.sub(r"\s+", " ", line, flags=re.ASCII).strip(" "))


def _table_of_words(answered: Iterable[tuple[str | None, Any]]) -> Iterator[str]:
    """The other columns of a table of stimuli come after the model's own."""
    has_heading = False
    for number, (line, words) in enumerate(answered, 1):
        others: dict[str, str] = getattr(line, "others", {})
        if line is not None and not has_heading:
            yield "\t".join([*_HEADING, *(guarded("input_" * (name_key(name) in _HEADING) + name) for name in others)])
            has_heading = True
        if words:
            carried = "".join(f"\t{guarded(cell)}" for cell in others.values())
            yield "\n".join(_row(number, position, word) + carried for position, word in enumerate(words, 1))
    if not has_heading:
        yield "\t".join(_HEADING)


def _row(line: int, position: int, word: Surprisal) -> str:
    return f"{line}\t{position}\t{_cell(word.word)}\t{word.surprisal:.4f}\t{word.unknown:d}"


def _cell(token: str) -> str:
    return SPACE_MARK if token == " " else guarded(token.replace("\n", "\\n").replace("\t", "\\t"))
