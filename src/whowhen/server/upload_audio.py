"""A client's file as audio."""

import re
from collections.abc import Iterator
from contextlib import nullcontext
from typing import IO

import numpy as np

from whowhen.audio import RATE
from whowhen.audio.media import MediaAudio
from whowhen.server.refusal import Refusal
from whowhen.server.work import Job
from whowhen.timeline import clock

_LONGEST_NAME = 200


class Upload(MediaAudio):
    """Whatever reads it stops when the job does, or at the limit, whatever the header claimed."""

    def __init__(self, file: IO[bytes], filename: str, job: Job, longest: float, track: int = 1) -> None:
        # The client's name for the file labels the result, and never opens anything.
        origin = re.split(r"[/\\]", filename)[-1][-_LONGEST_NAME:] or "audio"
        name = origin.rpartition(".")[0] or origin
        super().__init__(lambda: nullcontext(file), object(), name, origin, track)
        self._longest, self._job = longest, job
        self._check_length(self.expected_duration or 0)

    def _pieces(self, rate: int = RATE) -> Iterator[np.ndarray]:
        samples = 0
        for piece in super()._pieces(rate):
            samples += piece.shape[1]
            self._check_length(samples / rate)
            self._job.check()
            yield piece

    def _check_length(self, seconds: float) -> None:
        if seconds > self._longest:
            raise Refusal(413, f"{self.origin}: is longer than the limit of {clock(self._longest)}")
