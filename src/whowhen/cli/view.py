"""`whowhen view`."""

import os
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from whowhen.audio import MEDIA_SUFFIXES
from whowhen.batch.result_files import is_transcript_json
from whowhen.cli.console import new_app, notice, printable, progress_bar
from whowhen.cli.diarize import report, sources_of
from whowhen.cli.known import Known, KnownThreshold, Link
from whowhen.cli.option_flags import with_option_flags
from whowhen.cli.results import Force, GivenResult, Redo, check_holds_turns, finish, recordings_and_result
from whowhen.diarizer import Diarizer
from whowhen.errors import UsageError
from whowhen.options.config import Config
from whowhen.report.player import view_files

app = new_app()


@app.command()
@with_option_flags()
def view(
    config: Config,
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="AUDIO_OR_DIR [RESULT]",
            help="Audio or video files, or a folder; then a label file, a transcript's JSON, or a folder.",
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="DIR|FILE.html", help="Where to write.  [default: NAME.html]"),
    ] = None,
    result: GivenResult = None,
    words: Annotated[
        Path | None,
        typer.Option(metavar="FILE_OR_DIR", help="Show these words.  [default: those that transcribe kept]"),
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(metavar="FILE_OR_DIR", help="Show the errors against these labels.")
    ] = None,
    known: Known = None,
    link: Link = False,
    known_threshold: KnownThreshold = None,
    mics: Annotated[bool, typer.Option("--mics", help="The files are one recording's microphones.")] = False,
    open_page: Annotated[bool, typer.Option("--open", help="Open the (first) page in your browser.")] = False,
    redo: Redo = False,
    force: Force = False,
) -> int:
    """Make a page that plays a recording, and lets people correct its speakers."""
    if result is None and len(paths) == 2 and _is_no_recording(paths[1]):
        *paths, result = paths
    paths, result = recordings_and_result(paths, result)
    if result and not is_transcript_json(result):
        check_holds_turns(result)
    if output is None and not mics and (len(paths) > 1 or os.path.isdir(paths[0])):
        raise UsageError("several recordings need a folder for their pages: add -o DIR")
    diarizer = Diarizer(config, known=known, link=link, known_threshold=known_threshold)
    first, *_ = sources = sources_of(paths, mics, config.options.track)
    with progress_bar() as draw:
        outcomes = view_files(
            sources,
            output or f"{first.stem if isinstance(first, Path) else first.name}.html",
            diarizer,
            result=result,
            words=words,
            reference=reference,
            redo=redo,
            force=force,
            progress=lambda share: draw(share, "making pages"),
            on_outcome=report,
        )
    pages = [page for outcome in outcomes for page in outcome.files]
    for page in pages:
        print(printable(str(page)))
    if open_page and pages and not webbrowser.open(pages[0].resolve().as_uri()):
        notice("found no browser to open")
    return finish(outcomes)


def _is_no_recording(path: Path) -> bool:
    return os.path.isdir(path) or path.suffix.lower() not in MEDIA_SUFFIXES
