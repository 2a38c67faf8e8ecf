"""Files of timed words: recognisers' JSON, NIST's CTM, subtitles, and whowhen's own transcripts."""

import os
from pathlib import Path
from typing import NamedTuple

from whowhen.errors import InputError
from whowhen.formats.json import loads
from whowhen.formats.text import end_of, line_error, read_text, seconds, token
from whowhen.transcripts import recogniser_json, subtitle_reader, transcript_json
from whowhen.transcripts.phrases import Heard, Phrase, Piece, interleaved, spoken_words
from whowhen.transcripts.transcript import Transcript

WORD_SUFFIXES = (".json", ".ctm", ".vtt", ".srt")
"""Of two files with one stem, the earlier kind has the better times."""


class Word(NamedTuple):
    start: float
    end: float
    text: str


def read_words(path: str | os.PathLike[str], name: str = "") -> list[Word]:
    """The words or cues that have times of their own, in order of time.

    `name` picks a recording from a CTM file that holds several.
    """
    content = _read(Path(path), name)
    if isinstance(content, Transcript):
        words = [Word(*word[:3]) for word in content.words]
    else:
        pieces = (piece for phrase in content.phrases for piece in phrase.pieces)
        words = [Word(start, max(start, end or 0), text) for start, end, text in pieces if start is not None]
    if not words:
        raise InputError(f"{path}: has no timed words; for Whisper, ask for word timestamps")
    return sorted(words, key=lambda word: word.start)


def load_words(path: str | os.PathLike[str], name: str = "", by_name: bool = False) -> Transcript:
    """Every word of a file, in its order. One with no times is placed between its neighbours.

    With `by_name`, even a CTM file's only recording must have the `name`.
    """
    if isinstance(content := _read(Path(path), name, by_name), Transcript):
        return content
    words, estimated = spoken_words(content.phrases)
    if words and not any(phrase.timed for phrase in content.phrases):
        raise InputError(f"{path}: has text but no times; for OpenAI, ask for verbose_json")
    notes = ("most words have no times of their own, so speakers may change a word early or late",)
    return Transcript(
        tuple(words),
        name or Path(path).stem,
        content.duration,
        content.language,
        notes if estimated > len(words) / 2 else (),
    )


def _read(path: Path, name: str, by_name: bool = False) -> Heard | Transcript:
    text, suffix = read_text(path), path.suffix.lower()
    if not text.strip():
        raise InputError(f"{path}: is empty")
    if suffix == ".json" or (text.lstrip().startswith(("{", "[")) and suffix not in (".txt", ".md")):
        document = loads(text, path)
        if transcript_json.is_ours(document):
            return transcript_json.from_dict(document, path)
        return recogniser_json.parse(document, path)
    if subtitle_reader.looks_like_subtitles(text):
        return Heard(subtitle_reader.parse(text, path))
    try:
        return Heard(_from_ctm(text, path, name, by_name))
    except InputError:
        if suffix == ".ctm" or _resembles_ctm(text):
            raise
        raise InputError(f"{path}: has no times that can be read; give JSON, CTM, SRT or WebVTT") from None


def _resembles_ctm(text: str) -> bool:
    rows = (row.split() for row in text[:2000].split("\n"))
    return any(len(row) > 4 and "".join(row[2:4]).replace(".", "").isdecimal() for row in rows)


def _from_ctm(text: str, path: Path, name: str, by_name: bool) -> list[Phrase]:
    recordings: dict[str, dict[str, list[Piece]]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not (fields := line.split()) or fields[0][0] in ";#":
            continue
        try:
            if len(fields) < 5:
                raise ValueError("a CTM line needs a recording, channel, start, duration and word")
            start = seconds(fields[2], "start")
            word = Piece(start, end_of(start, seconds(fields[3], "duration")), fields[4])
        except ValueError as error:
            raise line_error(path, number, error) from None
        # <eps>, <unk> and [noise] stand for no word.
        if word.text[0] + word.text[-1] not in ("<>", "[]"):
            recordings.setdefault(fields[0], {}).setdefault(fields[1], []).append(word)
    if (by_name or len(recordings) > 1) and token(name) not in recordings:
        raise InputError(f"{path}: none of its {len(recordings)} recordings is called {name!r}")
    channels = recordings.get(token(name)) or next(iter(recordings.values()), {})
    return interleaved([sorted(words, key=lambda word: word.start or 0) for words in channels.values()])
