"""What the channels' loudness says about who is on them. Levels are (channels, frames) decibels."""

from collections.abc import Iterable

import numpy as np

FRAME = 256
_SILENCE_DB = -120.0
# Digital silence is no noise floor: a noise gate would make every rustle stand out.
_MOST_RANGE_DB = 60
_ABOVE_FLOOR_DB = 10
_BELOW_TOP_DB = 20
_CLEAR_DB = 5
# In frames: a second, and a fifth of one.
_SPELL, _LEAST_LOUD = 62, 12


def emphasised_levels(samples: np.ndarray) -> np.ndarray:
    """The levels of (channels, n) samples without their lowest frequencies, where breath and rumble lie."""
    count = samples.shape[1] // FRAME
    slopes = np.diff(samples, prepend=samples[:, :1])[:, : count * FRAME]
    frames = slopes.reshape(len(samples), count, FRAME)
    return decibels(np.einsum("ctn,ctn->ct", frames, frames) / FRAME)


def joined_levels(parts: Iterable[np.ndarray], channels: int) -> np.ndarray:
    """The levels of consecutive blocks, with a silent frame at the end, so that there is always one."""
    return np.hstack([*parts, np.full((channels, 1), _SILENCE_DB, np.float32)])


def decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power + np.float32(10 ** (_SILENCE_DB / 10)))


def top_and_floor(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's (channels, 1) level when it is loud, and when nothing happens."""
    floor, top = np.percentile(levels, [5, 99], axis=1, keepdims=True)
    return top, np.maximum(floor, top - _MOST_RANGE_DB)


def balancing_gains(levels: np.ndarray) -> np.ndarray:
    """(channels, 1) decibels that make up half the difference in the channels' loudness.

    A quiet channel has a low gain, a soft talker or none. Making up all of it would leave the last kind as
    loud as the neighbour that leaks into it; half leaves the right channel ahead. The gains are zero if the
    channels part better as they are.
    """
    top, _ = top_and_floor(levels)

    def unclear(gains: np.ndarray) -> tuple[int, int]:
        led, shared = spells_led(levels + gains)
        return -int(np.count_nonzero(led)), shared

    return min((top.max() - top) / 2, 0 * top, key=unclear)


def spells_led(levels: np.ndarray) -> tuple[np.ndarray, int]:
    """In how many seconds each channel is clearly the loudest, and in how many loud ones none is.

    Two people who talk at once take the lead in turn, syllable by syllable, so their second counts for both.
    """
    top, floor = top_and_floor(levels)
    leader = levels.argmax(axis=0)
    runner_up, lead = np.sort(levels, axis=0)[-2:]
    loud = lead > np.maximum(top - _BELOW_TOP_DB, floor + _ABOVE_FLOOR_DB)[leader, 0]
    clear = loud & (lead - runner_up > _CLEAR_DB)
    edges = np.arange(0, len(lead), _SPELL)
    loud_frames = np.add.reduceat(loud, edges, dtype=int)
    led = np.add.reduceat(clear & (leader == np.arange(len(levels))[:, None]), edges, axis=1, dtype=int)
    shared = (loud_frames >= _LEAST_LOUD) & (led.sum(axis=0) < loud_frames / 3)
    return (led >= _LEAST_LOUD).sum(axis=1), int(shared.sum())
