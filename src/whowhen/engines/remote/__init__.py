"""The remote engine: a client of `POST /v1/diarize`, on whowhen's server or another that speaks it."""

import os
import threading
from dataclasses import replace

from whowhen.audio import Audio
from whowhen.engines import Progress
from whowhen.engines.remote.answer import read_answer
from whowhen.engines.remote.connection import Endpoint
from whowhen.engines.remote.turn_taking import turn_among_processes, turn_among_threads
from whowhen.engines.services.access import address, secret
from whowhen.engines.services.caller import Caller
from whowhen.engines.services.sound import Sound, encoded
from whowhen.options import Options
from whowhen.turns import Diarization

_DEFAULT_URL = "http://127.0.0.1:8001"


class RemoteService:
    def __init__(self, options: Options) -> None:
        self._options = options
        url = options.remote.url or os.environ.get("WHOWHEN_REMOTE_URL") or _DEFAULT_URL
        parts = address(url, "remote.url" if options.remote.url else "WHOWHEN_REMOTE_URL")
        self._endpoint = Endpoint(parts, secret("WHOWHEN_TOKEN"))
        self.caller = Caller(f"the server at {self._endpoint.url}", options.remote)
        self._places = threading.Semaphore(options.remote.at_once)

    def diarize(self, audio: Audio, hints: tuple[int, int], progress: Progress) -> Diarization:
        options = self._options
        self.caller.check_closed()
        with encoded(audio, options.channels == "mix", options.array.chosen, progress) as sound:
            if not sound.seconds:
                return Diarization()
            # Before the deadline starts, or a batch's recordings would use up each other's time.
            with turn_among_threads(self._places, sound.tick):
                result = self._ask(sound, hints)
        if options.channels in ("speakers", "array"):
            note = f"the server chose how to use the channels; start it with --channels {options.channels}"
            return replace(result, notes=(*result.notes, note))
        return result

    def _ask(self, sound: Sound, hints: tuple[int, int]) -> Diarization:
        endpoint, (least, most) = self._endpoint, hints
        # Both bounds always go: a server whose own least is 2 would split a monologue.
        fields: dict[str, object] = {"min_speakers": least, "max_speakers": most, "response_format": "json"}
        if least == most:
            fields["num_speakers"] = least
        deadline = self.caller.deadline(sound.seconds, sound.tick)

        def attempt() -> Diarization:
            endpoint.probe(deadline)
            return read_answer(endpoint.post(fields, sound, deadline), sound)

        with turn_among_processes(endpoint.url, self._options.remote.at_once, deadline):
            return self.caller.call(attempt, deadline)
