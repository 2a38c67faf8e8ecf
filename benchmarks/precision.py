"""What bf16 and int8 gain in speed, and cost in errors, file by file against fp32.

    python benchmarks/precision.py [SYSTEM]

A precision is safe if it costs no file more than 1 point of DER or 0.3 s, whichever is larger. The int8 trial
quantises CAM++'s convolutions and linear layers statically, calibrated on the bundled example.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
from measuring import diarizer_for, labelled, pooled, prepare

from whowhen import Diarizer
from whowhen.algorithms.filterbank import log_mel
from whowhen.audio import open_audio
from whowhen.cli.diarize import EXAMPLE
from whowhen.evaluation.metrics import score
from whowhen.models.campplus import strip_inputs
from whowhen.models.runtime import OpenVino


def quantised(graph: bytes) -> bytes:
    from onnxruntime import quantization

    frames = log_mel(open_audio(EXAMPLE).mono())
    strips = (strip_inputs(np.split(frames[first : first + 780], 3)) for first in range(0, 2400, 780))

    class Strips(quantization.CalibrationDataReader):
        def get_next(self) -> dict | None:
            return next(strips, None)

    model = onnx.load_from_string(graph)
    weights = {tensor.name for tensor in model.graph.initializer}
    layers = [n.name for n in model.graph.node if n.op_type in ("Conv", "MatMul") and n.input[1] in weights]
    with tempfile.TemporaryDirectory() as folder:
        quantization.quantize_static(
            model,
            path := Path(folder, "int8.onnx"),
            Strips(),
            nodes_to_quantize=layers[1:-1],
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"OpTypesToExcludeOutputQuantization": ["Conv", "MatMul"], "QuantizeBias": False},
        )
        return path.read_bytes()


def with_int8(system: str) -> Diarizer:
    exact = OpenVino.load

    def load(runtime: OpenVino, name: str, checksum: str, build: Callable[[], bytes]) -> Callable:
        if name.startswith("campplus"):
            return exact(runtime, f"{name}-int8", checksum, lambda: quantised(build()))
        return exact(runtime, name, checksum, build)

    with patch.object(OpenVino, "load", load):
        diarizer = diarizer_for(system)
        dict(diarizer.models)
    return diarizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("system", nargs="?", default="voice_model=campplus")
    system = parser.parse_args().system
    data = prepare()
    files = labelled(data / "real") + labelled(data / "mixed")
    trials = {name: diarizer_for(f"{system},precision={name}") for name in ("fp32", "bf16")}
    if trials["fp32"].models["voice"].name == "campplus":
        trials["int8"] = with_int8(system)
    exact = None
    for name, diarizer in trials.items():
        diarizer(EXAMPLE)
        began = time.process_time()
        tallies = [score(reference, diarizer(path)) for path, reference in files]
        seconds = time.process_time() - began
        exact = exact or (seconds, tallies)
        costs = [
            (own.der - theirs.der, own.error_seconds - theirs.error_seconds, path.stem)
            for own, theirs, (path, _) in zip(tallies, exact[1], files, strict=True)
        ]
        unsafe = [
            f"{stem} +{points:.1f} ({lost:.1f} s)"
            for points, lost, stem in costs
            if points > 1 and lost > 0.3
        ]
        print(
            f"{name}: {exact[0] / seconds:.2f}x by CPU time, DER {pooled(tallies).der:.2f}, "
            f"worst file {max(costs)[0]:+.1f} points; over the limit: {', '.join(unsafe) or 'none'}",
            flush=True,
        )


if __name__ == "__main__":
    main()
