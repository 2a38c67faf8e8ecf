"""From a trained network to the ONNX file that `--voice-model` takes."""

import json
import logging
import warnings
from dataclasses import asdict

import torch

from whowhen.models.calibration import Calibration
from whowhen.models.voice_file import METADATA_KEY, VOICE_FILE_VERSION
from whowhen.training.voice_network import BANDS


def exported(network: torch.nn.Module, calibration: Calibration) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    sizes = {0: torch.export.Dim("batch"), 1: torch.export.Dim.AUTO}
    with warnings.catch_warnings():
        # The exporter warns of its own internals.
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            network,
            (torch.zeros(2, 200, BANDS),),
            input_names=["features"],
            output_names=["vectors"],
            dynamic_shapes=[sizes],
            verbose=False,
        )
    model = program.model_proto  # type: ignore[union-attr]
    # The exporter's notes hold stack traces, with this machine's paths.
    graph = model.graph
    for part in (
        model,
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        del part.metadata_props[:]
    metadata = {"version": VOICE_FILE_VERSION, "calibration": asdict(calibration)}
    model.metadata_props.add(key=METADATA_KEY, value=json.dumps(metadata))
    return model.SerializeToString()
