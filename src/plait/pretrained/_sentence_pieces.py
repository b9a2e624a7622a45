"""The tokenizers of Marian and M2M-100, which are models of SentencePiece with a list of ids beside them."""

import re
from collections.abc import Sequence
from typing import Any

from plait._errors import InputError, needs
from plait.formats._words import composed
from plait.pretrained._files import Files

_LANGUAGE = re.compile(r">>\w+<<")  # As a text for Marian may start.
_M2M_CODES = {  # In the order of their ids, which follow those of the vocabulary.
    "m2m100": """
        af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu ha he hi hr ht hu
        hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne nl no ns oc or pa pl ps pt
        ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo xh yi yo zh zu
    """,
    "wmt21": "en ha is ja cs ru zh de",
}


class SentencePieces:
    """It has the part of `Subwords` that a translator uses."""

    def __init__(self, files: Files, model: str) -> None:
        with needs("sentencepiece", "hub", "this model's tokenizer"):
            import sentencepiece
        settings, self._ids = files.json("tokenizer_config.json"), files.json("vocab.json")
        if not (content := files.read(model)) or not self._ids:
            raise InputError(f"it has no {model}, or no vocab.json")
        if settings.get("separate_vocabs"):
            raise InputError("its tokenizer_config.json sets separate_vocabs, which plait does not implement")
        self._model: Any = sentencepiece.SentencePieceProcessor(model_proto=content)
        codes = _M2M_CODES[settings.get("language_codes", "m2m100")].split() if model.endswith(".model") else []
        languages = {f"__{code}__": i for i, code in enumerate(codes, len(self._ids))}
        self._marks = {
            mark: self._ids[mark] for mark in ("<s>", "</s>", "<pad>", "<unk>") if mark in self._ids
        } | languages
        self._marks |= {piece: i for piece, i in self._ids.items() if _LANGUAGE.fullmatch(piece)}
        self._pieces = {i: piece for piece, i in self._ids.items() if piece not in self._marks}
        self.start, self.end = list[int](), [self._ids["</s>"]]

    def special_marks(self) -> dict[str, int]:
        return self._marks

    def of_text(self, text: str) -> list[int]:
        language = [match[0]] if (match := _LANGUAGE.match(text)) else []
        pieces = self._model.encode(
            composed(text).removeprefix("".join(language)).encode(errors="replace").decode(), out_type=str
        )
        return [self._ids.get(piece, self._ids["<unk>"]) for piece in language + pieces]

    def decoded(self, ids: Sequence[int]) -> str:
        return "".join(self._pieces.get(i, "") for i in ids).replace("\u2581", " ").strip()
