"""Networks from log-mel frames to an embedding, and the margin softmax that trains them."""

import json
import logging
import math
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torch.nn import functional

from whowhen.algorithms.spectra import mfcc
from whowhen.errors import ModelError
from whowhen.models.calibration import Calibration
from whowhen.models.counting import CountingModel
from whowhen.models.model_file import parse_onnx
from whowhen.models.voice_file import METADATA_KEY, VOICE_FILE_VERSION
from whowhen.training.layers import FrameLayer, Residual, ResNetShape, convolution, mean_and_deviation, resnet
from whowhen.training.loop import Task

BANDS = 80
DIMENSIONS = 128
_POOLED, _WIDE_DIMENSIONS = 480, 256
_OVERALL_FLOOR, _BAND_FLOOR = 1e-4, 0.03
_MARGIN, _LARGE_MARGIN, _SCALE = 0.2, 0.25, 30.0
# About what centres have grown to at the end of a training, so that Adam moves them as slowly.
_CENTRE_LENGTH = 3.0


@dataclass(frozen=True)
class Shape:
    stages: tuple[tuple[int, tuple[int, int], int], ...]
    """Two-dimensional stages, as (channels, stride in time and frequency, residual blocks)."""
    width: int
    dilations: tuple[int, ...]
    """One time-delay layer for each."""


ARCHITECTURES = {
    "tdnn": Shape((), 256, (1, 2, 3, 4)),
    "resnet": Shape(((32, (2, 2), 0), (64, (2, 2), 1), (96, (1, 2), 1)), 384, ()),
    "hybrid": Shape(((32, (2, 2), 0), (48, (2, 2), 1)), 256, (1, 2, 3)),
}


class Embedder(nn.Module):
    """(batch, frames, 80) log-mel energies, less their overall mean, to (batch, n) vectors."""

    def head(self) -> tuple[nn.Module, int]:
        """New layers for between the vector and the classes, which only training needs, and their width."""
        return nn.Identity(), DIMENSIONS

    @torch.no_grad()
    def embed(self, features: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(features - features.mean(axis=(1, 2), keepdims=True))).numpy()


def floored_spectra(features: Tensor) -> Tensor:
    """From (batch, frames, 80) log-mel energies to (batch, frames, 80, 2) inputs, whatever the gain.

    The first is each band against its own mean power, which no microphone changes. The second is against the
    mean of all bands, since within one recording the long-term spectrum is evidence too. Under the floors,
    silence, noise gates and a codec's holes all look alike.
    """
    power = (features - features.amax(dim=(1, 2), keepdim=True)).exp()
    power = power / power.mean(dim=(1, 2), keepdim=True) + _OVERALL_FLOOR
    within_band = power / power.mean(dim=1, keepdim=True) + _BAND_FLOOR
    return torch.stack([within_band.log() + 2, power.log() + 3], 3)


