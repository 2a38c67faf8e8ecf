"""`POST /v1/audio/transcriptions`, as OpenAI's clients call it."""

import base64
import io
import json
import math
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import Field, model_validator

from whowhen.audio import Audio
from whowhen.server.forms import RecordingForm, diarized
from whowhen.server.refusal import Refusal
from whowhen.server.service import service_of
from whowhen.server.upload_audio import Upload
from whowhen.server.uploads import REFUSALS, UploadRoute, work_on
from whowhen.server.work import Job
from whowhen.transcripts import Transcript, attribute, render
from whowhen.transcripts.openai import diarized_json

router = APIRouter(route_class=UploadRoute, responses=REFUSALS)
_LONGEST_REFERENCE_SECONDS = 60
_IGNORED = ("chunking_strategy", "include")


class TranscriptionForm(RecordingForm):
    model: str | None = Field(None, description="Any name: the server's own models answer.")
    response_format: Literal["diarized_json", "json", "verbose_json", "text", "srt", "vtt"] = "json"
    language: str | None = Field(None, description="An ISO 639-1 code. Default: detected.", max_length=8)
    prompt: str | None = Field(None, description="Names and terms, for their spelling.", max_length=4096)
    stream: bool = Field(False, description="Answer with server-sent events, once the work is done.")
    temperature: float | None = Field(None, description="Ignored.")
    names: list[str] = Field([], alias="known_speaker_names[]")
    references: list[str] = Field(
        [], alias="known_speaker_references[]", description="A clip for each name, as a base64 data URL."
    )
    granularities: list[Literal["word", "segment"]] = Field([], alias="timestamp_granularities[]")

    @model_validator(mode="before")
    @classmethod
    def _without_ignored(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if name.partition("[")[0] not in _IGNORED}

    def clips(self, job: Job) -> dict[str, list[Audio]]:
        """Each known speaker's clips. A reference holds its sound: no address is ever fetched."""
        clips: dict[str, list[Audio]] = {}
        for number, (name, reference) in enumerate(zip(self.names, self.references, strict=True), 1):
            origin, (kind, _, content) = f"known speaker reference {number}", reference.partition(",")
            try:
                if not (kind.startswith("data:") and kind.endswith(";base64")):
                    raise ValueError
                file = io.BytesIO(base64.b64decode(content))
            except ValueError:
                raise Refusal(400, f"{origin}: is not like data:audio/wav;base64,...") from None
            clips.setdefault(name, []).append(Upload(file, origin, job, _LONGEST_REFERENCE_SECONDS))
        return clips


@router.post(
    "/v1/audio/transcriptions", responses={200: {"content": {"text/plain": {}, "text/event-stream": {}}}}
)
async def transcriptions(
    request: Request, form: Annotated[TranscriptionForm, Form(media_type="multipart/form-data")]
) -> Response:
    """Tell who said what."""
    service, changes = service_of(request), form.changes()
    if len(form.names) != len(form.references):
        raise Refusal(400, "give one of known_speaker_references[] for each of known_speaker_names[]")

    def work(audio: Audio, job: Job) -> Response:
        diarizer, result = service.diarizer, None
        if form.response_format in ("diarized_json", "srt", "vtt"):
            naming = {"known": diarizer.enrol(form.clips(job))} if form.names else {}
            result = diarized(diarizer, audio, job, changes, **naming)
        language = form.language and form.language.lower()
        words = service.recogniser(audio, language=language, prompt=form.prompt, progress=job.check)
        return _response(words if result is None else attribute(words, result), form)

    return await work_on(request, form.file, work)


def _response(transcript: Transcript, form: TranscriptionForm) -> Response:
    name = form.response_format
    if name in ("srt", "vtt"):
        return PlainTextResponse(render(transcript, name))
    document = diarized_json(transcript) if name == "diarized_json" else {"text": transcript.text}
    if form.stream:
        done = {"type": "transcript.text.done", "text": transcript.text}
        events = [
            *document.get("segments", [{"type": "transcript.text.delta", "delta": transcript.text}]),
            done,
        ]
        return Response(
            "".join(f"data: {json.dumps(own)}\n\n" for own in events), media_type="text/event-stream"
        )
    if name == "text":
        return PlainTextResponse(transcript.text + "\n")
    if name == "verbose_json":
        document |= _timed(transcript, "word" in form.granularities)
    return JSONResponse(
        document | {"usage": {"type": "duration", "seconds": math.ceil(transcript.duration or 0)}}
    )


def _timed(transcript: Transcript, with_words: bool) -> dict[str, Any]:
    lines = enumerate(transcript.lines)
    words = [{"word": word.text, "start": word.start, "end": word.end} for word in transcript.words]
    return {
        "task": "transcribe",
        "language": transcript.language or "",
        "duration": transcript.duration,
        "segments": [{"id": n, "start": line.start, "end": line.end, "text": line.text} for n, line in lines],
    } | ({"words": words} if with_words else {})
