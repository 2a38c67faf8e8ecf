"""A whole corpus of simulated conversations, from choosing who talks to its pyannote protocol."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
import yaml

from whowhen.audio import RATE
from whowhen.audio.encode import write_audio
from whowhen.corpus import Corpus, CorpusLike
from whowhen.errors import UsageError, require_extra
from whowhen.files import write_atomically
from whowhen.formats import read, write
from whowhen.options import Options
from whowhen.synthesis import acoustics
from whowhen.synthesis.meeting import simulate_meeting
from whowhen.synthesis.mixer import SPEECH_LEVEL, Conversation, Style, faded, take_turns
from whowhen.synthesis.patterns import TurnPatterns, follow_patterns, load_patterns
from whowhen.synthesis.settings import SUBSETS, SynthKeywords, SynthSettings
from whowhen.synthesis.sounds import Paths, SoundFiles, background, room_responses
from whowhen.synthesis.sources import Families, Source, cast, default_sources
from whowhen.synthesis.talkers import Speechless, Talker
from whowhen.synthesis.voices import Voice
from whowhen.threads import in_order, one_blas_thread

RECORD, RECORD_VERSION = ".synth.json", 2
DATABASE, PROTOCOL = "Synthetic", "Conversations"
_FLAC_CHANNELS = 8
_OUR_FILES = re.compile(rf"({'|'.join(SUBSETS)})(-\d+)?\.(flac|wav|rttm|uem|txt|lst)")
_FOLDERS = ("audio", "rttm", "uem", "transcripts", "lists")
Sources = Source | Iterable[Source] | None
_REGULAR_SETTINGS = ("turn", "pause", "overlap", "replies")
# The mean seconds between the sentences of a turn that follows patterns, whose own pauses are turns' ends.
_BREATH = 0.1
_LINE_TAPS = 512
_PEAK = 0.98


class Subset(NamedTuple):
    name: str
    conversations: int
    hours: float
    voices: int
    speakers: int
    """The voices and their variants."""
    sentences: int
    overlap: float
    """The percentage of the speech in which several people talk."""


class Synthesised(NamedTuple):
    database: Path
    subsets: tuple[Subset, ...]


class _Models(NamedTuple):
    """What conversations take from real ones."""

    patterns: TurnPatterns | None
    """None for regular turns."""
    noises: SoundFiles
    rooms: SoundFiles


def synthesise(
    folder: str | os.PathLike[str],
    voices: Sources = None,
    *,
    text: str | os.PathLike[str] | None = None,
    development_voices: Sources = None,
    test_voices: Sources = None,
    patterns: CorpusLike | None = None,
    noise_files: Paths = None,
    room_files: Paths = None,
    threads: int | None = None,
    force: bool = False,
    progress: Callable[[float, str], object] = lambda share, caption: None,
    **settings: Unpack[SynthKeywords],
) -> Synthesised:
    """Write labelled conversations and their `database.yml`. `settings` are those of `SynthSettings`.

    `patterns` is how people take turns: as in a corpus or label file, as in `meetings`, or `regular`.
    It is `meetings` unless `turn`, `pause`, `overlap` or `replies` is given, which describe regular turns.
    `noise_files` and `room_files` are recorded sounds and impulse responses, in place of simulated ones.
    The same call resumes after an interruption, and one with more hours adds to the corpus.
    """
    folder, chosen = Path(folder), SynthSettings.of(settings)
    workers = Options().changed({"threads": threads}).workers
    if chosen.array:
        if noise_files or room_files:
            raise UsageError("an array has its own simulated room and noise, so it takes no recorded ones")
        require_extra("simulate", "pyroomacoustics")
    if not (folder / RECORD).exists() and not force:
        if folder.is_file():
            raise UsageError(f"{folder}: is a file, not a folder")
        if any(folder.glob("[!.]*")):
            raise UsageError(f"{folder}: is not empty; name a new folder, or write into it with --force")
    models = _Models(_turn_patterns(patterns, chosen), SoundFiles(noise_files), SoundFiles(room_files))
    dedicated = {"development": _listed(development_voices), "test": _listed(test_voices)}
    subsets = cast(_listed(voices) or default_sources(), dedicated, Path(text) if text else None, chosen)
    regular = models._replace(patterns=None)
    # Regular turns were the only kind in version 1, and the command that began such a corpus continues it.
    if patterns is None and _stored_record(folder) == _corpus_record(subsets, chosen, regular):
        models = regular
    _claim(folder, _corpus_record(subsets, chosen, models), force)
    suffix = ".flac" if (chosen.microphones or 1) <= _FLAC_CHANNELS else ".wav"

    def make(job: tuple[str, int]) -> np.ndarray:
        subset, index = job
        files = _files(folder, _name(subset, index), suffix)
        if not all(files[kind].exists() for kind in ("audio", "rttm", "uem")):
            random = np.random.default_rng([chosen.seed, SUBSETS.index(subset), index])
            _write_conversation(files, subsets[subset], chosen, models, random)
        return _seconds_in(files)

    counts = {name: _count(name, chosen) for name in subsets}
    jobs = [(name, index) for name, count in counts.items() for index in range(count)]
    totals = {name: np.zeros(3) for name in subsets}
    with one_blas_thread():
        for done, (job, seconds) in enumerate(zip(jobs, in_order(make, jobs, workers), strict=True), 1):
            totals[job[0]] += seconds
            progress(done / len(jobs), f"conversation {done} of {len(jobs)}")
    summaries = (_summary(name, counts[name], totals[name], subsets[name]) for name in subsets)
    return Synthesised(_write_protocol(folder, counts, suffix), tuple(summaries))


def is_mixed(audio: Path) -> bool:
    """Tell whether a recording is one of a corpus that `synthesise` made."""
    return (audio.resolve().parent.parent / RECORD).exists()


def _turn_patterns(source: CorpusLike | None, settings: SynthSettings) -> TurnPatterns | None:
    given = [name for name in _REGULAR_SETTINGS if name in settings.model_fields_set]
    if source == "regular" or (source is None and given):
        return None
    if given:
        raise UsageError(f"{given[0]} describes regular turns, so it does not go with other patterns")
    return load_patterns("meetings" if source is None else source)


def _listed(sources: Sources) -> Sequence[Source]:
    return [sources] if isinstance(sources, str | os.PathLike | Voice | Corpus) else list(sources or ())


def _name(subset: str, index: int) -> str:
    return f"{subset}-{index:04d}"


def _count(subset: str, settings: SynthSettings) -> int:
    share = settings.split[SUBSETS.index(subset)] / sum(settings.split)
    return max(round(settings.hours * 3600 * share / settings.seconds), 1)


def _files(folder: Path, name: str, suffix: str) -> dict[str, Path]:
    suffixes = {"audio": suffix, "rttm": ".rttm", "uem": ".uem", "transcripts": ".txt"}
    return {kind: folder / kind / f"{name}{ending}" for kind, ending in suffixes.items()}


def _write_conversation(
    files: dict[str, Path],
    families: Families,
    settings: SynthSettings,
    models: _Models,
    random: np.random.Generator,
) -> None:
    conversation, name = _draw_conversation(families, settings, models.patterns, random), files["audio"].stem
    # The UEM comes last, and so marks a whole conversation.
    files["uem"].unlink(missing_ok=True)
    write_audio(files["audio"], _record_conversation(conversation, settings, models, random))
    if any(part.clip.text for part in conversation.utterances):
        write_atomically(files["transcripts"], conversation.transcript())
    write(conversation.reference(name), files["rttm"])
    write_atomically(files["uem"], f"{name} 1 0.000 {conversation.length * 1000 // RATE / 1000:.3f}\n")


def _seconds_in(files: dict[str, Path]) -> np.ndarray:
    """Of the recording, of its speech, and of its overlap."""
    spans = np.vstack([np.zeros((0, 2)), *read(files["rttm"]).spans().values()])
    order = np.argsort(spans, axis=None, kind="stable")
    talking, seconds = np.where(order % 2, -1, 1).cumsum()[:-1], np.diff(spans.ravel()[order])
    return np.array(
        [read(files["uem"]).speech().max(initial=0), seconds @ (talking > 0), seconds @ (talking > 1)]
    )


def _summary(name: str, count: int, seconds: np.ndarray, families: Families) -> Subset:
    talkers = [talker for family in families.values() for talker in family]
    sentences = {line for talker in talkers for line in (*talker.text.sentences, *talker.text.replies)}
    length, speech, overlap = seconds.tolist()
    return Subset(
        name, count, length / 3600, len(families), len(talkers), len(sentences), 100 * overlap / speech
    )


def _corpus_record(subsets: dict[str, Families], settings: SynthSettings, models: _Models) -> dict[str, Any]:
    """All that a conversation depends on. The hours only say how many there are."""
    talkers = {name: list(chain(*families.values())) for name, families in subsets.items()}
    material = [
        (one.voice and one.voice.identity, one.text, [(part.path.name, *part[1:]) for part in one.stretches])
        for members in talkers.values()
        for one in members
    ]
    sounds = models.noises.identity, models.rooms.identity
    return {
        "version": RECORD_VERSION,
        "settings": settings.model_dump(exclude={"hours"}, mode="json"),
        "speakers": {name: [one.name for one in members] for name, members in talkers.items()},
        "material": hashlib.sha256(ascii(material).encode()).hexdigest(),
        "patterns": models.patterns and models.patterns.as_record(),
        "sounds": hashlib.sha256(ascii(sounds).encode()).hexdigest() if any(sounds) else None,
    }


def _stored_record(folder: Path) -> dict[str, Any]:
    """In today's version, or empty if there is none that can be read."""
    with suppress(OSError, ValueError, TypeError, KeyError, RecursionError):
        record = json.loads((folder / RECORD).read_bytes())
        return record | {"version": 2, "patterns": None, "sounds": None} if record["version"] == 1 else record
    return {}


