"""A model's tokenizer, as its several files together describe it. Where they differ, `tokenizer_config.json` counts."""

import json
from typing import Any

from plait._errors import InputError, needs
from plait.pretrained._files import Files

_WORD_PIECES = {"bert", "distilbert", "electra", "mpnet", "mobilebert"}
_BYTE_PAIRS = {"gpt2", "roberta", "bart", "gptneox", "trocr"}
_WHOLLY_DESCRIBED = {
    *("pretrained", "tokenizersbackend", "xlmroberta", "camembert", "debertav2", "albert", "modernbert"),
    *("llama", "codellama", "mistral", "qwen2", "qwen3", "t5", "mt5", "m2m100", "nllb", "whisper"),
}
_MARKING_BOTH_ENDS = _WORD_PIECES | {"roberta", "bart", "trocr", "xlmroberta", "camembert", "debertav2", "albert"}
_FLAGS = "single_word", "lstrip", "rstrip", "normalized", "special"


def library() -> Any:
    with needs("tokenizers", "hub", "a pretrained model"):
        import tokenizers
    return tokenizers


def mark_in(settings: dict[str, Any], role: str) -> str:
    mark = settings.get(role) or ""
    return str(mark["content"] if isinstance(mark, dict) else mark)


def read_tokenizer(files: Files, model_type: str | None = None) -> Any:
    """The library's `Tokenizer`."""
    settings = files.json("tokenizer_config.json")
    name = settings.get("tokenizer_class") or files.config.get("tokenizer_class") or ""
    kind = name.removesuffix("Fast").removesuffix("Tokenizer") or model_type or files.config["model_type"]
    kind = "".join(filter(str.isalnum, kind.lower()))
    if kind not in _WORD_PIECES | _BYTE_PAIRS | _WHOLLY_DESCRIBED or settings.get("auto_map"):
        raise InputError(f"its tokenizer is {name or 'code of its own'}, which plait does not implement")
    whole = files.text("tokenizer.json")
    tokenizer = library().Tokenizer.from_str(whole or _from_vocabulary(files, kind))
    _configure(tokenizer, kind, settings)
    _add_tokens(tokenizer, files, settings)
    if kind in _MARKING_BOTH_ENDS and not tokenizer.num_special_tokens_to_add(False):
        _mark_ends(tokenizer, kind, settings)
    return tokenizer


def _from_vocabulary(files: Files, kind: str) -> str:
    """Older BERTs have only their word pieces, and older GPTs their merges."""
    if kind in _WORD_PIECES and (pieces := files.text("vocab.txt")):
        ids = {piece.removesuffix("\r"): i for i, piece in enumerate(pieces.removesuffix("\n").split("\n"))}
        marks = {"cls_token": "<s>", "sep_token": "</s>", "mask_token": "<mask>"} if kind == "mpnet" else {}
        return str(library().BertWordPieceTokenizer(ids, **marks).to_str())
    if kind in _BYTE_PAIRS and (ids := files.json("vocab.json")) and (lines := files.text("merges.txt")):
        merges = [tuple(line.split()) for line in lines.split("\n") if line.strip() and not line.startswith("#version")]
        tokenizer = library().ByteLevelBPETokenizer(ids, merges)
        tokenizer.add_special_tokens([m for m in ("<|endoftext|>", "<s>", "</s>", "<pad>", "<mask>") if m in ids])
        return str(tokenizer.to_str())
    raise InputError("it has no tokenizer.json and no vocab.txt; save its tokenizer there with save_pretrained")


def _configure(tokenizer: Any, kind: str, settings: dict[str, Any]) -> None:
    normalizers, pre_tokenizers = library().normalizers, library().pre_tokenizers
    if kind in _WORD_PIECES and isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
        names = {"do_lower_case": "lowercase", "tokenize_chinese_chars": "handle_chinese_chars"}
        for key in settings.keys() & {*names, "strip_accents"}:
            setattr(tokenizer.normalizer, names.get(key, key), settings[key])
    elif kind in _WORD_PIECES and "do_lower_case" in settings:
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=settings["do_lower_case"])
    if isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel) and settings.get("add_prefix_space") is not None:
        tokenizer.pre_tokenizer.add_prefix_space = settings["add_prefix_space"]
    if kind == "debertav2" and settings.get("do_lower_case"):
        tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *filter(None, [tokenizer.normalizer])])
    if kind == "debertav2" and settings.get("split_by_punct"):
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Punctuation(), pre_tokenizers.Metaspace()])
    if kind in ("xlmroberta", "camembert") and settings.get("add_prefix_space") is False:
        steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace(prepend_scheme="never")]
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    if settings.get("split_special_tokens"):
        raise InputError("its tokenizer_config.json sets split_special_tokens, which plait does not implement")


def _add_tokens(tokenizer: Any, files: Files, settings: dict[str, Any]) -> None:
    added = {int(i): token for i, token in settings.get("added_tokens_decoder", {}).items()}
    added = added or {i: {"content": text} for text, i in files.json("added_tokens.json").items()}
    known = tokenizer.get_added_tokens_decoder()
    for i, token in sorted(item for item in added.items() if item[0] not in known):
        flags = {flag: token[flag] for flag in _FLAGS if flag in token}
        tokenizer.add_tokens([library().AddedToken(token["content"], **flags)])
        if tokenizer.token_to_id(token["content"]) != i:
            raise InputError(f"its files do not agree on the id of the added token {json.dumps(token['content'])}")


def _mark_ends(tokenizer: Any, kind: str, settings: dict[str, Any]) -> None:
    """Some files leave that to the tokenizer's class."""
    is_like_bert = kind in ("bert", "distilbert", "electra", "mobilebert", "debertav2", "albert")
    usual = ("[SEP]", "[CLS]") if is_like_bert else ("</s>", "<s>")
    marks = [mark_in(settings, role) or mark for role, mark in zip(("sep_token", "cls_token"), usual, strict=True)]
    if None in (ids := list(map(tokenizer.token_to_id, marks))):
        raise InputError(f"its tokenizer lacks the marks {' and '.join(marks)}")
    processors = library().processors
    process = processors.BertProcessing if is_like_bert else processors.RobertaProcessing
    tokenizer.post_processor = process(*zip(marks, ids, strict=True))
