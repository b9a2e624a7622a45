"""How a language model's next token is drawn."""

from dataclasses import dataclass

import numpy as np

from plait._arrays import Array
from plait._errors import InputError
from plait._training.sampling import GENERATING, Sampling
from plait._training.settings import option


@dataclass(frozen=True, kw_only=True)
class LineSampling(Sampling):
    temperature: float = option(
        1.0, "Below 1 is safer, above 1 wilder, and 0 takes the likeliest word", GENERATING, below=1e6, metavar="T"
    )
    top_k: int | None = option(None, "Draw only from the K likeliest tokens", GENERATING, least=1, metavar="K")
    top_p: float | None = option(
        None, "Draw only from the fewest tokens whose probabilities add up to P", GENERATING, metavar="P"
    )
    max_length: int = option(500, "The most tokens that are added to the prompt", GENERATING)
    chat: bool = option(False, "Reply to the prompt, by the model's template; with no prompt, converse", GENERATING)

    def __post_init__(self) -> None:
        if self.top_p is not None and not 0 < self.top_p <= 1:
            raise InputError(f"top_p must be a probability above 0 and up to 1, but it is {self.top_p:g}")

    def draw(self, logits: Array, random: np.random.Generator) -> int:
        """The temperature comes first, then `top_k`, and then `top_p`. Tokens that tie with the last are kept."""
        if self.temperature == 0:
            return int(logits.argmax())
        with np.errstate(over="ignore"):
            weights = np.exp((logits - logits.max()) / np.float64(self.temperature))
        if self.top_k or self.top_p:
            best = np.sort(weights)[::-1][: self.top_k]
            totals = best.cumsum()
            weights[weights < best[totals.searchsorted((self.top_p or 1) * totals[-1])]] = 0
        totals = weights.cumsum()
        return int(totals.searchsorted(random.random() * totals[-1], "right"))
