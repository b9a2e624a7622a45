"""Sound files that libsndfile would not read to their end, rewritten in memory as files that it does.

Each function gives the files to decode in turn, and raises `EOFError` if the sound is cut short.
"""

import re
import struct
from collections.abc import Iterator

_UNKNOWN_SIZE = b"\xff" * 4
_UNSIZED_DATA = re.compile(rb"data(?:\0{4}|\xff{4})(?!LIST|id3 |ID3 |cue |JUNK|\Z)")  # With samples after it.

_OGG_HEADER, _LAST_PAGE = 27, 4

_ID3_OR_FRAME = re.compile(rb"ID3[\2-\4]\0.[\0-\x7f]{4}|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]..", re.DOTALL)
_MPEG_1 = 3
_RATES = {_MPEG_1: (44_100, 48_000, 32_000), 2: (22_050, 24_000, 16_000), 0: (11_025, 12_000, 8_000)}
_KILOBITS_1 = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_KILOBITS_2 = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)


def sized_wav(content: bytes) -> list[bytes]:
    """A recorder that was stopped, or wrote to a pipe, leaves the size of the samples at 0."""
    if not (data := _UNSIZED_DATA.search(content)):
        return [content]
    magic = content[:4].replace(b"RF64", b"RIFF")
    return [b"".join([magic, _UNKNOWN_SIZE, content[8 : data.start()], b"data", _UNKNOWN_SIZE, content[data.end() :]])]


def ogg_streams(content: bytes) -> list[bytes]:
    """A file may hold one stream after another. The last page of each has a flag."""
    streams, start, end = [], None, 0
    while (page := content.find(b"OggS", end)) >= 0:
        start = page if start is None else start
        if (sizes := page + _OGG_HEADER) > len(content):
            raise EOFError
        body = sizes + content[sizes - 1]
        end = body + sum(content[sizes:body])
        if content[page + 5] & _LAST_PAGE:
            streams.append(content[start:end])
            start = None
    if start is not None or end > len(content):
        raise EOFError
    return streams


def counted_mp3(content: bytes) -> list[bytes]:
    """The decoder stops at the length in the first frame, which is called Xing. With none, it stops at a guess."""
    parts: list[list[bytes]] = []  # Files may have been joined end to end.
    for frame in _frames(content):
        if not parts or _stated_frames(frame) is not None or _kind(frame) != _kind(parts[-1][0]):
            parts.append([])
        parts[-1].append(frame)
    return [b"".join(_counted(frames)) for frames in parts] or [content]


def _counted(frames: list[bytes]) -> list[bytes]:
    if (stated := _stated_frames(frames[0])) is None:
        return [_xing(frames[0], len(frames)), *frames]
    if stated > len(frames):  # Some encoders count the Xing frame itself.
        raise EOFError
    return frames if stated == len(frames) - 1 else [_xing(frames[0], len(frames) - 1), *frames[1:]]


def _frames(content: bytes) -> Iterator[bytes]:
    """Bytes in a tag may look like a frame's header, so a frame must follow another or be followed by one."""
    place, last_end = 0, -1
    while match := _ID3_OR_FRAME.search(content, place):
        if match[0].startswith(b"ID3"):
            place = match.end() + sum(byte << 7 * i for i, byte in enumerate(reversed(match[0][6:])))
            continue
        start, end = match.start(), match.start() + _frame_size(match[0])
        following = _ID3_OR_FRAME.match(content, end)
        if end == start or not (start == last_end or (following and _kind(following[0]) == _kind(match[0]))):
            place = start + 1
        elif end > len(content):
            raise EOFError
        else:
            yield content[start:end]
            place = last_end = end


def _kind(header: bytes) -> tuple[int, int, bool]:
    """The version of MPEG, the number of the rate, and whether there is one channel."""
    return header[1] >> 3 & 3, header[2] >> 2 & 3, header[3] >> 6 == 3


def _frame_size(header: bytes) -> int:
    """In bytes, or 0 if the header does not give it."""
    version, rate, _ = _kind(header)
    samples, kilobits = (1_152, _KILOBITS_1) if version == _MPEG_1 else (576, _KILOBITS_2)
    if rate == 3 or not (bits_a_second := 1_000 * kilobits[header[2] >> 4]):
        return 0
    padding = header[2] >> 1 & 1
    return samples * bits_a_second // (8 * _RATES[version][rate]) + padding


def _xing_place(header: bytes) -> int:
    version, _, is_mono = _kind(header)
    if version == _MPEG_1:
        return 21 if is_mono else 36
    return 13 if is_mono else 21


def _stated_frames(frame: bytes) -> int | None:
    """How many frames follow, by a Xing frame, which is 0 if it does not say. None for a frame of sound."""
    name, flags, count = struct.unpack_from(">4sII", frame.ljust(48), _xing_place(frame))
    if name not in (b"Xing", b"Info"):
        return None
    return int(count) if flags & 1 else 0


def _xing(like: bytes, count: int) -> bytes:
    """With no checksum, and a bit rate that leaves room."""
    header = bytes([0xFF, like[1] | 1, 0x90 | like[2] & 0x0C, like[3]])
    frame = header.ljust(_xing_place(header), b"\0") + struct.pack(">4sII", b"Xing", 1, count)
    return frame.ljust(_frame_size(header), b"\0")