def _claim(folder: Path, wanted: dict[str, Any], force: bool) -> None:
    if _stored_record(folder) == wanted:
        return
    ours = [
        file for kind in _FOLDERS for file in (folder / kind).glob("*") if _OUR_FILES.fullmatch(file.name)
    ]
    if ours and not force:
        raise UsageError(
            f"{folder}: holds a corpus made with other settings, voices, sounds or text; "
            "repeat them, or replace it with --force"
        )
    for file in (*ours, folder / "database.yml"):
        file.unlink(missing_ok=True)
    write_atomically(folder / RECORD, json.dumps(wanted, indent=1))


def _write_protocol(folder: Path, counts: dict[str, int], suffix: str) -> Path:
    protocol: dict[str, Any] = {"scope": "database"}
    for subset, count in counts.items():
        names = "".join(f"{_name(subset, index)}\n" for index in range(count))
        write_atomically(folder / "lists" / f"{subset}.lst", names)
        protocol[subset] = {
            "uri": f"lists/{subset}.lst",
            "annotation": "rttm/{uri}.rttm",
            "annotated": "uem/{uri}.uem",
        }
    database = {
        "Databases": {DATABASE: f"audio/{{uri}}{suffix}"},
        "Protocols": {DATABASE: {"SpeakerDiarization": {PROTOCOL: protocol}}},
    }
    write_atomically(folder / "database.yml", yaml.safe_dump(database, sort_keys=False))
    return folder / "database.yml"


