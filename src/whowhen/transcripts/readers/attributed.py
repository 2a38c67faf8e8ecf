"""Reading who said what, as a file states it, from every form of transcript that whowhen reads or writes."""

import re
from collections.abc import Iterable
from html import unescape
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from pydantic import AliasChoices, Field

from whowhen.corpus.pairing import is_transcript
from whowhen.errors import InputError, require_extra
from whowhen.formats import LABEL_FORMATS, TIER_SUFFIXES, csv, elan, read, textgrid
from whowhen.formats.json import Seconds, Stored, loads
from whowhen.formats.text import MAX_TEXT_BYTES, as_seen, first_line, line_error, read_text, span
from whowhen.transcripts.readers import load_words, subtitles
from whowhen.transcripts.readers.script import parse_transcript
from whowhen.transcripts.transcript import Transcript

# Rows of start, end, speaker, any numbers and text, with no headings; and NVivo's rows.
_TIMED_ROW = re.compile(r"([\d.,:]+)[\t-]([\d.,:]+)\t([^\t\n]*)\t(?:[\d.,]+\t(?=\S))*+(.*)")
_NVIVO_HEADINGS = re.compile(r"^(?=.*\btimespan\b)(?=.*\bspeaker\b).*", re.IGNORECASE | re.MULTILINE)
_MAXQDA_STAMP = re.compile(r"#\d\d:\d\d:\d\d-\d#")
_STAMP = re.compile(r"^[\[(]\d+(?::\d\d)+(?:[.,]\d+)?[\])]", re.MULTILINE)
_STM_LABEL = re.compile(r"<[^<>]*>")
_STM_GAPS = ("ignore_time_segment_in_scoring", "inter_segment_gap", "excluded_region")


class Utterance(NamedTuple):
    """What one speaker says in a row. Times and the speaker are None where the file has none."""

    start: float | None
    end: float | None
    speaker: str | None
    text: str


class _Segment(Stored):
    """A segment of SegLST, WhisperX or OpenAI's diarized JSON, or one of our lines."""

    session_id: str = ""
    start: Seconds | None = Field(None, validation_alias=AliasChoices("start_time", "start"))
    end: Seconds | None = Field(None, validation_alias=AliasChoices("end_time", "end"))
    speaker: str | None = None
    text: str = Field(validation_alias=AliasChoices("text", "words"))


class _Segments(Stored):
    segments: list[_Segment]


def read_utterances(path: Path) -> dict[str, list[Utterance]]:
    """Return each recording's utterances by its name. STM, SegLST and CSV can hold several recordings."""
    return {
        name: [said._replace(speaker=said.speaker and as_seen(said.speaker).strip()) for said in utterances]
        for name, utterances in _read(path).items()
    }


def _read(path: Path) -> dict[str, list[Utterance]]:
    suffix = path.suffix.lower()
    if suffix in TIER_SUFFIXES:
        return {path.stem: _from_tiers(path)}
    if suffix == ".docx":
        return {path.stem: _from_prose(_word_text(path))}
    if suffix == ".ctm":
        return {path.stem: utterances_of(load_words(path))}
    if not (text := read_text(path)).strip():
        return {path.stem: []}
    if suffix == ".stm":
        return _from_stm(text, path)
    if suffix == ".json":
        return _from_json(loads(text, path), path)
    if subtitles.looks_like_subtitles(text):
        return {path.stem: _from_subtitles(text, path)}
    if (headings := _NVIVO_HEADINGS.search(text, 0, 300)) or _TIMED_ROW.match(text.lstrip()):
        return {
            path.stem: _from_timed_rows(
                text, text.count("\n", 0, headings.end()) + 1 if headings else 0, path
            )
        }
    if LABEL_FORMATS.get(suffix) == "csv":
        return _from_table(path)
    if suffix not in (".txt", ".md"):
        raise InputError(f"{path}: is not a kind of transcript that can be read")
    if not is_transcript(path):
        raise InputError(f"{path}: holds speakers' turns, and no words")
    return {path.stem: _from_prose(unescape(text) if suffix == ".md" else text)}


def utterances_of(transcript: Transcript) -> list[Utterance]:
    return [Utterance(*line[:4]) for line in transcript.lines]


def _by_recording(rows: Iterable[tuple[str, Utterance]], path: Path) -> dict[str, list[Utterance]]:
    """Such files are often sorted by speaker, so each recording is put in the order of its times."""
    recordings: dict[str, list[Utterance]] = {}
    for name, said in rows:
        recordings.setdefault(name or path.stem, []).append(said)
    for utterances in recordings.values():
        if all(said.start is not None for said in utterances):
            utterances.sort(key=lambda said: said.start or 0.0)
    return recordings or {path.stem: []}


