"""Training the ResNet-LSTM to detect speech (VAD) or overlap, afresh or from an earlier file."""

from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np

from whowhen.corpus import CorpusLike
from whowhen.errors import InputError, require_extra
from whowhen.models.model_file import StageFile
from whowhen.training.data.augmentation import whole_sounds
from whowhen.training.data.conversations import load_conversations
from whowhen.training.detector.examples import CHUNK_SAMPLES, DetectorExamples, LabelledAudio
from whowhen.training.run import PathLike, Run, Settings

_STEPS, _TUNING_STEPS = {"small": 900, "paper": 20_000}, {"small": 200, "paper": 2000}
_BATCH, _CHECKS = 32, 6
_LEAST_FRAMES = 200
"""Of each answer, or there is nothing to learn."""


class TrainedDetector(NamedTuple):
    recordings: int
    hours: float
    held_out: int
    accuracy: float
    """In percent of the held-out frames, as are the next two."""
    accuracy_before: float
    """Of the file that it started from or, without one, of always giving the commoner answer."""
    recall: float

    def __str__(self) -> str:
        return (
            f"trained on {self.recordings} recordings ({self.hours:.1f} h); accuracy {self.accuracy:.1f}% "
            f"(from {self.accuracy_before:.1f}%) and recall {self.recall:.1f}% on {self.held_out} others"
        )


def train_speech(
    corpus: CorpusLike,
    model: PathLike,
    *,
    start: PathLike | None = None,
    steps: int | None = None,
    **settings: Unpack[Settings],
) -> TrainedDetector:
    """Train a speech detector, or adapt the one in `start` to this corpus, and write an ONNX file."""
    return _train("speech", 1, corpus, Run(model, settings, steps, ".onnx"), start, steps)


def train_overlap(
    corpus: CorpusLike,
    model: PathLike,
    *,
    start: PathLike | None = None,
    steps: int | None = None,
    **settings: Unpack[Settings],
) -> TrainedDetector:
    """Train an overlap detector, or adapt the one in `start` to this corpus, and write an ONNX file."""
    return _train("overlap", 2, corpus, Run(model, settings, steps, ".onnx"), start, steps)


def _train(
    kind: str, talkers: int, corpus: CorpusLike, run: Run, start: PathLike | None, steps: int | None
) -> TrainedDetector:
    require_extra("train", "torch", "lightning")
    from whowhen.training.detector.network import DetectorNetwork
    from whowhen.training.layers import load_weights
    from whowhen.training.loop import Schedule, Validation, fit

    earlier = StageFile(Path(start), kind) if start else None

    def new_network() -> DetectorNetwork:
        if earlier is None:
            return DetectorNetwork(run.size)
        with earlier.checked():
            graph = earlier.graph()
            load_weights(network := DetectorNetwork(earlier.notes["size"]), graph)
        return network

    initial = new_network().eval()
    steps = steps or (_TUNING_STEPS if earlier else _STEPS)[initial.size]
    with run.working():
        conversations = load_conversations(corpus, run)
        train_set, held_out_set = (
            LabelledAudio(part, run.cache, run.reporter("decoding")) for part in conversations
        )
        labels = np.concatenate(train_set.talkers) >= talkers
        for answer, count in ((f"with {kind}", labels.sum()), (f"without {kind}", (~labels).sum())):
            if count < _LEAST_FRAMES:
                raise InputError(
                    f"{conversations.trained.source}: training needs {_LEAST_FRAMES / 100:.0f} s {answer}, "
                    f"and its labels have {count / 100:.1f} s"
                )
        features, counts = held_out_set.in_order()
        truth = counts >= talkers

        def loss(network: DetectorNetwork) -> float:
            return float(np.logaddexp(0, np.where(truth, -1, 1) * network.frame_log_odds(features)).mean())

        acoustics = run.acoustics(CHUNK_SAMPLES, bank=400)
        network = fit(
            new_network,
            DetectorExamples(train_set, talkers, _BATCH, acoustics, whole_sounds(run.noises, run.seed)),
            Schedule(steps, run.seed, learning_rate=1e-3 if earlier else 4e-3, weight_decay=0.05, clip=1.0),
            run.work,
            run.recipe(kind=kind, corpus=conversations.checksum, start=earlier and earlier.identity.sha256),
            run.workers,
            run.step_reporter(steps),
            Validation(loss, -(-steps // _CHECKS), on_result=run.report_check),
        )
        detected = network.frame_log_odds(features) > 0
        before = initial.frame_log_odds(features) > 0 if earlier else truth.mean() > 0.5
    scores = np.mean(detected == truth), np.mean(before == truth), detected[truth].sum() / max(truth.sum(), 1)
    sizes = len(conversations.trained), conversations.hours, len(conversations.held_out)
    run.finish(network.exported(kind))
    return TrainedDetector(*sizes, *(100 * float(score) for score in scores))
