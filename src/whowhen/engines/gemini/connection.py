"""One recording's calls through Google's SDK, each under the deadline."""

import logging
import re
import secrets
import threading
from collections.abc import Callable
from typing import Any, Self, TypeVar

from google import genai
from google.genai import errors

from whowhen.engines.services import ServiceError, Unavailable
from whowhen.engines.services.access import refusal, retry_after
from whowhen.engines.services.deadline import Deadline
from whowhen.engines.services.sound import Sound

Result = TypeVar("Result")
_POLL_SECONDS = 1.0
_DELETE_SECONDS, _DELETE_PAUSES = 5.0, (0.0, 0.5, 1.0)
# The Files API says "forbidden" of a file that does not exist.
_NO_SUCH_FILE = (403, 404)
_log = logging.getLogger(__name__)


class Connection:
    """Leaving its `with` block deletes what was uploaded, whatever the reason for leaving."""

    def __init__(self, url: str, key: str, deadline: Deadline) -> None:
        self._key, self._deadline = key, deadline
        # The SDK's own timeout only frees a thread that the deadline has given up on.
        timeout = round(1000 * (deadline.seconds + _DELETE_SECONDS))
        # Aliases such as gemini-flash-latest exist only in this version of the API.
        http = {"base_url": url, "api_version": "v1beta", "timeout": timeout}
        self._client = genai.Client(vertexai=False, api_key=key, http_options=http)
        self._uploads: dict[str, threading.Event] = {}
        self._file: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        try:
            for name, ended in self._uploads.items():
                self._delete(name, ended)
        finally:
            self._client.close()

    def uploaded(self, sound: Sound) -> dict[str, Any]:
        """The part that stands for the sound in the Files API. Another attempt reuses the upload."""
        files = self._client.files
        if self._file is None:
            # The name is ours, so that the file can be deleted even if Google's answer never arrives.
            name = f"files/whowhen-{secrets.token_hex(12)}"
            ended = self._uploads[name] = threading.Event()

            def upload() -> Any:
                try:
                    sound.file.seek(0)
                    return files.upload(file=sound.file, config={"name": name, "mime_type": "audio/flac"})
                finally:
                    ended.set()

            try:
                self._file = self._call(upload)
            except BaseException:
                if not ended.is_set():
                    # So that the abandoned upload finds no next chunk to send.
                    sound.file.close()
                raise
            self._uploads[self._file.name] = self._uploads.pop(name)
        while self._file.state == "PROCESSING":
            self._deadline.sleep(_POLL_SECONDS)
            self._file = self._call(lambda: files.get(name=self._file.name))
        if self._file.state == "FAILED":
            raise ServiceError("could not process the uploaded audio")
        return {"file_data": {"file_uri": self._file.uri, "mime_type": "audio/flac"}}

    def generate(self, model: str, parts: list[dict[str, Any]], schema: dict[str, Any]) -> Any:
        config = {
            "temperature": 0,
            "response_mime_type": "application/json",
            "response_json_schema": schema,
            "automatic_function_calling": {"disable": True},
        }
        contents = [{"role": "user", "parts": parts}]
        return self._call(
            lambda: self._client.models.generate_content(model=model, contents=contents, config=config)
        )

    def _call(self, work: Callable[[], Result]) -> Result:
        def translated() -> Result:
            try:
                return work()
            except errors.APIError as error:
                raise self._refusal(error) from None
            except Exception as error:
                # The SDK passes on whatever its choice of HTTP library or its parser raises.
                raise Unavailable(f"could not be reached or understood ({type(error).__name__})") from None

        return self._deadline.run(translated)

    def _refusal(self, error: Any) -> ServiceError:
        details = str(error.details)
        if error.code == 429 and "PerDay" in details:
            return ServiceError("answered 429: the day's quota is used up")
        pause = retry_after(getattr(error.response, "headers", None) or {})
        if delay := re.search(r"'retryDelay': '(\d+(?:\.\d+)?)s'", details):
            pause = max(pause, float(delay[1]))
        return refusal(error.code, error.message, self._key, pause)

    def _delete(self, name: str, upload_ended: threading.Event) -> None:
        """It has a few seconds of its own, since the recording's deadline may be the reason for it."""
        deadline = Deadline(_DELETE_SECONDS)
        # A last chunk that is still on its way would make the file after its deletion.
        settled = upload_ended.wait(_DELETE_SECONDS / 2)
        for pause in _DELETE_PAUSES:
            try:
                deadline.sleep(pause)
                deadline.run(lambda: self._client.files.delete(name=name))
                return
            except Exception as error:
                if settled and getattr(error, "code", None) in _NO_SUCH_FILE:
                    return
        _log.warning("Gemini did not confirm that it deleted %s; Google drops uploads after 48 hours", name)
