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
_SPACE_HINT = "; a name may not hold a space"


def parse(path: Path) -> dict[str, Diarization]:
    turns: dict[str, list[Turn]] = defaultdict(list)
    # Files joined with `cat` carry their byte-order marks along.
    for number, line in enumerate(read_text(path).replace("\ufeff", "").split("\n"), 1):
        if not (fields := line.split()):
            continue
        try:
            if fields[0] == "SPEAKER" or _is_turn(fields[0]):
                if not 8 <= (count := len(fields)) <= 10:
                    raise ValueError(f"has {count} fields, not 9 or 10" + _SPACE_HINT * (count > 10))
                start = seconds(fields[3], "start")
                end = end_of(start, seconds(fields[4], "duration"))
                confidence = None if count == 8 or fields[8] == "<NA>" else _confidence(fields[8])
                # Reading is most of the time that scoring takes, and this is twice as fast as Turn(...).
                turns[fields[1]].append(tuple.__new__(Turn, (start, end, fields[7], confidence)))
        except ValueError as error:
            raise line_error(path, number, error) from None
    return recordings_of(turns)


def _is_turn(record: str) -> bool:
    if record.upper() == "SPEAKER":
        return True
    if record.upper() in _OTHER_RECORDS or record[0] in ";#":
        return False
    raise ValueError(f"starts with {record[:40]!r}, which is no kind of RTTM record")


def _confidence(field: str) -> float | None:
    """Nine fields with a space in a name look like ten, and give themselves away here."""
    if field.upper().strip("<>") == "NA":
        return None
    try:
        confidence = float(field.replace(",", "."))
    except ValueError:
        raise ValueError(f"the confidence {field[:40]!r} is not a number{_SPACE_HINT}") from None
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
