"""One recording from several files, one for each microphone or recorder, synchronised by their sound."""

import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from whowhen.audio import media_files, open_audio
from whowhen.audio.media import MediaAudio
from whowhen.audio.stream import BLOCK, RATE, Audio, reblocked, side_by_side
from whowhen.errors import InputError, UsageError

# Sound takes this long to cross a room, so a smaller offset is part of the recording, and stays.
_TOGETHER = 0.02 * RATE
_SAME_LENGTH = 0.25 * RATE

_MAX_MINUTES_APART = 10
# An outline keeps one sample in four, and so the band under 2 kHz, where speech is strongest.
_STEP = 4
_RUMBLE = 150 * BLOCK // RATE
_REACH = _MAX_MINUTES_APART * 60 * RATE // _STEP
_NEAR = 3 * RATE // _STEP
_STRETCH, _MAX_STRETCHES = 6 * RATE // _STEP, 24
# In standard deviations of the correlation between unrelated sounds.
_CERTAIN = 7.5
_TOLERANCE = 0.02 * RATE
# Ten times what the clocks of cheap recorders differ by.
_MAX_DRIFT = 1e-3
_MOMENT = RATE // 10
# As shares of a loud moment's power, and of a quiet one's.
_UNDER_TOP, _OVER_FLOOR = 10**-2.5, 10
# In less talk than this, pauses fit each other by chance, or at a wrong offset.
_MIN_MOMENTS = 120 * RATE // _MOMENT
# Overlap, as a share of what chance gives; and the fit, as a share of the best at any offset.
_MAX_OVERLAP, _MIN_FIT = 0.4, 0.9


class Clock(NamedTuple):
    """Sample n of one recording is sample `offset + n * (1 + drift)` of the other."""

    offset: float = 0.0
    drift: float = 0.0


class MicrophoneFiles(Audio):
    """The channels of all the files, or of all those in a folder, in order.

    Files are aligned by the sounds that they share, and time counts from the one that starts first.
    Files that share none are taken to start together, if they are equally long or then take turns.
    """

    def __init__(self, paths: Iterable[str | os.PathLike[str]], track: int = 0) -> None:
        given = [Path(path) for path in paths]
        files = [file for path in given for file in (media_files(path) if path.is_dir() else [path])]
        if not given:
            raise UsageError("name the file of each microphone")
        if not files:
            raise InputError(f"{given[0]}: holds no audio files")
        self.paths = files
        self._parts = [cast(MediaAudio, open_audio(file, track=track)) for file in files]
        origin = str(files[0]) + (f" and {len(files) - 1} more" if len(files) > 1 else "")
        name = given[0].resolve().name if len(given) == 1 and given[0].is_dir() else _shared_name(files)
        longest = max(part.expected_duration or 0 for part in self._parts)
        super().__init__(name, origin, sum(part.channels for part in self._parts), longest or None)

    def fingerprint(self) -> Hashable:
        return tuple(part.fingerprint() for part in self._parts), self.name

    @property
    def sample_rate(self) -> int:
        return max(part.sample_rate for part in self._parts)

    @property
    def deep(self) -> bool:
        return any(part.deep for part in self._parts)

    def source_pieces(self) -> Iterator[np.ndarray]:
        """(channels, n) float32 arrays from the start, at the highest `sample_rate` of the files."""
        return self._pieces(self.sample_rate)

    def _pieces(self, rate: int = RATE) -> Iterator[np.ndarray]:
        streams = [_on_clock(*pair, rate) for pair in zip(self._parts, self._clocks, strict=True)]
        yield from side_by_side(streams, [part.channels for part in self._parts])
        for part in self._parts:
            self.complete &= part.complete
            for note in part.notes:
                self.note(f"{part.name}: {note}")

    @cached_property
    def _clocks(self) -> list[Clock]:
        if len(self._parts) == 1:
            return [Clock()]
        outlines, talking = zip(*(_outline(part.mono_blocks()) for part in self._parts), strict=True)
        lengths = [(part.duration or 0) * RATE for part in self._parts]
        waiting = sorted(
            (n for n, sound in enumerate(outlines) if sound.any()), key=lambda n: -len(outlines[n])
        )
        clocks: dict[int, Clock] = dict.fromkeys(waiting[:1], Clock())
        anchors, waiting = waiting[:1], waiting[1:]
        # A file that shares nothing with the longest may share something with one that does.
        for anchor in anchors:
            for n in waiting[:]:
                if found := _find_clock(outlines[n], outlines[anchor]):
                    offset = found.offset if found.drift or abs(found.offset) > _TOGETHER else 0
                    clocks[n] = Clock(clocks[anchor].offset + offset, clocks[anchor].drift + found.drift)
                    waiting.remove(n)
                    anchors.append(n)
        for n in waiting:
            twin = min(anchors, key=lambda anchor: abs(lengths[anchor] - lengths[n]))
            unequal = abs(lengths[twin] - lengths[n]) > _SAME_LENGTH
            if unequal and not _fits_between(n, talking):
                raise InputError(
                    f"{self._parts[n].origin}: cannot be aligned with {self._parts[twin].origin}: they last "
                    f"{lengths[n] / RATE:.1f} s and {lengths[twin] / RATE:.1f} s, and share no sound at a "
                    f"steady offset of under {_MAX_MINUTES_APART} minutes; "
                    "if they start together, pad them to one length"
                )
            if unequal:
                self.note(
                    f"{self._parts[n].name} fits the others' pauses, so they were taken to start together"
                )
            clocks[n] = clocks[twin]
        earliest = min((clock.offset for clock in clocks.values()), default=0)
        for n, (offset, drift) in sorted(clocks.items()):
            clocks[n] = Clock(offset - earliest, drift)
            if offset - earliest > _TOGETHER:
                self.note(f"{self._parts[n].name} starts {(offset - earliest) / RATE:.2f} s late; aligned it")
            if drift:
                self.note(f"{self._parts[n].name} drifts by {abs(drift) * 3600:.2f} s an hour; corrected it")
        return [clocks.get(n, Clock()) for n in range(len(self._parts))]


