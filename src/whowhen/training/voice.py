"""Training a voice model on a folder of voices."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whowhen.errors import InputError, UsageError, require_extra
from whowhen.files import write_atomically
from whowhen.models.calibration import Calibration
from whowhen.options import Options
from whowhen.synthesis.voices import find_voices
from whowhen.threads import one_blas_thread
from whowhen.training.speech_store import SpeechStore
from whowhen.training.voice_calibration import calibrate

STEPS = 6000
FEWEST_SPEAKERS = 12
_BATCH = 96
_SHORTEST_SECONDS = 1.0
_HELD_OUT_SHARE, _HELD_OUT_RANGE, _HELD_OUT_SECONDS = 0.03, (4, 200), 4.0


class Trained(NamedTuple):
    speakers: int
    hours: float
    held_out: int
    equal_error_rate: float
    """In percent, for 2 s pieces of the held-out speakers."""
    calibration: Calibration


def train_voice(
    voices: str | os.PathLike[str],
    model: str | os.PathLike[str],
    *,
    architecture: str = "hybrid",
    steps: int = STEPS,
    seed: int = 0,
    threads: int | None = None,
    force: bool = False,
    progress: Callable[[float, str], object] = lambda share, caption: None,
) -> Trained:
    """Train on a folder with a subfolder of clips for each speaker, and write an ONNX file.

    Work is kept in a folder beside `model` until it is done, so the same call resumes after an interruption.
    """
    require_extra("train", "torch", "lightning", "onnxscript")
    from whowhen.training.loop import Schedule, fit
    from whowhen.training.voice_examples import VoiceExamples
    from whowhen.training.voice_export import exported
    from whowhen.training.voice_network import ARCHITECTURES, MarginSoftmax, VoiceNetwork

    folder, model = Path(voices), Path(model)
    if architecture not in ARCHITECTURES:
        raise UsageError(f"no architecture is called {architecture!r}; there are {', '.join(ARCHITECTURES)}")
    if steps < 1 or seed < 0:
        raise UsageError("steps must be at least 1, and the seed at least 0")
    if model.is_dir() or (model.exists() and not force):
        raise UsageError(f"{model}: exists; name a new file, or replace a model with --force")
    workers = Options().changed({"threads": threads}).workers
    found = find_voices(folder)
    if len(found) < FEWEST_SPEAKERS:
        raise _too_few(folder, len(found))

    work = model.with_name(f"{model.name}.training")
    store = SpeechStore(found, work, lambda share: progress(share, "decoding"))
    if (able := int((store.seconds >= _HELD_OUT_SECONDS).sum())) < FEWEST_SPEAKERS:
        store.remove()
        raise _too_few(folder, able)
    speakers, held_out = split_speakers(store.seconds, seed)
    examples = VoiceExamples(store, speakers, _BATCH, seed)
    with one_blas_thread():
        task = fit(
            lambda: MarginSoftmax(VoiceNetwork(ARCHITECTURES[architecture]), examples.classes),
            examples,
            Schedule(steps, seed),
            work,
            {"architecture": architecture, "voices": store.checksum},
            workers,
            lambda step, loss: progress(step / steps, f"step {step} of {steps}, loss {loss:.2f}"),
        )
        calibration, error_rate = calibrate(task.network.embed, examples.pairs(held_out, seed))
    write_atomically(model, exported(task.network, calibration))
    shutil.rmtree(work)
    hours = float(store.seconds[speakers].sum() / 3600)
    return Trained(len(speakers), hours, len(held_out), error_rate, calibration)


def split_speakers(seconds: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The speakers to train on, and those kept back to calibrate with."""
    count = int(np.clip(_HELD_OUT_SHARE * len(seconds), *_HELD_OUT_RANGE))
    able = np.random.default_rng(seed).permutation(np.flatnonzero(seconds >= _HELD_OUT_SECONDS))
    held_out = np.sort(able[:count])
    return np.setdiff1d(np.flatnonzero(seconds >= _SHORTEST_SECONDS), held_out), held_out


def _too_few(folder: Path, count: int) -> InputError:
    return InputError(
        f"{folder}: training needs {FEWEST_SPEAKERS} speakers with {_HELD_OUT_SECONDS:.0f} s of speech each, "
        f"and finds {count}; give each speaker a subfolder of clips"
    )
