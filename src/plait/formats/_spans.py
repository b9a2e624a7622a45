"""Spans of tokens, such as named entities, and the schemes that write them as a tag for each token."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# The prefixes of a span's first, middle and last tokens, and of a span of one token.
SCHEMES = {"IOB2": "BIIB", "IOB1": "IIII", "BIOES": "BIES", "BILOU": "BILU", "BMES": "BMES", "IOE2": "IIEE"}

_SPAN_TAG = re.compile(r"O|[BIESLUM]([-_].+)?", re.DOTALL)


class Span(NamedTuple):
    kind: str  # With its hyphen, as in `-PER`; or nothing.
    start: int
    end: int  # The token after its last.


def is_span_tag(tag: str) -> bool:
    return bool(_SPAN_TAG.fullmatch(tag))


def spans_of(tags: Sequence[str]) -> list[Span]:
    """Reads any scheme. As in the CoNLL scorer, a tag that continues nothing starts a span."""
    spans: list[Span] = []
    before = "O"
    for i, tag in enumerate(tags):
        if before[0] in "BIM" and tag[0] in "IMEL" and before[1:] == tag[1:]:
            spans[-1] = spans[-1]._replace(end=i + 1)
        elif tag != "O":
            spans.append(Span(tag[1:], i, i + 1))
        before = tag
    return spans


def tags_of(spans: Iterable[Span], length: int, scheme: str) -> list[str]:
    first, middle, last, only = tuple(SCHEMES[scheme])
    tags = ["O"] * length
    for kind, start, end in spans:
        prefixes = only if end - start == 1 else first + middle * (end - start - 2) + last
        tags[start:end] = [prefix + kind for prefix in prefixes]
        if scheme == "IOB1" and start and tags[start - 1] in ("I" + kind, "B" + kind):
            tags[start] = "B" + kind  # Only where two spans of a kind touch.
    return tags


def find_scheme(sentences: Sequence[Sequence[str]]) -> str | None:
    """The scheme that writes these tags best, or None if they do not mark spans."""
    seen = {tag for tags in sentences for tag in tags}
    if not all(map(is_span_tag, seen)) or not any(tag[0] in "BI" or tag[1:] for tag in seen):
        return None
    spanned = [(list(tags), spans_of(tags)) for tags in sentences]
    return max(SCHEMES, key=lambda scheme: sum(tags_of(spans, len(tags), scheme) == tags for tags, spans in spanned))
