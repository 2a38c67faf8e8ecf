"""What the page holds about a recording: its labels, words, waveform and sound.

The sound is always encoded anew, as MP3 at a constant bit rate. Browsers play that and seek in it
without drift, it has the turns' clock, and none of the source's tags or pictures travel with it.
"""

import io
import math
from base64 import b64encode
from collections.abc import Iterable
from typing import Any

import numpy as np

from whowhen.audio import RATE, Audio, AudioLike, open_audio
from whowhen.audio.encode import encoder
from whowhen.diarizer import OnProgress
from whowhen.errors import InputError
from whowhen.formats.json import as_dict
from whowhen.transcripts import Transcript, attribute
from whowhen.transcripts.attribution import turn_numbers
from whowhen.turns import Diarization

MAX_SPEAKERS = 1_000
MAX_TURNS = 200_000
# The bits per second for recordings of up to so many minutes.
_BIT_RATES = ((20, 48_000), (90, 32_000), (240, 24_000), (math.inf, 16_000))
# Noise shaping is most of LAME's time. A frame that borrows bits from earlier ones is silent after a seek.
_LAME_OPTIONS = {"compression_level": "7", "reservoir": "0"}
_LEVELS_PER_SECOND = 100
_MOST_LEVELS = 300_000


def player_data(
    result: Diarization,
    audio: AudioLike | None = None,
    transcript: Transcript | None = None,
    reference: Diarization | None = None,
) -> dict[str, Any]:
    """What `player_shell` needs beside the sound. The audio gives only the waveform."""
    data = labels_data(result, transcript, reference)
    if audio is not None:
        data["waveform"] = _waveform(map(_frame_powers, open_audio(audio).mono_blocks()))
    return data


def labels_data(
    result: Diarization, transcript: Transcript | None, reference: Diarization | None
) -> dict[str, Any]:
    """Embeddings stay out: the page gets passed around, and they identify people.

    The server's page keeps this in browsers, so every later player must open it.
    """
    for labels in (result, reference or Diarization()):
        if len(labels) > MAX_TURNS or len(labels.speakers) > MAX_SPEAKERS:
            limits = f"{MAX_SPEAKERS:,} speakers and {MAX_TURNS:,} turns"
            raise InputError(f"{labels.name}: a page holds at most {limits}")
    data: dict[str, Any] = {"result": as_dict(result)}
    if transcript is not None and transcript.words:
        words = attribute(transcript, result).words
        # The words are the same for every result, and are apart from their turns so that one copy serves.
        data["words"] = [(word.start, word.end, word.text, word.before) for word in words]
        data["word_turns"] = turn_numbers(words, result)
        data["language"] = transcript.language
    if reference is not None:
        data["reference"] = [(speaker, spans.tolist()) for speaker, spans in reference.spans().items()]
    return data


def mp3_and_waveform(audio: Audio, progress: OnProgress | None) -> tuple[memoryview, dict[str, Any]]:
    """Encode the sound and measure its levels, in one pass."""
    duration, seconds, powers = audio.expected_duration, 0.0, []
    bit_rate = next(rate for minutes, rate in _BIT_RATES if (duration or 3600) <= 60 * minutes)
    with encoder(file := io.BytesIO(), "mp3", "libmp3lame", RATE, bit_rate, _LAME_OPTIONS) as add:
        for block in audio.mono_blocks():
            # Floating-point files may exceed full scale by so much that LAME would abort the process.
            add(block.clip(-1, 1))
            powers.append(_frame_powers(block))
            seconds += len(block) / RATE
            if progress and duration:
                progress(0.99 * min(seconds / duration, 1))
    return file.getbuffer(), _waveform(powers)


def _frame_powers(block: np.ndarray) -> np.ndarray:
    return _in_rows(block.clip(-1, 1), RATE // _LEVELS_PER_SECOND).var(axis=1)


def _waveform(by_block: Iterable[np.ndarray]) -> dict[str, Any]:
    """Frame powers as bytes, scaled so that speech shows in a quiet recording, and in one with a bang."""
    powers = np.concatenate([np.zeros(0, np.float32), *by_block])
    pooled = max(math.ceil(len(powers) / _MOST_LEVELS), 1)
    levels = np.sqrt(_in_rows(powers, pooled).mean(axis=1))
    loud = max(np.quantile(levels, 0.995), 1e-4) if len(levels) else 1
    heights = (255 * np.minimum(levels / loud, 1) ** 0.7).astype(np.uint8)
    return {"per_second": _LEVELS_PER_SECOND / pooled, "levels": b64encode(heights.tobytes()).decode()}


def _in_rows(values: np.ndarray, length: int) -> np.ndarray:
    return np.pad(values, (0, -len(values) % length)).reshape(-1, length)
