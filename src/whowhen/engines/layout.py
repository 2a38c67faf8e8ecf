"""What a recording's channels are: one sound, a channel per person or side, or a microphone array."""

from typing import Literal

import numpy as np

from whowhen.algorithms.channel_levels import balancing_gains, emphasised_levels, joined_levels, spells_led
from whowhen.audio import RATE, Audio

# Blocks of 10 s: how long to listen before judging, and how long to wait for a second side to speak.
_OPENING, _PATIENCE = 6, 60
_LEAST_SPELLS = 20
_MOST_SHARED = 0.05
# Samples. Panning leaves none, and the smallest arrays span a whole one.
_LEAST_DELAY = 0.3


def guess_layout(audio: Audio) -> Literal["mix", "speakers", "array"]:
    """Judge by the opening, and read on only while a channel per person is possible but not yet shown."""
    levels: list[np.ndarray] = []
    loudest: list[np.ndarray] = []
    for count, block in enumerate(audio.blocks(), 1):
        levels.append(emphasised_levels(block))
        if audio.channels > 2 and count <= _OPENING:
            seconds = np.array_split(block, max(block.shape[1] // RATE, 1), axis=1)
            loudest.append(max(seconds, key=lambda second: np.diff(second).std() if second.size > 64 else 0))
        if count % _OPENING == 0:
            led, shared = _spells(joined_levels(levels, audio.channels))
            one_side_so_far = np.count_nonzero(led) < 2 and shared <= _MOST_SHARED * led.sum()
            if count >= _PATIENCE or (led.sum() + shared >= _LEAST_SPELLS and not one_side_so_far):
                break
    if has_channel_per_talker(joined_levels(levels, audio.channels)):
        return "speakers"
    return "array" if _hear_with_delays(loudest) else "mix"


def has_channel_per_talker(levels: np.ndarray) -> bool:
    """Whether two channels or more take the lead, and next to nothing loud sits between them."""
    led, shared = _spells(levels)
    return bool(np.count_nonzero(led) >= 2 and shared <= _MOST_SHARED * led.sum())


def _spells(levels: np.ndarray) -> tuple[np.ndarray, int]:
    return spells_led(levels + balancing_gains(levels))


def _hear_with_delays(excerpts: list[np.ndarray]) -> bool:
    """Whether three channels or more hear the same sounds at different times, as only microphones do."""
    if not excerpts:
        return False
    from whowhen.algorithms.gcc_phat import CHANCE_PEAK, pair_peaks

    padded = (np.pad(part[:, :RATE], ((0, 0), (0, max(RATE - part.shape[1], 0)))) for part in excerpts)
    delays, heights = np.array(list(map(pair_peaks, padded))).swapaxes(0, 1)
    apart = ((heights > 1.5 * CHANCE_PEAK) & (np.abs(delays) > _LEAST_DELAY)).mean(axis=0) >= 0.5
    return bool(apart.any(axis=1).sum() >= 3)
