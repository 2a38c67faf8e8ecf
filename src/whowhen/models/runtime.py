"""Running ONNX networks: OpenVINO on a PC's processor, ONNX Runtime everywhere else.

Every run takes one thread. Callers spread runs over their own threads, which is faster than sharing each run
among several, and gives the same numbers whatever their count.
"""

import ctypes
import importlib.util
import os
import sys
import threading
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from whowhen.errors import ModelError
from whowhen.models.prepared import cached

Network = Callable[..., np.ndarray]
"""Takes the graph's inputs in order, and gives its first output. Several threads may call it at once."""

_PROVIDERS = {"cuda": "CUDAExecutionProvider", "coreml": "CoreMLExecutionProvider"}
_GPU_BREADTH = 4


class Runtime(Protocol):
    device: str
    precision: str
    """Only CAM++ has an int8 form; under that name, other networks run in fp32."""
    breadth: int
    """How many times the work that suits a CPU core goes into one run."""

    def load(self, name: str, checksum: str, build: Callable[[], bytes]) -> Network:
        """`build` gives the ONNX graph; it is called only if nothing is cached for this name and checksum."""


def choose_runtime(
    device: str = "auto", precision: str = "auto", workers: int = 1, hasty: bool = False
) -> Runtime:
    """With `hasty`, `auto` may take int8, which is as good on average but now and then tips a close call."""
    # Both libraries report their use unless told not to before they are imported.
    os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1")
    if device == "auto" and precision in ("auto", "fp32") and _has_cuda_build():
        with suppress(ModelError):
            return OnnxRuntime("cuda", precision)
    if device in ("auto", "cpu") and importlib.util.find_spec("openvino"):
        return OpenVino(precision, workers, hasty)
    return OnnxRuntime("cpu" if device == "auto" else device, precision)


def _has_cuda_build() -> bool:
    """Found without importing ONNX Runtime, which most runs never need."""
    package = importlib.util.find_spec("onnxruntime")
    folders = package.submodule_search_locations if package else None
    return any(next(Path(folder).glob("capi/*providers_cuda*"), None) for folder in folders or ())


def _has_cuda_driver() -> bool:
    """Without one, ONNX Runtime fills the terminal before it gives up."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


class OpenVino:
    device, breadth = "cpu", 1

    def __init__(self, precision: str, workers: int, hasty: bool) -> None:
        import openvino

        self._core = openvino.Core()
        # Its first call fills a table under a lock of its own; two threads at once can deadlock on the GIL.
        openvino.Type.f32.to_dtype()
        abilities = self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        # OpenVINO also lists bf16 where it can only imitate it, slowly; its own default shows the difference.
        native = self._core.get_property("CPU", "INFERENCE_PRECISION_HINT") == openvino.Type.bf16
        if precision == "bf16" and not native:
            raise ModelError("this CPU has no bf16 instructions; use --precision auto")
        self.precision = precision.replace("auto", "bf16" if native else "int8" if hasty else "fp32")
        processor = self._core.get_property("CPU", "FULL_DEVICE_NAME")
        self._platform = f"{openvino.get_version()} {processor} {abilities} {self.precision}"
        self._settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if self.precision == "bf16" else "f32",
            "NUM_STREAMS": workers,
            "INFERENCE_NUM_THREADS": workers,
            "ENABLE_CPU_PINNING": False,
            "ENABLE_HYPER_THREADING": True,
            # Its code generator for chains of small operators gains 3%, and doubles the time to load.
            "SNIPPETS_MODE": "DISABLE",
        }

    def load(self, name: str, checksum: str, build: Callable[[], bytes]) -> Network:
        def compiled() -> bytes:
            model = self._core.compile_model(self._core.read_model(build()), "CPU", self._settings)
            return bytes(model.export_model().getvalue())

        model = self._core.import_model(
            cached(name, checksum + self._platform, compiled), "CPU", self._settings
        )
        idle: list[Any] = []
        lock = threading.Lock()

        def run(*inputs: np.ndarray) -> np.ndarray:
            with lock:
                request = idle.pop() if idle else model.create_infer_request()
            output: np.ndarray = request.infer(list(inputs), share_inputs=True)[0]
            idle.append(request)
            return output

        return run


class OnnxRuntime:
    precision = "fp32"

    def __init__(self, device: str, precision: str) -> None:
        if precision not in ("auto", "fp32"):
            raise ModelError(f"{precision} needs OpenVINO on a PC's processor; use --precision auto")
        # A GPU spends more on starting a small run than on its arithmetic.
        self.device, self.breadth = device, _GPU_BREADTH if device == "cuda" else 1
        self._provider = _PROVIDERS.get(device, "CPUExecutionProvider")
        hint = {"cuda": "it needs an NVIDIA GPU, and pip install '.[cuda]'", "coreml": "it needs a Mac"}
        self._missing = ModelError(
            f"device {device} is not available: {hint.get(device, 'install onnxruntime')}"
        )
        if not importlib.util.find_spec("onnxruntime") or (device == "cuda" and not _has_cuda_driver()):
            raise self._missing
        import onnxruntime

        if self._provider not in onnxruntime.get_available_providers():
            raise self._missing
        if device == "cuda":
            from whowhen.models.graph import Graph

            # It prints its complaints where the turns go.
            with redirect_stdout(sys.stderr):
                onnxruntime.preload_dlls()
            # A CUDA build lists its provider even where there is no GPU.
            graph = Graph()
            self._session(graph.finish({"x": [1]}, graph("Relu", "x"), [1]).SerializeToString())

    def _session(self, graph: bytes) -> Any:
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        settings.log_severity_level = 4
        # TF32 rounds more coarsely than the fp32 that results record.
        choices = {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"} if self.device == "cuda" else {}
        try:
            session = onnxruntime.InferenceSession(
                graph, settings, [(self._provider, choices)], enable_fallback=0
            )
        except RuntimeError as error:
            raise self._missing from error
        if session.get_providers()[0] != self._provider:
            raise self._missing
        return session

    def load(self, name: str, checksum: str, build: Callable[[], bytes]) -> Network:
        session = self._session(cached(name, checksum, build))
        names = [source.name for source in session.get_inputs()]
        return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]
