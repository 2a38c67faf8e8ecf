"""The kinds of system that can be compared."""

import importlib.util
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Unpack, get_args

import numpy as np

from whowhen.audio import RATE, open_audio
from whowhen.corpus import Recording
from whowhen.diarizer import ConfigLike, Diarizer, DiarizerKeywords
from whowhen.errors import InputError, ModelError, UsageError
from whowhen.evaluation.metrics import as_diarization
from whowhen.formats import read, split_tiers, write
from whowhen.formats.text import first_line
from whowhen.models import store
from whowhen.options import AssignKeywords, Options
from whowhen.turns import Diarization

Run = Callable[..., Diarization]
"""Takes a `Recording`, and as keywords any hints that were asked for."""
HINTS = {"speakers": "--reference-count", "speech": "--reference-speech"}
"""What a reference can tell a system, with the flag for it: the speaker count, and the speech regions."""
_PLACEHOLDER = re.compile(r"\{(audio|name|dir|rttm|speakers|speech)\}")


@dataclass(frozen=True)
class System:
    """One side of a comparison, with its prices. `engine`, `command`, `pyannote` and `stored` make one."""

    name: str
    description: str
    source: Callable[[Recording], Run] | Path
    """Stored outputs, or a function that loads the system and warms it up on a sample."""
    price_per_audio_hour: float | None = None
    price_per_machine_hour: float | None = None
    hints: tuple[str, ...] = ()
    """Which of the keywords `speakers` (a count) and `speech` (a `Diarization`) its runs can take."""


def stored(name: str, path: str | os.PathLike[str]) -> System:
    """Return a system whose outputs are in a folder or a label file. `FILE#TIER` picks tiers."""
    return System(name, f"stored outputs in {_short_name(path)}", Path(path))


def _is_stored(spec: str) -> bool:
    return os.path.exists(split_tiers(spec)[0])


def _short_name(path: str | os.PathLike[str]) -> str:
    """Return the name of a file or folder with its picked tiers, which tell systems in one file apart."""
    source, tiers = split_tiers(path)
    name = source.resolve().name
    return f"{name}#{','.join(tiers)}" if tiers else name


def engine(name: str, config: ConfigLike | None = None, **changes: Unpack[DiarizerKeywords]) -> System:
    """One of whowhen's engines, with options as for `Diarizer`."""
    options = Diarizer(config, **changes).options
    defaults = Options(engine=options.engine).for_record()
    changed = [f"{key}={value}" for key, value in options.for_record().items() if value != defaults[key]]

    def load(sample: Recording) -> Run:
        diarizer = Diarizer(config, **changes)
        diarizer.models  # noqa: B018 - asking loads them
        # Each request to Gemini is paid for.
        if options.engine != "gemini":
            _warm_up(lambda block: diarizer(block, sample_rate=RATE), sample, options.track)

        def run(
            recording: Recording, speakers: int | None = None, speech: Diarization | None = None
        ) -> Diarization:
            return diarizer(str(recording.audio), speech=speech, **exact_count(speakers))

        return run

    description = ", ".join([f"whowhen {options.engine}", *changed, f"threads={options.workers}"])
    return System(name, description, load, hints=tuple(HINTS))


def exact_count(speakers: int | None) -> AssignKeywords:
    """Return the changes that put a known count in place of any other hint of it."""
    return {"speakers": speakers, "min_speakers": None, "max_speakers": None} if speakers else {}


def _warm_up(call: Callable[[np.ndarray], object], sample: Recording, track: int = 0) -> None:
    """A first call compiles; a few seconds of sound keep that out of the timed ones."""
    with suppress(InputError):
        for block in islice(open_audio(str(sample.audio), track=track).blocks(), 1):
            call(block)


