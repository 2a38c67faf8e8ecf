"""The routes that only the server's own page calls. They are no part of the API, and change with the page.

The server keeps nothing, so one answer holds all that the page will need: the sound, the words, and the
turns for each nearby number of speakers.
"""

import importlib.util
import json
import re
from dataclasses import dataclass, replace
from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Request, Response, UploadFile
from pydantic import BaseModel, ConfigDict, Field

from whowhen.audio import Audio
from whowhen.batch.results import unshaped
from whowhen.diarizer import Analysis, Diarizer, OnProgress
from whowhen.engines import REMOTE_ENGINES
from whowhen.errors import ModelError
from whowhen.options import MAX_SPEAKERS, AssignKeywords
from whowhen.report.player.data import labels_data, mp3_and_waveform
from whowhen.server import downloads
from whowhen.server.service import Job, Refusal, Service, service_of
from whowhen.server.uploads import UploadRoute, work_on, work_on_document
from whowhen.transcripts import Transcript
from whowhen.turns import CLOSE_CALL, Diarization

router = APIRouter(prefix="/page", include_in_schema=False)
_uploads = APIRouter(route_class=UploadRoute)
# The answer has the counts this far on each side of the one that was found, and of the person's.
_NEAR_FOUND, _NEAR_WANTED = 4, 1
_FLAG_ADVICE = re.compile(r"; [^;]*--\w[^;]*")


class PageForm(BaseModel):
    model_config = ConfigDict(extra="forbid")

    file: UploadFile
    ticket: str = Field(min_length=16, max_length=64, description="Random text, to ask for the progress by.")
    speakers: int | None = Field(None, ge=1, le=MAX_SPEAKERS)
    words: bool = False
    language: str | None = Field(None, max_length=35)


@dataclass
class Progress:
    """What the page and a worker tell each other while a recording waits or is in work."""

    speakers: int | None
    """The count that the person wants, which they may type at any time."""
    step: str = "waiting"
    share: float | None = None
    """How much of the step is done, if that can be known."""

    def begin(self, step: str, job: Job) -> OnProgress:
        """Return the step's progress callback, which also ends the work of a job that was stopped."""

        def report(share: float) -> None:
            job.check()
            self.share = share

        job.check()
        self.step, self.share = step, None
        return report


@router.get("/abilities")
async def abilities(request: Request) -> dict[str, Any]:
    """What the page may offer. The page also checks a token with it."""
    return {
        "words": _has_recogniser(),
        "max_megabytes": service_of(request).settings.max_megabytes,
        "downloads": downloads.offered(),
    }


@_uploads.post("/recordings")
async def recordings(
    request: Request, form: Annotated[PageForm, Form(media_type="multipart/form-data")]
) -> Response:
    """Answer with an MP3 file and then JSON. The header `Whowhen-Sound-Bytes` tells where they meet."""
    service, in_work = service_of(request), request.app.state.progress
    if form.ticket in in_work:
        raise Refusal(400, "another recording has that ticket")
    progress = in_work[form.ticket] = Progress(form.speakers)

    def work(audio: Audio, job: Job) -> Response:
        diarizer = service.diarizer
        # A service gets the count with the audio, and cannot be asked for another.
        is_remote = diarizer.options.engine in REMOTE_ENGINES
        hints = _exactly(progress.speakers) if is_remote and progress.speakers else AssignKeywords()
        analysis = diarizer.analyse(audio, progress=progress.begin("speakers", job), **hints)
        found = diarizer.assign(analysis, **hints)
        transcript, notes = None, tuple[str, ...]()
        if form.words and _has_recogniser():
            # The recogniser must also hear the speech that the server's options drop from the turns.
            turns = diarizer.assign(analysis, **hints | unshaped(diarizer.options))
            transcript, notes = _words(service, audio, turns, form.language, progress, job)
        sound, waveform = mp3_and_waveform(audio, progress.begin("sound", job))
        results = {len(found.speakers): found}
        if found.speakers and not is_remote:
            results = _nearby_counts(diarizer, analysis, found, progress, job) | results
        document = _document(results, found, transcript, notes, job) | {"waveform": waveform}
        return Response(
            b"".join([sound, json.dumps(document, separators=(",", ":")).encode()]),
            headers={"Whowhen-Sound-Bytes": str(len(sound))},
            media_type="application/octet-stream",
        )

    try:
        return await work_on(request, form.file, work)
    finally:
        del in_work[form.ticket]