def _draw_conversation(
    families: Mapping[str, Sequence[Talker]],
    settings: SynthSettings,
    patterns: TurnPatterns | None,
    random: np.random.Generator,
) -> Conversation:
    """It is drawn again without any talker who turns out to have no speech."""
    low, high = settings.turn
    style = Style(
        # The last turn runs over by about this much.
        seconds=max(settings.seconds - (low + high) / 4, 1),
        pause=_BREATH if patterns else settings.pause,
        keep_talking=0,
        replies=settings.replies,
        level_db=settings.levels,
        overlap_share=settings.overlap,
    )
    voices = list(families.values())
    while True:
        talkers = _chosen(voices, int(random.integers(*settings.speakers, endpoint=True)), random)
        spoken: set[str] = set()
        supplies = [talker.supply(style, settings.turn, random, spoken) for talker in talkers]
        try:
            if patterns:
                return follow_patterns(patterns, supplies, settings.seconds, random)
            return take_turns(supplies, style, random)
        except Speechless as mute:
            voices = [[talker for talker in family if talker.name != mute.name] for family in voices]
            voices = [family for family in voices if family]
            if sum(map(len, voices)) < settings.speakers[0]:
                raise


def _chosen(voices: Sequence[Sequence[Talker]], count: int, random: np.random.Generator) -> list[Talker]:
    """Variants of one voice meet only when there are too few voices."""
    chosen = [voices[index] for index in random.permutation(len(voices))[:count]]
    ranked = [
        (rank, family[n]) for family in chosen for rank, n in enumerate(random.permutation(len(family)))
    ]
    return [talker for _, talker in sorted(ranked, key=lambda pair: pair[0])[:count]]


def _record_conversation(
    conversation: Conversation, settings: SynthSettings, models: _Models, random: np.random.Generator
) -> np.ndarray:
    """(channels, n) samples, with the room, noise and line that are drawn for it."""
    from scipy.signal import oaconvolve

    in_room, noisy, on_the_phone = random.random(3) < (settings.rooms, settings.noise, settings.telephone)
    rt60, snr = random.uniform(*settings.rt60), random.uniform(*settings.snr)
    if settings.array:
        seed, count = int(random.integers(1 << 31)), settings.microphones
        sound = simulate_meeting(
            conversation, settings.array, seed, microphones=count, rt60=rt60, snr=snr
        ).samples()
    else:
        sound = (_in_a_room(conversation, models.rooms, rt60, random) if in_room else conversation.samples())[
            None
        ]
        if noisy:
            sound += SPEECH_LEVEL * 10 ** (-snr / 20) * background(models.noises, sound.shape[1], random)
    if on_the_phone:
        sound = oaconvolve(sound, _telephone_line()[None], "same", axes=1)
    return sound * min(_PEAK / float(np.abs(sound).max()), 1)


def _in_a_room(
    conversation: Conversation, rooms: SoundFiles, rt60: float, random: np.random.Generator
) -> np.ndarray:
    from scipy.signal import fftconvolve

    speakers = list(dict.fromkeys(part.speaker for part in conversation.utterances))
    responses = room_responses(rooms, speakers, rt60, random)
    sound = np.zeros(conversation.length, np.float32)
    for part in conversation.utterances:
        reverberant = fftconvolve(part.gain * faded(part.clip.samples), responses[part.speaker])
        sound[part.start : part.start + len(reverberant)] += reverberant[: len(sound) - part.start]
    return sound


@cache
def _telephone_line() -> np.ndarray:
    """A symmetric filter, which delays nothing."""
    taps = np.fft.fftshift(np.fft.irfft(acoustics.band(np.fft.rfftfreq(_LINE_TAPS, 1 / RATE))))[1:]
    return (taps * np.hanning(len(taps))).astype(np.float32)
