"""Jobs for pretrained models, in plait. Each takes a precision, and gives a function from the inputs to the outputs."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import plait
from plait import nn, optim, pretrained

GPT2, SMOLLM = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM, T5, WHISPER = "sentence-transformers/all-MiniLM-L6-v2", "google-t5/t5-small", "openai/whisper-tiny"
NEW_TOKENS = 64

Run = Callable[[Sequence[Any]], Any]


def embed(precision: str) -> Run:
    return plait.load(MINILM, precision=precision).embed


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


def translate(precision: str) -> Run:
    return functools.partial(plait.load(T5, precision=precision).predict, beam=4, early_stopping=True, max_length=95)


def transcribe(precision: str) -> Run:
    """From samples at 16 kHz."""
    model = plait.load(WHISPER, precision=precision)
    return lambda clips: model.predict([(samples, 16_000) for samples in clips], language="en")


def lora(precision: str) -> Run:
    """A step of Adam for each batch of texts. It gives each adapter's A and B, by its layer's name in transformers."""
    decoder, adapters = pretrained.load(SMOLLM, frozen=True if precision == "float32" else precision), {}
    for number, layer in enumerate(decoder.layers):
        for name in "q_proj", "v_proj":
            setattr(layer, name, adapter := nn.LoRA(getattr(layer, name), rank=8, alpha=16))
            adapters[f"model.layers.{number}.self_attn.{name}"] = adapter
    optimizer = optim.Adam([weights for own in adapters.values() for weights in (own.a, own.b)], lr=1e-3)

    @plait.precision(precision)
    def run(batches: Sequence[Sequence[str]]) -> dict[str, Any]:
        for texts in batches:
            rows = [decoder.tokenize(text, marks=True) for text in texts]
            (plait.add_n(list(map(decoder.loss, rows))) / sum(len(ids) - 1 for ids in rows)).backward()
            optimizer.step()
        return {name: (own.a.numpy(), own.b.numpy()) for name, own in adapters.items()}

    return run


WORKLOADS: dict[str, Callable[[str], Run]] = {
    "embed": embed,
    "score": score,
    "generate": functools.partial(generate, together=False),
    "generate16": functools.partial(generate, together=True),
    "translate": translate,
    "transcribe": transcribe,
    "lora": lora,
}
