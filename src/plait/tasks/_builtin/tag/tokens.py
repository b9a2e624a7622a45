"""Divides raw text into tokens as some training data was divided, by where that kept its punctuation within them."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from plait.formats._words import IDEOGRAPHS, straightened

Offsets = list[tuple[int, int]]

_ADDRESS = re.compile(r"(https?://|www\.)\S*[\w/]|[\w.+-]+@[\w-]+(\.[\w-]+)+")
_CLITIC = re.compile(r"n't|'\w{1,3}")
_UNSPACED = re.compile(f"[{IDEOGRAPHS}]")
_USUALLY_KEPT = {"a-a", "a-0", "0-a", "0-0", "a'a", "a.a", "0.0", "0,0", "0:0", "0/0", "a&a", "a_a", " @a", " #a"}
_MOST_WHOLE = 5_000


def _kind(letter: str) -> str:
    """A letter is `a`, a digit `0`, and nothing a space. Any other is itself."""
    category = unicodedata.category(letter or " ")[0]
    return "a" if category in "LM" or letter == "\u200d" else "0" if category == "N" else letter or " "


def _runs(chunk: str) -> list[str]:
    """Those of letters and digits, and of each other character."""
    return ["".join(run) for _, run in itertools.groupby(chunk, lambda letter: _kind(letter) in "a0" or letter)]


def _contexts(runs: Sequence[str]) -> Iterator[str | None]:
    """For each run of punctuation, it and the kinds of its neighbours, such as `0,0`."""
    for before, run, after in zip(["", *runs], runs, [*runs[1:], ""], strict=False):
        sides = [kind if (kind := _kind(side)) in "a0" else " " for side in (before[-1:], after[:1])]
        yield None if _kind(run[0]) in "a0" else sides[0] + run[:2] + sides[1]


class Tokenizer:
    """With no `config`, it follows the usual English habits."""

    def __init__(self, config: dict[str, Any] | None = None) -> None:
        config = config or {"kept": [], "divided": [], "whole": [], "clitics": []}
        self.kept = (_USUALLY_KEPT - set(config["divided"])) | set(config["kept"])
        self.whole, self.clitics = set(config["whole"]), tuple(config["clitics"])

    @staticmethod
    def gather(sentences: Iterable[Sequence[str]]) -> dict[str, Any]:
        """Punctuation that stood alone may have touched the token before it, the one after it, or both."""
        within, alone, tokens = Counter[str | None](), Counter[str | None](), Counter[str]()
        for sentence in sentences:
            tokens.update(spelt := [straightened(token).lower() for token in sentence])
            for before, token, after in zip(["", *spelt], spelt, [*spelt[1:], ""], strict=False):
                if token.isalnum() or not token:
                    continue
                if len(runs := _runs(token)) > 1:
                    within.update(_contexts(runs))
                else:
                    alone.update(
                        {list(_contexts([a, token, b]))[1] for a in (before or " ", " ") for b in (after or " ", " ")}
                    )
        seen = {context for context in {*within, *alone} if context}
        kept = {own for own in seen if within[own] > alone[own] / 3 and (within[own] > 1 or own in _USUALLY_KEPT)}
        divided = {own for own in seen - kept if alone[own] > 2} & _USUALLY_KEPT
        clitics = [token for token, count in tokens.most_common() if count > 1 and _CLITIC.fullmatch(token)]
        config = {
            "kept": sorted(kept),
            "divided": sorted(divided),
            "whole": [],
            "clitics": sorted(clitics, key=len)[::-1],
        }
        divide = Tokenizer(config)
        whole = (
            token
            for token, count in tokens.most_common()
            if count > 1 and not token.isalnum() and len(divide(token)) > 1
        )
        return config | {
            "whole": [token for token in whole if tokens[token] > tokens[token.rstrip(".")] / 3][:_MOST_WHOLE]
        }

    def __call__(self, text: str) -> Offsets:
        offsets: Offsets = []
        for chunk in re.finditer(r"\S+", text):
            ends = itertools.accumulate(self._lengths(chunk[0]), initial=chunk.start())
            offsets += itertools.pairwise(ends)
        return offsets

    def _lengths(self, chunk: str) -> Iterator[int]:
        if address := _ADDRESS.search(chunk) if len(chunk) < 2_000 else None:
            yield from (
                *self._lengths(chunk[: address.start()]),
                len(address[0]),
                *self._lengths(chunk[address.end() :]),
            )
            return
        spelt = "".join(own if len(own := straightened(letter).lower()) == 1 else letter for letter in chunk)
        runs, start = _runs(spelt), 0
        kept = self.kept | ({"a'a", "0'a"} if self.clitics else set())  # They come off last.
        is_kept = [context is None or context in kept for context in _contexts(runs)]
        while start < len(runs):
            end = next(
                (
                    end
                    for end in range(min(len(runs), start + 8), start + 1, -1)
                    if "".join(runs[start:end]) in self.whole
                ),
                None,
            )
            if end is None or (end < len(runs) and is_kept[end - 1] and is_kept[end]):
                end = (
                    start + 1
                    if not is_kept[start]
                    else next((i for i in range(start, len(runs)) if not is_kept[i]), len(runs))
                )
            yield from self._less_clitic("".join(runs[start:end]))
            start = end

    def _less_clitic(self, token: str) -> Iterator[int]:
        clitic = next(
            (own for own in self.clitics if token.endswith(own) and token != own and token not in self.whole), ""
        )
        parts = [*re.split(f"({_UNSPACED.pattern})", token.removesuffix(clitic)), clitic]
        return map(len, filter(None, parts))
