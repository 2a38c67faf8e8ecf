"""The JSON of Deepgram, OpenAI, and the Whisper family."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from whowhen.errors import InputError
from whowhen.formats.text import MAX_SECONDS, seconds
from whowhen.transcripts.phrases import Heard, Phrase, Piece, interleaved


def parse(document: Any, path: Path) -> Heard:
    reader = _Reader()
    try:
        if isinstance(document, list):
            document = {"words" if document and "word" in document[0] else "segments": document}
        about = document.get("metadata") or document.get("result") or document
        duration, language = about.get("duration"), about.get("language")
        return Heard(
            list(reader.phrases(document)),
            duration if isinstance(duration, int | float) and 0 < duration < MAX_SECONDS else None,
            language if isinstance(language, str) else None,
        )
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: word {reader.count}: {error}") from None
    except (LookupError, TypeError, AttributeError):
        raise InputError(f"{path}: is not laid out as Deepgram's or Whisper's JSON") from None


class _Reader:
    def __init__(self) -> None:
        self.count = 0
        """The pieces so far, for messages."""

    def phrases(self, document: dict[str, Any]) -> Iterator[Phrase]:
        if "transcription" in document:  # whisper.cpp, in milliseconds
            yield from _grouped(
                [
                    self._piece(item["offsets"]["from"] / 1000, item["offsets"]["to"] / 1000, item["text"])
                    for item in document["transcription"]
                ]
            )
        elif "chunks" in document:  # Transformers
            yield from _grouped(
                [
                    self._piece(item["timestamp"][0], item["timestamp"][1], item["text"])
                    for item in document["chunks"]
                ]
            )
        elif "results" in document:
            channels = [channel["alternatives"][0] for channel in document["results"]["channels"]]
            if len(channels) == 1:
                yield Phrase(self._words(channels[0]), _text(channels[0].get("transcript")))
            else:
                yield from interleaved(list(map(self._words, channels)))
        elif document.get("words") or "segments" not in document:
            if not document.keys() & {"words", "text"}:
                raise KeyError("words")
            yield Phrase(self._words(document), _text(document.get("text")))
        else:
            for item in document["segments"]:
                start, end = _times(item.get("start"), item.get("end"))
                yield Phrase(self._words(item), _text(item.get("text")), start, end)

    def _words(self, group: dict[str, Any]) -> list[Piece]:
        return [
            self._piece(
                item.get("start"),
                item.get("end"),
                item.get("punctuated_word") or item["word" if "word" in item else "text"],
            )
            for item in group.get("words") or ()
        ]

    def _piece(self, start: Any, end: Any, text: Any) -> Piece:
        self.count += 1
        return Piece(*_times(start, end), _text(text))


def _times(start: Any, end: Any) -> tuple[float | None, float | None]:
    """WhisperX gives numerals no times, and Transformers may give the last word no end."""
    return (
        None if start is None else seconds(_text(start), "start"),
        None if end is None else seconds(_text(end), "end"),
    )


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise TypeError("no single value")
    return "" if value is None else str(value)


def _grouped(pieces: Sequence[Piece]) -> list[Phrase]:
    """These layouts list either words or segments, under the same keys."""
    if sum(" " in piece.text.strip() for piece in pieces) > len(pieces) / 4:
        return [Phrase([piece]) for piece in pieces]
    return [Phrase(pieces)]