@router.post("/progress")
async def exchange_progress(
    request: Request, ticket: str, speakers: Annotated[int | None, Query(ge=1, le=MAX_SPEAKERS)] = None
) -> dict[str, Any]:
    """Take the count that the person wants now, and tell how far the work is."""
    if (progress := request.app.state.progress.get(ticket)) is None:
        return {"step": None, "share": None}
    progress.speakers = speakers
    return {"step": progress.step, "share": progress.share}


@router.post("/downloads/{name:path}")
async def download(request: Request, name: str) -> Response:
    """Write the player's corrected JSON, which is the body, in one of the offered formats."""
    return await work_on_document(request, downloads.writer(name))


router.include_router(_uploads)


def _has_recogniser() -> bool:
    return importlib.util.find_spec("faster_whisper") is not None


def _exactly(speakers: int) -> AssignKeywords:
    return {"speakers": speakers, "min_speakers": None, "max_speakers": None}


def _words(
    service: Service, audio: Audio, turns: Diarization, language: str | None, progress: Progress, job: Job
) -> tuple[Transcript | None, tuple[str, ...]]:
    """The words and any notes on them. The turns are worth having even if the model cannot be loaded."""
    progress.begin("recogniser", job)
    try:
        service.recogniser.load()
    except ModelError as error:
        return None, (f"there are no words, since {error}",)
    options, report = service.diarizer.options, progress.begin("words", job)
    transcript = service.recogniser(audio, turns=turns, options=options, language=language, progress=report)
    return transcript, transcript.notes


def _nearby_counts(
    diarizer: Diarizer, analysis: Analysis, found: Diarization, progress: Progress, job: Job
) -> dict[int, Diarization]:
    """Results by their number of speakers, which is less than was asked where speech is scarce."""

    def around(count: int | None, reach: int) -> set[int]:
        return set(range(max(count - reach, 1), min(count + reach, MAX_SPEAKERS) + 1)) if count else set()

    report, near_found = progress.begin("counts", job), around(len(found.speakers), _NEAR_FOUND)
    results: dict[int, Diarization] = {}
    asked = {len(found.speakers)}
    # The person may type another count meanwhile.
    while left := (near_found | around(progress.speakers, _NEAR_WANTED)) - asked:
        report(len(asked) / (len(asked) + len(left)))
        asked.add(count := min(left))
        result = diarizer.assign(analysis, **_exactly(count))
        results.setdefault(len(result.speakers), result)
    return results


def _document(
    results: dict[int, Diarization],
    found: Diarization,
    transcript: Transcript | None,
    notes: tuple[str, ...],
    job: Job,
) -> dict[str, Any]:
    """The player's data for each count. The words are the same in all, and are sent once."""
    counts, words = {}, None
    for count, result in results.items():
        job.check()
        counts[count] = labels_data(
            replace(result, notes=_for_page((*result.notes, *notes))), transcript, None
        )
        words = counts[count].pop("words", None)
    return {"found": len(found.speakers), "runner_up": found.runner_up, "counts": counts, "words": words}


def _for_page(notes: tuple[str, ...]) -> tuple[str, ...]:
    """Nobody can give a flag here, and the page shows a close call beside its choice of counts."""
    kept = (note for note in dict.fromkeys(notes) if not note.startswith(CLOSE_CALL))
    return tuple(_FLAG_ADVICE.sub("", note) for note in kept)