def _from_stm(text: str, path: Path) -> dict[str, list[Utterance]]:
    """NIST's segment time marks: recording, channel, speaker, start, end, an optional <label>, and words."""
    rows = []
    for number, line in enumerate(text.replace("\ufeff", "").split("\n"), 1):
        if not (fields := line.split()) or fields[0][0] in ";#":
            continue
        try:
            if len(fields) < 5:
                raise ValueError("an STM line needs a recording, channel, speaker, start and end")
            start, end = span(fields[3], fields[4])
        except ValueError as error:
            raise line_error(path, number, error) from None
        words = fields[6:] if fields[5:] and _STM_LABEL.fullmatch(fields[5]) else fields[5:]
        if not any(field.lower() in _STM_GAPS for field in (fields[2], *words[:1])):
            rows.append((fields[0], Utterance(start, end, fields[2], " ".join(words))))
    return _by_recording(rows, path)


def _from_json(document: Any, path: Path) -> dict[str, list[Utterance]]:
    is_seglst = isinstance(document, list)
    listed = document.get("lines") or document.get("segments") if isinstance(document, dict) else document
    if not isinstance(listed, list) or not any(
        isinstance(item, dict) and "speaker" in item for item in listed
    ):
        return {path.stem: utterances_of(load_words(path)) if document != [] else []}
    rows = []
    for segment in _Segments.read({"version": 1, "segments": listed}, 1, path).segments:
        if segment.start is not None and segment.end is not None and segment.end < segment.start:
            raise InputError(f"{path}: at {segment.text[:40]!r}: the end comes before the start")
        rows.append(
            (segment.session_id, Utterance(segment.start, segment.end, segment.speaker, segment.text))
        )
    return _by_recording(rows, path) if is_seglst else {path.stem: [said for _, said in rows]}


def _from_subtitles(text: str, path: Path) -> list[Utterance]:
    """A cue with no name goes on with the last one. Two people in one cue both have the cue's times."""
    phrases = subtitles.parse(text, path).phrases
    ends, speaker, start, utterances = [phrase.pieces[-1].end for phrase in phrases], None, 0.0, []
    for index in reversed(range(len(ends) - 1)):
        ends[index] = ends[index] or ends[index + 1]
    for phrase, end in zip(phrases, ends, strict=True):
        speaker, start = phrase.speaker or speaker, phrase.pieces[0].start or start
        utterances.append(Utterance(start, max(end or start, start), speaker, phrase.text))
    return utterances


def _from_timed_rows(text: str, heading_line: int, path: Path) -> list[Utterance]:
    utterances = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or number <= heading_line:
            continue
        try:
            if not (row := _TIMED_ROW.fullmatch(line)):
                raise ValueError("needs a start, an end, a speaker and text, with tabs between them")
            utterances.append(Utterance(*span(row[1], row[2]), row[3].strip() or None, row[4]))
        except ValueError as error:
            raise line_error(path, number, error) from None
    return utterances


def _from_table(path: Path) -> dict[str, list[Utterance]]:
    rows = []
    for name, turns in csv.turns_with_text(path).items():
        for turn, text in turns:
            if text is None:
                raise InputError(f"{path}: has no column headed text, so it holds no words")
            rows.append((name, Utterance(turn.start, turn.end, turn.speaker, text)))
    return _by_recording(rows, path)


def _from_tiers(path: Path) -> list[Utterance]:
    """The turns that the file has as labels, each with the text of the interval that it came from."""
    content = elan.read_tiers(path) if path.suffix.lower() == ".eaf" else textgrid.read_tiers(path)
    texts: dict[tuple[float, float], list[tuple[str, str]]] = {}
    for tier in content[0] if content else ():
        for start, end, text in tier.intervals:
            texts.setdefault((start, end), []).append((f"{tier.name} {tier.participant}", text))
    utterances = []
    for start, end, speaker, _ in read(path):
        others = [(owner, text) for owner, text in texts[start, end] if text != speaker]
        # Two people's intervals may have the same times.
        _, text = max(others, key=lambda other: speaker in other[0], default=("", ""))
        utterances.append(Utterance(start, end, speaker, text))
    if utterances and not any(said.text for said in utterances):
        raise InputError(f"{path}: holds speakers' turns, and no words")
    return utterances


def _from_prose(text: str) -> list[Utterance]:
    lines = parse_transcript(text := _MAXQDA_STAMP.sub("", text))
    return [Utterance(None, None, *line) for line in lines] or [
        Utterance(None, None, None, _STAMP.sub("", text))
    ]


def _word_text(path: Path) -> str:
    """The paragraphs of a Word file, without its headings."""
    require_extra("docx", "docx")
    from docx import Document

    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_TEXT_BYTES:
                raise InputError(f"{path}: unpacks to more than the limit of {MAX_TEXT_BYTES >> 20} MB")
        paragraphs = Document(str(path)).paragraphs
    except (OSError, BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{path}: is not a Word file that can be read: {first_line(error)}") from None
    return "\n".join(
        p.text for p in paragraphs if not (p.style and (p.style.name or "").startswith(("Head", "Title")))
    )
