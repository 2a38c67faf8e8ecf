"""What runs on a Ray node: one process with the models loaded."""

import tempfile
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from whowhen.audio.media import MediaAudio
from whowhen.batch.cluster.model_files import Shipment
from whowhen.diarizer import Analysis, Diarizer
from whowhen.errors import ModelError, WhowhenError
from whowhen.turns import Diarization, FrozenDict
from whowhen.version import VERSION


class Worker:
    def load(self, shipment: Shipment) -> None:
        import ray

        node = f"the Ray node {ray.util.get_node_ip_address()}"
        if shipment.version != VERSION:
            raise ModelError(f"{node} has whowhen {VERSION}, and this machine {shipment.version}")
        try:
            self._diarizer = Diarizer(shipment.unpacked(ray.get))
            models = dict(self._diarizer.models)
        except WhowhenError as error:
            raise ModelError(f"{node}: {error}") from None
        if models != shipment.models:
            raise ModelError(f"{node} has other models than this machine; install the same whowhen on both")
        self._recorded = shipment.recorded
        # It has no name, so not even a kill leaves a recording on the node.
        self._audio = tempfile.TemporaryFile()  # noqa: SIM115

    def node(self) -> str:
        import ray

        return ray.get_runtime_context().get_node_id()

    def receive(self, offset: int, chunk: bytes) -> None:
        self._audio.seek(offset)
        self._audio.write(chunk)
        self._audio.truncate()

    def diarize(
        self, name: str, origin: str, regions: np.ndarray | None, assign: bool
    ) -> Diarization | Analysis:
        """Work on the file that was received, under the name that it has on the driver."""
        try:
            audio = MediaAudio(
                lambda: nullcontext(self._audio), None, name, origin, self._diarizer.options.track
            )
            analysis = self._diarizer.analyse(audio, speech=regions)
        finally:
            self._audio.truncate(0)
        if not assign:
            return analysis
        result = self._diarizer.assign(analysis)
        if result.made_by and result.made_by.options == FrozenDict(self._diarizer.options.for_record()):
            return replace(result, made_by=replace(result.made_by, options=self._recorded))
        return result
