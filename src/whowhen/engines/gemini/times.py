"""Reading Gemini's times. Asked for clock times, it may write 9:11 as 9.11 or as 911.

Those are no change of scale, so stretching them to the audio's length would put every turn but the last
in the wrong place. Each notation is tried instead, and held against that length.
"""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from whowhen.engines.services import ServiceError

_NUMBER = re.compile(r"(\d{1,9}(?:\.\d+)?)s?", re.ASCII)
_CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d{1,4}):(\d{1,3}(?:\.\d+)?)", re.ASCII)
# A reading fits if it ends within this share, plus a second, of the audio's end.
_FIT = 0.1
# If none does, the plain reading may leave this much without speech, since shows end with music.
_OUTRO_SHARE, _OUTRO_SECONDS = 0.25, 30
# Decimal minutes stay under .60 this many times in a row once in a hundred answers.
_TELLING_FRACTIONS = 9


def _sixty(larger: float, part: float) -> float:
    return 60 * larger + part if part < 60 else math.nan


def _clock(time: str) -> float:
    *hours, minutes, seconds = map(float, time.split(":"))
    return _sixty(_sixty(hours[0], minutes) if hours else minutes, seconds)


def _clock_with_fraction(time: str) -> float:
    return _clock(".".join(time.rsplit(":", 1)) if time.count(":") == 2 and "." not in time else time)


def _m_ss(number: float) -> float:
    return _sixty(number // 1, round(number % 1 * 100, 4))


_PLAIN, _M_SS, _DECIMAL, _FRACTION = "seconds", "M.SS", "decimal minutes", "MM:SS:fraction"
# How each reading takes a bare number, and a time with colons.
_READINGS: dict[str, tuple[Callable[[float], float], Callable[[str], float]]] = {
    _PLAIN: (float, _clock),
    _M_SS: (_m_ss, _clock),
    "MMSS": (lambda number: _sixty(*divmod(number, 100)), _clock),
    "HMMSS": (lambda number: _sixty(_sixty(*divmod(number // 100, 100)), number % 100), _clock),
    _DECIMAL: (lambda number: 60 * number, _clock),
    _FRACTION: (float, _clock_with_fraction),
}


def as_time(value: object) -> str | None:
    """A JSON value as a number or a clock time in text, or None if it is neither."""
    text = str(value).strip()
    if number := _NUMBER.fullmatch(text):
        return number[1]
    return text if _CLOCK.fullmatch(text) and not math.isnan(_clock_with_fraction(text)) else None


def read_times(times: Sequence[str], duration: float, audible_until: float) -> tuple[np.ndarray, list[str]]:
    """Seconds for times from `as_time`, and notes on what was repaired or is doubtful."""
    readings = {
        name: np.array([clock(time) if ":" in time else number(float(time)) for time in times]).round(3)
        for name, (number, clock) in _READINGS.items()
    }
    plain, sound_end = readings[_PLAIN], audible_until or duration
    facts = f"end at {times[int(plain.argmax())]} for {duration:.1f} s of audio"
    # Speech may stop where the sound does, or at the end of the file.
    names = _fitting(readings, ends=(sound_end, duration))
    if len(names) > 1:
        raise ServiceError(f"gave times that {facts}, and can be read as {' or as '.join(names)}")
    if not names:
        outro = min(max(_OUTRO_SHARE * sound_end, _OUTRO_SECONDS), (1 - _FIT) * sound_end)
        if not sound_end - outro <= plain.max() <= duration:
            raise ServiceError(f"gave times that {facts}, and no reading of them fits")
        return plain, [f"Gemini's times {facts}, over 10% off; check that they cover the speech"]
    if names != [_PLAIN]:
        seconds = readings[names[0]]
        repair = f"read as {names[0]}, that is {seconds.max():g} s"
        return seconds, [f"repaired Gemini's times, which {facts}: {repair}"]
    return plain, [f"Gemini's times {facts}; cut them at its end"] if plain.max() > duration + 1 else []


def _fitting(readings: dict[str, np.ndarray], ends: Sequence[float]) -> list[str]:
    """The readings that fit, and differ. One with a clock field of 60 or more holds a NaN, and cannot."""

    def ends_within(name: str, share: float) -> bool:
        return any(abs(readings[name].max() - end) <= share * end + 1 for end in ends)

    names: list[str] = []
    for name, seconds in readings.items():
        if ends_within(name, _FIT) and not any(np.array_equal(seconds, readings[other]) for other in names):
            names.append(name)
    if names == [_PLAIN, _FRACTION]:
        # H:MM:SS is what was asked for.
        return [_PLAIN]
    if names == [_M_SS, _DECIMAL]:
        # These end under 24 s apart, so in a long recording both always fit.
        fractions = set(readings[_M_SS] % 60) - {0}
        if len(fractions) >= _TELLING_FRACTIONS or np.allclose(readings[_M_SS], readings[_DECIMAL], atol=1):
            return [_M_SS]
        return [name for name in names if ends_within(name, 0)] or names
    return names
