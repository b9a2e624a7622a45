"""A writer's search, as its own `generation_config.json` asks for it."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

import plait
from plait import Tensor, nn
from plait._errors import InputError
from plait.pretrained._decoder import Cache
from plait.pretrained._files import Files
from plait.pretrained._writer import Writer

_UNIMPLEMENTED = {
    "do_sample": False, "num_beam_groups": 1, "encoder_no_repeat_ngram_size": 0, "encoder_repetition_penalty": 1.0,
    "sequence_bias": None, "force_words_ids": None, "exponential_decay_length_penalty": None, "penalty_alpha": None,
}  # fmt: skip

Forbidding = Callable[[Sequence[int]], Iterable[int]]  # From what has been written to what may not come next.


@dataclass(frozen=True, eq=False)
class Generation:
    """The fields have the names and the meanings that they have in `transformers`."""

    decoder_start_token_id: int
    eos_token_id: int
    forced_bos_token_id: int | None = None
    forced_eos_token_id: int | None = None
    num_beams: int = 1
    max_length: int | None = None
    min_length: int = 0
    length_penalty: float = 1.0
    early_stopping: bool | str = False
    no_repeat_ngram_size: int = 0
    repetition_penalty: float = 1.0
    renormalize_logits: bool = False
    bad_words_ids: Sequence[list[int]] = ()
    suppress_tokens: Sequence[int] = ()
    begin_suppress_tokens: Sequence[int] = ()

    @staticmethod
    def of(files: Files) -> "Generation":
        """Older models have these keys in their `config.json`, where a length of 20 is only that library's default."""
        older = {key: own for key, own in (files.config.get("decoder", {}) | files.config).items() if own is not None}
        given = files.json("generation_config.json") or older | {
            "max_length": None if older.get("max_length") == 20 else older.get("max_length")
        }
        given = {key: older.get(key) for key in ("decoder_start_token_id", "eos_token_id")} | {
            key: own for key, own in given.items() if own is not None
        }
        if odd := [key for key, usual in _UNIMPLEMENTED.items() if given.get(key, usual) != usual]:
            raise InputError(f"its settings for generation have {odd[0]}, which plait does not implement")
        given |= {f"{edge}_length": given[key] + 1 for edge in ("min", "max") if (key := f"{edge}_new_tokens") in given}
        given["decoder_start_token_id"] = next(
            given[key] for key in ("decoder_start_token_id", "bos_token_id") if given[key] is not None
        )
        given["eos_token_id"] = np.ravel(given["eos_token_id"]).tolist()[0]
        return Generation(**{field.name: given[field.name] for field in fields(Generation) if field.name in given})

    def forbidden(self, ids: Sequence[int], written: int) -> set[int]:
        """`ids` has the prompt too, and then the `written` ones."""
        banned, size = (
            {*self.suppress_tokens, *([] if written else self.begin_suppress_tokens)},
            self.no_repeat_ngram_size,
        )
        banned |= {self.eos_token_id} if len(ids) < self.min_length else set()
        phrases = [list(ids[at : at + size]) for at in range(len(ids) - size + 1)] if size else []
        for *start, last in [*phrases, *(own for own in self.bad_words_ids if own != [self.eos_token_id])]:
            if list(ids[len(ids) - len(start) :]) == start:
                banned.add(last)
        return banned

    def search(
        self,
        writer: Writer,
        memories: Cache,
        prompt: Sequence[int],
        beam: int,
        longest: int,
        forbidding: Forbidding = lambda written: (),
        early_stopping: bool | None = None,
    ) -> list[nn.Hypothesis]:
        """What may follow a prompt, best first. `longest` counts the prompt, and so does a score's length less one."""
        forced, longest = (
            [*prompt[1:], *[self.forced_bos_token_id] * (self.forced_bos_token_id is not None and len(prompt) == 1)],
            min(longest, writer.window),
        )

        def step(state: tuple[Cache, list[int], int], token: int) -> tuple[Any, tuple[Tensor, Tensor]]:
            cache, before, read = state
            ids = [*before, token]
            must = (
                forced[len(before)]
                if len(before) < len(forced)
                else self.forced_eos_token_id
                if len(ids) == longest - 1
                else None
            )
            if must is not None:
                return (cache, ids, read), (plait.zeros(1), plait.tensor([must]))
            states, cache = writer(ids[read:], memories, cache)
            banned = sorted({*self.forbidden(ids, len(before) - len(forced)), *forbidding(ids[len(forced) + 1 :])})
            repeated = sorted(set(ids)) if self.repetition_penalty != 1 else None
            return (cache, ids, len(ids)), _best(self, writer.last_logits(states), repeated, banned or None, beam)

        found = nn.beam_search(
            step,
            (Cache(), list[int](), 0),
            start=prompt[0],
            end=self.eos_token_id,
            beam_size=beam,
            max_length=longest - 1,
            length_penalty=self.length_penalty,
            early_stopping=beam == 1 or (self.early_stopping is True if early_stopping is None else early_stopping),
        )
        return [hypothesis._replace(tokens=hypothesis.tokens[len(forced) :]) for hypothesis in found]


@plait.block
def _best(settings: Generation, logits: Tensor, repeated: Any, banned: Any, beam: int) -> tuple[Tensor, Tensor]:
    """The log probabilities of the likeliest subwords, and those. A greedy search penalises the logits themselves."""
    beam, penalty = operator.index(beam), settings.repetition_penalty
    scores, total = logits, plait.logsumexp(logits)
    if repeated is not None:
        own = logits[repeated] if beam == 1 else logits[repeated] - total
        scores = plait.scatter_add(scores, 0, repeated, plait.where(own < 0, own * penalty, own / penalty) - own)
    if banned is not None:
        scores = plait.scatter_add(scores, 0, banned, -np.inf)
    best, ids = plait.topk(scores, min(beam + 1, scores.shape[0]))
    return best - (plait.logsumexp(scores) if beam == 1 or settings.renormalize_logits else total), ids
