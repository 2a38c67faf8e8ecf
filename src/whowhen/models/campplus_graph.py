"""CAM++ (Wang et al. 2023) as an ONNX graph that takes several pieces of speech in one strip.

Pieces differ in length, and a runtime is slow whenever its input changes shape. So they lie side by side in a
strip of fixed length. Masks stand in for each piece's zero padding, and matrices for its averages, which
gives each piece the vector that it would get alone. `campplus.py` makes these inputs.
"""

from collections.abc import Mapping

import numpy as np

from whowhen.models.graph import Graph, batch_norm, folded

_DENSE_BLOCKS = ((12, 1), (24, 2), (16, 2))
"""Layers and dilation."""


def build(tensors: Mapping[str, np.ndarray], inputs: Mapping[str, np.ndarray]) -> bytes:
    """The graph for inputs of the same shapes as `inputs`."""
    network = _Network(tensors)
    frames = network.front()
    for block, (layers, dilation) in enumerate(_DENSE_BLOCKS, 1):
        for layer in range(1, layers + 1):
            frames = network.dense_layer(frames, f"xvector.block{block}.tdnnd{layer}", dilation)
        transit = f"xvector.transit{block}"
        frames = network.linear(network.activated(frames, f"{transit}.nonlinear"), f"{transit}.linear")
    vectors = network.pooled(network.activated(frames, "xvector.out_nonlinear"))
    shapes = {name: example.shape for name, example in inputs.items()}
    return network.add.finish(shapes, vectors, [len(inputs["to_piece"]), 192]).SerializeToString()


class _Network:
    def __init__(self, tensors: Mapping[str, np.ndarray]) -> None:
        self.add = Graph()
        self._tensors = tensors

    def front(self) -> str:
        """The two-dimensional layers: (1, 1, frames, 80) to (steps, 128), with two frames to a step."""
        add = self.add

        def convolved(maps: str, kernel_name: str, norm: str, stride: int = 1) -> str:
            kernel, bias = self._folded(f"head.{kernel_name}", f"head.{norm}")
            pads = [kernel.shape[-1] // 2] * 4
            return add("Conv", maps, kernel.swapaxes(2, 3), bias, pads=pads, strides=[1, stride])

        def rectified(maps: str) -> str:
            return add("Mul", add("Relu", maps), "mask")

        maps = rectified(convolved("features", "conv1", "bn1"))
        for block, stride in (("layer1.0", 2), ("layer1.1", 1), ("layer2.0", 2), ("layer2.1", 1)):
            inner = rectified(convolved(maps, f"{block}.conv1", f"{block}.bn1", stride))
            if stride == 2:
                maps = convolved(maps, f"{block}.shortcut.0", f"{block}.shortcut.1", stride)
            maps = rectified(add("Add", convolved(inner, f"{block}.conv2", f"{block}.bn2"), maps))
        maps = rectified(convolved(maps, "conv2", "bn2", 2))
        kernel, bias = self._folded("xvector.tdnn.linear", "xvector.tdnn.nonlinear.batchnorm")
        kernel = kernel.reshape(128, 32, 10, 5).swapaxes(2, 3)
        return self._as_rows(
            add("Relu", add("Conv", maps, kernel, bias, pads=[2, 0, 2, 0], strides=[2, 1])), 128
        )

    def dense_layer(self, frames: str, name: str, dilation: int) -> str:
        add = self.add
        narrow = self.linear(
            self.activated(frames, f"{name}.nonlinear1"), f"{name}.linear1", f"{name}.nonlinear2"
        )
        narrow = add("Mul", add("Relu", narrow), "step_mask")
        context = add("Relu", self.linear(add("MatMul", "to_context", narrow), f"{name}.cam_layer.linear1"))
        gate = add(
            "MatMul", "from_context", add("Sigmoid", self.linear(context, f"{name}.cam_layer.linear2"))
        )
        strip = add("Transpose", add("Reshape", narrow, [1, 1, -1, 128]), perm=[0, 3, 1, 2])
        kernel = self._tensors[f"{name}.cam_layer.linear_local.weight"][:, :, None]
        local = add("Conv", strip, kernel, pads=[0, dilation, 0, dilation], dilations=[1, dilation])
        return add("Concat", frames, add("Mul", self._as_rows(local, 32), gate), axis=1)

    def pooled(self, frames: str) -> str:
        add = self.add
        mean = add("MatMul", "to_piece", frames)
        centred = add("Sub", frames, add("MatMul", "from_piece", mean))
        variance = add("Mul", add("MatMul", "to_piece", add("Mul", centred, centred)), "unbias")
        statistics = add("Concat", mean, add("Sqrt", variance), axis=1)
        return self.linear(statistics, "xvector.dense.linear", "xvector.dense.nonlinear")

    def activated(self, frames: str, name: str) -> str:
        scale, shift = batch_norm(self._tensors, f"{name}.batchnorm")
        return self.add("Relu", self.add("Add", self.add("Mul", frames, scale), shift))

    def linear(self, rows: str, name: str, then: str | None = None) -> str:
        """A linear layer, with the batch norm of the module `then` folded in."""
        kernel, bias = self._tensors[f"{name}.weight"], self._tensors.get(f"{name}.bias")
        if then:
            kernel, bias = self._folded(name, f"{then}.batchnorm")
        product = self.add("MatMul", rows, kernel[..., 0].T)
        return product if bias is None else self.add("Add", product, bias)

    def _folded(self, name: str, norm: str) -> tuple[np.ndarray, np.ndarray]:
        return folded(self._tensors[f"{name}.weight"], *batch_norm(self._tensors, norm))

    def _as_rows(self, maps: str, channels: int) -> str:
        return self.add("Reshape", self.add("Transpose", maps, perm=[0, 2, 3, 1]), [-1, channels])
