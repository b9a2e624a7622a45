"""Timed text as SubRip, WebVTT or a TextGrid of Praat. A segment or a word has a `start`, an `end` and its text."""

import html
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from plait.formats._messages import refusal
from plait.formats._paths import FilePath, suffix_of
from plait.formats._writing import replacing

SUBTITLE_SUFFIXES = (".srt", ".vtt", ".textgrid")

Timed = Mapping[str, Any]


def write_subtitles(path: FilePath, record: Timed) -> None:
    """From a record's `segments` and `duration`."""
    if "segments" not in record:
        raise refusal(path, "this model gives no times; name one from the hub, such as openai/whisper-base")
    with replacing(path) as stream:
        stream.writelines(
            f"{line}\n".encode(errors="backslashreplace") for line in subtitle_lines(suffix_of(path), record)
        )


def subtitle_lines(suffix: str, record: Timed) -> Iterator[str]:
    if suffix == ".textgrid":
        yield from _text_grid(record["segments"], record["duration"])
        return
    yield from ["WEBVTT", ""] if suffix == ".vtt" else ()
    for number, segment in enumerate(record["segments"], 1):
        times = " --> ".join(_clock(segment[edge], "." if suffix == ".vtt" else ",") for edge in ("start", "end"))
        text = " ".join(segment["text"].split())
        yield from (
            str(number),
            times,
            html.escape(text, quote=False) if suffix == ".vtt" else text.replace("-->", "->"),
            "",
        )


def _clock(seconds: float, mark: str) -> str:
    minutes, thousandths = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{thousandths // 1000:02}{mark}{thousandths % 1000:03}"


def _text_grid(segments: Sequence[Timed], duration: float) -> Iterator[str]:
    tiers = {
        "segments": [(own["start"], own["end"], own["text"]) for own in segments],
        "words": [(word["start"], word["end"], word["word"]) for own in segments for word in own["words"]],
    }
    end = max([duration, *(own["end"] for own in segments)])
    span = ["xmin = 0", f"xmax = {end}"]
    yield from (
        'File type = "ooTextFile"',
        'Object class = "TextGrid"',
        "",
        *span,
        "tiers? <exists>",
        "size = 2",
        "item []:",
    )
    for number, (name, spoken) in enumerate(tiers.items(), 1):
        intervals = list(_without_gaps(spoken, end))
        yield f"    item [{number}]:"
        yield from (
            " " * 8 + line
            for line in ['class = "IntervalTier"', f'name = "{name}"', *span, f"intervals: size = {len(intervals)}"]
        )
        for place, (start, stop, text) in enumerate(intervals, 1):
            quoted = text.replace('"', '""')
            yield f"        intervals [{place}]:"
            yield from (" " * 12 + line for line in [f"xmin = {start}", f"xmax = {stop}", f'text = "{quoted}"'])


def _without_gaps(spoken: Sequence[tuple[float, float, str]], end: float) -> Iterator[tuple[float, float, str]]:
    reached = 0.0
    for start, stop, text in spoken:
        yield from [(reached, start, "")] if start > reached else ()
        yield start, (reached := stop), text
    yield from [(reached, end, "")] if end > reached or not spoken else ()
