"""`whowhen synth`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from whowhen.cli.console import command, long_progress, notice, output_flag, printable
from whowhen.cli.flags import with_flags_of
from whowhen.errors import UsageError
from whowhen.report.tables import text_table
from whowhen.synthesis.dataset import synthesise
from whowhen.synthesis.settings import SynthSettings
from whowhen.synthesis.sources import default_sources, usable_voices
from whowhen.synthesis.tts import SERVICES

_VOICES_HELP = (
    "piper, espeak or edge (which sends the text to Microsoft); one voice, as piper:john; a folder of "
    "speakers; or a labelled corpus. Repeat it for more. Default: Piper and espeak-ng, where installed."
)
_PATTERNS_HELP = (
    "How people take turns: as in a labelled corpus or label file, as in 'meetings', or 'regular'. "
    "Default: meetings, or regular if you give --turn, --pause, --overlap or --replies."
)


def _sources_flag(flag: str, help: str) -> typer.models.OptionInfo:
    return typer.Option(flag, metavar="SOURCE", help=help)


@command
@with_flags_of(SynthSettings)
def synth(
    folder: Annotated[Path | None, output_flag("DIR", "Write here.")] = None,
    voices: Annotated[list[str] | None, _sources_flag("--voices", _VOICES_HELP)] = None,
    development_voices: Annotated[
        list[str] | None, _sources_flag("--development-voices", "Keep these for the development set.")
    ] = None,
    test_voices: Annotated[
        list[str] | None, _sources_flag("--test-voices", "Keep these for the test set.")
    ] = None,
    text: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Sentences to read. Default: ours, in en and id.")
    ] = None,
    patterns: Annotated[str | None, _sources_flag("--patterns", _PATTERNS_HELP)] = None,
    noise_files: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="Recorded noise or music. Repeat it for more.")
    ] = None,
    room_files: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="Impulse responses of real rooms.")
    ] = None,
    threads: Annotated[int | None, typer.Option(metavar="N", help="CPU threads.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace a corpus made with other settings.")
    ] = False,
    **settings: Any,
) -> None:
    """Make labelled conversations from text or clips. The same command resumes after an interruption.

    With --language and no -o, list the voices that can read the language.
    """
    if folder is None:
        if not settings["language"]:
            raise UsageError(
                "name a folder with -o DIR, or list the voices of a language with --language CODE"
            )
        _list(SynthSettings.of(settings).language, _split(voices))
        return
    with long_progress() as progress:
        made = synthesise(
            folder,
            _split(voices),
            text=text,
            development_voices=_split(development_voices),
            test_voices=_split(test_voices),
            patterns=patterns,
            noise_files=noise_files,
            room_files=room_files,
            threads=threads,
            force=force,
            progress=progress,
            **settings,
        )
    headings = ["", "conversations", "hours", "voices", "speakers", "sentences", "overlap %"]
    print(f"{text_table(headings, made.subsets)}\n\nWrote {printable(str(made.database))}")


def _split(sources: list[str] | None) -> list[str]:
    """Commas part several, unless they are in a path."""
    return [
        part.strip()
        for source in sources or ()
        for part in ([source] if os.path.exists(source.rpartition(":")[0] or source) else source.split(","))
    ]


def _list(language: str, named: list[str]) -> None:
    services = [name for name in named if name in SERVICES] or default_sources()
    if not (found := usable_voices(language, services)):
        raise UsageError(f"no voice of {' or '.join(services)} is installed that can read {language!r}")
    print(*map(printable, found), sep="\n")
    if "edge" not in services:
        notice("edge-tts has more, but sends the text to Microsoft; --voices edge lists them")
