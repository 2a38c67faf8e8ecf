"""A transcript's formats, and writing text, Markdown, subtitles and JSON. `exports` has the rest."""

import os
import re
from collections.abc import Callable
from html import escape
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

from whowhen.checksums import digest
from whowhen.errors import UsageError, require_extra
from whowhen.files import write_atomically
from whowhen.formats import check_formats, format_of
from whowhen.formats.json import dumps
from whowhen.formats.text import one_line
from whowhen.formats.vtt import timestamp
from whowhen.transcripts import exports
from whowhen.transcripts.cues import Cue, cues
from whowhen.transcripts.layout import Layout, paragraphs
from whowhen.transcripts.readers.subtitles import SRT_LOOKALIKES
from whowhen.transcripts.transcript import Transcript, as_dict
from whowhen.version import VERSION

# An underscore inside a word marks nothing.
_MARKUP = re.compile(r"[\\`*\[\]~|#$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"<": "&lt;", ">": "&gt;", "&": "&amp;"})
_LETTERS = {f"SPEAKER_{number:02d}": letter for number, letter in enumerate(ascii_uppercase)}


def render(transcript: Transcript, format_name: str, layout: Layout | None = None) -> str:
    """Return a transcript as text, in any of the `FORMATS` but `docx`."""
    check_formats([format_name], FORMATS)
    if format_name == "docx":
        raise UsageError("a Word file cannot be printed; name a file or folder with -o")
    return str(_FORMATS[format_name].render(transcript, layout or Layout()))


def file_content(transcript: Transcript, format_name: str, layout: Layout | None = None) -> bytes:
    """Return the bytes of a transcript's file, in any of the `FORMATS`."""
    check_formats([format_name], FORMATS)
    content = _FORMATS[format_name].render(transcript, layout or Layout())
    return content.encode(errors="replace") if isinstance(content, str) else content


def write(transcript: Transcript, path: str | os.PathLike[str], layout: Layout | None = None) -> None:
    """Write a transcript in the format that the file's name ends in, whole or not at all.

    A name that ends in `.diarized.json` gets OpenAI's layout, and one with `.json` alone gets whowhen's.
    """
    path = Path(path)
    format_name = format_of(path, suffixes_for(path), "a transcript's")
    write_atomically(path, file_content(transcript, format_name, layout))


def suffixes_for(output: Path) -> dict[str, str]:
    """Return each format's suffix in `output`. A file that the user names needs only its last part."""
    last_parts = {name: "." + suffix.rpartition(".")[2] for name, suffix in FORMATS.items()}
    if os.path.isdir(output) or output.suffix.lower() not in map(str.lower, last_parts.values()):
        return FORMATS
    fits = {name: len(end) * output.name.lower().endswith(end.lower()) for name, end in FORMATS.items()}
    return {name: last_parts[name] for name in sorted(FORMATS, key=lambda name: -fits[name])}


def check_writable(format_name: str) -> None:
    """Raise a `UsageError` if the format needs a package that is not installed."""
    if format_name == "docx":
        require_extra("docx", "docx")


def fingerprint(transcript: Transcript, layout: Layout) -> str:
    """Return a checksum of what a transcript's files say."""
    about = transcript.name, transcript.duration, transcript.language, transcript.complete
    return digest(VERSION, about, transcript.words, transcript.turns, layout.model_dump())


def _text(transcript: Transcript, layout: Layout) -> str:
    stamped = ((layout.stamp(line.start), line) for line in paragraphs(transcript, layout))
    return "".join(f"{stamp and f'[{stamp}] '}{line.named_text}\n" for stamp, line in stamped)


def _markdown(transcript: Transcript, layout: Layout) -> str:
    def plain(text: str) -> str:
        return _MARKUP.sub(r"\\\g<0>", text).translate(_ENTITIES)

    blocks = [f"# {plain(one_line(transcript.name))}\n"]
    for start, _, name, text in paragraphs(transcript, layout):
        stamp = layout.stamp(start)
        heading = " ".join(filter(None, (name and f"**{plain(name)}**", stamp and f"({stamp})")))
        blocks.append(f"{heading and f'{heading}: '}{plain(text)}\n")
    return "\n".join(blocks)


def diarized_json(transcript: Transcript) -> dict[str, Any]:
    """Anonymous speakers are A, B and so on. The layout has no nulls, so nobody is "unknown"."""
    labels: dict[str | None, str] = {None: "unknown"}
    speakers = transcript.speakers
    for speaker in speakers:
        labels[speaker] = speaker if _LETTERS.get(speaker) in speakers else _LETTERS.get(speaker, speaker)
    return {
        "task": "transcribe",
        "duration": transcript.duration or max((word.end for word in transcript.words), default=0.0),
        "text": transcript.text,
        "segments": [
            {
                "type": "transcript.text.segment",
                "id": f"seg_{number}",
                "start": line.start,
                "end": line.end,
                "text": line.text,
                "speaker": labels[line.speaker],
            }
            for number, line in enumerate(transcript.lines)
        ],
    }


def _srt(transcript: Transcript, layout: Layout) -> str:
    return "".join(
        f"{number}\n{_timing(cue).replace('.', ',')}\n{_shown(cue).translate(SRT_LOOKALIKES)}\n\n"
        for number, cue in enumerate(cues(transcript, layout), 1)
    )


def _vtt(transcript: Transcript, layout: Layout) -> str:
    def payload(cue: Cue) -> str:
        text = escape(_shown(cue), quote=False)
        if cue.speaker is None or layout.names == "never":
            return text
        return f"<v {escape(one_line(cue.speaker), quote=False)}>{text}"

    return "WEBVTT\n" + "".join(f"\n{_timing(cue)}\n{payload(cue)}\n" for cue in cues(transcript, layout))


def _shown(cue: Cue) -> str:
    return "\n".join(cue.rows)


def _timing(cue: Cue) -> str:
    return f"{timestamp(cue.start)} --> {timestamp(cue.end)}"


class _Format(NamedTuple):
    suffix: str
    label: str
    media_type: str
    render: Callable[[Transcript, Layout], str | bytes]


_WORD = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_FORMATS = {
    "txt": _Format(".txt", "Text", "text/plain", _text),
    "md": _Format(".md", "Markdown", "text/markdown", _markdown),
    "docx": _Format(".docx", "Word", _WORD, exports.docx),
    "srt": _Format(".srt", "SRT subtitles", "application/x-subrip", _srt),
    "vtt": _Format(".vtt", "WebVTT subtitles", "text/vtt", _vtt),
    "json": _Format(".transcript.json", "JSON", "application/json", lambda words, _: dumps(as_dict(words))),
    "diarized_json": _Format(
        ".diarized.json", "OpenAI's JSON", "application/json", lambda words, _: dumps(diarized_json(words))
    ),
    "csv": _Format(".transcript.csv", "Spreadsheet (CSV)", "text/csv", exports.csv),
    "eaf": _Format(".transcript.eaf", "ELAN", "application/xml", exports.eaf),
    "textgrid": _Format(".transcript.TextGrid", "Praat TextGrid", "text/plain", exports.textgrid),
    "maxqda": _Format(".maxqda.txt", "MAXQDA", "text/plain", exports.maxqda),
    "nvivo": _Format(".nvivo.txt", "NVivo", "text/plain", exports.nvivo),
    "atlasti": _Format(".atlasti.txt", "ATLAS.ti", "text/plain", exports.atlasti),
    "stm": _Format(".stm", "STM", "text/plain", exports.stm),
    "seglst": _Format(".seglst.json", "SegLST", "application/json", exports.seglst),
}
FORMATS = {name: known.suffix for name, known in _FORMATS.items()}
"""Each format's suffix in a folder of results, where `.json` alone is the speakers' turns."""
LABELS = {name: known.label for name, known in _FORMATS.items()}
MEDIA_TYPES = {name: known.media_type for name, known in _FORMATS.items()}
EDITABLE = ("txt", "srt", "vtt", "json")
"""The formats whose edits count for later commands."""
