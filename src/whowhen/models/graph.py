"""Building an ONNX graph one operator at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

Shape = Sequence[int | str]


class Graph:
    """`graph("Add", "x", 1.0)` adds a node and returns the name of its output. Arrays become constants."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{operator}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], output, **attributes))
        return output

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype not in (np.int8, np.uint8):
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self._constants.append(numpy_helper.from_array(array, f"constant{len(self._constants)}"))
        return self._constants[-1].name

    def finish(self, inputs: Mapping[str, Shape], output: str, shape: Shape) -> onnx.ModelProto:
        def described(name: str, shape: Shape) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

        sources = [described(*source) for source in inputs.items()]
        graph = helper.make_graph(
            self._nodes, "whowhen", sources, [described(output, shape)], self._constants
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def folded(kernel: np.ndarray, scale: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and bias of a layer with the batch norm that follows it."""
    return kernel * scale.reshape(-1, *[1] * (kernel.ndim - 1)), shift


def batch_norm(tensors: Mapping[str, np.ndarray], name: str) -> tuple[np.ndarray, np.ndarray]:
    """The scale and shift that a trained PyTorch batch norm comes to."""
    scale = tensors.get(f"{name}.weight", 1) / np.sqrt(tensors[f"{name}.running_var"] + 1e-5)
    return scale, tensors.get(f"{name}.bias", 0) - tensors[f"{name}.running_mean"] * scale
