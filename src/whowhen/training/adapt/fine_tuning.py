"""Fine-tuning segmentation-3.0 in torch: the network, its schedule, and blends of its weights."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from onnx import numpy_helper
from torch import nn
from torch.nn import functional

from whowhen.audio import RATE
from whowhen.errors import ModelError
from whowhen.files import write_atomically
from whowhen.models.model_file import parse_onnx, read_model
from whowhen.models.segmentation import WINDOW
from whowhen.models.segmentation_graph import FILTERS, without_top_band
from whowhen.training.adapt.examples import Chunks, Examples, is_treated_as_mixed, stacked
from whowhen.training.adapt.holding import HeldExamples
from whowhen.training.adapt.losses import ENGINE_LAG, holding_loss, mixed_loss, powerset_loss
from whowhen.training.adapt.parts import Part, by_corpus, fingerprint, seconds_in
from whowhen.training.adapt.settings import AdaptSettings
from whowhen.training.loop import MakeBatch, Schedule, Task, Validation, fit

CHECKS, _PATIENCE = 10, 3
_EPOCHS, _LEAST_SECONDS = 2, 3 * 3600
# Beyond this, mixed conversations mostly repeat their clips.
_MOST_MIXED_SECONDS = 3 * 3600
_RATE, _STEPS_AT_FULL_RATE = 1e-3, 300
_BLENDS = (0.15, 0.5, 1.0)
_VALIDATION_WINDOWS, _VALIDATION_BATCH, _VALIDATION_BLEND = 60, 10, 0.5
_LAYERS, _UNITS, _STRIDE, _POOL = 4, 128, 10, 3
# ONNX orders an LSTM's gates input, output, forget, cell; torch has input, forget, cell, output.
_TORCH_GATES = [0, 2, 3, 1]


class FineTuned(NamedTuple):
    model: bytes
    """An ONNX file."""
    losses: list[tuple[int, float]]
    """On development data, by step, from before the first."""
    changed: bool
    """False if no step did better than the start, whose weights were kept."""


class SegmentationTask(Task):
    def __init__(self, start: Path, settings: AdaptSettings, any_mixed: bool) -> None:
        super().__init__()
        self.network, self.original = SegmentationNetwork(start), SegmentationNetwork(start)
        self.network.freeze(settings.frozen)
        self.original.requires_grad_(False)
        # Held audio must not undo the lead that mixed conversations teach.
        self._hold_weight, self._lead = settings.hold_weight, ENGINE_LAG if any_mixed else 0

    def forward(
        self,
        done: float,
        sound: torch.Tensor,
        activity: torch.Tensor,
        counted: torch.Tensor,
        mixed: torch.Tensor,
        held: torch.Tensor,
    ) -> torch.Tensor:
        """`mixed` tells for each chunk of `sound` whether a mixer made it. `held` has no labels."""
        if not len(held) and not mixed.any():
            return powerset_loss(self.network(sound), activity, counted)
        bands, count = self.network.filtered(torch.cat([sound, held])), len(sound)
        scores, original = self.network.classified(bands), self.original.classified(bands)
        loss = _labelled_loss(scores[:count], original[:count], sound, activity, counted, mixed)
        if len(held):
            loss = loss + self._hold_weight * holding_loss(scores[count:], original[count:], self._lead)
        return loss


def _labelled_loss(
    scores: torch.Tensor,
    original: torch.Tensor,
    sound: torch.Tensor,
    activity: torch.Tensor,
    counted: torch.Tensor,
    mixed: torch.Tensor,
) -> torch.Tensor:
    loss = powerset_loss(scores[~mixed], activity[~mixed], counted[~mixed]) * (~mixed).sum()
    if mixed.any():
        chosen = (values[mixed] for values in (scores, original, sound, activity, counted))
        loss = loss + mixed_loss(*chosen) * mixed.sum()
    return loss / len(mixed)


def fine_tune(
    start: Path,
    train: Sequence[Part],
    development: Sequence[Part],
    settings: AdaptSettings,
    folder: Path,
    threads: int,
    progress: Callable[[float, str], object] = lambda share, caption: None,
    held: Sequence[Part] = (),
) -> FineTuned:
    """Train from the model in `start`, or go on from the checkpoint in `folder`.

    With patience, the result is the check with the lowest development loss.
    `held` is unlabelled audio, on which the outputs are to stay as they are.
    """
    schedule, batches = _schedule(train, settings), _validation_batches(development, settings)
    patience = settings.patience
    if patience is None:
        # A few development voices give a noisy loss, which would stop it before the learning rate has fallen.
        patience = 0 if all(part.mixed for part in train) else _PATIENCE
    losses: list[tuple[int, float]] = []
    original_scores: list[torch.Tensor] = []

    def development_loss(task: SegmentationTask) -> float:
        network, each = task.network.blended(task.original, settings.blend or _VALIDATION_BLEND), []
        for index, batch in enumerate(batches):
            sound, *targets = (torch.from_numpy(array).to(network.filters.device) for array in batch)
            if index == len(original_scores):
                original_scores.append(task.original(sound))
            each.append(_labelled_loss(network(sound), original_scores[index], sound, *targets).item())
        return float(np.average(each, weights=[len(batch[0]) for batch in batches]))

    def on_step(step: int, loss: float) -> None:
        caption = f"step {step} of {schedule.steps}, loss {loss:.3f}, development loss {losses[-1][1]:.3f}"
        progress(step / schedule.steps, caption)

    task = fit(
        lambda: SegmentationTask(start, settings, any(is_treated_as_mixed(part, settings) for part in train)),
        _batch_maker(train, held, settings),
        schedule,
        folder,
        settings.model_dump() | {"data": fingerprint(train, development, held)},
        threads,
        on_step,
        Validation(
            development_loss,
            every=schedule.steps // CHECKS,
            patience=patience or None,
            keep_best=bool(patience),
            on_result=lambda step, loss: losses.append((step, loss)),
        ),
    )
    improved = min(loss for _, loss in losses) < losses[0][1]
    return FineTuned(task.network.exported(), losses, improved or not patience)


def write_blends(start: Path, trained: Path, settings: AdaptSettings) -> dict[float, Path]:
    """Files beside `trained`, by how far their weights have gone from the start, the nearest first."""
    original, network = SegmentationNetwork(start), SegmentationNetwork(trained)
    shares = [settings.blend] if settings.blend else _BLENDS
    paths = {share: trained.with_name(f"{trained.stem}-blend-{share:g}.onnx") for share in shares}
    for share, path in paths.items():
        write_atomically(path, network.blended(original, share).exported())
    return paths


def _batch_maker(train: Sequence[Part], held: Sequence[Part], settings: AdaptSettings) -> MakeBatch:
    """A batch has labelled examples and, if there is any audio to hold to, half as many of that."""
    examples, length = Examples(train, settings), round(settings.chunk * RATE)
    mixed = [part for part in train if is_treated_as_mixed(part, settings)]
    count = math.ceil(settings.batch / 2) if settings.hold_weight and (held or mixed) else 0
    held_examples = HeldExamples(held, mixed, length, settings.seed)

    def batch(random: np.random.Generator) -> tuple[np.ndarray, ...]:
        labelled, sounds = examples(random), [held_examples.draw(random) for _ in range(count)]
        return *labelled, np.array(sounds, np.float32).reshape(count, length)

    return batch


def _schedule(train: Sequence[Part], settings: AdaptSettings) -> Schedule:
    seconds, mixed = seconds_in(train), seconds_in(part for part in train if part.mixed)
    if settings.epochs:
        total = settings.epochs * seconds
    else:
        total = max(_EPOCHS * (seconds - mixed + min(mixed, _MOST_MIXED_SECONDS)), _LEAST_SECONDS)
    steps = CHECKS * math.ceil(total / (settings.chunk * settings.batch * CHECKS))
    # Weights wander with the square root of the steps, and a blend needs them near the original.
    rate = settings.learning_rate or _RATE * math.sqrt(min(_STEPS_AT_FULL_RATE / steps, 1))
    return Schedule(steps, settings.seed, rate, 0, "adam", settings.decay, clip=settings.clip or None)


def _validation_batches(parts: Sequence[Part], settings: AdaptSettings) -> list[tuple[np.ndarray, ...]]:
    """In the engine's windows, whatever the length of the examples."""
    corpora = by_corpus(parts).values()
    most = math.ceil(_VALIDATION_WINDOWS / len(corpora))
    rows = [
        (*chunk, is_treated_as_mixed(corpus[0], settings))
        for corpus in corpora
        for chunk in Chunks(corpus, WINDOW).consecutive(most)
    ]
    return [stacked(rows[at : at + _VALIDATION_BATCH]) for at in range(0, len(rows), _VALIDATION_BATCH)]


