"""Reading an ONNX file that a user named."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from whowhen.errors import ModelError

if TYPE_CHECKING:
    import onnx

MAX_MODEL_BYTES = 1 << 30


def read_model(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            if path.stat().st_size > MAX_MODEL_BYTES or not path.is_file():
                raise ModelError(f"{path}: is not a file of at most 1 GB, as a model must be")
            return file.read()
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from None


def parse_onnx(path: Path, content: bytes) -> onnx.ModelProto:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_from_string(content)
    except DecodeError:
        raise ModelError(f"{path}: is not an ONNX model, or is damaged") from None
    if not model.graph.input or not model.graph.output:
        raise ModelError(f"{path}: is not an ONNX model, or is damaged")
    # The checksum must cover the whole model, and a model must not read other files.
    if any(tensor.external_data for tensor in model.graph.initializer):
        raise ModelError(f"{path}: keeps its weights in other files; save it as one")
    return model
