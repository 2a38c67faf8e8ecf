"""Fine-tuning the segmenter on labelled parts."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from whowhen.audio import RATE
from whowhen.files import write_atomically
from whowhen.models.segmentation import WINDOW
from whowhen.training.adapt.chunks import Chunk, Chunks, stacked
from whowhen.training.adapt.loss import powerset_loss
from whowhen.training.adapt.network import SegmentationNetwork
from whowhen.training.adapt.parts import Part, by_corpus, fingerprint, seconds_in
from whowhen.training.adapt.remix import Remixer
from whowhen.training.adapt.settings import AdaptSettings
from whowhen.training.loop import Schedule, Task, Validation, fit

CHECKS = 10
_EPOCHS, _LEAST_SECONDS = 2, 3 * 3600
_RATE, _STEPS_AT_FULL_RATE = 1e-3, 300
_BLENDS = (0.15, 0.5, 1.0)
_REMIX_UNDER_SECONDS, _REMIX_SHARE = 3600, 0.5
_VALIDATION_WINDOWS, _VALIDATION_BATCH, _VALIDATION_BLEND = 60, 10, 0.5


class FineTuned(NamedTuple):
    model: bytes
    """An ONNX file."""
    losses: list[tuple[int, float]]
    """On development data, by step, from before the first."""
    changed: bool
    """False if no step did better than the start, whose weights were kept."""


class Segmenting(Task):
    def __init__(self, start: Path, frozen: int) -> None:
        super().__init__()
        self.network = SegmentationNetwork(start)
        self.network.freeze(frozen)

    def forward(self, done: float, sound: torch.Tensor, *targets: torch.Tensor) -> torch.Tensor:
        return powerset_loss(self.network(sound), *targets)


class Examples:
    """Each corpus gives as many as any other, so that a large synthetic one drowns no real one."""

    def __init__(self, parts: Sequence[Part], settings: AdaptSettings) -> None:
        length, self._batch = round(settings.chunk * RATE), settings.batch
        self._sources = []
        for own in by_corpus(parts).values():
            small = seconds_in(own) < _REMIX_UNDER_SECONDS
            share = _REMIX_SHARE * small if settings.remix is None else settings.remix
            self._sources.append((Chunks(own, length), Remixer(own if share else (), length), share))

    def __call__(self, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        return stacked([self._one(random) for _ in range(self._batch)])

    def _one(self, random: np.random.Generator) -> Chunk:
        chunks, remixer, share = self._sources[random.integers(len(self._sources))]
        return (remixer.draw(random) if random.random() < share else None) or chunks.draw(random)


def fine_tune(
    start: Path,
    train: Sequence[Part],
    development: Sequence[Part],
    settings: AdaptSettings,
    folder: Path,
    threads: int,
    progress: Callable[[float, str], object] = lambda share, caption: None,
    on_check: Callable[[int, Callable[[], bytes]], object] = lambda number, model: None,
) -> FineTuned:
    """Train from the model in `start`, or go on from the checkpoint in `folder`.

    With patience, the result is the check with the lowest development loss. `on_check` may export any.
    """
    schedule, batches = _schedule(seconds_in(train), settings), _validation_batches(development)
    original = SegmentationNetwork(start)
    losses: list[tuple[int, float]] = []

    def development_loss(task: Segmenting) -> float:
        on_check(len(losses), task.network.exported)
        network = task.network.blended(original, settings.blend or _VALIDATION_BLEND)
        tensors = ([torch.from_numpy(own).to(network.filters.device) for own in batch] for batch in batches)
        each = [powerset_loss(network(sound), *targets).item() for sound, *targets in tensors]
        return float(np.average(each, weights=[len(batch[0]) for batch in batches]))

    def on_step(step: int, loss: float) -> None:
        caption = f"step {step} of {schedule.steps}, loss {loss:.3f}, development loss {losses[-1][1]:.3f}"
        progress(step / schedule.steps, caption)

    task = fit(
        lambda: Segmenting(start, settings.frozen),
        Examples(train, settings),
        schedule,
        folder,
        settings.model_dump() | {"data": fingerprint(train, development)},
        threads,
        on_step,
        Validation(
            development_loss,
            every=schedule.steps // CHECKS,
            patience=settings.patience or None,
            keep_best=bool(settings.patience),
            on_result=lambda step, loss: losses.append((step, loss)),
        ),
    )
    improved = min(losses, key=lambda own: own[1])[0] > 0
    return FineTuned(task.network.exported(), losses, improved or not settings.patience)


def write_blends(start: Path, trained: Path, settings: AdaptSettings) -> dict[float, Path]:
    """Files beside `trained`, by how far their weights have gone from the start, the nearest first."""
    original, network = SegmentationNetwork(start), SegmentationNetwork(trained)
    shares = [settings.blend] if settings.blend else _BLENDS
    paths = {share: trained.with_name(f"{trained.stem}-blend-{share:g}.onnx") for share in shares}
    for share, path in paths.items():
        write_atomically(path, network.blended(original, share).exported())
    return paths


def _schedule(seconds: float, settings: AdaptSettings) -> Schedule:
    heard = settings.epochs * seconds if settings.epochs else max(_EPOCHS * seconds, _LEAST_SECONDS)
    steps = CHECKS * math.ceil(heard / (settings.chunk * settings.batch * CHECKS))
    # Weights wander with the square root of the steps, and a blend needs them near the original.
    rate = settings.learning_rate or _RATE * math.sqrt(min(_STEPS_AT_FULL_RATE / steps, 1))
    return Schedule(steps, settings.seed, rate, 0, "adam", settings.decay, clip=settings.clip or None)


def _validation_batches(parts: Sequence[Part]) -> list[tuple[np.ndarray, ...]]:
    """In the engine's windows, whatever the length of the examples."""
    corpora = by_corpus(parts).values()
    most = math.ceil(_VALIDATION_WINDOWS / len(corpora))
    chunks = [chunk for own in corpora for chunk in Chunks(own, WINDOW).consecutive(most)]
    return [stacked(chunks[at : at + _VALIDATION_BATCH]) for at in range(0, len(chunks), _VALIDATION_BATCH)]
