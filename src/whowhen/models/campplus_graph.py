"""CAM++ (Wang et al. 2023) as an ONNX graph that takes several pieces of speech in one strip.

Pieces differ in length, and a runtime is slow whenever its input changes shape. So they lie side by side in a
strip of fixed length. Masks stand in for each piece's zero padding, and matrices for its averages, which
gives each piece the vector that it would get alone. `campplus.py` makes these inputs.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from whowhen.models.graph import Graph, batch_norm, folded
from whowhen.models.quantisation import ceilings, quantised

_DENSE_BLOCKS = ((12, 1), (24, 2), (16, 2))
"""Layers and dilation."""


def build(tensors: Mapping[str, np.ndarray], inputs: Mapping[str, np.ndarray], int8: bool) -> bytes:
    """The graph for inputs of the same shapes as `inputs`."""
    network = _Network(tensors, int8)
    frames = network.front()
    for block, (layers, dilation) in enumerate(_DENSE_BLOCKS, 1):
        for layer in range(1, layers + 1):
            frames = network.dense_layer(frames, f"xvector.block{block}.tdnnd{layer}", dilation)
        frames = network.transit(frames, f"xvector.transit{block}")
    shapes = {name: example.shape for name, example in inputs.items()}
    return network.add.finish(
        shapes, network.pooled(frames), [len(inputs["to_piece"]), 192]
    ).SerializeToString()


class _Maps(NamedTuple):
    name: str
    norms: tuple[str, ...]
    """The batch norms whose sum they are."""


class _Network:
    """Floats are multiplied fastest as `rows`, (steps, channels), and integers as `maps`, by convolution."""

    def __init__(self, tensors: Mapping[str, np.ndarray], int8: bool) -> None:
        self.add = Graph()
        self._tensors, self._int8 = tensors, int8
        self._layout = "maps" if int8 else "rows"
        self._step_mask = self._turned("step_mask", 1, source="rows")

    def front(self) -> str:
        """The two-dimensional layers: (1, 1, frames, 80) to 128 channels, with two frames to a step."""
        add = self.add

        def convolved(maps: _Maps, name: str, norm: str, stride: int = 1) -> _Maps:
            kernel, bias = self._folded(f"head.{name}", f"head.{norm}")
            pads = [kernel.shape[-1] // 2] * 4
            output = self._convolved(maps, kernel.swapaxes(2, 3), bias, pads=pads, strides=[1, stride])
            return _Maps(output, (f"head.{norm}",))

        def rectified(maps: _Maps) -> _Maps:
            return _Maps(add("Mul", add("Relu", maps.name), "mask"), maps.norms)

        maps = rectified(convolved(_Maps("features", ()), "conv1", "bn1"))
        for block, stride in (("layer1.0", 2), ("layer1.1", 1), ("layer2.0", 2), ("layer2.1", 1)):
            inner = rectified(convolved(maps, f"{block}.conv1", f"{block}.bn1", stride))
            if stride == 2:
                maps = convolved(maps, f"{block}.shortcut.0", f"{block}.shortcut.1", stride)
            inner = convolved(inner, f"{block}.conv2", f"{block}.bn2")
            maps = rectified(_Maps(add("Add", inner.name, maps.name), inner.norms + maps.norms))
        maps = rectified(convolved(maps, "conv2", "bn2", 2))
        kernel, bias = self._folded("xvector.tdnn.linear", "xvector.tdnn.nonlinear.batchnorm")
        kernel = kernel.reshape(128, 32, 10, 5).swapaxes(2, 3)
        steps = self._convolved(maps, kernel, bias, pads=[2, 0, 2, 0], strides=[2, 1])
        return self._turned(self._turned(add("Relu", steps), 128, "maps", "rows"), 128, source="rows")

    def dense_layer(self, frames: str, name: str, dilation: int) -> str:
        add = self.add
        active = self._activated(frames, f"{name}.nonlinear1")
        kernel, bias = self._folded(f"{name}.linear1", f"{name}.nonlinear2.batchnorm")
        narrow = add("Mul", add("Relu", self._pointwise(active, kernel, bias)), self._step_mask)
        means = add("MatMul", "to_context", self._turned(narrow, 128, target="rows"))
        context = add("Relu", self._linear(means, *self._weights(f"{name}.cam_layer.linear1")))
        gate = add("Sigmoid", self._linear(context, *self._weights(f"{name}.cam_layer.linear2")))
        gate = self._turned(add("MatMul", "from_context", gate), 32, source="rows")
        strip = _Maps(self._turned(narrow, 128, target="maps"), (f"{name}.nonlinear2.batchnorm",))
        kernel = self._tensors[f"{name}.cam_layer.linear_local.weight"][:, :, None]
        local = self._convolved(strip, kernel, pads=[0, dilation, 0, dilation], dilations=[1, dilation])
        return add("Concat", frames, add("Mul", self._turned(local, 32, source="maps"), gate), axis=1)

    def transit(self, frames: str, name: str) -> str:
        # It stays in floats: OpenVINO garbles an integer layer that leads straight into a Concat.
        active = self._activated(frames, f"{name}.nonlinear")._replace(norms=())
        return self._pointwise(active, self._tensors[f"{name}.linear.weight"])

    def pooled(self, frames: str) -> str:
        add = self.add
        frames = self._turned(self._activated(frames, "xvector.out_nonlinear").name, 512, target="rows")
        mean = add("MatMul", "to_piece", frames)
        centred = add("Sub", frames, add("MatMul", "from_piece", mean))
        variance = add("Mul", add("MatMul", "to_piece", add("Mul", centred, centred)), "unbias")
        statistics = add("Concat", mean, add("Sqrt", variance), axis=1)
        return self._linear(
            statistics, *self._folded("xvector.dense.linear", "xvector.dense.nonlinear.batchnorm")
        )

    def _activated(self, frames: str, name: str) -> _Maps:
        shape = (-1, 1, 1) if self._layout == "maps" else (-1,)
        scale, shift = (own.reshape(shape) for own in batch_norm(self._tensors, f"{name}.batchnorm"))
        active = self.add("Relu", self.add("Add", self.add("Mul", frames, scale), shift))
        return _Maps(active, (f"{name}.batchnorm",))

    def _pointwise(self, frames: _Maps, kernel: np.ndarray, *bias: np.ndarray) -> str:
        if self._layout == "maps":
            return self._convolved(frames, kernel[..., None], *bias)
        return self._linear(frames.name, kernel, *bias)

    def _linear(self, rows: str, kernel: np.ndarray, *bias: np.ndarray) -> str:
        product = self.add("MatMul", rows, kernel[..., 0].T)
        return self.add("Add", product, *bias) if bias else product

    def _convolved(self, maps: _Maps, kernel: np.ndarray, *bias: np.ndarray, **attributes: Any) -> str:
        if self._int8 and maps.norms:
            factors = quantised(self.add, maps.name, ceilings(self._tensors, maps.norms), kernel)
            return self.add("Conv", *factors, *bias, **attributes)
        return self.add("Conv", maps.name, kernel, *bias, **attributes)

    def _weights(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"]

    def _folded(self, name: str, norm: str) -> tuple[np.ndarray, np.ndarray]:
        return folded(self._tensors[f"{name}.weight"], *batch_norm(self._tensors, norm))

    def _turned(self, values: str, channels: int, source: str = "", target: str = "") -> str:
        """From one layout into another. The one that is not named is this network's own."""
        add, source, target = self.add, source or self._layout, target or self._layout
        if source == target:
            return values
        if target == "rows":
            return add("Reshape", add("Transpose", values, perm=[0, 2, 3, 1]), [-1, channels])
        return add("Transpose", add("Reshape", values, [1, 1, -1, channels]), perm=[0, 3, 1, 2])
