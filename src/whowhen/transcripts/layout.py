"""How a transcript is laid out for people: its options, and its lines with their times and marks."""

from collections.abc import Iterator
from itertools import accumulate, groupby
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from whowhen.errors import UsageError
from whowhen.formats.text import one_line
from whowhen.formats.vtt import timestamp
from whowhen.intervals import covered, intersection, union
from whowhen.timeline import clock
from whowhen.transcripts.attribution import seconds_within
from whowhen.transcripts.transcript import SpokenWord, Transcript, joined
from whowhen.turns import Diarization

# Seconds. Turns overlap by less than this at many a plain change of speaker.
_SHORTEST_OVERLAP = 0.3
_OVERLAP_MARK = "//"


class Layout(BaseModel):
    """The options of subtitles, and of the formats that people read."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    width: int = Field(42, ge=10, le=200, description="Characters in a line of a subtitle.")
    lines: int = Field(2, ge=1, le=3, description="Lines in a subtitle.")
    names: Literal["change", "always", "never"] = Field(
        "change", description="When a subtitle names its speaker."
    )
    stamps: Literal["m:ss", "hh:mm:ss", "none"] | None = Field(
        None, description="The time before each line.  [default: m:ss; in Word, hh:mm:ss]"
    )
    pause_seconds: float | None = Field(None, gt=0, description="Mark pauses this long or longer, as (2.5).")
    mark_overlap: bool = Field(False, description="Put what is said while another speaks between // and //.")

    @classmethod
    def of(cls, values: dict[str, Any]) -> Self:
        """Check the values, and raise a `UsageError` that names the first wrong one."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            raise UsageError(f"{problem['loc'][0]}: {problem['msg']}, not {problem['input']!r}") from None

    def stamp(self, seconds: float, usual: str = "m:ss") -> str:
        """Return the time as a line shows it, which may be not at all."""
        form = self.stamps or usual
        return {"m:ss": clock(int(seconds)), "hh:mm:ss": timestamp(int(seconds))[:-4], "none": ""}[form]


class Paragraph(NamedTuple):
    """A line of a transcript, whose name and text hold no line break or control character."""

    start: float
    end: float
    name: str
    """Empty if the words have no speaker."""
    text: str

    @property
    def named_text(self) -> str:
        return f"{self.name}: {self.text}" if self.name else self.text


def paragraphs(transcript: Transcript, layout: Layout) -> Iterator[Paragraph]:
    """Yield the transcript's lines, with the marks that the layout asks for."""
    words, turns = transcript.words, Diarization(transcript.turns)
    pauses = _pauses(words, turns, layout.pause_seconds) if layout.pause_seconds and words else {}
    overlapped = _overlapped(words, turns) if layout.mark_overlap and words else np.zeros(len(words), bool)
    first = 0
    for line in transcript.lines:
        parts = []
        for in_overlap, rows in groupby(
            range(first, first := first + len(line.words)), overlapped.__getitem__
        ):
            marked = [
                words[n]._replace(text=f"({pauses[n]:.1f}) {words[n].text}") if n in pauses else words[n]
                for n in rows
            ]
            parts += [_OVERLAP_MARK, joined(marked), _OVERLAP_MARK] if in_overlap else [joined(marked)]
        name = "" if line.speaker is None else one_line(line.speaker)
        yield Paragraph(line.start, line.end, name, one_line(" ".join(parts)))


def _pauses(words: tuple[SpokenWord, ...], turns: Diarization, shortest: float) -> dict[int, float]:
    """The seconds of silence before each word that has enough. Speech with no words is no pause."""
    gaps = np.column_stack(
        [list(accumulate((word.end for word in words), max))[:-1], [w.start for w in words[1:]]]
    )
    lengths = np.diff(gaps)[:, 0].round(3)
    silent = (lengths >= shortest) & (seconds_within(turns.speech(), gaps) < lengths / 2)
    return {int(row) + 1: float(lengths[row]) for row in np.flatnonzero(silent)}


def _overlapped(words: tuple[SpokenWord, ...], turns: Diarization) -> np.ndarray:
    """Whether two or more people speak at each word's middle."""
    speech = overlap = np.empty((0, 2))
    for spans in turns.spans().values():
        overlap = union(np.concatenate([overlap, intersection(spans, speech)[0]]))
        speech = union(np.concatenate([speech, spans]))
    overlap = overlap[np.diff(overlap)[:, 0] >= _SHORTEST_OVERLAP]
    return covered(overlap, np.array([(word.start + word.end) / 2 for word in words]))
