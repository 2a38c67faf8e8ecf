"""The remote engine: a client of `POST /v1/diarize`, on whowhen's server or another that speaks it."""

import os
from dataclasses import replace

from whowhen.audio import Audio
from whowhen.engines import Progress
from whowhen.engines.remote.answer import read_answer
from whowhen.engines.remote.connection import Endpoint
from whowhen.engines.remote.turn_taking import turn_at
from whowhen.engines.services.access import address, secret
from whowhen.engines.services.caller import Caller
from whowhen.engines.services.sound import encoded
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

    def diarize(self, audio: Audio, hints: tuple[int, int], progress: Progress) -> Diarization:
        options, endpoint, (least, most) = self._options, self._endpoint, hints
        # Both bounds always go: a server whose own least is 2 would split a monologue.
        fields: dict[str, object] = {"min_speakers": least, "max_speakers": most, "response_format": "json"}
        if least == most:
            fields["num_speakers"] = least
        self.caller.check_closed()
        with encoded(audio, options.channels == "mix", options.array.chosen, progress) as sound:
            if not sound.seconds:
                return Diarization()
            deadline = self.caller.deadline(sound.seconds, sound.tick)

            def attempt() -> Diarization:
                endpoint.probe(deadline)
                return read_answer(endpoint.post(fields, sound, deadline), sound)

            with turn_at(endpoint.url, options.remote.at_once, deadline):
                result = self.caller.call(attempt, deadline)
        if options.channels in ("speakers", "array"):
            note = f"the server chose how to use the channels; start it with --channels {options.channels}"
            return replace(result, notes=(*result.notes, note))
        return result
