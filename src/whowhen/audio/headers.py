"""What a file's header says about its size, where FFmpeg does not hold the file to it."""

from typing import IO

# Programs that write to a pipe put a placeholder near 2 or 4 GB in a RIFF header.
_UNKNOWN_RIFF_SIZE = 0x7FFF0000
_UNKNOWN_SIZE = 1 << 48
_ASF, _ASF_PROPERTIES = bytes.fromhex("3026b2758e66cf11"), bytes.fromhex("a1dcab8c47a9cf11")
_TAGS = (b"ID3", b"id3", b"TAG", b"APE", b"LIST")
_PADDING = 8192


def declared_size(file: IO[bytes]) -> int:
    """The bytes that a WAV, AVI, W64, WMA, WMV or CAF file claims to have, or 0."""
    file.seek(0)
    head, size = file.read(8192), 0
    if head.startswith(b"RIFF"):
        size = int.from_bytes(head[4:8], "little")
        return size + 8 if size < _UNKNOWN_RIFF_SIZE else 0
    if head.startswith(b"riff"):
        size = int.from_bytes(head[16:24], "little")
    elif head.startswith(_ASF) and (at := head.find(_ASF_PROPERTIES)) > 0:
        size = int.from_bytes(head[at + 40 : at + 48], "little")
    elif head.startswith(b"caff") and (at := head.find(b"data\0\0")) > 0:
        size = at + 12 + int.from_bytes(head[at + 4 : at + 12])
    return size if size < _UNKNOWN_SIZE else 0


def outgrew_header(file: IO[bytes], declared: int, size: int) -> bool:
    """Whether a WAV file's sound goes on past its stated end, as it does after a recorder crashed."""
    file.seek(8)
    if file.read(4) != b"WAVE" or not 0 < declared < size - _PADDING:
        return False
    file.seek(declared + declared % 2)
    return not file.read(4).startswith(_TAGS)
