"""Timed words from speech recognisers: Deepgram's JSON, the Whisper family's JSON, and NIST's CTM."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from whowhen.errors import InputError
from whowhen.formats.json import loads
from whowhen.formats.text import end_of, line_error, read_text, seconds, token


class Word(NamedTuple):
    start: float
    end: float
    text: str


def read_words(path: str | os.PathLike[str], name: str = "") -> list[Word]:
    """The words in order of time. `name` picks a recording from a CTM file that holds several."""
    path = Path(path)
    text = read_text(path)
    is_json = path.suffix.lower() == ".json" or text.lstrip().startswith(("{", "["))
    words = _from_json(loads(text, path), path) if is_json else _from_ctm(text, path, name)
    if not words:
        raise InputError(f"{path}: has no timed words; for Whisper, ask for word timestamps")
    return sorted(words, key=lambda word: word.start)


def _from_ctm(text: str, path: Path, name: str) -> list[Word]:
    recordings: dict[str, list[Word]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not (fields := line.split()) or fields[0][0] in ";#":
            continue
        try:
            if len(fields) < 5:
                raise ValueError("a CTM line needs a recording, channel, start, duration and word")
            start = seconds(fields[2], "start")
            word = Word(start, end_of(start, seconds(fields[3], "duration")), fields[4])
        except ValueError as error:
            raise line_error(path, number, error) from None
        # <eps>, <unk> and [noise] stand for no word.
        if word.text[0] + word.text[-1] not in ("<>", "[]"):
            recordings.setdefault(fields[0], []).append(word)
    if len(recordings) > 1 and token(name) not in recordings:
        raise InputError(f"{path}: none of its {len(recordings)} recordings is called {name!r}")
    return recordings.get(token(name)) or next(iter(recordings.values()), [])


def _from_json(document: Any, path: Path) -> list[Word]:
    words: list[Word] = []
    try:
        for text, start, end in _timed(document):
            # WhisperX gives numerals no times, and Transformers may give the last word no end.
            if start is not None:
                first = seconds(str(start), "start")
                last = first if end is None else seconds(str(end), "end")
                words.append(Word(first, max(first, last), str(text)))
    except ValueError as error:
        raise InputError(f"{path}: word {len(words) + 1}: {error}") from None
    except (LookupError, TypeError, AttributeError):
        raise InputError(f"{path}: is not laid out as Deepgram's or Whisper's JSON") from None
    return words


def _timed(document: Any) -> Iterator[tuple[Any, Any, Any]]:
    if isinstance(document, list):
        document = {"segments": document}
    if "transcription" in document:  # whisper.cpp, in milliseconds
        for item in document["transcription"]:
            yield item["text"], item["offsets"]["from"] / 1000, item["offsets"]["to"] / 1000
    elif "chunks" in document:  # Transformers
        for item in document["chunks"]:
            yield item["text"], item["timestamp"][0], item["timestamp"][1]
    else:
        if "results" in document:
            groups = [channel["alternatives"][0] for channel in document["results"]["channels"]]
        else:
            groups = [document] if document.get("words") else document["segments"]
        for group in groups:
            for item in group.get("words") or ():
                yield item["word" if "word" in item else "text"], item.get("start"), item.get("end")
