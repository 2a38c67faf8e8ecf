"""`whowhen transcribe`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from whowhen.audio import Audio
from whowhen.batch import Outcome
from whowhen.cli.console import new_app, print_utf8, progress_bar
from whowhen.cli.diarize import report, sources_of
from whowhen.cli.known import Known, KnownThreshold, Link
from whowhen.cli.option_flags import with_option_flags
from whowhen.cli.results import (
    Force,
    GivenResult,
    Recordings,
    Redo,
    check_holds_turns,
    finish,
    recordings_and_result,
)
from whowhen.diarizer import Diarizer
from whowhen.errors import UsageError
from whowhen.options.config import Config
from whowhen.transcripts import FORMATS, Recogniser, Transcript, render
from whowhen.transcripts.recogniser import DEFAULT_MODEL
from whowhen.transcripts.transcriber import transcribe as transcribe_one
from whowhen.transcripts.transcriber import transcribe_files

app = new_app()
_ALIASES = {"text": "txt", "markdown": "md"}


@app.command()
@with_option_flags()
def transcribe(
    config: Config,
    audio: Recordings,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="DIR", help="Write to this folder or file, in place of printing."
        ),
    ] = None,
    format_names: Annotated[
        str | None, typer.Option("--format", metavar=",".join(FORMATS), help="One or more.  [default: txt]")
    ] = None,
    words: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE_OR_DIR", help="Take the words from a recogniser's JSON, CTM, SRT or WebVTT."
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME_OR_DIR", help=f"A faster-whisper model.  [default: {DEFAULT_MODEL}]"),
    ] = None,
    language: Annotated[
        str | None, typer.Option(metavar="CODE", help="Such as en or id. Default: as the speech begins.")
    ] = None,
    result: GivenResult = None,
    known: Known = None,
    link: Link = False,
    known_threshold: KnownThreshold = None,
    mics: Annotated[bool, typer.Option("--mics", help="The files are one recording's microphones.")] = False,
    redo: Redo = False,
    force: Force = False,
) -> int:
    """Tell who said what, as text or subtitles."""
    formats = [_ALIASES.get(name, name) for name in (format_names or "").lower().replace(",", " ").split()]
    output, options = None if str(output) == "-" else output, config.options
    audio, result = recordings_and_result(audio, result)
    check_holds_turns(result)
    if output is None:
        _check_printable(audio, mics, formats)
    diarizer = Diarizer(config, known=known, link=link, known_threshold=known_threshold)
    recogniser = None
    if model or language:
        recogniser = Recogniser(model or DEFAULT_MODEL, language, options.threads, options.device)
    sources = sources_of(audio, mics, options.track)
    with progress_bar() as draw:

        def progress(share: float) -> None:
            draw(share, "transcribing")

        if output:
            outcomes = transcribe_files(
                sources,
                output,
                diarizer,
                recogniser,
                formats=formats,
                words=words,
                result=result,
                redo=redo,
                force=force,
                progress=progress,
                on_outcome=report,
            )
            return finish(outcomes)
        transcript = transcribe_one(
            sources[0], diarizer, recogniser, words=words, result=result, redo=redo, progress=progress
        )
    return _print(transcript, sources[0], [*formats, "txt"][0])


def _check_printable(audio: list[Path], mics: bool, formats: list[str]) -> None:
    if not mics and (len(audio) > 1 or os.path.isdir(audio[0])):
        raise UsageError("several recordings need a folder for their transcripts: add -o DIR")
    if len(formats) > 1:
        raise UsageError("several formats need a folder for their files: add -o DIR")
    # Refuses an unknown format before the work.
    render(Transcript(), [*formats, "txt"][0])


def _print(transcript: Transcript, source: Audio | Path, format_name: str) -> int:
    report(Outcome(source.origin if isinstance(source, Audio) else str(source), notes=transcript.notes))
    print_utf8(render(transcript, format_name))
    return 0 if transcript.complete else 1
