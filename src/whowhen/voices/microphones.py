"""Naming the main speaker on each microphone after its file."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from whowhen.audio import Audio, open_audio
from whowhen.audio.microphones import MicrophoneFiles
from whowhen.channels.speakers import SEPARATOR, channel_of
from whowhen.formats.text import distinct
from whowhen.turns import Diarization
from whowhen.voices.matching import as_name, with_names


def channel_names(audio: Audio, track: int) -> tuple[str, ...]:
    """For a file for each microphone, the name that goes with each channel. Other audio has none."""
    if not isinstance(audio, MicrophoneFiles):
        return ()
    names = zip(_names_of(audio.paths), audio.paths, strict=True)
    return tuple(name for name, path in names for _ in range(open_audio(path, track=track).channels))


def named_after_files(result: Diarization, names: Sequence[str]) -> tuple[Diarization, tuple[str, ...]]:
    """Number an engine's speakers, and name whoever says most in each file. Give a note if that cannot be."""
    numbered, totals = result.numbered(), result.totals
    if not names:
        return numbered, ("name_mics has no effect without --mics",)
    if not all(SEPARATOR in speaker for speaker in totals):
        cause = "the files were not diarized one by one, so nobody is named after them"
        return numbered, (f"{cause}; if each has its own speaker, add --channels speakers",)
    numbers = dict(zip(result.speakers, numbered.speakers, strict=True))
    main_speakers: dict[str, str] = {}
    for speaker, _ in Counter(totals).most_common():
        main_speakers.setdefault(names[int(channel_of(speaker)) - 1], numbers[speaker])
    return with_names(numbered, {speaker: name for name, speaker in main_speakers.items()}), ()


def _names_of(paths: Sequence[Path]) -> list[str]:
    """Ana and Ben for ep1_Ana.wav and ep1_Ben.wav, and also for Ana/audio.wav and Ben/audio.wav."""
    stems = [path.stem for path in paths]
    folders = [path.absolute().parent.name for path in paths]
    if len(set(stems)) < len(stems) == len(set(folders)):
        stems = folders
    common = re.match(r".*[ ._-]|", os.path.commonprefix(stems) if len(stems) > 1 else "")  # noqa: RUF071
    rests = [stem[common.end() if common else 0 :] for stem in stems]
    # Of mic_1 and mic_2, the numbers alone would say less.
    if all(any(map(str.isalpha, rest)) for rest in rests):
        stems = rests
    return list(distinct({f"/{number}": as_name(stem) for number, stem in enumerate(stems)}).values())
