"""The formats in which the server's page downloads a corrected result: all that the Python writers have."""

from collections.abc import Callable
from pathlib import Path

from fastapi import Response

from whowhen import formats
from whowhen.errors import InputError, UsageError
from whowhen.formats.json import dumps
from whowhen.server.service import Refusal
from whowhen.transcripts import writers
from whowhen.transcripts.transcript import as_download, parse_download

# Any other format is offered under its name, in capitals.
_LABELS = {"audacity": "Audacity labels"} | writers.LABELS
_WHOLE = {"name": "whole", "label": "Every edit", "suffix": ".json"}
_ORIGIN = Path("the corrected result")


def offered() -> dict[str, list[dict[str, str]]]:
    """The menu for a result with words, and for one without. `writer` takes an entry's name."""
    of_words = {name: suffix for name, suffix in writers.FORMATS.items() if _is_installed(name)}
    of_turns = {name: suffix for name, suffix in formats.SUFFIXES.items() if name != "json"}
    only_of_turns = {name: suffix for name, suffix in of_turns.items() if name not in of_words}
    return {
        "with_words": [*_entries("words", of_words), *_entries("turns", only_of_turns), _WHOLE],
        "without_words": [*_entries("turns", of_turns), _WHOLE],
    }


def writer(name: str) -> Callable[[bytes], Response]:
    """Return the function that turns the player's JSON into a file of this format."""
    if not any(entry["name"] == name for menu in offered().values() for entry in menu):
        raise Refusal(404, "this server does not write that format")
    kind, _, format_name = name.partition("/")

    def write(body: bytes) -> Response:
        result, transcript = parse_download(body.decode(errors="replace"), _ORIGIN)
        content: str | bytes
        if kind == "whole":
            content = dumps(as_download(result, transcript))
        elif kind == "turns":
            content = formats.render(result, format_name)
        elif transcript is None:
            raise InputError(f"{_ORIGIN}: has no words")
        else:
            content = writers.file_content(transcript, format_name)
        return Response(content, media_type="application/octet-stream")

    return write


def _is_installed(format_name: str) -> bool:
    try:
        writers.check_writable(format_name)
    except UsageError:
        return False
    return True


def _entries(kind: str, suffixes: dict[str, str]) -> list[dict[str, str]]:
    return [
        {"name": f"{kind}/{name}", "label": _LABELS.get(name, name.upper()), "suffix": suffix}
        for name, suffix in suffixes.items()
    ]
