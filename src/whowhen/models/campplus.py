"""CAM++, from its makers' checkpoint."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from whowhen.models.calibration import Calibration
from whowhen.models.runtime import Runtime
from whowhen.models.store import CAMPPLUS
from whowhen.turns import ModelId

# Frames in one run of the network, on a CPU core. Pieces of 0.8, 1 or 2 s fill it almost exactly.
_STRIP = 840
# Frames between pieces: the reach of the widest layer.
_GAP = 4
# Steps that share one context.
_SEGMENT = 100
# The most segments in one strip.
_ROWS = 20
_GRAPH_VERSION = 2


class CamPlusPlus:
    identity = ModelId(CAMPPLUS.name, CAMPPLUS.sha256)
    calibration = Calibration(
        threshold=0.66,
        rise=0.0,
        leniency=0.57,
        half_seconds=0.8,
        sharpness=20.0,
        adaptation=0.0,
        strictness=0.6,
        crowding=0.033,
    )
    dimensions = 192
    costly = True

    def __init__(self, checkpoint: Path, runtime: Runtime) -> None:
        self._breadth = runtime.breadth

        def build() -> bytes:
            from whowhen.models.campplus_graph import build
            from whowhen.models.checkpoint import read_tensors

            inputs = strip_inputs([], runtime.breadth)
            return build(read_tensors(checkpoint), inputs, int8=runtime.precision == "int8")

        self._network = runtime.load(f"campplus{_GRAPH_VERSION}x{runtime.breadth}", CAMPPLUS.sha256, build)

    def room(self, frames: int) -> float:
        return _span(frames) / (_STRIP * self._breadth)

    def embed(self, pieces: Sequence[np.ndarray]) -> np.ndarray:
        return self._network(*strip_inputs(pieces, self._breadth).values())[: len(pieces)]


def _span(frames: int) -> int:
    """The frames that a piece takes up. Even the shortest takes a row's share, so rows never run out."""
    return max(frames + frames % 2 + _GAP, _STRIP // _ROWS)


def strip_inputs(pieces: Sequence[np.ndarray], breadth: int) -> dict[str, np.ndarray]:
    """The graph's inputs for one strip."""
    frames = _STRIP * breadth
    features, mask = np.zeros((frames, 80), np.float32), np.zeros((frames, 1), np.float32)
    to_context, in_segment, in_piece = np.zeros((3, _ROWS * breadth, frames // 2), np.float32)
    start = segment = 0
    for index, piece in enumerate(pieces):
        features[start : start + len(piece)] = piece - piece.mean(axis=0)
        mask[start : start + len(piece)] = 1
        first, end = start // 2, (start + len(piece) + 1) // 2
        in_piece[index, first:end] = 1
        for step in range(first, end, _SEGMENT):
            in_segment[segment, step : min(step + _SEGMENT, end)] = 1
            # The context is the segment's mean plus the whole piece's.
            to_context[segment] = in_segment[segment] / min(_SEGMENT, end - step) + in_piece[index] / (
                end - first
            )
            segment += 1
        start += _span(len(piece))
    steps = np.maximum(in_piece.sum(axis=1, keepdims=True), 1)
    return {
        "features": features[None, None],
        "mask": mask[None, None],
        "step_mask": mask[::2].copy(),
        "to_context": to_context,
        "from_context": in_segment.T.copy(),
        "to_piece": in_piece / steps,
        "from_piece": in_piece.T.copy(),
        "unbias": steps / np.maximum(steps - 1, 1),
    }
