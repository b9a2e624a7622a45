"""The task `lm`, with a model from the hub or from a folder of `transformers`. It is used as it is, and not trained."""

import math
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

import numpy as np

import plait
from plait._errors import InputError
from plait._training.metric import Counts, Scores
from plait._training.settings import Settings
from plait._training.task import Task
from plait.formats._corpus import as_line
from plait.formats._paths import FilePath
from plait.formats._prose import split_tokens, tidied
from plait.pretrained._decoder import Decoder
from plait.pretrained._loading import language_model, open_files
from plait.pretrained._masked import MaskedModel
from plait.tasks._builtin.lm.answers import Surprisal, printed_lines
from plait.tasks._builtin.lm.pairs import TextOrPairs
from plait.tasks._builtin.lm.reader import LineReader
from plait.tasks._builtin.lm.sampling import LineSampling
from plait.tasks._builtin.lm.settings import LineOptions

_UNFINISHED = "\ufffd"  # What some of a character's bytes decode to.


@dataclass(frozen=True, kw_only=True)
class PretrainedSettings(LineOptions, Settings):
    takes_int8: ClassVar = True


class SubwordPerplexity(TextOrPairs):
    def count_text(self, examples: Iterable[str]) -> Iterator[Counts]:
        network = self.task.network(self.options.precision)
        for logs in self.task.over_groups(lambda lines: network.subword_scores(map(tidied, lines)), examples):
            yield {"log": float(logs.sum()), "tokens": len(logs)}

    def text_scores(self, counts: Counter[Any]) -> Scores:
        bits = -counts["log"] / max(1, counts["tokens"]) / math.log(2)
        return {"perplexity": 2 ** min(bits, 1000), "bits_per_token": bits, "tokens": counts["tokens"]}

    def text_basis(self, counts: Counter[Any]) -> str:
        return f"{counts['tokens']:,} subwords"


class PretrainedModel(Task[str]):
    """Its weights are read once for each precision at which it is used."""

    name = "lm"
    reader_type = LineReader
    metric_type = SubwordPerplexity
    sampling_type = LineSampling
    settings_type = PretrainedSettings

    def __init__(self, name: FilePath, precision: str | None) -> None:
        self._files, self._lock = open_files(name), threading.Lock()
        super().__init__(PretrainedSettings(arch=self._files.config["model_type"]), {})
        self._networks: dict[bool | str, Decoder | MaskedModel] = {}
        self._first = self.network(precision)

    @classmethod
    def create(cls, settings: Any, examples: Sequence[str], vectors: Any) -> NoReturn:
        raise TypeError("a pretrained model is opened, and not created")

    def network(self, precision: str | None) -> Decoder | MaskedModel:
        frozen = True if precision in (None, "float32") else str(precision)
        with self._lock:
            if frozen not in self._networks:
                self._networks[frozen] = language_model(self._files, frozen)
            return self._networks[frozen]

    def _decoder(self, precision: str | None) -> Decoder:
        if not isinstance(network := self.network(precision), Decoder):
            raise InputError(
                f"{self._files.name} guesses masked words, and not the next one; name a model such as GPT-2"
            )
        return network

    def describe(self) -> str:
        return f"{self._files.config['vocab_size']:,} subwords, {self._first.window:,} at a time"

    def weight_count(self) -> int:
        return sum(math.prod(weights.shape) for weights in self._first._keyed_parameters().values())

    def arrays(self) -> NoReturn:
        raise InputError(f"{self._files.name} is used as it is, so there is nothing to save; load it by that name")

    # Answers.

    def predict(self, inputs: Sequence[str], options: PretrainedSettings) -> list[Any]:
        texts = list(map(tidied, inputs))
        if count := options.next:
            decoder = self._decoder(options.precision)
            return plait.map(lambda text: _likeliest(decoder, text, count), texts)
        network = self.network(options.precision)
        if not options.words:
            return [float(logs.sum() / math.log(10)) for logs in network.subword_scores(texts)]
        return [
            list(map(Surprisal, split_tokens(line), (logs / -math.log(2)).tolist(), unknown.tolist()))
            for line, (logs, unknown) in zip(inputs, network.word_scores(map(split_tokens, texts)), strict=True)
        ]

    def printed(self, answered: Iterable[tuple[str, Any]], options: PretrainedSettings) -> Iterator[str]:
        return printed_lines(answered, options)

    def generate(self, prompts: Iterable[Any], sampling: LineSampling) -> Iterator[str]:
        decoder = self._decoder(sampling.precision)

        def sample(prompt: Any, random: np.random.Generator) -> str:
            start, before, drawn = _drawing(decoder, prompt, sampling, random)
            return start + decoder.detokenize(list(drawn), before)

        return sampling.samples(prompts, sample)

    def stream(self, prompt: Any, sampling: LineSampling) -> Iterator[str]:
        decoder = self._decoder(sampling.precision)
        start, before, drawn = _drawing(decoder, prompt, sampling, next(sampling.generators()))
        ids, given = list[int](), ""
        for token in drawn:
            ids.append(token)
            text = start + decoder.detokenize(ids, before).rstrip(_UNFINISHED)
            yield text[len(given) :]
            given = text
        yield (start + decoder.detokenize(ids, before))[len(given) :]


def _likeliest(decoder: Decoder, text: str, count: int) -> dict[str, float]:
    """Each subword is spelt with the space before it. One that is no text by itself has the tokenizer's spelling."""
    logs, tokenizer, found = decoder.next_scores(text), decoder._tokenizer, dict[str, float]()
    before = decoder.tokenize(text)
    for token in np.argsort(-logs, kind="stable")[:count].tolist():
        added = tokenizer.text_after(before, [token], with_marks=True)
        spelt = added if added and _UNFINISHED not in added else tokenizer.subwords.spell([token])[0] or f"<{token}>"
        found[spelt] = found.get(spelt, 0) + math.exp(logs[token])
    return found


def _drawing(
    decoder: Decoder, prompt: Any, sampling: LineSampling, random: np.random.Generator
) -> tuple[str, list[int], Iterator[int]]:
    """The text that a sample starts with and its ids, and the ids that follow. A reply starts with nothing."""
    start = "" if sampling.chat else as_line(prompt)
    ids = decoder.tokenize(_conversation(prompt) if sampling.chat else start)
    drawn = decoder.generate(ids, sampling.max_length, lambda logits: sampling.draw(logits, random))
    return start, [] if sampling.chat else ids, drawn


def _conversation(prompt: Any) -> Sequence[Mapping[str, str]]:
    if isinstance(prompt, str):
        return [{"role": "user", "content": prompt}]
    if not isinstance(prompt, Sequence) or not all(
        isinstance(message, Mapping) and all(isinstance(message.get(key), str) for key in ("role", "content"))
        for message in prompt
    ):
        raise InputError(f"a conversation is a list of dicts, each with a role and a content, not {prompt!r:.60}")
    return prompt
