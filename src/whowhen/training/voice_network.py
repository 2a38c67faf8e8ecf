"""Networks from log-mel frames to a voice vector, and the margin softmax that trains them."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from whowhen.training.loop import Task

BANDS = 80
DIMENSIONS = 128
_MARGIN, _SCALE = 0.2, 30.0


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


def _convolution(inputs: int, outputs: int, size: int = 3, stride: tuple[int, int] = (1, 1)) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = _convolution(channels, channels), _convolution(channels, channels)

    def forward(self, maps: Tensor) -> Tensor:
        return (self.second(self.first(maps).relu_()) + maps).relu_()


class _FrameLayer(nn.Module):
    """A linear layer over each frame and, given a dilation, the frames that far to either side.

    On a CPU this trains several times as fast as the same arithmetic in a one-dimensional convolution.
    """

    def __init__(self, inputs: int, outputs: int, dilation: int = 0) -> None:
        super().__init__()
        self.dilation = dilation
        self.linear = nn.Linear(inputs * (3 if dilation else 1), outputs, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, frames: Tensor) -> Tensor:
        if reach := self.dilation:
            padded = functional.pad(frames, (0, 0, reach, reach))
            frames = torch.cat([padded[:, : -2 * reach], frames, padded[:, 2 * reach :]], dim=2)
        return self.norm(self.linear(frames)[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)[:, 0].relu()


class VoiceNetwork(nn.Module):
    """(batch, frames, 80) to (batch, DIMENSIONS)."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        channels, bands = 2, BANDS
        for outputs, stride, blocks in shape.stages:
            layers += [_convolution(channels, outputs, 3 if layers else 5, stride), nn.ReLU(inplace=True)]
            layers += [_Residual(outputs) for _ in range(blocks)]
            channels, bands = outputs, math.ceil(bands / stride[1])
        self.maps = nn.Sequential(*layers)
        self.maps.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.entry = _FrameLayer(channels * bands, shape.width, 0 if layers else 1)
        self.delays = nn.ModuleList(_FrameLayer(shape.width, shape.width, d) for d in shape.dilations)
        self.exit = _FrameLayer(shape.width, 512)
        self.vector = nn.Sequential(
            nn.BatchNorm1d(1024),
            nn.Linear(1024, DIMENSIONS, bias=False),
            nn.BatchNorm1d(DIMENSIONS, affine=False),
        )

    def forward(self, features: Tensor) -> Tensor:
        centred = features - features.mean(dim=1, keepdim=True)
        # Within one recording the microphone is no distraction, so the lasting spectrum is evidence too.
        image = torch.stack([centred, features], 3)
        frames = self.entry(self.maps(image.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(2))
        if not len(self.maps):
            frames = frames[:, ::2]
        for layer in self.delays:
            frames = frames + layer(frames)
        frames = self.exit(frames).float()
        mean = frames.mean(dim=1, keepdim=True)
        deviation = ((frames - mean).square().mean(dim=1) + 1e-4).sqrt()
        return self.vector(torch.cat([mean[:, 0], deviation], dim=1))

    @torch.no_grad()
    def embed(self, features: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(features - features.mean(axis=(1, 2), keepdims=True))).numpy()


class MarginSoftmax(Task):
    """Additive-margin softmax (Wang et al. 2018), with the margin eased in."""

    def __init__(self, network: nn.Module, classes: int) -> None:
        super().__init__()
        self.network = network
        self.centres = nn.Parameter(0.02 * torch.randn(classes, DIMENSIONS))

    def forward(self, done: float, features: Tensor, classes: Tensor) -> Tensor:
        vectors = functional.normalize(self.network(features).float())
        cosines = (vectors @ functional.normalize(self.centres).T).float()
        margin = torch.full_like(cosines[:, :1], -_MARGIN * min(done / 0.4, 1))
        return functional.cross_entropy(_SCALE * cosines.scatter_add(1, classes[:, None], margin), classes)
