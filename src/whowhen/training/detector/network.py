"""The ResNet-LSTM that detects speech, or overlap."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from whowhen.engines.modular.detectors import CHUNK_FRAMES
from whowhen.engines.modular.stages import BANDS
from whowhen.models.graph import Shape
from whowhen.models.model_file import notes_text
from whowhen.training.layers import Exporter, ResNetShape, resnet
from whowhen.training.loop import Task

# The ResNet, the LSTM's units in each direction, and its dropout.
_SHAPES = {
    "paper": (
        ResNetShape((16, 3, (1, 1)), ((16, (1, 1), 2), (32, (2, 2), 2), (64, (2, 2), 2), (128, (2, 2), 2))),
        64,
        0.5,
    ),
    "small": (ResNetShape((16, 5, (2, 2)), ((24, (2, 2), 1), (48, (1, 2), 1))), 48, 0.0),
}
# Log-energies come relative to a peak, and are taken no further down than this: about 70 dB.
_DEPTH = 16.0


class DetectorNetwork(Task):
    def __init__(self, size: str) -> None:
        super().__init__()
        self.size, (shape, units, dropout) = size, _SHAPES[size]
        self.maps = resnet(1, shape)
        self.lstm = nn.LSTM(shape.channels, units, 2, batch_first=True, dropout=dropout, bidirectional=True)
        self.decide = nn.Sequential(nn.Linear(2 * units, 64), nn.ReLU(), nn.Linear(64, 1))

    def log_odds(self, features: Tensor) -> Tensor:
        """(batch, frames, 80) to (batch, steps), where each step stands for an equal run of frames."""
        levels = features.clamp(min=-_DEPTH) / _DEPTH + 0.5
        maps = self.maps(levels[..., None].permute(0, 3, 1, 2))
        return self.decide(self.lstm(maps.mean(dim=3).transpose(1, 2))[0])[..., 0].float()

    def forward(self, done: float, features: Tensor, labels: Tensor) -> Tensor:
        log_odds = self.log_odds(features)
        return functional.binary_cross_entropy_with_logits(
            log_odds, labels.view(*log_odds.shape, -1).mean(dim=2)
        )

    @torch.no_grad()
    def frame_log_odds(self, features: np.ndarray) -> np.ndarray:
        """(batch, frames), from features that are not on the network's device."""
        parts = torch.from_numpy(features).to(next(self.parameters()).device).split(16)
        log_odds = torch.cat([self.log_odds(part) for part in parts]).cpu().numpy()
        return log_odds.repeat(features.shape[1] // log_odds.shape[1], axis=1)

    def exported(self, kind: str) -> bytes:
        graph = Exporter(self)
        levels = graph("Max", "features", -_DEPTH)
        image = graph("Unsqueeze", graph("Add", graph("Div", levels, _DEPTH), 0.5), [1])
        pooled = graph("ReduceMean", graph.layer(self.maps, image), axes=[3], keepdims=0)
        states = graph.layer(self.lstm, graph("Transpose", pooled, perm=[0, 2, 1]))
        probabilities = graph("Sigmoid", graph("Squeeze", graph.layer(self.decide, states), [2]))
        shape: Shape = ["batch", CHUNK_FRAMES, BANDS]
        return graph.file(
            {"features": shape}, probabilities, ["batch", "steps"], notes_text(kind, size=self.size)
        )
