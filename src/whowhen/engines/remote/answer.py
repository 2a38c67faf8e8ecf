"""A server's answer: whowhen's result JSON, or the plain `segments` of any other server."""

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from whowhen.engines.services import ServiceError, Unavailable
from whowhen.engines.services.sound import Sound
from whowhen.turns import Diarization, ModelId, Provenance, Turn

_SLACK_SECONDS = 1.0
_LONGEST_WITHOUT_SPEECH = 5.0


class _Lenient(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


class _Segment(_Lenient):
    start: float
    end: float
    speaker: str
    confidence: float | None = Field(None, ge=0, le=1)


class _Maker(_Lenient):
    engine: str
    models: dict[str, ModelId] = {}


class _Answer(_Lenient):
    segments: list[_Segment] = Field(validation_alias=AliasChoices("segments", "turns"))
    model_name: str = "unnamed"
    exclusive_turns: list[_Segment] | None = None
    notes: tuple[str, ...] = ()
    made_by: _Maker | None = None


def read_answer(body: bytes, sound: Sound) -> Diarization:
    try:
        answer = _Answer.model_validate_json(body)
    except ValidationError:
        raise Unavailable("sent an answer that is no list of segments") from None
    maker, exclusive = answer.made_by, answer.exclusive_turns
    # Other servers answer so when their GPU stalls. Ours does only when nobody speaks.
    if not (answer.segments or maker) and sound.audible_until > _LONGEST_WITHOUT_SPEECH:
        raise Unavailable("sent no segments for audio that is not silent")
    service = ModelId(f"whowhen-{maker.engine}" if maker else answer.model_name, "")
    return Diarization(
        _turns(answer.segments, sound.seconds),
        exclusive_turns=None if exclusive is None else _turns(exclusive, sound.seconds),
        made_by=Provenance("remote", {"service": service, **(maker.models if maker else {})}),
        notes=answer.notes,
    )


def _turns(segments: list[_Segment], seconds: float) -> tuple[Turn, ...]:
    for own in segments:
        if not -_SLACK_SECONDS <= own.start <= own.end <= seconds + _SLACK_SECONDS:
            raise ServiceError(
                f"sent a turn from {own.start:g} to {own.end:g} s for {seconds:.1f} s of audio"
            )
    turns = (
        Turn(max(own.start, 0.0), min(own.end, seconds), own.speaker, own.confidence) for own in segments
    )
    return tuple(turn for turn in turns if turn.duration > 0)
