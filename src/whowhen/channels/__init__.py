"""Any engine, made to use a recording's channels as `Options.channels` says.

`layout` tells what the channels are. For a microphone array, `beamforming` makes one signal of them. For a
channel per person or side, `speakers` diarizes each channel's speech and joins the results.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress, count
from typing import Any

import numpy as np

from whowhen.algorithms.leakage import emphasised_levels, find_echoes, joined_levels
from whowhen.algorithms.spectra import HOP
from whowhen.audio import RATE, Audio
from whowhen.audio.stream import BLOCK
from whowhen.audio.views import Mix, Selection
from whowhen.channels.layout import guess_layout, has_channel_per_talker
from whowhen.channels.speakers import (
    ChannelSpeech,
    Sides,
    WithoutEchoes,
    analyse_sides,
    assign_sides,
    channel_speech,
)
from whowhen.engines import Engine, Progress
from whowhen.intervals import intersection, union
from whowhen.models.counting import CentroidJudge
from whowhen.options import Options
from whowhen.turns import Diarization

# The share of the progress that two passes over the channels take, before the engine starts.
_PREPARATION = 0.25
# The share of a turn that being on its speaker's usual channel is worth.
_USUAL_CHANNEL = 0.7
# Turns that were found in a mix may run over several channels' speech. Ours lie wholly on one.
_ON_OWN_CHANNEL = 0.9


class ChannelEngine:
    def __init__(self, engine: Engine, options: Options) -> None:
        self.inner, self._options = engine, options
        self.models = engine.models
        voice_model = getattr(engine, "voice_model", None)
        self._judge = voice_model and CentroidJudge(voice_model.counting, voice_model.calibration)

    def analyse(self, audio: Audio, speech: np.ndarray | None, progress: Progress) -> Any:
        options = self._options
        if _is_plain_mix(audio, options):
            return self.inner.analyse(audio, speech, progress)
        selection = Selection(audio, options.array.chosen)
        with _reporting(selection, progress, 0):
            layout = _layout(selection, options)

        def after_preparation(seconds: float) -> None:
            progress(_PREPARATION * (selection.duration or 0) + (1 - _PREPARATION) * seconds)

        if layout == "array":
            from whowhen.channels.beamforming import Beamformed

            with _reporting(selection, progress, _PREPARATION / 2):
                summed = Beamformed(selection, options)
            if summed.microphones:
                audio.note(f"beamformed {len(summed.microphones)} microphones")
            return self.inner.analyse(summed, speech, after_preparation)
        if layout == "speakers":
            with _reporting(selection, progress, _PREPARATION / 2):
                parts = _speech_by_channel(selection, options)
            if len(parts) > 1:
                return analyse_sides(self.inner, parts, selection.duration or 0, speech, after_preparation)
            return self.inner.analyse(selection, speech, after_preparation)
        return self.inner.analyse(selection, speech, progress)

    def assign(self, analysis: Any, options: Options) -> Diarization:
        if isinstance(analysis, Sides):
            return assign_sides(self.inner, analysis, options, self._judge)
        return self.inner.assign(analysis, options)


def turns_by_channel(audio: Audio, result: Diarization, options: Options) -> list[tuple[Audio, Diarization]]:
    """Each person's or side's channel with the turns that were spoken on it, or else the mix with all."""
    if _is_plain_mix(audio, options):
        return [(Mix(audio), result)]
    selection = Selection(audio, options.array.chosen)
    parts = []
    if result.turns and _layout(selection, options) == "speakers":
        parts = _speech_by_channel(selection, options)
    if len(parts) < 2 or (channels := _channels_of_turns(result, parts)) is None:
        return [(Mix(selection), result)]
    return [
        (parts[index].whole, Diarization(tuple(compress(result.turns, channels == index))))
        for index in np.unique(channels)
    ]


def _channels_of_turns(result: Diarization, parts: list[ChannelSpeech]) -> np.ndarray | None:
    """The index of each turn's part, or None if the turns do not follow the channels."""
    times = np.array([turn[:2] for turn in result])
    seconds = np.zeros((len(times), len(parts)))
    for index, part in enumerate(parts):
        common, rows = intersection(times, part.spans)
        np.add.at(seconds[:, index], rows, np.diff(common)[:, 0])
    shares = seconds / np.maximum(np.diff(times), 1e-3)
    # In overlap, two channels sound throughout a turn, so the speaker's usual one decides.
    speakers = np.array([turn.speaker for turn in result])
    for speaker in result.speakers:
        totals = seconds[speakers == speaker].sum(axis=0)
        shares[speakers == speaker] += _USUAL_CHANNEL * totals / max(totals.max(), 1e-3)
    channels = shares.argmax(axis=1)
    on_own = seconds[np.arange(len(times)), channels].sum()
    on_any = np.diff(intersection(times, union(np.vstack([part.spans for part in parts])))[0]).sum()
    return channels if on_own >= _ON_OWN_CHANNEL * on_any else None


def _is_plain_mix(audio: Audio, options: Options) -> bool:
    return options.array.use is None and (audio.channels == 1 or options.channels == "mix")


def _layout(selection: Selection, options: Options) -> str:
    if selection.channels == 1:
        return "mix"
    return guess_layout(selection) if options.channels == "auto" else options.channels


def _speech_by_channel(selection: Selection, options: Options) -> list[ChannelSpeech]:
    selection.keep_all()
    audio: Selection | WithoutEchoes = selection
    levels = _levels(audio)
    if any(echoes := find_echoes(levels, BLOCK // HOP)):
        audio = WithoutEchoes(selection, echoes)
        levels = _levels(audio)
    fits = has_channel_per_talker(levels)
    # The guess was made from the opening, and the rest must bear it out.
    if not selection.duration or (options.channels == "auto" and not fits):
        return []
    parts = channel_speech(audio, levels, options.workers)
    if len(parts) > 1 and not fits:
        selection.note("much of the speech is about as loud on two channels, so a speaker may count twice")
    return parts


def _levels(audio: Audio) -> np.ndarray:
    return joined_levels(map(emphasised_levels, audio.blocks()), audio.channels)


@contextmanager
def _reporting(selection: Selection, progress: Progress, share: float) -> Iterator[None]:
    """Count each second that is read as `share` of one, which also lets the caller cancel."""
    blocks = count(1)
    selection.on_block = lambda: progress(share * next(blocks) * BLOCK / RATE)
    try:
        yield
    finally:
        selection.on_block = None
