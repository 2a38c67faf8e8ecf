"""`whowhen view`."""

import os
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from whowhen.audio import MEDIA_SUFFIXES
from whowhen.batch.results import is_result_json
from whowhen.cli.console import new_app, notice, printable, progress_bar
from whowhen.cli.diarize import report, sources_of
from whowhen.cli.known import Known, KnownThreshold, Link
from whowhen.cli.option_flags import with_option_flags
from whowhen.cli.results import Force, GivenResult, Redo, finish
from whowhen.diarizer import Diarizer
from whowhen.errors import UsageError
from whowhen.formats import LABEL_FORMATS
from whowhen.options.config import Config
from whowhen.report.player import view_files
from whowhen.transcripts.words import WORD_SUFFIXES

app = new_app()


@app.command()
@with_option_flags()
def view(
    config: Config,
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="AUDIO_OR_DIR [RESULT]",
            help="Audio or video files, or a folder of them; then a label file, or a folder of those.",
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
    if result is None and _ends_with_result(paths):
        *paths, result = paths
    if result and _holds_words(result):
        raise UsageError(f"{result}: is not a result; if it is a transcript, pass it with --words")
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


def _ends_with_result(paths: list[Path]) -> bool:
    suffix = paths[-1].suffix.lower()
    if len(paths) == 2:
        return os.path.isdir(paths[1]) or suffix not in MEDIA_SUFFIXES
    return len(paths) > 2 and suffix in LABEL_FORMATS


def _holds_words(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix == ".json" and not os.path.isdir(path):
        return not is_result_json(path)
    return suffix in WORD_SUFFIXES and suffix not in LABEL_FORMATS
