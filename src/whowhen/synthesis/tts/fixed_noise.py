"""Making a speech network say the same text the same way each time."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

# A prime, so that no two rows of a tensor start at the same place in the table.
_TABLE = 262_147


def with_fixed_noise(model: onnx.ModelProto) -> onnx.ModelProto:
    """Read Gaussian noise from a table. A runtime's own generator depends on what it was asked before."""
    constants = {
        "noise/table": np.random.default_rng(0).standard_normal(_TABLE, np.float32),
        "noise/length": np.array(_TABLE),
        "noise/zero": np.array(0),
        "noise/one": np.array(1),
    }
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    nodes = [new for node in model.graph.node for new in _replacement(node)]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model


def _replacement(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    if node.op_type != "RandomNormalLike":
        return [node]
    shape, size, count, places, flat = (f"{node.output[0]}/{step}" for step in range(5))
    return [
        helper.make_node("Shape", node.input, [shape]),
        helper.make_node("Size", node.input, [size]),
        helper.make_node("Range", ["noise/zero", size, "noise/one"], [count]),
        helper.make_node("Mod", [count, "noise/length"], [places]),
        helper.make_node("Gather", ["noise/table", places], [flat]),
        helper.make_node("Reshape", [flat, shape], node.output),
    ]
