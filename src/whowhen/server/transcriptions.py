"""`POST /v1/audio/transcriptions`, as OpenAI's clients call it."""

import base64
import io
import json
import math
import re
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import Field, model_validator

from whowhen.audio import Audio
from whowhen.server.diarize import RecordingForm
from whowhen.server.service import Job, Refusal, service_of
from whowhen.server.uploads import REFUSALS, Upload, UploadRoute, work_on
from whowhen.transcripts import Transcript, attribute, render
from whowhen.transcripts.writers import diarized_json

router = APIRouter(route_class=UploadRoute, responses=REFUSALS)
_LONGEST_REFERENCE_SECONDS = 60
# Where Whisper's code for a language is not the one in a language tag.
_WHISPER_CODES = {"nb": "no", "jv": "jw", "fil": "tl", "iw": "he", "cmn": "zh"}
_SEGMENT_FIELDS = "seek start end text tokens temperature avg_logprob compression_ratio no_speech_prob"
_IGNORED = ("chunking_strategy", "include")


class TranscriptionForm(RecordingForm):
    model: str | None = Field(None, description="Any name: the server's own models answer.")
    response_format: Literal["diarized_json", "json", "verbose_json", "text", "srt", "vtt"] = "json"
    language: str | None = Field(None, description="A code, such as en or en-US.", max_length=35)
    languages: list[str] = Field([], alias="languages[]", description="The languages that it may be in.")
    keywords: list[str] = Field([], alias="keywords[]", description="Words or phrases to spell this way.")
    prompt: str | None = Field(None, description="Names and terms, for their spelling.", max_length=4096)
    stream: bool = Field(False, description="Answer with server-sent events, once the work is done.")
    temperature: float = Field(0.0, description="The sampling temperature to start from.", ge=0, le=1)
    names: list[str] = Field([], alias="known_speaker_names[]")
    references: list[str] = Field(
        [], alias="known_speaker_references[]", description="A clip for each name, as a base64 data URL."
    )
    granularities: list[Literal["word", "segment"]] = Field([], alias="timestamp_granularities[]")

    @model_validator(mode="before")
    @classmethod
    def _without_ignored(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if name.partition("[")[0] not in _IGNORED}

    def language_codes(self) -> list[str]:
        """The candidate languages as Whisper names them, without a region or script. Empty means any."""
        tags = [self.language] if self.language else self.languages
        codes = (re.split("[-_]", tag.strip().lower())[0] for tag in tags)
        return list(dict.fromkeys(_WHISPER_CODES.get(code, code) for code in codes if code))

    def spelling_hints(self) -> str | None:
        """The keywords come first, since Whisper keeps only the beginning of a long hint."""
        return ", ".join(filter(None, [*self.keywords, self.prompt])) or None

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
            known = diarizer.enrol(form.clips(job)) if form.names else None
            analysis = diarizer.analyse(audio, progress=job.check, **changes)
            result = diarizer.assign(analysis, known=known, **changes)
        codes = form.language_codes()
        decoded: list[Any] = []
        words = service.recogniser(
            audio,
            turns=result,
            options=diarizer.options,
            language=codes[0] if len(codes) == 1 else None,
            languages=codes,
            prompt=form.spelling_hints(),
            temperature=form.temperature,
            progress=job.check,
            on_segment=decoded.append,
        )
        return _response(words if result is None else attribute(words, result), decoded, form)

    return await work_on(request, form.file, work)


def _response(transcript: Transcript, decoded: list[Any], form: TranscriptionForm) -> Response:
    name, text = form.response_format, transcript.text
    if name in ("srt", "vtt"):
        return PlainTextResponse(render(transcript, name))
    languages = [{"code": transcript.language}] if transcript.language else []
    document: dict[str, Any] = diarized_json(transcript) if name == "diarized_json" else {"text": text}
    if form.stream:
        events = document.get("segments", [{"type": "transcript.text.delta", "delta": text}])
        events.append({"type": "transcript.text.done", "text": text, "languages": languages})
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        return Response(body, media_type="text/event-stream")
    if name == "text":
        return PlainTextResponse(text + "\n")
    if name == "json":
        document["languages"] = languages
    if name == "verbose_json":
        document |= _verbose_fields(transcript, decoded, "word" in form.granularities)
    document["usage"] = {"type": "duration", "seconds": math.ceil(transcript.duration or 0)}
    return JSONResponse(document)


def _verbose_fields(transcript: Transcript, decoded: list[Any], with_words: bool) -> dict[str, Any]:
    """`decoded` holds faster-whisper's segments, whose fields have the names that OpenAI uses."""
    segments = [
        {"id": number} | {name: getattr(segment, name) for name in _SEGMENT_FIELDS.split()}
        for number, segment in enumerate(decoded)
    ]
    fields = {
        "task": "transcribe",
        "language": transcript.language or "",
        "duration": transcript.duration or 0.0,
        "segments": segments,
    }
    if with_words:
        fields["words"] = [
            {"word": word.text, "start": word.start, "end": word.end} for word in transcript.words
        ]
    return fields