def _on_clock(part: MediaAudio, clock: Clock, rate: int) -> Iterator[np.ndarray]:
    offset = round(clock.offset * rate / RATE)
    blocks = part.blocks() if rate == RATE else reblocked(part._pieces(rate), BLOCK)
    silence = (np.zeros((part.channels, min(BLOCK, offset - n)), "f4") for n in range(0, offset, BLOCK))
    return chain(silence, _stretched(blocks, clock.drift) if clock.drift else blocks)


def _stretched(blocks: Iterable[np.ndarray], drift: float) -> Iterator[np.ndarray]:
    """Repeat or drop a sample now and then. At a few a second, that changes a voice less than a filter."""
    read = written = 0
    for block in blocks:
        end = int((read + block.shape[1]) * (1 + drift))
        yield block.take((np.arange(written, end) / (1 + drift)).astype(int) - read, axis=1, mode="clip")
        read, written = read + block.shape[1], end


def _shared_name(files: list[Path]) -> str:
    """`talk` for talk_1.wav and talk_2.wav; the first file's name if they begin with no common word."""
    stems = [file.stem for file in files]
    common = os.path.commonprefix(stems)  # noqa: RUF071
    if common in stems:
        return common
    return common[: max(map(common.rfind, " ._-"))].rstrip(" ._-") if set(common) & set(" ._-") else stems[0]


