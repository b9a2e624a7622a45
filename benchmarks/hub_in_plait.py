"""Jobs for pretrained models, in plait. Each takes a precision, and gives a function from the inputs to the outputs."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import plait
from plait import pretrained

GPT2, SMOLLM = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
NEW_TOKENS = 64

Run = Callable[[Sequence[str]], list[Any]]


def score(precision: str) -> Run:
    """Each sentence's log probability, as a natural logarithm."""
    model = plait.load(GPT2, precision=precision)
    return lambda sentences: [log10 * math.log(10) for log10 in model.predict(sentences)]


def generate(precision: str, together: bool) -> Run:
    """The likeliest next ids after each prompt, but never one that would end the text."""
    decoder = pretrained.load(SMOLLM, frozen=True if precision == "float32" else precision)

    def likeliest(logits: Any) -> int:
        logits[decoder.ends] = -math.inf
        return logits.argmax()

    def continuation(prompt: str) -> list[int]:
        return list(decoder.generate(decoder.tokenize(prompt, marks=True), NEW_TOKENS, likeliest))

    @plait.precision(precision)
    def run(prompts: Sequence[str]) -> list[list[int]]:
        return plait.map(continuation, prompts) if together else list(map(continuation, prompts))

    return run


WORKLOADS: dict[str, Callable[[str], Run]] = {
    "score": score,
    "generate": functools.partial(generate, together=False),
    "generate16": functools.partial(generate, together=True),
}
