"""The one signal that an engine listens to, and where each sound in it came from."""

from collections.abc import Iterator

import numpy as np

from whowhen.audio import Audio
from whowhen.options import Options


class FrontEnd:
    """The channels' mix."""

    delay_step = 0.25
    """Seconds between rows of `delays`; row i describes the time from i to i + 1 steps."""

    def __init__(self, audio: Audio) -> None:
        self._audio = audio
        self.delays: np.ndarray | None = None
        """For an array, once the blocks are consumed: (steps, channels - 1) samples after the reference."""

    def blocks(self) -> Iterator[np.ndarray]:
        """Mono float32 blocks, as long as those of `Audio.mono_blocks`."""
        return self._audio.mono_blocks()


def front_end(audio: Audio, options: Options) -> FrontEnd:
    return FrontEnd(audio)
