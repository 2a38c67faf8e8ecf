"""Reading and writing the model files that users name: ONNX graphs and trained stages.

A trained stage is arrays in an npz, or a graph in ONNX, with notes that say what it is.
"""

import hashlib
import io
import json
import logging
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from whowhen.errors import ModelError, WhowhenError
from whowhen.models.runtime import Network, Runtime
from whowhen.turns import ModelId
from whowhen.version import EARLIER_COMPACTS

if TYPE_CHECKING:
    import onnx

MAX_MODEL_BYTES = 1 << 30

# From version 2, a detector takes features less the peak around them. One of version 1 ignores any offset.
_STAGE_FILE_VERSIONS = {"speech": 2, "overlap": 2}
NOTES_KEY = "whowhen.stage"
# Tuning and the modular engine read one file many times.
_warn_once = cache(logging.getLogger(__name__).warning)


class OutdatedError(ModelError):
    """A file was fitted to an earlier compact. The user has been warned, and an engine goes on without it."""


def replaces(model: ModelId, sha256: str) -> bool:
    """Tell whether `model` is the compact that took the place of the one with this checksum."""
    return model.name == "compact" and sha256 in EARLIER_COMPACTS


def check_not_outdated(path: Path, made_for: ModelId, model: ModelId, instead: str, command: str) -> None:
    if replaces(model, made_for.sha256):
        cause = f"{path}: was made for an earlier compact voice model, which has been replaced"
        _warn_once("%s, so %s. Make it again with 'whowhen %s'", cause, instead, command)
        raise OutdatedError(cause)


def read_model(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            if path.stat().st_size > MAX_MODEL_BYTES or not path.is_file():
                raise ModelError(f"{path}: is not a file of at most 1 GB, as a model must be")
            return file.read()
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from None


def parse_onnx(path: Path, content: bytes) -> "onnx.ModelProto":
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


def notes_text(kind: str, **notes: Any) -> str:
    """`kind` is the word after `whowhen train`."""
    return json.dumps({"version": _STAGE_FILE_VERSIONS.get(kind, 1), "kind": kind, **notes})


def packed_arrays(notes: str, arrays: Mapping[str, np.ndarray]) -> bytes:
    members: dict[str, Any] = {name: array.astype(np.float32) for name, array in arrays.items()}
    members[NOTES_KEY] = notes
    np.savez(file := io.BytesIO(), **members)
    return file.getvalue()


class StageFile:
    """Read it within `checked`, which turns whatever is wrong with it into one message."""

    def __init__(self, path: Path, kind: str) -> None:
        self._path, self._kind, self._content = path, kind, read_model(path)
        self.identity = ModelId(path.name, hashlib.sha256(self._content).hexdigest())
        self.notes: dict[str, Any] = {}

    @contextmanager
    def checked(self) -> Iterator[None]:
        try:
            with np.errstate(all="raise", under="ignore"):
                yield
        except WhowhenError:
            raise
        except Exception as error:
            # NumPy's, zipfile's and the runtimes' errors share no narrower base.
            raise ModelError(
                f"{self._path}: is not from 'whowhen train {self._kind}', or is damaged"
            ) from error

    def arrays(self) -> dict[str, np.ndarray]:
        with zipfile.ZipFile(io.BytesIO(self._content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_MODEL_BYTES:
                raise ModelError(f"{self._path}: unpacks to more than the limit of 1 GB")
        with np.load(io.BytesIO(self._content), allow_pickle=False) as stored:
            self._read_notes(str(stored[NOTES_KEY]))
            arrays = {
                name: stored[name].astype(np.float32, copy=False) for name in stored if name != NOTES_KEY
            }
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("not finite")
        return arrays

    def graph(self) -> Any:
        model = parse_onnx(self._path, self._content)
        self._read_notes({entry.key: entry.value for entry in model.metadata_props}[NOTES_KEY])
        return model

    def network(self, runtime: Runtime) -> Network:
        self.graph()
        content = self._content
        return runtime.load(self._kind, self.identity.sha256, lambda: content)

    def check_embedding(self, embedding: ModelId) -> None:
        """A back end means nothing for another model's embeddings, even if they are as long."""
        if (trained_for := ModelId(*self.notes["embedding"])).sha256 != embedding.sha256:
            instead = "any stage that needs it gives way to the default one"
            check_not_outdated(self._path, trained_for, embedding, instead, f"train {self._kind}")
            raise ModelError(
                f"{self._path}: was trained for the embedding {trained_for.name} ({trained_for.sha256[:8]}), "
                f"not {embedding.name} ({embedding.sha256[:8]}); see 'whowhen train {self._kind}'"
            )

    def _read_notes(self, text: str) -> None:
        self.notes = json.loads(text)
        latest = _STAGE_FILE_VERSIONS.get(self.notes.get("kind", ""), 1)
        if (version := self.notes["version"]) not in (1, latest):
            raise ModelError(f"{self._path}: has format version {version}; upgrade whowhen to use it")
        if (kind := self.notes["kind"]) != self._kind:
            raise ModelError(
                f"{self._path}: is from 'whowhen train {kind}', not 'whowhen train {self._kind}'"
            )
