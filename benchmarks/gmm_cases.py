"""The recordings on which the GMM engine's weights are fitted, and those that are held out to judge them.

Every other interview is held out, and so is every other noise and half of the music.
"""

import shutil
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import real_speech
from measuring import labelled
from real_speech import Case
from senko_runner import CACHE

from whowhen import Diarization, Options, Turn
from whowhen.audio import RATE, media_files, open_audio
from whowhen.audio.views import Selection
from whowhen.channels.beamforming import Beamformed
from whowhen.synthesis.mixer import faded
from whowhen.synthesis.voices import find_voices, read_clip

_SOUND, _TALK = 5 * RATE, 40 * RATE


def interviews(data: Path, held_out: bool) -> list[Case]:
    return real_speech.interviews(data)[held_out::2]


def joins(data: Path, held_out: bool) -> Iterator[Case]:
    """Parts of two to five interviews end to end."""
    return real_speech.sittings(_with_half_of_the_interviews(data, held_out))


def interview_meetings(data: Path, held_out: bool) -> Iterator[Case]:
    """Three to five of the interviews' people, in the turn patterns of real meetings."""
    made = islice(real_speech.meetings(_with_half_of_the_interviews(data, held_out)), 20)
    return (case for case in made if len(case.reference.speakers) <= 5)


def moves(data: Path, held_out: bool) -> Iterator[Case]:
    """Interviews that move into an echoing room part of the way through."""
    random = np.random.default_rng(int(held_out))
    for case in 2 * interviews(data, held_out):
        part = real_speech.dialogue(case, random.uniform(200, 400), random)
        moved, since = real_speech.in_condition(part.samples, "room", data, random), random.uniform(0.3, 0.7)
        yield part._replace(samples=np.where(np.arange(len(moved)) < since * len(moved), part.samples, moved))


def excerpts(data: Path, held_out: bool) -> Iterator[Case]:
    """From 15 s to 3 min of an interview: clean, by telephone, in a room or over music."""
    for seed, case in enumerate(islice(real_speech.excerpts(data), 208)):
        if seed % 13 % 2 == held_out:
            yield case


def brief_clips(data: Path) -> Iterator[Case]:
    """One or two readers, who say a few seconds each."""
    voices, random = find_voices(data / "voices" / "test"), np.random.default_rng(0)
    for seed in range(120):
        parts = []
        for index in random.permutation(len(voices))[: 1 + seed % 2]:
            clip = read_clip(voices[index].clips[random.integers(len(voices[index].clips))]).samples
            samples = faded(clip[: int(random.uniform(3, 8) * RATE)])
            turn = Turn(0, len(samples) / RATE, voices[index].name)
            parts.append(Case("", 0.05 * samples / samples.std(), Diarization([turn]), Diarization()))
        yield real_speech.end_to_end(f"{seed:03d}", parts)


def meetings(folder: Path) -> Iterator[Case]:
    """Each simulated meeting by its first microphone, and beamformed."""
    for path, reference in labelled(folder):
        yield Case(f"{path.stem}_sdm", Selection(open_audio(path), [0]).mono(), reference)
        summed = Beamformed(Selection(open_audio(path), None), Options(threads=1))
        yield Case(f"{path.stem}_mdm", summed.mono(), reference)


def started_later(cases: Iterable[Case]) -> Iterator[Case]:
    """Each case three times, without its first fraction of a second."""
    for case in cases:
        for start in (0.037, 0.113, 0.251):
            yield real_speech.cut(case, start, len(case.samples) / RATE)


def sounds(data: Path, kind: str, held_out: bool) -> list[Case]:
    """Clips of `noise` or `music`, in which nobody speaks."""
    paths = list(media_files(data / "sounds" / kind))[held_out::2]
    return [Case(path.stem, open_audio(path).mono(), Diarization()) for path in paths]


def among_sounds(cases: Iterable[Case], data: Path, held_out: bool) -> Iterator[Case]:
    """Up to 40 s of each case, with 15 s of noises and music around it. Half also have a sound under them."""
    random = np.random.default_rng(int(held_out))
    clips = {kind: sounds(data, kind, held_out) for kind in ("noise", "music")}

    def sound(kind: str, length: int, level: float, below_db: tuple[float, float]) -> np.ndarray:
        clip = clips[kind][random.integers(len(clips[kind]))].samples
        part = clip.take(random.integers(max(len(clip) - length, 1)) + np.arange(length), mode="wrap")
        return faded(part * level / (part.std() + 1e-4) * 10 ** (-random.uniform(*below_db) / 20))

    for case in cases:
        talk, level = case.samples[:_TALK], case.samples[:_TALK].std()
        before, *after = (
            sound(kind, _SOUND, level, (0, 15)) for kind in random.permutation([*clips, "noise"])
        )
        samples = np.concatenate([before, talk, *after])
        samples += random.normal(0, level / 300, len(samples))
        if random.random() < 0.5:
            samples += sound(random.choice(list(clips)), len(samples), level, (8, 22))
        shift, last = _SOUND / RATE, len(talk) / RATE
        turns = [
            t._replace(start=t.start + shift, end=min(t.end, last) + shift)
            for t in case.reference
            if t.start < last
        ]
        yield Case(case.name, samples, Diarization(turns))


def _with_half_of_the_interviews(data: Path, held_out: bool) -> Path:
    """A data folder of links, from which `real_speech` makes sets that hold nothing of the other half."""
    folder = CACHE / f"interviews {'held out' if held_out else 'fitted'}"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "interviews").mkdir(parents=True)
    files = [file for case in interviews(data, held_out) for file in data.glob(f"interviews/{case.name}.*")]
    for path in [data / "scoring", data / "sounds", *files]:
        (folder / path.relative_to(data)).symlink_to(path.resolve())
    return folder
