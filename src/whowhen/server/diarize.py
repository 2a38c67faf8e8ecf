"""`POST /v1/diarize`."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import BaseModel, Field

from whowhen.audio import Audio
from whowhen.formats import render
from whowhen.server.forms import RecordingForm, diarized
from whowhen.server.service import service_of
from whowhen.server.uploads import REFUSALS, UploadRoute, work_on
from whowhen.server.work import Job
from whowhen.turns import Diarization

router = APIRouter(route_class=UploadRoute, responses=REFUSALS)


class DiarizeForm(RecordingForm):
    response_format: Literal["segments", "json", "rttm", "csv", "textgrid", "audacity", "vtt", "player"] = (
        Field("segments", description="segments, one of whowhen's file formats, or the player's data.")
    )


class Segment(BaseModel):
    start: float
    end: float
    speaker: str


class Segments(BaseModel):
    model_name: str
    num_speakers: int
    segments: list[Segment]


@router.post("/v1/diarize", response_model=Segments, responses={200: {"content": {"text/plain": {}}}})
async def diarize(
    request: Request, form: Annotated[DiarizeForm, Form(media_type="multipart/form-data")]
) -> Response:
    """Tell who spoke when."""
    service, changes = service_of(request), form.changes()

    def work(audio: Audio, job: Job) -> Response:
        result = diarized(service.diarizer, audio, job, changes)
        return _response(result, audio, form.response_format, service.model_name)

    return await work_on(request, form.file, work)


def _response(result: Diarization, audio: Audio, format_name: str, model_name: str) -> Response:
    if format_name == "segments":
        segments = [Segment(start=turn.start, end=turn.end, speaker=turn.speaker) for turn in result]
        answer = Segments(model_name=model_name, num_speakers=len(result.speakers), segments=segments)
        return Response(answer.model_dump_json(), media_type="application/json")
    if format_name == "player":
        from whowhen.report.player import player_data

        return JSONResponse(player_data(result, audio))
    media_type = "application/json" if format_name == "json" else None
    return PlainTextResponse(render(result, format_name), media_type=media_type)
