"""Audio that is made from other audio as it is read."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

import numpy as np

from whowhen.audio.stream import BLOCK, RATE, Audio
from whowhen.errors import InputError

# Bytes.
_IN_MEMORY, _ON_DISK = 32 << 20, 4 << 30
_PAUSE, _FADE = RATE // 2, RATE // 100


class View(Audio):
    """Has the name, length and notes of its source. A subclass provides `_pieces`."""

    def __init__(self, source: Audio, channels: int) -> None:
        super().__init__(source.name, source.origin, channels, source.duration or source.expected_duration)
        self.source = source
        self.notes = source.notes


class Selection(View):
    """Some channels of a recording, counted from 0, for reading more than once.

    It keeps the opening in memory, so a look at that costs no second decoding.
    """

    def __init__(self, source: Audio, chosen: Sequence[int] | None = None) -> None:
        if chosen and max(chosen) >= source.channels:
            raise InputError(f"{source.origin}: has no channel {max(chosen) + 1}, only {source.channels}")
        self._chosen = list(chosen) if chosen else slice(None)
        self.numbers = np.arange(1, source.channels + 1)[self._chosen]
        """What the user calls each channel."""
        super().__init__(source, len(self.numbers))
        self.on_block: Callable[[], object] | None = None
        """Called for every block that is read. It may raise."""
        self._room = _IN_MEMORY
        self._kept = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._kept.close)
        self._lengths: list[int] = []
        self._rest: Iterator[np.ndarray] | None = None

    def keep_all(self) -> None:
        """Keep the later blocks too, in a nameless temporary file, if that leaves most of the disk free."""
        with suppress(OSError):
            room = min(shutil.disk_usage(tempfile.gettempdir()).free // 4, _ON_DISK)
            if (self.expected_duration or 0) * RATE * self.channels * 4 < room:
                self._room = max(room, _IN_MEMORY)

    def _pieces(self) -> Iterator[np.ndarray]:
        for block in chain(self._kept_blocks(), self._later_blocks()):
            if self.on_block:
                self.on_block()
            yield block

    def _kept_blocks(self) -> Iterator[np.ndarray]:
        self._kept.seek(0)
        for length in self._lengths:
            block = np.empty((self.channels, length), np.float32)
            self._kept.readinto(block.data)
            yield block

    def _later_blocks(self) -> Iterator[np.ndarray]:
        # `_rest` is a decoder that waits just after the kept blocks.
        rest = self._rest = self._rest or islice(self.source.blocks(), len(self._lengths), None)
        for whole in rest:
            block = np.ascontiguousarray(whole[self._chosen], np.float32)
            if self._rest and not self._keep(block):
                self._rest = None
            yield block

    def _keep(self, block: np.ndarray) -> bool:
        with suppress(OSError):
            if self._kept.tell() + block.nbytes <= self._room:
                self._kept.write(block.data)
                self._lengths.append(block.shape[1])
                return True
        self._room = 0
        return False


class Mix(View):
    """A recording's channels as one."""

    def __init__(self, source: Audio) -> None:
        super().__init__(source, 1)

    def _pieces(self) -> Iterator[np.ndarray]:
        return (block[None] for block in self.source.mono_blocks())


class Excerpts(View):
    """Some stretches of a recording, one after another, with a pause after each."""

    def __init__(self, source: Audio, spans: np.ndarray, pause: int = _PAUSE) -> None:
        """`spans` is (n, 2) sample indices, sorted and disjoint, and `pause` is in samples."""
        super().__init__(source, source.channels)
        self._spans, self._pause = spans, pause
        ends = np.cumsum(np.diff(spans)[:, 0] + pause)
        self.starts = np.append(0, ends[:-1])
        """The sample at which each stretch begins here."""
        self.expected_duration = float(ends[-1]) / RATE

    def _pieces(self) -> Iterator[np.ndarray]:
        starts, ends = self._spans.T
        for first, block in zip(range(0, ends[-1], BLOCK), self.source.blocks(), strict=False):
            last = first + block.shape[1]
            for start, end in self._spans[ends.searchsorted(first, "right") : starts.searchsorted(last)]:
                times = np.arange(max(start, first), min(end, last))
                fade = np.minimum(np.minimum(times - start, end - times) / _FADE, 1).astype(np.float32)
                yield fade * block[:, times[0] - first :][:, : len(times)]
                if end <= last:
                    yield np.zeros((self.channels, self._pause), np.float32)


def with_margins(blocks: Iterable[np.ndarray], margin: int) -> Iterator[np.ndarray]:
    """Each (channels, n) block between `margin` samples of its neighbours, or of silence at the ends."""
    held = None
    for block in blocks:
        silence = np.zeros((len(block), margin), np.float32)
        if held is None:
            held = silence, block
            continue
        yield np.concatenate([*held, np.hstack([block[:, :margin], silence])[:, :margin]], axis=1)
        held = held[1][:, -margin:], block
    if held is not None:
        yield np.concatenate([*held, silence], axis=1)