def _outline(blocks: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The sound in 4 kB a second, evened out in spectrum and loudness, and whether each moment is loud."""
    from scipy import fft

    parts, powers = [np.zeros(0, np.int8)], []
    for block in blocks:
        spectrum = fft.rfft(block - block.mean(), BLOCK)[: BLOCK // _STEP // 2 + 1]
        spectrum[:_RUMBLE] = 0
        white = fft.irfft(spectrum / (np.abs(spectrum) + 1e-20), norm="ortho")[: len(block) // _STEP]
        parts.append((127 * np.tanh(2 * white)).astype(np.int8))
        powers.append(block[: len(block) - len(block) % _MOMENT].reshape(-1, _MOMENT).var(axis=1))
    power = np.concatenate([*powers, [0]])
    floor, top = np.percentile(power, [5, 99])
    return np.concatenate(parts), power > max(_UNDER_TOP * top, _OVER_FLOOR * floor)


def _fits_between(index: int, talking: Sequence[np.ndarray]) -> bool:
    """Whether one recording's `talking` fits the others' pauses best if they start together.

    The separate tracks of a call share no sound, so this is all that ties them.
    """
    from scipy.signal import correlate

    length, others = len(talking[index]), np.zeros(max(map(len, talking)), bool)
    for other in (*talking[:index], *talking[index + 1 :]):
        others[: len(other)] |= other
    one, two = talking[index].astype(float), others[:length].astype(float)
    if length < _MIN_MOMENTS or (one * two).mean() >= _MAX_OVERLAP * one.mean() * two.mean():
        return False
    fits = -correlate(one - one.mean(), two - two.mean())
    return bool(fits[length - 1] >= _MIN_FIT * fits.max())


def _find_clock(sound: np.ndarray, other: np.ndarray) -> Clock | None:
    """Where one outline's `sound` lies in another's, or None if no single clock fits."""
    count = min(-(-len(sound) // _STRETCH), _MAX_STRETCHES)
    starts = np.linspace(0, max(len(sound) - _STRETCH, 0), count).astype(int).tolist()
    # A wide search is slow, so it only makes guesses, and only until one holds.
    guesses = chain([0], (_offset(sound, other, start, 0, _REACH) for start in starts))
    for guess in (guess for guess in guesses if guess is not None):
        found = ((start, _offset(sound, other, start, guess, _NEAR)) for start in starts)
        matches = [(start + _STRETCH / 2, offset) for start, offset in found if offset is not None]
        if matches and (clock := _line_through(_STEP * np.array(matches), count)):
            return clock
    return None


def _offset(sound: np.ndarray, other: np.ndarray, start: int, guess: int, reach: int) -> int | None:
    """How much later the stretch at `start` comes in `other`, if it lies within `reach` of the guess."""
    from scipy import fft

    first, end = np.maximum([start + guess - reach, start + guess + _STRETCH + reach], 0)
    part, searched = sound[start : start + _STRETCH].astype(np.float32), other[first:end].astype(np.float32)
    if not len(searched):
        return None
    size = fft.next_fast_len(len(part) + len(searched), True)
    curve = np.abs(fft.irfft(fft.rfft(searched, size) * fft.rfft(part[::-1], size), size))
    best = int(curve.argmax())
    # Chance is judged near the peak: elsewhere the other recording may be silent.
    near = curve[max(best - _STRETCH // 8, 0) : best + _STRETCH // 8]
    certain = curve[best] > _CERTAIN * near.mean() * np.sqrt(np.pi / 2)
    return int(first) + best - (len(part) - 1) - start if certain else None


def _line_through(matches: np.ndarray, tried: int) -> Clock | None:
    """The line that most (time, offset) matches lie on, if they are a clear majority."""
    times, offsets = matches.T
    first, second = np.triu_indices(len(times))
    slopes = (offsets[second] - offsets[first]) / np.maximum(times[second] - times[first], 1)
    lines = offsets[first, None] + slopes[:, None] * (times - times[first, None])
    fits = (np.abs(lines - offsets) < _TOLERANCE) & (np.abs(slopes) < _MAX_DRIFT)[:, None]
    on_line = fits[fits.sum(axis=1).argmax()]
    if on_line.sum() <= 2 * (len(times) - on_line.sum()) or on_line.sum() < min(tried / 2, 2):
        return None
    times, offsets = times[on_line], offsets[on_line]
    # Talkers in different places move the offset a little too, and that is no drift.
    if np.ptp(offsets) <= _TOLERANCE:
        return Clock(float(np.median(offsets)))
    drift, offset = np.polyfit(times, offsets, 1)
    return Clock(float(offset), float(drift))
