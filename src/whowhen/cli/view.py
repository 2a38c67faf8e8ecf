"""`whowhen view`."""

import os
import webbrowser
from pathlib import Path
from typing import Annotated, Any

import typer

from whowhen.audio import MEDIA_SUFFIXES
from whowhen.batch.companions import is_transcript_json
from whowhen.cli.console import command, notice, output_flag, printable, progress_bar
from whowhen.cli.flags import (
    Force,
    GivenResult,
    Mics,
    Redo,
    Rename,
    parse_renames,
    pop_config,
    with_diarizer_flags,
)
from whowhen.cli.recordings import check_is_result, check_one_output, finish, report, sources_of, take_result
from whowhen.diarizer import Diarizer
from whowhen.report.player import view_files


@command
@with_diarizer_flags
def view(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="AUDIO_OR_DIR [RESULT]",
            help="Audio or video files, or a folder; then a label file, a transcript's JSON, or a folder.",
        ),
    ],
    output: Annotated[
        Path | None, output_flag("DIR|FILE.html", "Where to write.  [default: NAME.html]")
    ] = None,
    result: GivenResult = None,
    words: Annotated[
        Path | None,
        typer.Option(metavar="FILE_OR_DIR", help="Show these words.  [default: those that transcribe kept]"),
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(metavar="FILE_OR_DIR", help="Show the errors against these labels.")
    ] = None,
    renames: Rename = None,
    mics: Mics = False,
    open_page: Annotated[bool, typer.Option("--open", help="Open the (first) page in your browser.")] = False,
    redo: Redo = False,
    force: Force = False,
    **flags: Any,
) -> int:
    """Make a page that plays a recording, and lets people correct its speakers."""
    config = pop_config(flags)
    if result is None and len(paths) == 2 and _is_no_recording(paths[1]):
        *paths, result = paths
    paths, result = take_result(paths, result)
    if result and not is_transcript_json(result):
        check_is_result(result)
    if output is None:
        check_one_output(paths, mics, (), "pages")
    diarizer = Diarizer(config, **flags)
    first, *_ = sources = sources_of(paths, mics, config.options.track)
    with progress_bar() as show:
        outcomes = view_files(
            sources,
            output or f"{first.stem if isinstance(first, Path) else first.name}.html",
            diarizer,
            result=result,
            words=words,
            reference=reference,
            rename=parse_renames(renames),
            redo=redo,
            force=force,
            progress=lambda share: show(share, "making pages"),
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