class CompactNetwork(Embedder):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        channels, bands = 2, BANDS
        for outputs, stride, blocks in shape.stages:
            layers += [convolution(channels, outputs, 3 if layers else 5, stride), nn.ReLU(inplace=True)]
            layers += [Residual(outputs, outputs) for _ in range(blocks)]
            channels, bands = outputs, math.ceil(bands / stride[1])
        self.maps = nn.Sequential(*layers)
        self.maps.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.entry = FrameLayer(channels * bands, shape.width, 0 if layers else 1)
        self.delays = nn.ModuleList(FrameLayer(shape.width, shape.width, d) for d in shape.dilations)
        self.exit = FrameLayer(shape.width, _POOLED)
        self.vector = nn.Sequential(
            nn.BatchNorm1d(2 * _POOLED),
            nn.Dropout(0.15),
            nn.Linear(2 * _POOLED, _WIDE_DIMENSIONS, bias=False),
            nn.BatchNorm1d(_WIDE_DIMENSIONS, affine=False),
        )

    def head(self) -> tuple[nn.Module, int]:
        return nn.Identity(), _WIDE_DIMENSIONS

    def forward(self, features: Tensor) -> Tensor:
        image = floored_spectra(features)
        frames = self.entry(self.maps(image.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(2))
        if not len(self.maps):
            frames = frames[:, ::2]
        for layer in self.delays:
            frames = frames + layer(frames)
        return self.vector(mean_and_deviation(self.exit(frames)))


class MarginSoftmax(Task):
    """Additive-margin softmax (Wang et al. 2018), with the margin eased in.

    A network that is trained already comes with its classes' `centres`, and finishes with a larger margin.
    """

    def __init__(self, network: Embedder, classes: int, centres: np.ndarray | None = None) -> None:
        super().__init__()
        self.network = network
        self.head, width = network.head()
        self.centres = nn.Parameter(0.02 * torch.randn(classes, width))
        self._margins = (0.0, _MARGIN, _MARGIN)
        if centres is not None:
            self.centres.data = _CENTRE_LENGTH * functional.normalize(torch.from_numpy(centres))
            self._margins = (_MARGIN, _MARGIN, _LARGE_MARGIN)

    def forward(self, done: float, features: Tensor, classes: Tensor) -> Tensor:
        vectors = functional.normalize(self.head(self.network(features)).float())
        cosines = (vectors @ functional.normalize(self.centres).T).float()
        margin = torch.full_like(cosines[:, :1], -np.interp(done, (0, 0.4, 1), self._margins))
        return functional.cross_entropy(_SCALE * cosines.scatter_add(1, classes[:, None], margin), classes)


_CEPSTRA = 30
_RESNETS = {
    "paper": ResNetShape(
        (16, 3, (1, 1)), ((16, (1, 1), 3), (32, (2, 2), 4), (64, (2, 2), 6), (128, (2, 2), 3))
    ),
    "small": ResNetShape((24, 5, (2, 2)), ((48, (2, 2), 1), (96, (2, 2), 1), (160, (1, 2), 1))),
}


def _inputs(features: Tensor, small: bool) -> Tensor:
    """(batch, frames, 80, n). The papers take each band less its mean, which needs far more training."""
    return floored_spectra(features) if small else (features - features.mean(dim=1, keepdim=True))[..., None]


def _vector(pooled: int, dimensions: int) -> nn.Module:
    """A linear layer. The norms are affine once trained, and leave vectors centred for cosine scoring."""
    return nn.Sequential(
        nn.BatchNorm1d(pooled),
        nn.Linear(pooled, dimensions, bias=False),
        nn.BatchNorm1d(dimensions, affine=False),
    )


class XVector(Embedder):
    """Snyder et al. 2018. The small one also drops every second frame after its first layer."""

    cosines: Tensor

    def __init__(self, size: str) -> None:
        super().__init__()
        self.small = size == "small"
        width, last, self.dimensions = (192, 512, DIMENSIONS) if self.small else (512, 1500, 512)
        self.register_buffer("cosines", torch.from_numpy(mfcc(np.eye(BANDS, dtype=np.float32), _CEPSTRA)))
        self.entry = FrameLayer(_CEPSTRA * (1 + self.small), width, 1, reach=2)
        self.frames = nn.Sequential(
            FrameLayer(width, width, 2),
            FrameLayer(width, width, 3),
            FrameLayer(width, width),
            FrameLayer(width, last),
        )
        self.vector = _vector(2 * last, self.dimensions)

    def forward(self, features: Tensor) -> Tensor:
        frames = self.entry((_inputs(features, self.small).transpose(2, 3) @ self.cosines).flatten(2))
        return self.vector(mean_and_deviation(self.frames(frames[:, :: 1 + self.small])))

    def head(self) -> tuple[nn.Module, int]:
        width = self.dimensions
        return nn.Sequential(nn.ReLU(), _vector(width, width)), width


class ResNetVector(Embedder):
    """Cai et al. 2018: each channel's mean and deviation over time and frequency."""

    def __init__(self, size: str) -> None:
        super().__init__()
        self.small = size == "small"
        self.maps = resnet(1 + self.small, _RESNETS[size])
        self.vector = _vector(2 * _RESNETS[size].channels, DIMENSIONS)

    def forward(self, features: Tensor) -> Tensor:
        maps = self.maps(_inputs(features, self.small).permute(0, 3, 1, 2))
        return self.vector(mean_and_deviation(maps.permute(0, 2, 3, 1).flatten(1, 2)))

    def head(self) -> tuple[nn.Module, int]:
        return nn.Dropout(0.1 if self.small else 0.5), DIMENSIONS


PAPER_NETWORKS = {"xvector": XVector, "resnet-vector": ResNetVector}


def exported(
    network: torch.nn.Module, calibration: Calibration, counting: CountingModel | None = None
) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    sizes = {0: torch.export.Dim("batch"), 1: torch.export.Dim.AUTO}
    with warnings.catch_warnings():
        # The exporter warns of its own internals.
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            network,
            (torch.zeros(2, 200, BANDS),),
            input_names=["features"],
            output_names=["vectors"],
            dynamic_shapes=[sizes],
            verbose=False,
        )
    model = program.model_proto  # type: ignore[union-attr]
    # The exporter's notes hold stack traces, with this machine's paths.
    graph = model.graph
    for part in (
        model,
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        del part.metadata_props[:]
    metadata = {"version": VOICE_FILE_VERSION, "calibration": asdict(calibration)}
    if counting:
        metadata["counting"] = counting.as_record()
    model.metadata_props.add(key=METADATA_KEY, value=json.dumps(metadata))
    return model.SerializeToString()


@torch.no_grad()
def restored(path: Path, content: bytes, features: np.ndarray) -> CompactNetwork:
    """The inverse of `exported`, in eval mode. `features` is a batch of examples.

    The exporter folds some batch norms into the layers before them. Their statistics are measured anew.
    """
    model = parse_onnx(path, content)
    stored = {tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in model.graph.initializer}
    nodes = [node for node in model.graph.node if node.op_type in ("Conv", "MatMul", "Gemm")]
    weights = [stored.get(node.input[1], torch.empty(0, 0)) for node in nodes]
    weights = [w.T if node.op_type == "MatMul" else w for node, w in zip(nodes, weights, strict=True)]
    for shape in ARCHITECTURES.values():
        network = CompactNetwork(shape).eval()
        layers = [module for module in network.modules() if isinstance(module, (nn.Conv2d, nn.Linear))]
        if [layer.weight.shape for layer in layers] == [weight.shape for weight in weights]:
            break
    else:
        raise ModelError(f"{path}: is not a voice model of the architectures {', '.join(ARCHITECTURES)}")
    network.load_state_dict(
        network.state_dict() | {k: stored[k] for k in network.state_dict() if k in stored}
    )
    modules = list(network.modules())
    for layer, node, weight in zip(layers, nodes, weights, strict=True):
        layer.weight.copy_(weight)
        if len(node.input) == 3:
            _unfold_norm(network, features, layer, modules[modules.index(layer) + 1], stored[node.input[2]])
    return network


def _unfold_norm(network: Embedder, features: np.ndarray, layer: Any, norm: Any, bias: Tensor) -> None:
    """Set `norm` so that, in training too, it only undoes a scaling of the layer's rows and adds `bias`."""
    # The optimiser's steps suit rows of about unit length, as training leaves them.
    lengths = layer.weight.flatten(1).norm(dim=1)
    layer.weight /= lengths.reshape(-1, *[1] * (layer.weight.dim() - 1))
    outputs: list[Tensor] = []
    with layer.register_forward_hook(lambda *call: outputs.append(call[2].transpose(0, 1).flatten(1))):
        network.embed(features)
    norm.running_var, norm.running_mean = torch.var_mean(outputs[0], dim=1)
    if norm.affine:
        norm.weight.copy_(lengths * (norm.running_var + norm.eps).sqrt())
        norm.bias.copy_(lengths * norm.running_mean + bias)
