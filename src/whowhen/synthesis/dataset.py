"""A whole corpus of made-up conversations, as a pyannote protocol."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from whowhen.audio import RATE
from whowhen.audio.encode import write_audio
from whowhen.corpus import Corpus
from whowhen.engines.parallel import in_order
from whowhen.errors import UsageError, require_extra
from whowhen.files import write_atomically
from whowhen.formats import read, write
from whowhen.options import Options
from whowhen.synthesis.cast import Families, cast
from whowhen.synthesis.scene import draw_conversation, record
from whowhen.synthesis.settings import SUBSETS, SynthSettings
from whowhen.synthesis.sources import Source, default_sources
from whowhen.synthesis.voices import Voice
from whowhen.threads import one_blas_thread

RECORD_VERSION = 1
DATABASE, PROTOCOL = "Synthetic", "Conversations"
_FLAC_CHANNELS = 8
_OUR_FILES = re.compile(rf"({'|'.join(SUBSETS)})(-\d+)?\.(flac|wav|rttm|uem|txt|lst)")
_FOLDERS = ("audio", "rttm", "uem", "transcripts", "lists")
Sources = Source | Iterable[Source] | None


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


def synthesise(
    folder: str | os.PathLike[str],
    voices: Sources = None,
    *,
    text: str | os.PathLike[str] | None = None,
    development_voices: Sources = None,
    test_voices: Sources = None,
    threads: int | None = None,
    force: bool = False,
    progress: Callable[[float, str], object] = lambda share, caption: None,
    **settings: Any,
) -> Synthesised:
    """Write labelled conversations and their `database.yml`. `settings` are those of `SynthSettings`.

    The same call resumes after an interruption, and one with more hours adds to the corpus.
    """
    folder, chosen = Path(folder), SynthSettings.of(settings)
    workers = Options().changed({"threads": threads}).workers
    if chosen.array:
        require_extra("simulate", "pyroomacoustics")
    if not (folder / ".synth.json").exists() and not force and _holds_files(folder):
        raise UsageError(f"{folder}: is not empty; name a new folder, or write into it with --force")
    own = {"development": _listed(development_voices), "test": _listed(test_voices)}
    subsets = cast(_listed(voices) or default_sources(), own, Path(text) if text else None, chosen)
    _claim(folder, _record(subsets, chosen), force)
    suffix = ".flac" if (chosen.microphones or 1) <= _FLAC_CHANNELS else ".wav"

    def make(job: tuple[str, int]) -> np.ndarray:
        subset, index = job
        files = _files(folder, _name(subset, index), suffix)
        if not all(files[kind].exists() for kind in ("audio", "rttm", "uem")):
            random = np.random.default_rng([chosen.seed, SUBSETS.index(subset), index])
            _write_conversation(files, subsets[subset], chosen, random)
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


def _listed(sources: Sources) -> Sequence[Source]:
    return [sources] if isinstance(sources, str | os.PathLike | Voice | Corpus) else list(sources or ())


def _holds_files(folder: Path) -> bool:
    if folder.is_file():
        raise UsageError(f"{folder}: is a file, not a folder")
    return any(folder.glob("[!.]*"))


def _name(subset: str, index: int) -> str:
    return f"{subset}-{index:04d}"


def _count(subset: str, settings: SynthSettings) -> int:
    share = settings.split[SUBSETS.index(subset)] / sum(settings.split)
    return max(round(settings.hours * 3600 * share / settings.seconds), 1)


def _files(folder: Path, name: str, suffix: str) -> dict[str, Path]:
    suffixes = {"audio": suffix, "rttm": ".rttm", "uem": ".uem", "transcripts": ".txt"}
    return {kind: folder / kind / f"{name}{own}" for kind, own in suffixes.items()}


def _write_conversation(
    files: dict[str, Path], families: Families, settings: SynthSettings, random: np.random.Generator
) -> None:
    conversation, name = draw_conversation(families, settings, random), files["audio"].stem
    # The UEM comes last, and so marks a whole conversation.
    files["uem"].unlink(missing_ok=True)
    write_audio(files["audio"], record(conversation, settings, random))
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
    talkers = [talker for own in families.values() for talker in own]
    sentences = {line for talker in talkers for line in (*talker.text.sentences, *talker.text.replies)}
    length, speech, overlap = seconds.tolist()
    return Subset(
        name, count, length / 3600, len(families), len(talkers), len(sentences), 100 * overlap / speech
    )


def _record(subsets: dict[str, Families], settings: SynthSettings) -> dict[str, Any]:
    """All that a conversation depends on. The hours only say how many there are."""
    talkers = {name: [one for own in families.values() for one in own] for name, families in subsets.items()}
    material = [
        (one.voice and one.voice.identity, one.text, [(own.path.name, *own[1:]) for own in one.stretches])
        for members in talkers.values()
        for one in members
    ]
    return {
        "version": RECORD_VERSION,
        "settings": settings.model_dump(exclude={"hours"}, mode="json"),
        "speakers": {name: [one.name for one in members] for name, members in talkers.items()},
        "material": hashlib.sha256(ascii(material).encode()).hexdigest(),
    }


def _claim(folder: Path, wanted: dict[str, Any], force: bool) -> None:
    path = folder / ".synth.json"
    try:
        same = json.loads(path.read_bytes()) == wanted
    except (OSError, ValueError):
        same = False
    if same:
        return
    ours = [
        file for kind in _FOLDERS for file in (folder / kind).glob("*") if _OUR_FILES.fullmatch(file.name)
    ]
    if ours and not force:
        raise UsageError(
            f"{folder}: holds a corpus made with other settings, voices or text; "
            "repeat them, or replace it with --force"
        )
    for file in (*ours, folder / "database.yml"):
        file.unlink(missing_ok=True)
    write_atomically(path, json.dumps(wanted, indent=1))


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
