"""Reading an ONNX file that a user named."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from whowhen.errors import ModelError

if TYPE_CHECKING:
    import onnx

MAX_MODEL_BYTES = 1 << 30


def read_onnx(path: Path) -> tuple[bytes, onnx.ModelProto]:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise ModelError(f"{path}: is over the limit of 1 GB for a model")
        content = path.read_bytes()
        model = onnx.load_from_string(content)
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from None
    except DecodeError:
        raise ModelError(f"{path}: is not an ONNX model, or is damaged") from None
    if not model.graph.input or not model.graph.output:
        raise ModelError(f"{path}: is not an ONNX model, or is damaged")
    # The checksum must cover the whole model, and a model must not read other files.
    if any(tensor.external_data for tensor in model.graph.initializer):
        raise ModelError(f"{path}: keeps its weights in other files; save it as one")
    return content, model
