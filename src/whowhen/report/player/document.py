"""Joining the page's files, a result and its sound into one document that can make no request."""

import hashlib
import json
import re
from base64 import b64encode
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from html import escape
from pathlib import Path
from string import Template

from whowhen.audio import AudioLike, open_audio
from whowhen.batch.companions import check_labels_fit
from whowhen.report.player.data import labels_data, mp3_and_waveform
from whowhen.timeline import SPEAKER_COLOURS
from whowhen.transcripts import Transcript
from whowhen.turns import Diarization

_PAGE = Path(__file__).with_name("page")
_IMPORT = re.compile(r'^import .* from "\./(.+)";\n', re.MULTILINE)
# Small enough for a browser to decode between two frames, and a multiple of base64's three bytes.
_PART_BYTES = 3 << 18


def player_page(
    audio: AudioLike,
    result: Diarization,
    transcript: Transcript | None = None,
    reference: Diarization | None = None,
    *,
    sample_rate: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> str:
    """The whole page, with the sound in it. The transcript's words get their speakers from `result`."""
    opened = open_audio(audio, sample_rate)
    check_labels_fit(opened, "the result", result)
    check_labels_fit(opened, "the reference", reference or Diarization())
    sound, waveform = mp3_and_waveform(opened, progress)
    result = replace(result, duration=opened.duration)
    data = labels_data(result, transcript, reference) | {"waveform": waveform}
    # With no "<" in it, no name or word can end the element.
    text = json.dumps(data, separators=(",", ":")).replace("<", r"\u003c")
    recording = f'<script id="recording" type="application/json">{text}</script>'
    # The sound comes last, so that the page shows while it is still being read.
    return "".join([_filled(result.name, recording), *_sound_parts(sound)])


def player_shell() -> str:
    """The page with no recording, for a frame. The page around it calls its `player.open({file, data})`.

    `file` is a browser's Blob, and `data` comes from `player_data`. Both pages must have one origin. Posting
    `{file, data}` to the frame does the same.
    """
    return _filled("Player", "")


@cache
def _content_policy() -> str:
    """Allows the page's own script and style, its icon, and sound from the browser's memory."""
    script, style = (
        b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in (_script(), _style())
    )
    return (
        f"default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; "
        "media-src blob:; img-src data:; base-uri 'none'; form-action 'none'"
    )


def _filled(title: str, recording: str) -> str:
    return Template(_read(_PAGE / "page.html")).substitute(
        title=escape(title), policy=_content_policy(), style=_style(), script=_script(), recording=recording
    )


def _sound_parts(sound: memoryview) -> Iterator[str]:
    for start in range(0, len(sound), _PART_BYTES):
        part = b64encode(sound[start : start + _PART_BYTES]).decode()
        yield f'<script class="sound" type="text/plain">{part}</script>\n'


@cache
def _style() -> str:
    sheets = map(_read, sorted(_PAGE.glob("styles/*.css")))
    return "".join([*sheets, f":root {{ --speaker-colours: {' '.join(SPEAKER_COLOURS)}; }}"])


@cache
def _script() -> str:
    """The modules as one script, each after those that it imports. Their top-level names must differ."""
    modules: dict[str, str] = {}

    def include(name: str) -> None:
        if name not in modules:
            source = _read(_PAGE / "scripts" / name)
            for imported in _IMPORT.findall(source):
                include(imported)
            modules[name] = re.sub(r"(?m)^export ", "", _IMPORT.sub("", source))

    include("main.js")
    return "\n".join(['"use strict";', *modules.values()])


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
