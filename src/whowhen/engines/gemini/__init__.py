"""The gemini engine: Google's Gemini listens to the recording, and lists its turns."""

import os
import threading
import time
from dataclasses import replace
from typing import Any

from whowhen.audio import Audio
from whowhen.engines import Progress
from whowhen.engines.gemini.answer import SCHEMA, cost, question, read_answer
from whowhen.engines.services import ServiceError, Unavailable
from whowhen.engines.services.access import address, secret
from whowhen.engines.services.caller import Caller
from whowhen.engines.services.deadline import Deadline
from whowhen.engines.services.sound import Sound, encoded
from whowhen.errors import UsageError, require_extra
from whowhen.options import Options
from whowhen.turns import Diarization, ModelId, Provenance

_DEFAULT_URL = "https://generativelanguage.googleapis.com"
_MOST_HOURS = 9.5
# Bytes of a request beside its audio, which base64 makes a third larger.
_ENVELOPE = 4096


class GeminiService:
    def __init__(self, options: Options) -> None:
        require_extra("gemini", "google", "google.genai")
        if not (key := secret("GEMINI_API_KEY", "GOOGLE_API_KEY")):
            raise UsageError("the gemini engine sends the audio to Google, and needs GEMINI_API_KEY set")
        self._key, self._options, self._channels = key, options.gemini, options.array.chosen
        url = os.environ.get("WHOWHEN_GEMINI_URL") or os.environ.get("GOOGLE_GEMINI_BASE_URL") or _DEFAULT_URL
        self._url = address(url, "WHOWHEN_GEMINI_URL").geturl()
        self.caller = Caller(f"{options.gemini.model} at {self._url}", options.gemini)
        self._pace = _Pace(options.gemini.requests_per_minute)

    def diarize(self, audio: Audio, hints: tuple[int, int], progress: Progress) -> Diarization:
        self.caller.check_closed()
        with encoded(audio, True, self._channels, progress) as sound:
            if not sound.seconds:
                return Diarization()
            if sound.seconds > _MOST_HOURS * 3600:
                raise ServiceError(f"takes at most {_MOST_HOURS} hours of audio")
            response = self._ask(sound, hints)
        bill = cost(response.usage_metadata, self._options)
        try:
            result = read_answer(_text(response), sound.seconds, sound.audible_until)
        except ServiceError as error:
            raise ServiceError(f"{error} ({bill})") from None
        model = ModelId(response.model_version or self._options.model, "")
        return replace(result, made_by=Provenance("gemini", {"service": model}), notes=(*result.notes, bill))

    def _ask(self, sound: Sound, hints: tuple[int, int]) -> Any:
        # The SDK takes a second or two to import.
        from whowhen.engines.gemini.connection import Connection

        options, deadline = self._options, self.caller.deadline(sound.seconds, sound.tick)
        with Connection(self._url, self._key, deadline) as connection:

            def attempt() -> Any:
                if sound.size * 4 / 3 + _ENVELOPE <= options.inline_megabytes * 1e6:
                    part = {"inline_data": {"data": b"".join(sound.chunks()), "mime_type": "audio/flac"}}
                else:
                    part = connection.uploaded(sound)
                self._pace.wait(deadline)
                try:
                    return connection.generate(
                        options.model, [part, {"text": question(sound.seconds, hints)}], SCHEMA
                    )
                except Unavailable as error:
                    self._pace.hold(error.retry_after)
                    raise

            return self.caller.call(attempt, deadline)


class _Pace:
    """Keeps all of a batch's threads to the rate limit, and to any wait that one of them was told."""

    def __init__(self, per_minute: float | None) -> None:
        self._interval = 60 / per_minute if per_minute else 0.0
        self._free_at = 0.0
        self._lock = threading.Lock()

    def hold(self, seconds: float) -> None:
        with self._lock:
            self._free_at = max(self._free_at, time.monotonic() + seconds)

    def wait(self, deadline: Deadline) -> None:
        while True:
            with self._lock:
                if (rest := self._free_at - time.monotonic()) <= 0:
                    self._free_at = time.monotonic() + self._interval
                    return
            if rest >= deadline.left:
                raise ServiceError(f"takes no request for {rest:.0f} s, which is past the deadline")
            deadline.sleep(rest)


def _text(response: Any) -> str:
    if not response.candidates:
        reason = getattr(response.prompt_feedback, "block_reason", None)
        raise ServiceError("gave no answer" + (f", for the reason {reason.value}" if reason else ""))
    if (reason := response.candidates[0].finish_reason) not in (None, "STOP"):
        raise ServiceError(f"broke its answer off, for the reason {reason.value}")
    return response.text or ""
