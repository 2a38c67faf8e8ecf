"""The options that clients may set. None of them names a file or an engine, or loads anything."""

from typing import Any

from fastapi import UploadFile
from pydantic import BaseModel, ConfigDict, Field

from whowhen.audio import Audio
from whowhen.diarizer import Diarizer
from whowhen.options import MAX_SPEAKERS, Options
from whowhen.server.refusal import Refusal
from whowhen.server.work import Job
from whowhen.turns import Diarization


def _described(name: str, **limits: Any) -> Any:
    return Field(None, description=Options.model_fields[name].description, **limits)


class RecordingForm(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    file: UploadFile = Field(description="Audio or video.")
    num_speakers: int | None = Field(None, description="The number of speakers. It overrides the bounds.")
    min_speakers: int | None = _described("min_speakers")
    max_speakers: int | None = _described("max_speakers")
    exclusive: bool | None = _described("exclusive")
    bridge: float | None = _described("bridge", ge=0)
    min_turn: float | None = _described("min_turn", ge=0)

    def changes(self) -> dict[str, Any]:
        """What this request changes in the server's options."""
        changes = self.model_dump(include={"exclusive", "bridge", "min_turn"}, exclude_none=True)
        counts = self.model_dump(include={"num_speakers", "min_speakers", "max_speakers"}, exclude_none=True)
        for name, count in counts.items():
            if count < 1 or (count > MAX_SPEAKERS and name != "max_speakers"):
                raise Refusal(400, f"{name} must be from 1 to {MAX_SPEAKERS}")
        least, most = self.min_speakers or 1, min(self.max_speakers or MAX_SPEAKERS, MAX_SPEAKERS)
        if least > most:
            raise Refusal(400, f"min_speakers ({least}) is above max_speakers ({most})")
        if not counts:
            return changes
        return changes | {
            "speakers": self.num_speakers,
            "min_speakers": None if self.num_speakers or least == 1 else least,
            "max_speakers": None if self.num_speakers or most == MAX_SPEAKERS else most,
        }


def diarized(
    diarizer: Diarizer, audio: Audio, job: Job, changes: dict[str, Any], **naming: Any
) -> Diarization:
    """Unlike a plain call, this leaves nothing of one client's recording in the shared Diarizer."""
    return diarizer.assign(diarizer.analyse(audio, progress=job.check, **changes), **changes, **naming)