class SegmentationNetwork(nn.Module):
    """(batch, samples) to (batch, frames, 7) log-probabilities. The sinc layer is never trained."""

    filters: torch.Tensor
    offsets: torch.Tensor
    norms: Any
    convolutions: Any
    linear: Any

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.InstanceNorm1d(size, affine=True) for size in (80, 60, 60))
        self.norms[0].requires_grad_(False)
        self.convolutions = nn.ModuleList(nn.Conv1d(size, 60, 5) for size in (80, 60))
        inputs = [60] + [2 * _UNITS] * (_LAYERS - 1)
        self.recurrent = nn.ModuleList(nn.LSTM(size, _UNITS, bidirectional=True) for size in inputs)
        self.linear = nn.ModuleList(nn.Linear(*sizes) for sizes in ((256, 128), (128, 128), (128, 7)))
        self._onnx = parse_onnx(path, read_model(path))
        try:
            self._read(
                {tensor.name: numpy_helper.to_array(tensor) for tensor in self._onnx.graph.initializer}
            )
        except (KeyError, ValueError, RuntimeError):
            raise ModelError(f"{path}: is not segmentation-3.0, nor a model adapted from it") from None

    def freeze(self, layers: int) -> None:
        """Leave this many layers as they are. The convolutions count as the first."""
        for module in [nn.ModuleList([self.norms, self.convolutions]), *self.recurrent][:layers]:
            module.requires_grad_(False)

    def blended(self, original: "SegmentationNetwork", share: float) -> "SegmentationNetwork":
        """A copy that is only a share of the way from the original: much of the gain, and less forgotten.

        Wortsman et al., "Robust fine-tuning of zero-shot models", 2022.
        """
        network = copy.deepcopy(self)
        for weight, old in zip(network.parameters(), original.parameters(), strict=True):
            weight.data.lerp_(old.data.to(weight.device), 1 - share)
        return network

    def forward(self, sound: torch.Tensor) -> torch.Tensor:
        return self.classified(self.filtered(sound))

    def filtered(self, sound: torch.Tensor) -> torch.Tensor:
        """The sinc layer's (batch, 80, 1, steps) magnitudes, which are the same for every adapted network."""
        sound = functional.layer_norm(sound, sound.shape[1:])
        # As in the engine: ten channels at stride 1 are much faster than one at stride 10.
        phases = functional.pad(sound, (0, _STRIDE - 1))
        phases = phases[:, : phases.shape[1] // _STRIDE * _STRIDE].unflatten(1, (-1, _STRIDE))
        bands = _convolved(phases.transpose(1, 2)[:, :, None], self.filters, self.offsets).abs()
        return functional.max_pool2d(bands, (1, _POOL))

    def classified(self, hidden: torch.Tensor) -> torch.Tensor:
        for norm, convolution in zip(self.norms, (*self.convolutions, None), strict=True):
            hidden = functional.leaky_relu(
                functional.group_norm(hidden, hidden.shape[1], norm.weight, norm.bias)
            )
            if convolution is not None:
                hidden = _convolved(hidden, convolution.weight, convolution.bias)
                hidden = functional.max_pool2d(hidden, (1, _POOL))
        hidden = hidden[:, :, 0].permute(2, 0, 1)
        for layer in self.recurrent:
            hidden = layer(hidden)[0]
        for layer in self.linear[:-1]:
            hidden = functional.leaky_relu(layer(hidden))
        return self.linear[-1](hidden).transpose(0, 1).float().log_softmax(dim=2)

    def exported(self) -> bytes:
        """The file that this was read from, with the present weights, so the engine speeds it up alike."""
        tensors = {tensor.name: tensor for tensor in self._onnx.graph.initializer}
        filters = numpy_helper.to_array(tensors[FILTERS])
        arrays = {FILTERS: without_top_band(filters)}
        for name, parts, order in self._layout():
            joined = np.concatenate([part.detach().cpu().numpy() for part in parts])
            arrays[name] = joined.T if order is None else _by_gate(joined, len(parts), np.argsort(order))
        for name, array in arrays.items():
            tensors[name].CopyFrom(numpy_helper.from_array(array.reshape(tensors[name].dims), name))
        return self._onnx.SerializeToString()

    def _read(self, arrays: dict[str, np.ndarray]) -> None:
        filters = without_top_band(arrays[FILTERS])[:, 0]
        kernel = np.pad(filters, ((0, 0), (0, _STRIDE - 1))).reshape(len(filters), -1, _STRIDE).swapaxes(1, 2)
        scale, shift = arrays["sincnet.wav_norm1d.weight"], arrays["sincnet.wav_norm1d.bias"]
        self.register_buffer("filters", torch.tensor(scale * kernel), persistent=False)
        self.register_buffer("offsets", torch.tensor(shift * filters.sum(axis=1)), persistent=False)
        for name, parts, order in self._layout():
            array = arrays[name].T if order is None else _by_gate(arrays[name], len(parts), order)
            for part, values in zip(parts, array.reshape(len(parts), *parts[0].shape), strict=True):
                part.data.copy_(torch.tensor(values))

    def _layout(self) -> Iterator[tuple[str, list[torch.Tensor], list[int] | None]]:
        """Each ONNX tensor's name, the weights in it, and their order of gates or, if transposed, None."""
        nodes = self._onnx.graph.node
        for prefix, modules, first in (("norm1d", self.norms, 0), ("conv1d", self.convolutions, 1)):
            for index, module in enumerate(modules, first):
                yield f"sincnet.{prefix}.{index}.weight", [module.weight], [0]
                yield f"sincnet.{prefix}.{index}.bias", [module.bias], [0]
        for node, layer in zip((n for n in nodes if n.op_type == "LSTM"), self.recurrent, strict=True):
            kinds = (["weight_ih"], ["weight_hh"], ["bias_ih", "bias_hh"])
            for name, group in zip(node.input[1:4], kinds, strict=True):
                parts = [getattr(layer, f"{kind}_l0{way}") for way in ("", "_reverse") for kind in group]
                yield name, parts, _TORCH_GATES
        products = (node for node in nodes if node.op_type == "MatMul")
        for node, name, layer in zip(
            products, ("linear.0", "linear.1", "classifier"), self.linear, strict=True
        ):
            yield node.input[1], [layer.weight], None
            yield f"{name}.bias", [layer.bias], [0]


def _by_gate(array: np.ndarray, parts: int, order: np.ndarray | list[int]) -> np.ndarray:
    return array.reshape(parts, len(order), -1)[:, order]


def _convolved(hidden: torch.Tensor, kernel: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """Only in two dimensions does torch keep the channels last, as its fastest kernels need."""
    return functional.conv2d(hidden.contiguous(memory_format=torch.channels_last), kernel[:, :, None], bias)
