"""Each speaker's audio as separate files, with a manifest that makes a dataset of them."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from whowhen.audio.encode import CONTAINER_AND_CODEC
from whowhen.audio.microphones import MicrophoneFiles
from whowhen.audio.stream import SAMPLE_RATES
from whowhen.batch.jobs import Job, Source
from whowhen.batch.record import Record, clear_leftovers, entry_of, forget, is_as_written, writing_to
from whowhen.batch.results import Results, unshaped
from whowhen.batch.runner import Outcome, check_not_inputs, phases, plan_outputs, run_batch
from whowhen.batch.split.clips import By, Cutting, plan_clips
from whowhen.batch.split.manifest import MANIFEST, keep_rows, rows_of, write_lhotse_cuts, write_manifests
from whowhen.batch.split.pauses import FRAMES_PER_SECOND, frame_power
from whowhen.batch.split.writing import Output, write_clips
from whowhen.checksums import digest, sound_of
from whowhen.diarizer import Diarizer, OnProgress
from whowhen.errors import InputError, UsageError, require_extra
from whowhen.formats.text import some_of
from whowhen.intervals import covered
from whowhen.transcripts.edits import with_edits
from whowhen.turns import Diarization

AUDIO_FORMATS = tuple(suffix[1:] for suffix in CONTAINER_AND_CODEC)
# Their files are open together.
MAX_SPEAKERS = 200
_DIARIZING_SHARE = 0.7


def split_files(
    sources: Source | Iterable[Source],
    output: str | os.PathLike[str],
    diarizer: Diarizer | None = None,
    *,
    by: By = "speaker",
    format: str = "wav",
    pad: float = 0.0,
    skip_overlap: bool = False,
    max_turn: float | None = None,
    only: str | Iterable[str] = (),
    min_confidence: float = 0.0,
    rest: bool = False,
    mono: bool = False,
    rate: int | None = None,
    lhotse: bool = False,
    result: Diarization | str | os.PathLike[str] | None = None,
    rename: Mapping[str, str] | None = None,
    redo: bool = False,
    force: bool = False,
    progress: OnProgress | None = None,
    on_outcome: Callable[[Outcome], object] | None = None,
) -> list[Outcome]:
    """Write a file for each speaker, turn or track under `output/<name>/`, as `whowhen split` does.

    `output/manifest.jsonl` lists the files, and with `lhotse` so does `output/cuts.jsonl`.
    `pad` adds seconds around each turn, where nobody else speaks, and `max_turn` cuts longer turns at pauses.
    `only` names the speakers to write, and turns under `min_confidence` are left out. `rest` adds a file with
    what no track holds. `mono` and `rate` set the files' channels and sample rate.
    `result` is a diarization, a label file or a folder of them; without it, earlier results are reused
    unless you `redo` them. `rename` gives one recording's speakers new names.
    """
    diarizer, output = diarizer or Diarizer(), Path(output)
    chosen = (only,) if isinstance(only, str) else tuple(only)
    cutting = Cutting(by, pad, skip_overlap, max_turn, chosen, min_confidence, rest)
    cutting.check(diarizer.options)
    _check(output, format, rate, lhotse)
    track, jobs = diarizer.options.track, plan_outputs(sources, output, {"json": ".json"})
    changes = unshaped(diarizer.options) if cutting.avoids_others else None
    results = Results(jobs, diarizer, given=result, redo=redo, changes=changes, rename=rename)
    shaping = diarizer.options if cutting.avoids_others else None
    recordings = {path.resolve() for job in jobs for path in _files_of(job)}

    def work(job: Job, report: OnProgress) -> Outcome:
        audio, folder = job.open(track), output / job.place
        diarizing, writing = phases(report, _DIARIZING_SHARE)
        found, transcript = with_edits(job, results.of(job, audio, diarizing), results)
        speakers, complete, notes = found.result.speakers, found.result.complete, list(found.notes)
        if len(speakers) > MAX_SPEAKERS and by != "turn":
            raise InputError(f"{job.origin}: has {len(speakers)} speakers, and the limit is {MAX_SPEAKERS}")
        if absent := [repr(name) for name in chosen if name not in speakers]:
            notes.append(f"has no speaker {' or '.join(absent)}, only {some_of(list(speakers)) or 'silence'}")
            # A guest is absent from most of a batch. But a misspelt name must not delete earlier clips.
            if len(absent) == len(chosen):
                return Outcome(job.origin, notes=tuple(notes))

        microphones, power = {}, {}
        if isinstance(audio, MicrophoneFiles):
            by_channel = frame_power(audio)
            microphones = _own_microphones(found.result, by_channel)
            power = {speaker: by_channel[channel] for speaker, channel in microphones.items()}
        elif max_turn:
            power = dict.fromkeys(speakers, frame_power(audio).sum(axis=0))
        planned = plan_clips(found.result, cutting, shaping, power)
        clips = {folder / f"{clip.name}.{format}": clip for clip in planned}
        check_not_inputs(recordings.intersection(path.resolve() for path in clips), clips)

        clear_leftovers(folder)
        skipped, sound = False, Output(by == "track", mono, rate, microphones)
        if clips:
            # Left out where unused, so that the files of earlier releases are still up to date.
            unusual = [sound] if mono or rate or microphones else []
            settings = digest(
                track, {path.name: clip.spans.tolist() for path, clip in clips.items()}, *unusual
            )
            targets = {path.name: path for path in clips}
            record = Record(replace(job, targets=targets), settings, "split", {"by": by})
            if not (skipped := record.finished()):
                if not force:
                    record.check_replaceable()
                with writing_to(folder):
                    write_clips(audio, clips, sound, partial(record.replacing, complete=complete), writing)
        written = {path: clip for path, clip in clips.items() if os.path.exists(path)}
        if removed := _remove_outdated(job, folder, tuple(written), by, format):
            notes.append(f"removed {removed} of an earlier split's files")
        length = found.result.duration or audio.expected_duration or 0.0
        keep_rows(
            output, job.place, rows_of(job.place, written, found.result, transcript, length, by == "track")
        )
        notes += audio.notes
        if not written:
            notes.append("has no turns of the kind asked for" if speakers else "has no speech to write")
        return Outcome(
            job.origin, tuple(written), skipped, tuple(dict.fromkeys(notes)), complete and audio.complete
        )

    outcomes = run_batch(jobs, work, progress, on_outcome)
    if any(outcome.files for outcome in outcomes) or os.path.exists(output / MANIFEST):
        write_manifests(output, force)
        if lhotse:
            write_lhotse_cuts(output, force)
    return outcomes


def _check(output: Path, format: str, rate: int | None, lhotse: bool) -> None:
    if format not in AUDIO_FORMATS:
        raise UsageError(f"audio is written as {', '.join(AUDIO_FORMATS)}, not as {format!r}")
    if rate is not None and rate not in SAMPLE_RATES:
        raise UsageError(f"the sample rate must be from 1,000 to 768,000 Hz, not {rate}")
    if not output.is_dir() and output.suffix.lower() in (".json", *CONTAINER_AND_CODEC):
        raise UsageError(f"{output}: split writes several files; name a folder")
    if lhotse:
        require_extra("lhotse", "lhotse")


def _files_of(job: Job) -> list[Path]:
    if isinstance(job.source, MicrophoneFiles):
        return job.source.paths
    return [job.source] if isinstance(job.source, Path) else []


def _own_microphones(result: Diarization, power: np.ndarray) -> dict[str, int]:
    """For each speaker, the channel that has the largest share of its power in their turns.

    Shares do not depend on the microphones' gains, as levels would. `power` is (channels, frames).
    """
    times, total = np.arange(power.shape[1]) / FRAMES_PER_SECOND, np.maximum(power.sum(axis=1), 1e-30)
    shares = {
        who: power[:, covered(spans, times)].sum(axis=1) / total for who, spans in result.spans().items()
    }
    return {speaker: int(share.argmax()) for speaker, share in shares.items()}


def _remove_outdated(job: Job, folder: Path, current: tuple[Path, ...], by: str, format: str) -> int:
    """Delete and count what an earlier split of this kind wrote, such as a renamed speaker's file."""
    # Some disks ignore letter case, so a file may be listed under its old spelling.
    kept = {path.name.casefold(): path for path in current}
    ours = {"audio": sound_of(job.source), "place": entry_of(current[0]).get("place") if current else None}
    removed = 0
    for path in list(folder.glob(f"*.{format}")):
        twin = kept.get(path.name.casefold())
        if twin and twin.samefile(path):
            continue
        entry = entry_of(path)
        same_kind = entry.get("command") == "split" and entry.get("options") == {"by": by}
        if same_kind and any(entry.get(key) == value for key, value in ours.items()) and is_as_written(path):
            forget(path)
            removed += 1
    return removed
