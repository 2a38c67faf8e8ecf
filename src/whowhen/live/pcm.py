"""How a stream's samples are laid out: as the user says, or as a WAV header at its start does."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

from whowhen.audio.stream import MAX_CHANNELS, SAMPLE_RATES
from whowhen.errors import InputError, UsageError

ENCODINGS = {"s16le": 2, "s24le": 3, "s32le": 4, "f32le": 4, "u8": 1, "mulaw": 1, "alaw": 1}
"""Bytes in a sample, by FFmpeg's name."""
# By WAV's format tag and bits in a sample.
_WAV_ENCODINGS = {
    (1, 8): "u8",
    (1, 16): "s16le",
    (1, 24): "s24le",
    (1, 32): "s32le",
    (3, 32): "f32le",
    (6, 8): "alaw",
    (7, 8): "mulaw",
}
_EXTENSIBLE = 0xFFFE
# Programs that write WAV to a pipe cannot know its length, and state 0, or about 2 GiB or more.
_TRUE_SIZES = range(1, 0x7FFF0000)
_MOST_HEADER_BYTES = 1 << 20
# Read as PCM, these would be noise.
_CONTAINERS = {
    b"OggS": "Ogg",
    b"fLaC": "FLAC",
    b"\x1aE\xdf\xa3": "WebM",
    b"ftyp": "MP4",
    b"ID3\x03": "MP3",
    b"ID3\x04": "MP3",
    b"FORM": "AIFF",
}


@dataclass(frozen=True)
class Pcm:
    """Channels are interleaved."""

    sample_rate: int
    channels: int
    encoding: str

    def __post_init__(self) -> None:
        if self.sample_rate not in SAMPLE_RATES:
            raise UsageError(f"a sample rate of {self.sample_rate} Hz is outside 1,000 to 768,000")
        if self.channels not in range(1, MAX_CHANNELS + 1):
            raise UsageError(f"a stream has 1 to {MAX_CHANNELS} channels, not {self.channels}")
        if self.encoding not in ENCODINGS:
            raise UsageError(f"no encoding is called {self.encoding!r}; there are {', '.join(ENCODINGS)}")

    @property
    def frame_bytes(self) -> int:
        return self.channels * ENCODINGS[self.encoding]


class Header(NamedTuple):
    pcm: Pcm
    length: int = 0
    sound_bytes: int | None = None
    """How many bytes of sound follow, where that is known."""


def read_header(opening: bytes | bytearray, stated: Pcm, origin: str) -> Header | None:
    """The header that a stream's first bytes hold, which may be an empty one. None if they are too few."""
    if len(opening) < 12:
        return None
    if kind := _CONTAINERS.get(bytes(opening[:4])) or _CONTAINERS.get(bytes(opening[4:8])):
        raise InputError(f"{origin}: is {kind}, not PCM; decode it first, as 'ffmpeg -i - -f wav -' does")
    if opening[:4] not in (b"RIFF", b"RF64") or opening[8:12] != b"WAVE":
        return Header(stated)
    place, layout = 12, b""
    while place + 8 <= len(opening):
        name, size = struct.unpack_from("<4sI", opening, place)
        place += 8
        if name == b"data":
            return Header(_wav_layout(layout, origin), place, size if size in _TRUE_SIZES else None)
        if name == b"fmt ":
            layout = bytes(opening[place : place + size])
        if (place := place + size + size % 2) > _MOST_HEADER_BYTES:
            raise InputError(f"{origin}: has a WAV header of over 1 MiB")
    return None


def _wav_layout(chunk: bytes, origin: str) -> Pcm:
    try:
        tag, channels, sample_rate, _, _, bits = struct.unpack_from("<HHIIHH", chunk)
        if tag == _EXTENSIBLE:
            (tag,) = struct.unpack_from("<H", chunk, 24)
        return Pcm(sample_rate, channels, _WAV_ENCODINGS[tag, bits])
    except (struct.error, KeyError):
        raise InputError(f"{origin}: is WAV, but in none of the encodings {', '.join(ENCODINGS)}") from None
    except UsageError as error:
        raise InputError(f"{origin}: {error}") from None
