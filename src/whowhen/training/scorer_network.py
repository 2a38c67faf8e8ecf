"""The Bi-LSTM that scores a window against a sequence of windows (Lin et al. 2019)."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from whowhen.models.stage_file import notes_text
from whowhen.training.loop import Task
from whowhen.training.stage_export import Exporter
from whowhen.turns import ModelId

_UNITS = {"paper": 256, "small": 32}
_PRODUCTS, _COSINE_GAIN = 8, 4.0


class ScorerNetwork(Task):
    """The paper's reads each pair of vectors as it is.

    Learning to compare them takes more speakers than a CPU can get through, so the small one is given their
    cosine, and a few learnt sums of their products.
    """

    def __init__(self, size: str, dimensions: int) -> None:
        super().__init__()
        self.dimensions, units = dimensions, _UNITS[size]
        self.products = nn.Linear(dimensions, _PRODUCTS) if size == "small" else None
        inputs = 1 + _PRODUCTS if self.products else 2 * dimensions
        self.lstm = nn.LSTM(inputs, units, 2, batch_first=True, bidirectional=True)
        self.decide = nn.Sequential(nn.Linear(2 * units, 64), nn.ReLU(), nn.Linear(64, 1))

    def log_odds(self, pairs: Tensor) -> Tensor:
        """(rows, columns, 2d) unit vectors to (rows, columns)."""
        if self.products:
            products = pairs[..., : self.dimensions] * pairs[..., self.dimensions :] * _COSINE_GAIN
            pairs = torch.cat([products.sum(dim=2, keepdim=True), self.products(products)], dim=2)
        else:
            pairs = pairs * self.dimensions**0.5
        return self.decide(self.lstm(pairs)[0])[..., 0].float()

    def forward(self, done: float, pairs: Tensor, same: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(self.log_odds(pairs), same)

    @torch.no_grad()
    def scores(self, pairs: np.ndarray) -> np.ndarray:
        return self.log_odds(torch.from_numpy(pairs).to(next(self.parameters()).device)).cpu().numpy()

    def exported(self, embedding: ModelId, longest: int) -> bytes:
        graph, size = Exporter(self), self.dimensions
        if self.products:
            halves = (graph("Slice", "pairs", [first], [first + size], [2]) for first in (0, size))
            products = graph("Mul", graph("Mul", *halves), _COSINE_GAIN)
            source = graph(
                "Concat", graph("ReduceSum", products, [2]), graph.layer(self.products, products), axis=2
            )
        else:
            source = graph("Mul", "pairs", size**0.5)
        scores = graph("Squeeze", graph.layer(self.decide, graph.layer(self.lstm, source)), [2])
        notes = notes_text("scorer", embedding=embedding, dimensions=size, longest=longest)
        return graph.file({"pairs": ["rows", "columns", 2 * size]}, scores, ["rows", "columns"], notes)
