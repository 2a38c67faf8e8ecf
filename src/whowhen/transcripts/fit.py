"""Telling whether words from a file belong to a recording."""

from dataclasses import replace

import numpy as np

from whowhen.audio import Audio
from whowhen.batch.companions import check_length
from whowhen.errors import InputError
from whowhen.intervals import union
from whowhen.transcripts.attribution import seconds_within
from whowhen.transcripts.transcript import Transcript
from whowhen.turns import Diarization

_ENOUGH_WORDS = 10
# Seconds.
_NEAR, _PAUSE, _ENOUGH_PAUSE = 1.0, 0.3, 2.0
_UNRELATED = 0.15


def fitted(words: Transcript, diarization: Diarization, audio: Audio, origin: object) -> Transcript:
    """Refuse words that cannot be this recording's, and add a note to those that may not be."""
    return replace(words, notes=(*words.notes, *_doubts(words, diarization, audio, origin)))


def _doubts(words: Transcript, diarization: Diarization, audio: Audio, origin: object) -> tuple[str, ...]:
    times, speech = np.array([word[:2] for word in words.words]).reshape(-1, 2), diarization.speech()
    # Whisper may add a few words of its own after the end.
    reaches = float(np.quantile(times[:, 0], 0.97, method="higher")) if len(times) else 0.0
    check_length(audio, origin, words.duration, reaches)
    if not len(speech):
        return ("nobody was heard, so the words have no speakers",) * bool(len(times))
    widened = times + np.array([-_NEAR, _NEAR])
    astray = int((seconds_within(speech, widened) == 0).sum())
    if len(times) >= _ENOUGH_WORDS and astray > len(times) / 2:
        raise InputError(
            f"{origin}: {astray} of its {len(times)} words fall where nobody speaks in {audio.origin}; "
            "is it another recording's?"
        )
    if (share := seconds_within(union(widened), speech).sum() / np.diff(speech).sum()) < 0.5:
        return (f"the words cover only {share:.0%} of the speech; are they another recording's?",)
    if _pauses_agree(union(times, _PAUSE), union(speech, _PAUSE)) < _UNRELATED:
        return ("the words' pauses are not the audio's; are they another recording's, or out of step?",)
    return ()


def _pauses_agree(first: np.ndarray, second: np.ndarray) -> float:
    """The correlation of two sets of spans, from 1 to about 0 by chance; 1 if too few pauses tell."""
    if not len(first):
        return 1.0
    window = np.array([[max(first[0, 0], second[0, 0]), min(first[-1, 1], second[-1, 1])]])
    length = float(np.diff(window)[0, 0])
    one, other = (float(seconds_within(spans, window)[0]) for spans in (first, second))
    if min(one, other, length - one, length - other) < _ENOUGH_PAUSE:
        return 1.0
    both = seconds_within(first, second).sum()
    return (both * length - one * other) / np.sqrt(one * other * (length - one) * (length - other))
