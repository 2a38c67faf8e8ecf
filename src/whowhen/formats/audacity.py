"""Audacity's label tracks: start, end and label on each line, separated by tabs."""

from pathlib import Path

from whowhen.formats.text import UNNAMED, distinct, line_error, one_line, read_text, recordings_of, span
from whowhen.turns import Diarization, Turn


def parse(path: Path) -> dict[str, Diarization]:
    turns = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        # A backslash opens the frequency range of the label above.
        if not (fields := line.split(maxsplit=2)) or fields[0] == "\\":
            continue
        try:
            if len(fields) < 2:
                raise ValueError("an Audacity label needs a start and an end, separated by tabs")
            start, end = span(fields[0], fields[1])
        except ValueError as error:
            raise line_error(path, number, error) from None
        # A label on a single point is a bookmark.
        if end > start:
            turns.append(Turn(start, end, fields[2].strip() if len(fields) > 2 else UNNAMED))
    return recordings_of({path.stem: turns})


def render(result: Diarization) -> str:
    speakers = distinct({speaker: one_line(speaker) for speaker in result.speakers})
    return "".join(f"{turn.start:.6f}\t{turn.end:.6f}\t{speakers[turn.speaker]}\n" for turn in result)