def split_command(template: str, windows: bool) -> list[str]:
    """Split a command into words as a shell would. On Windows, only double quotes are special."""
    words = shlex.shlex(template, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if windows:
        words.escape, words.quotes = "", '"'
    return list(words)


def command(name: str, template: str, timeout: float | None = None) -> System:
    """Any program. It gets `{audio}`, and writes RTTM to `{rttm}`, into the folder `{dir}`, or to stdout.

    `{speakers}` takes the reference's speaker count, and `{speech}` an RTTM file of its speech regions.
    """
    try:
        words = split_command(template, windows=os.name == "nt")
    except ValueError as error:
        raise UsageError(f"{name}: {error}") from None
    if "{audio}" not in template:
        raise UsageError(f"{name}: the command needs {{audio}}, where the recording's path goes")
    if not shutil.which(words[0]):
        raise UsageError(f"{name}: no program is called {words[0]!r}")

    wanted = tuple(hint for hint in HINTS if f"{{{hint}}}" in template)

    def run(recording: Recording, **hints: Any) -> Diarization:
        if lacking := [hint for hint in wanted if hint not in hints]:
            raise UsageError(f"{{{lacking[0]}}} in a command needs {HINTS[lacking[0]]}")
        return _run_program(words, Path(str(recording.audio)).absolute(), timeout, **hints)

    # Only the program is named: arguments can hold keys, and reports get passed around.
    description = f"the command {Path(words[0]).name}, started for each recording"
    return System(name, description, lambda _: run, hints=wanted)


def _run_program(
    words: list[str],
    audio: Path,
    timeout: float | None,
    speakers: int | None = None,
    speech: Diarization | None = None,
) -> Diarization:
    """Fill in the placeholders of a command's words, run it, and read the RTTM that it wrote or printed."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, printed, log = (Path(scratch, name) for name in ("out", "stdout.rttm", "stderr"))
        folder.mkdir()
        values = {"audio": audio, "name": audio.stem, "dir": folder, "rttm": folder / f"{audio.stem}.rttm"}
        values |= {"speakers": speakers, "speech": (regions := Path(scratch, "speech.rttm"))}
        if speech is not None:
            write(replace(speech, name=audio.stem), regions)
        # Filled in after splitting, and with no shell, so that a file's name can never become a command.
        arguments = [_PLACEHOLDER.sub(lambda match: str(values[match[1]]), word) for word in words]
        try:
            status = _exit_status(arguments, printed, log, timeout)
        except subprocess.TimeoutExpired:
            raise InputError(f"{audio}: the command took over {timeout:g} s") from None
        except OSError as error:
            raise ModelError(f"{words[0]}: {error.strerror}") from None
        if status:
            last_line = log.read_text(errors="replace").strip().rpartition("\n")[2][-200:]
            cause = f"the command exited with status {status}: {last_line}"
            raise InputError(f"{audio}: {cause}".removesuffix(": "))
        to_files = any("{rttm}" in word or "{dir}" in word for word in words)
        if len(outputs := list(folder.rglob("*.rttm")) if to_files else [printed]) != 1:
            raise InputError(f"{audio}: the command wrote {len(outputs)} RTTM files, not one")
        try:
            return read(outputs[0], audio.stem)
        except InputError as error:
            raise InputError(f"{audio}: its output{str(error).removeprefix(str(outputs[0]))}") from None


def _exit_status(arguments: list[str], printed: Path, log: Path, timeout: float | None) -> int:
    with (
        printed.open("wb") as stdout,
        log.open("wb") as stderr,
        subprocess.Popen(
            arguments, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True
        ) as process,
    ):
        try:
            return process.wait(timeout)
        except BaseException:
            # A wrapper script's children would otherwise run on, and slow down the next system.
            if sys.platform != "win32":
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            raise


def pyannote(name: str, pipeline: str, device: str = "cpu") -> System:
    """A pyannote.audio pipeline, by its Hugging Face name or local path."""
    if not importlib.util.find_spec("pyannote") or not importlib.util.find_spec("pyannote.audio"):
        raise UsageError(f"{name}: this needs pyannote.audio: pip install pyannote.audio")

    def load(sample: Recording) -> Run:
        os.environ.update(PYANNOTE_METRICS_ENABLED="0", HF_HUB_DISABLE_TELEMETRY="1")
        if store.offline():
            os.environ["HF_HUB_OFFLINE"] = "1"
        # Another project's code can fail in any way, and the other systems should still get their turn.
        try:
            import torch
            from pyannote.audio import Pipeline

            if (loaded := Pipeline.from_pretrained(pipeline)) is None:
                raise ValueError("it may be gated: accept its terms, and set HF_TOKEN")
            loaded.to(torch.device(device))
        except Exception as error:
            raise ModelError(f"{pipeline}: cannot be loaded: {first_line(error)}") from error

        def diarize(samples: np.ndarray, recording: Recording, speakers: int | None = None) -> Diarization:
            file = {"waveform": torch.from_numpy(samples[None]), "sample_rate": RATE, "uri": recording.name}
            try:
                output = loaded(file, num_speakers=speakers) if speakers else loaded(file)
            except Exception as error:
                raise InputError(f"{recording.audio}: {first_line(error)}") from error
            return replace(as_diarization(output), name=recording.name, duration=len(samples) / RATE)

        _warm_up(lambda block: diarize(block.mean(axis=0), sample), sample)
        # Decoded here, since pyannote's own decoder needs the system's FFmpeg.
        return lambda recording, **hints: diarize(open_audio(str(recording.audio)).mono(), recording, **hints)

    return System(name, f"pyannote.audio {Path(pipeline).name} on {device}", load, hints=("speakers",))


def parse_system(text: str, threads: int | None = None, timeout: float | None = None) -> System:
    """A system from `[NAME=]SPEC`, as `whowhen compare --help` describes."""
    named = None if _is_stored(text) else re.fullmatch(r"([^=:]+)=(.+)", text, re.DOTALL)
    name, spec = named.groups() if named else (None, text)
    kind, colon, rest = spec.partition(":")
    if colon and kind == "command":
        return command(name or Path((rest.split() or [kind])[0]).name, rest, timeout)
    if colon and kind == "pyannote":
        pipeline, _, device = rest.partition(",device=")
        return pyannote(name or kind, pipeline, device or "cpu")
    engines = get_args(Options.model_fields["engine"].annotation)
    if kind in engines or kind.lower().endswith(".toml"):
        changes: dict[str, Any] = {"threads": threads} if threads else {}
        # A comma starts a new setting only before a key, so that `array.use=1,3` stays whole.
        for setting in filter(None, re.split(r",(?=[\w.-]+=)", rest)):
            key, _, value = setting.partition("=")
            changes[key.replace("-", "_")] = value or None
        if kind in engines:
            changes["engine"] = kind
            return engine(name or spec, **changes)
        return engine(name or Path(kind).stem, kind, **changes)
    if not _is_stored(spec):
        raise UsageError(
            f"{spec}: is no file, folder, engine ({', '.join(engines)}), 'command:' or 'pyannote:'"
        )
    return stored(name or _short_name(spec), spec)
