"""A transcript as text, in each of its formats."""

import json
import re
from collections.abc import Callable
from typing import Any

from whowhen.errors import UsageError
from whowhen.formats.text import one_line
from whowhen.timeline import clock
from whowhen.transcripts.openai import diarized_json
from whowhen.transcripts.subtitles import render_srt, render_vtt
from whowhen.transcripts.transcript import Transcript
from whowhen.transcripts.transcript_json import as_dict

FORMATS = {
    "txt": ".txt",
    "md": ".md",
    "srt": ".srt",
    "vtt": ".vtt",
    "json": ".transcript.json",
    "diarized_json": ".diarized.json",
}
"""Each format's suffix in a folder of results, where `.json` alone is the speakers' turns."""

# An underscore inside a word marks nothing.
_MARKUP = re.compile(r"[\\`*\[\]~|#$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"<": "&lt;", ">": "&gt;", "&": "&amp;"})


def render(transcript: Transcript, format_name: str) -> str:
    if format_name not in FORMATS:
        raise UsageError(f"no format is called {format_name!r}; there are {', '.join(FORMATS)}")
    return _RENDERERS[format_name](transcript)


def _text(transcript: Transcript) -> str:
    return "".join(
        f"[{clock(int(start))}] {'' if speaker is None else one_line(speaker) + ': '}{one_line(text)}\n"
        for start, _, speaker, text, _ in transcript.lines
    )


def _markdown(transcript: Transcript) -> str:
    def plain(text: str) -> str:
        return _MARKUP.sub(r"\\\g<0>", one_line(text)).translate(_ENTITIES)

    return f"# {plain(transcript.name)}\n" + "".join(
        f"\n{'' if speaker is None else f'**{plain(speaker)}** '}({clock(int(start))}): {plain(text)}\n"
        for start, _, speaker, text, _ in transcript.lines
    )


def as_json(document: dict[str, Any]) -> str:
    """With one line of the transcript on each line of the file."""
    encode = json.JSONEncoder(ensure_ascii=False).encode
    *header, (key, lines) = document.items()
    rows = [f"  {encode(name)}: {encode(value)},\n" for name, value in header]
    listed = ",".join(f"\n    {encode(line)}" for line in lines)
    return f'{{\n{"".join(rows)}  "{key}": [{listed}\n  ]\n}}\n'


_RENDERERS: dict[str, Callable[[Transcript], str]] = {
    "txt": _text,
    "md": _markdown,
    "srt": render_srt,
    "vtt": render_vtt,
    "json": lambda transcript: as_json(as_dict(transcript)),
    "diarized_json": lambda transcript: as_json(diarized_json(transcript)),
}
