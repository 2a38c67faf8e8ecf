"""Layers that several networks share."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

Stride = tuple[int, int]
"""In time and frequency."""


def convolution(inputs: int, outputs: int, size: int = 3, stride: Stride = (1, 1)) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class Residual(nn.Module):
    """The basic block of He et al. 2016."""

    def __init__(self, inputs: int, outputs: int, stride: Stride = (1, 1)) -> None:
        super().__init__()
        self.first, self.second = convolution(inputs, outputs, 3, stride), convolution(outputs, outputs)
        same_shape = inputs == outputs and stride == (1, 1)
        self.shortcut = nn.Sequential() if same_shape else convolution(inputs, outputs, 1, stride)

    def forward(self, maps: Tensor) -> Tensor:
        return (self.second(self.first(maps).relu_()) + self.shortcut(maps)).relu_()


@dataclass(frozen=True)
class ResNetShape:
    stem: tuple[int, int, Stride]
    """Channels, kernel size and stride."""
    stages: tuple[tuple[int, Stride, int], ...]
    """Channels, stride and blocks."""

    @property
    def channels(self) -> int:
        return self.stages[-1][0]


def resnet(inputs: int, shape: ResNetShape) -> nn.Sequential:
    """From (batch, inputs, frames, bands) to feature maps."""
    channels = shape.stem[0]
    layers: list[nn.Module] = [convolution(inputs, *shape.stem), nn.ReLU(inplace=True)]
    for outputs, stride, blocks in shape.stages:
        layers += [
            Residual(channels, outputs, stride),
            *(Residual(outputs, outputs) for _ in range(blocks - 1)),
        ]
        channels = outputs
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


class FrameLayer(nn.Module):
    """A linear layer over each frame and, given a dilation, `reach` frames that far apart to either side.

    On a CPU this trains several times as fast as the same arithmetic in a one-dimensional convolution.
    """

    def __init__(self, inputs: int, outputs: int, dilation: int = 0, reach: int = 1) -> None:
        super().__init__()
        self.starts = range(0, 2 * reach * dilation + 1, dilation or 1)
        self.linear = nn.Linear(inputs * len(self.starts), outputs, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, frames: Tensor) -> Tensor:
        if span := self.starts[-1]:
            padded = functional.pad(frames, (0, 0, span // 2, span // 2))
            frames = torch.cat([padded[:, start : start - span or None] for start in self.starts], dim=2)
        return self.norm(self.linear(frames)[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)[:, 0].relu()


def mean_and_deviation(frames: Tensor) -> Tensor:
    """Statistics pooling, from (batch, frames, n) to (batch, 2n)."""
    frames = frames.float()
    mean = frames.mean(dim=1, keepdim=True)
    return torch.cat([mean[:, 0], ((frames - mean).square().mean(dim=1) + 1e-4).sqrt()], dim=1)
