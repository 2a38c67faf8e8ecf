"""NIST's Rich Transcription Time Marked files (RT-09 evaluation plan, appendix A).

A turn is `SPEAKER recording channel start duration <NA> <NA> speaker confidence lookahead`. Older
files lack the last field.
"""

from collections import defaultdict
from pathlib import Path

from whowhen.formats.text import distinct, end_of, line_error, read_text, recordings_of, seconds, token
from whowhen.turns import Diarization, Turn

_OTHER_RECORDS = {
    *("SPKR-INFO", "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH"),
    *("FILLER", "EDIT", "IP", "SU", "CB", "A/P", "END-OF-SENTENCE"),
}
_SPACE_HINT = "a name may not hold a space"


def parse(path: Path) -> dict[str, Diarization]:
    turns: dict[str, list[Turn]] = defaultdict(list)
    # Files joined with `cat` carry their byte-order marks along.
    for number, line in enumerate(read_text(path).replace("\ufeff", "").split("\n"), 1):
        if not (fields := line.split()):
            continue
        try:
            if fields[0] == "SPEAKER" or _is_turn(fields[0]):
                turn = _turn(fields)
                turns[fields[1]].append(turn)
        except ValueError as error:
            raise line_error(path, number, error) from None
    return recordings_of(turns)


def _is_turn(record: str) -> bool:
    if record.upper() == "SPEAKER":
        return True
    if record.upper() in _OTHER_RECORDS or record[0] in ";#":
        return False
    raise ValueError(f"starts with {record[:40]!r}, which is no kind of RTTM record")


def _turn(fields: list[str]) -> Turn:
    count = len(fields)
    if not 8 <= count <= 10:
        raise ValueError(f"has {count} fields, not 9 or 10" + (f"; {_SPACE_HINT}" if count > 10 else ""))
    start = seconds(fields[3], "start")
    end = end_of(start, seconds(fields[4], "duration"))
    return Turn(start, end, fields[7], None if count == 8 or fields[8] == "<NA>" else _confidence(fields))


def _confidence(fields: list[str]) -> float | None:
    """Nine fields with a space in a name look like ten, and give themselves away here."""
    if fields[8].upper().strip("<>") == "NA":
        return None
    try:
        confidence = float(fields[8].replace(",", "."))
    except ValueError:
        raise ValueError(f"the confidence {fields[8][:40]!r} is not a number; {_SPACE_HINT}") from None
    return confidence if 0 <= confidence <= 1 else None


def render(result: Diarization) -> str:
    name = token(result.name)
    speakers = distinct({speaker: token(speaker) for speaker in result.speakers})
    # The ends are rounded, not the duration, so that turns which touch still do.
    return "".join(
        f"SPEAKER {name} 1 {start:.3f} {round(end, 3) - round(start, 3):.3f} "
        f"<NA> <NA> {speakers[speaker]} <NA> <NA>\n"
        for start, end, speaker, _ in result
    )
