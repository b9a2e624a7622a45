"""Between a text and the numbers of its tokens, which are words, characters or subwords."""

import base64
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from plait._errors import needs
from plait.formats._prose import split_tokens
from plait.formats._words import extended

KINDS = ("words", "characters", "subwords")
UNKNOWN, END = 0, 1  # The end mark starts a text too.

_CHARACTER = re.compile(r"<[^<>\s]+>|.", re.DOTALL)  # A tag, such as <PL>, counts as one.
_SPACE = "\u2581"  # How a subword says that it starts a word.
_MOST_TEXTS = 200_000  # Subwords are learnt from an even sample of more.
_ALWAYS_KEPT = 2_000  # Past this many tokens, those that occur once are left out, and so train the unknown token.


class Spelling:
    """Its texts are `tidied`."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.kind: str = config["kind"]
        self._tokens = ("", "", *config["tokens"])
        self._ids = {token: i for i, token in enumerate(self._tokens) if token}
        model = base64.b64decode(config["subwords"])
        self._subwords = _sentencepiece().SentencePieceProcessor(model_proto=model) if model else None

    @classmethod
    def gather(cls, texts: Sequence[str], kind: str, most: int) -> dict[str, Any]:
        """The `config` of these texts."""
        subwords = _learn_subwords(texts, most) if kind == "subwords" else ""
        config = {"kind": kind, "tokens": [], "subwords": subwords}
        divide = cls(config).divide
        counts = Counter(token for text in texts for token in divide(text))
        del counts["<unk>"], counts["<UNK>"]
        ranked = enumerate(counts.most_common(None if kind == "subwords" else most))
        kept = [token for rank, (token, count) in ranked if count > 1 or rank < _ALWAYS_KEPT or kind != "words"]
        return config | {"tokens": kept}

    @classmethod
    def grown(cls, config: dict[str, Any], texts: Sequence[str]) -> dict[str, Any]:
        """An earlier `config`, with these texts' tokens too. Its subwords stay, and a new character is one more."""
        counts = Counter(itertools.chain.from_iterable(map(cls(config).divide, texts)))
        del counts["<unk>"], counts["<UNK>"]
        return config | {"tokens": extended(config["tokens"], (token for token, _ in counts.most_common()))}

    def __len__(self) -> int:
        return len(self._tokens)

    def describe(self) -> str:
        return f"{len(self._ids):,} {self.kind}"

    def divide(self, text: str) -> list[str]:
        if self._subwords:
            pieces = self._subwords.encode_as_pieces(text)  # A run of characters that it never saw is one piece.
            return [
                own for piece in pieces for own in ([piece] if piece in self._ids or self._subwords[piece] else piece)
            ]
        return _CHARACTER.findall(text) if self.kind == "characters" else split_tokens(text)

    def ids(self, text: str) -> list[int]:
        """With the end mark."""
        return [*(self._ids.get(token, UNKNOWN) for token in self.divide(text)), END]

    def text(self, ids: Iterable[int]) -> str:
        text = (" " if self.kind == "words" else "").join(self._tokens[i] for i in ids)
        return " ".join(split_tokens(text.replace(_SPACE, " ") if self._subwords else text))


def _learn_subwords(texts: Sequence[str], most: int) -> str:
    """A SentencePiece model (Kudo and Richardson 2018), in base64. It keeps every character, and changes none."""
    model = io.BytesIO()
    _sentencepiece().SentencePieceTrainer.train(
        sentence_iterator=iter(texts[:: 1 + len(texts) // _MOST_TEXTS]),
        model_writer=model,
        vocab_size=max(most, len(set().union(*texts)) + 10),
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        max_sentence_length=2**30,
        num_threads=1,  # Sums in one order, so that a resumed run learns the same subwords.
        minloglevel=2,
    )
    return base64.b64encode(model.getvalue()).decode()


def _sentencepiece() -> Any:
    with needs("sentencepiece", "translate", "a model of subwords"):
        import sentencepiece
    return sentencepiece
