"""The two voice networks of the DKU system, each at its paper's size and at one that a CPU can train."""

import numpy as np
import torch
from torch import Tensor, nn

from whowhen.algorithms.mfcc import mfcc
from whowhen.training.layers import FrameLayer, ResNetShape, mean_and_deviation, resnet
from whowhen.training.voice_network import BANDS, DIMENSIONS, Embedder

_CEPSTRA = 30
_RESNETS = {
    "paper": ResNetShape(
        (16, 3, (1, 1)), ((16, (1, 1), 3), (32, (2, 2), 4), (64, (2, 2), 6), (128, (2, 2), 3))
    ),
    "small": ResNetShape((24, 5, (2, 2)), ((48, (2, 2), 1), (96, (2, 2), 1), (160, (1, 2), 1))),
}


def _views(features: Tensor, lasting: bool) -> list[Tensor]:
    """The features less their mean over time. With little training, the lasting spectrum is needed too."""
    centred = features - features.mean(dim=1, keepdim=True)
    return [centred, features] if lasting else [centred]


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
        frames = self.entry(torch.cat(_views(features @ self.cosines, self.small), dim=2))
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
        maps = self.maps(torch.stack(_views(features, self.small), 3).permute(0, 3, 1, 2))
        return self.vector(mean_and_deviation(maps.permute(0, 2, 3, 1).flatten(1, 2)))

    def head(self) -> tuple[nn.Module, int]:
        return nn.Dropout(0.1 if self.small else 0.5), DIMENSIONS


PAPER_NETWORKS = {"xvector": XVector, "resnet-vector": ResNetVector}
