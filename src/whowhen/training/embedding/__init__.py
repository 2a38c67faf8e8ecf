"""Training a voice model on a corpus of voices."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np

from whowhen.audio import RATE
from whowhen.errors import UsageError, require_extra
from whowhen.models import store
from whowhen.models.calibration import Calibration
from whowhen.models.model_file import read_model
from whowhen.training.embedding.calibration import calibrate, fit_counting
from whowhen.training.run import PathLike, Run, Settings

STEPS = 18_000
_BATCH = 96
# A trained network has learnt to ignore rooms and noise, and gains more from clearer speech.
_LATER_HARSHNESS, _LATER_RATE = 0.65, 2.5e-3


class Trained(NamedTuple):
    speakers: int
    hours: float
    held_out: int
    equal_error_rate: float
    """In percent, for 2 s pieces of the held-out speakers."""
    calibration: Calibration

    def __str__(self) -> str:
        return (
            f"trained on {self.speakers} speakers ({self.hours:.1f} h); "
            f"equal error rate {self.equal_error_rate:.1f}% on {self.held_out} others; "
            f"threshold {self.calibration.threshold:.2f}"
        )


def train_voice(
    voices: PathLike,
    model: PathLike,
    *,
    architecture: str = "hybrid",
    start: PathLike | None = None,
    steps: int = STEPS,
    **settings: Unpack[Settings],
) -> Trained:
    """Train a voice network, and write an ONNX file. The same call resumes after an interruption.

    `start` is `compact`, or a file from an earlier training, to go on from. It brings its own architecture.
    """
    require_extra("train", "torch", "lightning", "onnxscript")
    from whowhen.training.embedding.examples import SpeakerExamples
    from whowhen.training.embedding.networks import (
        ARCHITECTURES,
        PAPER_NETWORKS,
        CompactNetwork,
        Embedder,
        MarginSoftmax,
        exported,
        restored,
    )
    from whowhen.training.loop import Schedule, fit

    run = Run(model, settings, steps)
    networks: dict[str, Callable[[], Embedder]] = {
        name: partial(CompactNetwork, shape) for name, shape in ARCHITECTURES.items()
    }
    networks |= {name: partial(network, run.size) for name, network in PAPER_NETWORKS.items()}
    if architecture not in networks:
        raise UsageError(f"no architecture is called {architecture!r}; there are {', '.join(networks)}")
    if run.size == "paper" and architecture not in PAPER_NETWORKS:
        raise UsageError(f"only {' and '.join(PAPER_NETWORKS)} have a paper size")
    path = store.COMPACT if start == "compact" else Path(start or "")
    earlier = read_model(path) if start else None
    with run.working():
        # A pause shows only the room and its noise, which the network must not take for the speaker.
        speakers = run.speakers(voices, pauses=False)
        acoustics = run.acoustics(RATE * (4 if run.size == "paper" else 2))
        harshness = _LATER_HARSHNESS if earlier else 1
        examples = SpeakerExamples(speakers.store, speakers.trained, _BATCH, acoustics, harshness)
        recipe = run.recipe(architecture=architecture, voices=speakers.store.checksum)
        if earlier:
            recipe["start"] = hashlib.sha256(earlier).hexdigest()

        def new_task() -> MarginSoftmax:
            if earlier is None:
                return MarginSoftmax(networks[architecture](), examples.classes)
            network = restored(path, earlier, examples(np.random.default_rng(run.seed))[0])
            run.progress(0, "embedding the speakers")
            [centres] = run.kept(recipe, lambda: [examples.centres(network.embed, run.seed)])
            return MarginSoftmax(network.train(), examples.classes, centres)

        schedule = Schedule(steps, run.seed, _LATER_RATE) if earlier else Schedule(steps, run.seed)
        task = fit(new_task, examples, schedule, run.work, recipe, run.workers, run.step_reporter(steps))
        calibration, error_rate = calibrate(task.network.embed, examples.pairs(speakers.held_out, run.seed))
        content = exported(task.network, calibration)
        counting = fit_counting(content, calibration.threshold, speakers, run)
    run.finish(exported(task.network, calibration, counting) if counting else content)
    return Trained(len(speakers.trained), speakers.hours, len(speakers.held_out), error_rate, calibration)
