"""Reading the tensors of a PyTorch checkpoint without torch, and without running any code from it."""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from whowhen.errors import ModelError


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            return dict(_TensorsOnly(archive).load())
    except (zipfile.BadZipFile, pickle.UnpicklingError, KeyError, ValueError) as error:
        raise ModelError(f"{path}: is not a checkpoint of plain tensors ({error})") from None


def _tensor(storage: np.ndarray, offset: int, shape: tuple, strides: tuple, *_: Any) -> np.ndarray:
    # This constructor checks that the view stays inside the storage.
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, tuple(size * step for step in strides))


_ALLOWED = {
    "collections.OrderedDict": OrderedDict,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch.FloatStorage": "<f4",
    "torch.LongStorage": "<i8",
}


class _TensorsOnly(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._root = archive.namelist()[0].partition("/")[0]
        super().__init__(archive.open(f"{self._root}/data.pkl"))

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}")
        return _ALLOWED[f"{module}.{name}"]

    def persistent_load(self, identity: tuple) -> np.ndarray:
        _, dtype, key, *_ = identity
        return np.frombuffer(self._archive.read(f"{self._root}/data/{key}"), dtype)
