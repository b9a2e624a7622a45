"""The task `lm`, with a pretrained model. It learns on from text, or from the replies in conversations."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

import plait
from plait import Tensor
from plait._errors import InputError
from plait._training.learner import Learner
from plait._training.metric import Counts, Scores
from plait._training.reader import Source
from plait._training.task import Task
from plait.formats._conversations import Conversation, as_conversation, read_conversations
from plait.formats._corpus import as_line
from plait.formats._prose import split_tokens, tidied
from plait.pretrained._decoder import Decoder
from plait.pretrained._files import Files
from plait.pretrained._loading import DECODERS, decoder_in
from plait.pretrained._masked import MaskedModel, masked_model_in
from plait.pretrained._weights import Blueprint
from plait.tasks._builtin.lm.answers import LineAnswers, Surprisal
from plait.tasks._builtin.lm.pairs import TextOrPairs
from plait.tasks._builtin.lm.reader import LineReader
from plait.tasks._builtin.lm.sampling import LineSampling
from plait.tasks._builtin.lm.settings import LineOptions
from plait.tasks._pretrained import zero_shot
from plait.tasks._pretrained.base import PretrainedDescent, PretrainedSettings, ZeroShotOptions
from plait.tasks._pretrained.embed import ReadingText

_UNFINISHED = "\ufffd"  # What some of a character's bytes decode to.
_LONGEST_LEARNT = 1_024  # Subwords. A longer text is learnt in pieces.
_PLAIN_TEMPLATE = (
    "{% for message in messages %}{{ message.role }}:\n{{ message.content }}END\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:\n{% endif %}"
)


@dataclass(frozen=True, kw_only=True)
class LanguageSettings(ZeroShotOptions, LineOptions, PretrainedSettings):
    architectures: ClassVar = {"pretrained": PretrainedSettings.architectures["pretrained"] | {"batch_size": 8}}
    unused: ClassVar = {"pretrained": ["target_noise"]}
    fewest_steps: ClassVar = 60

    def __post_init__(self) -> None:
        ZeroShotOptions.__post_init__(self)
        LineOptions.__post_init__(self)


class ConversationReader(LineReader):
    """Its examples may be conversations too."""

    fewest_held_out = 5

    def read_text(self, source: Source) -> Iterable[Any]:
        return read_conversations(source, self.hints) or super().read_text(source)

    def convert(self, items: Iterable[Any]) -> Iterable[Any]:
        return (as_conversation(item) if _has_messages(item) else as_line(item) for item in items)

    def flaw(self, example: Any) -> str | None:
        if isinstance(example, Conversation) and all(message["role"] != "assistant" for message in example):
            return "with no reply"
        return super().flaw(example)

    def input_of(self, example: Any) -> str:
        return " ".join(message["content"] for message in example) if isinstance(example, Conversation) else example


def _has_messages(item: Any) -> bool:
    return isinstance(item, list | tuple) and bool(item) and isinstance(item[0], Mapping)


class Piece(NamedTuple):
    ids: list[int]
    places: Sequence[int]  # Those of the ids that are to be predicted.


class SubwordPerplexity(TextOrPairs):
    """Of a conversation, only the replies are scored."""

    def count_text(self, examples: Iterable[Any]) -> Iterator[Counts]:
        counts: Iterator[Counts] = self.task.over_groups(self._count, examples)
        return counts

    def _count(self, examples: list[Any]) -> list[Counts]:
        network = self.task.network
        if not any(isinstance(example, Conversation) for example in examples):
            return [
                {"log": float(logs.sum()), "tokens": len(logs)}
                for logs in network.subword_scores(map(tidied, examples))
            ]
        each = list(map(self.task.pieces, examples))
        losses = [plait.add_n([plait.zeros(()), *(network.loss(*piece) for piece in pieces)]) for pieces in each]
        return [
            {"log": -loss.item(), "tokens": sum(len(piece.places) for piece in pieces)}
            for loss, pieces in zip(losses, each, strict=True)
        ]

    def text_scores(self, counts: Counter[Any]) -> Scores:
        bits = -counts["log"] / max(1, counts["tokens"]) / math.log(2)
        scores = {"perplexity": 2 ** min(bits, 1000)}
        return scores if self.in_training else scores | {"bits_per_token": bits, "tokens": counts["tokens"]}

    def text_basis(self, counts: Counter[Any]) -> str:
        return f"{counts['tokens']:,} subwords"


class _PieceDescent(PretrainedDescent):
    def prepare(self, examples: Sequence[Any], dev: Sequence[Any]) -> tuple[list[Piece], Sequence[Any]]:
        return [piece for example in examples for piece in self.task.pieces(example)], dev


class LanguageModel(LineAnswers, ReadingText):
    """Score and generate text."""

    name = "lm"
    reader_type = ConversationReader
    metric_type = SubwordPerplexity
    sampling_type = LineSampling
    settings_type = LanguageSettings
    network: Decoder | MaskedModel

    def blueprint(self, files: Files) -> Blueprint[Decoder | MaskedModel]:
        return decoder_in(files) if files.config["model_type"] in DECODERS else masked_model_in(files)

    def describe(self) -> str:
        return f"{self.files.config['vocab_size']:,} subwords, {self.network.window:,} at a time, {super().describe()}"

    def size(self, example: Any) -> int:
        if isinstance(example, Conversation):
            return 4 * sum(len(message["content"]) + 40 for message in example)
        return len(example.ids) if isinstance(example, Piece) else 1

    # Training.

    @classmethod
    def config_for(
        cls, files: Files, earlier: Mapping[str, Any], settings: Any, examples: Sequence[Any]
    ) -> dict[str, Any]:
        return {"converses": any(isinstance(example, Conversation) for example in examples)}

    def adapted(self, files: Files) -> Files:
        """One that is to converse, and has no template for that, gets a plain one."""
        network = self.blueprint(files).blank()
        if self.config["converses"] and isinstance(network, Decoder) and not network._tokenizer.template:
            [end] = network._tokenizer.subwords.spell((network.ends or [network.start])[:1])
            files.contents["chat_template.jinja"] = _PLAIN_TEMPLATE.replace("END", end).encode()
        return files

    def learner(self) -> Learner:
        return _PieceDescent(self)

    def pieces(self, example: str | Conversation) -> list[Piece]:
        longest, network = min(self.network.window, _LONGEST_LEARNT), self.network
        if isinstance(example, Conversation):
            wholes = list(map(Piece._make, self._decoder()._tokenizer.replies(example)))
        elif isinstance(network, Decoder):
            ids = [
                network.start,
                *network._tokenizer.subwords.encoded(tidied(example), reads_marks=False).ids,
                *network.ends[:1],
            ]
            wholes = [Piece(ids, range(1, len(ids)))]
        else:
            ids = network._subwords.encoded(tidied(example), reads_marks=False).ids
            return [Piece(ids[at : at + longest], ()) for at in range(0, len(ids), longest)]
        pieces = (
            Piece(ids[at : at + longest], [place - at for place in places if at < place < at + longest])
            for ids, places in wholes
            for at in range(0, len(ids), longest - 1)
        )
        return [piece for piece in pieces if piece.places]

    def loss(self, piece: Piece, random: np.random.Generator) -> Tensor:
        return self.network.loss(*piece) if isinstance(self.network, Decoder) else self.network.loss(piece.ids, random)

    # Answers.

    def predict(self, inputs: Sequence[str], options: LanguageSettings) -> list[Any]:
        texts = list(map(tidied, inputs))
        if count := options.next:
            decoder = self._decoder()
            return plait.map(lambda text: _likeliest(decoder, text, count), texts)
        network = self.network
        if not options.words:
            return [float(logs.sum() / math.log(10)) for logs in network.subword_scores(texts)]
        return [
            list(map(Surprisal, split_tokens(line), (logs / -math.log(2)).tolist(), unknown.tolist()))
            for line, (logs, unknown) in zip(inputs, network.word_scores(map(split_tokens, texts)), strict=True)
        ]

    def labeller(self, labels: list[str], prompt: str | None) -> Task[Any]:
        return zero_shot.by_likelihood(self.network, labels, prompt)

    def _decoder(self) -> Decoder:
        if not isinstance(self.network, Decoder):
            raise InputError(
                f"{self.files.name} guesses masked words, and not the next one; name a model such as GPT-2"
            )
        return self.network

    @property
    def chats(self) -> bool:
        return isinstance(self.network, Decoder) and bool(self.network._tokenizer.template)

    def subword_count(self, messages: Any) -> int:
        return len(self._decoder().tokenize(as_conversation(messages)))

    def generate(self, prompts: Iterable[Any], sampling: LineSampling) -> Iterator[str]:
        decoder = self._decoder()

        def sample(prompt: Any, random: np.random.Generator) -> str:
            start, before, drawn = _drawing(decoder, prompt, sampling, random)
            return start + decoder.detokenize(list(drawn), before)

        return sampling.samples(prompts, sample)

    def stream(self, prompt: Any, sampling: LineSampling) -> Iterator[str]:
        decoder = self._decoder()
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
    ids = decoder.tokenize(as_conversation(prompt) if sampling.chat else start)
    drawn = decoder.generate(ids, sampling.max_length, lambda logits: sampling.draw(logits, random))
    return start, [] if sampling.chat else ids, drawn
