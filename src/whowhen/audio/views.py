"""Audio that is made from other audio as it is read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from whowhen.audio.stream import BLOCK, Audio
from whowhen.errors import InputError

_KEPT_BYTES = 32 << 20


class View(Audio):
    """Has the name, length and notes of its source. A subclass provides `_pieces`."""

    def __init__(self, source: Audio, channels: int) -> None:
        super().__init__(source.name, source.origin, channels, source.duration or source.expected_duration)
        self.source = source
        self.notes = source.notes


class Selection(View):
    """Some channels of a recording, counted from 0, for reading more than once.

    It keeps the first blocks, so a short recording is decoded once, and so is a long one that is read in
    full after a look at its opening. `on_block` is called for every block that is read, and may raise.
    """

    def __init__(
        self, source: Audio, chosen: Sequence[int] | None, on_block: Callable[[], object] = lambda: None
    ) -> None:
        if chosen and max(chosen) >= source.channels:
            raise InputError(f"{source.origin}: has no channel {max(chosen) + 1}, only {source.channels}")
        self._chosen = list(chosen) if chosen else slice(None)
        self.numbers = np.arange(1, source.channels + 1)[self._chosen]
        """What the user calls each channel."""
        super().__init__(source, len(self.numbers))
        self._on_block = on_block
        self._opening: list[np.ndarray] = []
        self._rest: Iterator[np.ndarray] | None = None

    def _pieces(self) -> Iterator[np.ndarray]:
        for block in chain(self._opening[:], self._after_opening()):
            self._on_block()
            yield block

    def _after_opening(self) -> Iterator[np.ndarray]:
        rest = self._rest or islice(self.source.blocks(), len(self._opening), None)
        self._rest = rest
        for whole in rest:
            block = whole[self._chosen]
            if (len(self._opening) + 1) * 4 * self.channels * BLOCK <= _KEPT_BYTES:
                self._opening.append(block)
            else:
                self._rest = None
            yield block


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
