from pathlib import Path
from typing import Annotated

import typer

from whowhen import formats, transcripts
from whowhen.cli.console import new_app, notice, print_utf8
from whowhen.errors import UsageError

app = new_app()


@app.command()
def align(
    transcript: Annotated[Path, typer.Argument(help="Text with 'Name: what they said' on each line.")],
    words: Annotated[Path, typer.Argument(help="Timed words: Deepgram JSON, Whisper JSON or CTM.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="FILE", help="The reference to write. Default: RTTM on stdout."
        ),
    ] = None,
    name: Annotated[
        str | None, typer.Option(metavar="ID", help="The recording's name. Default: the transcript's.")
    ] = None,
    max_pause: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="End a turn at a longer pause. Default: never.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")] = False,
) -> None:
    """Make a reference from a transcript with speakers' names and a recogniser's timed words."""
    if output:
        formats.format_of(output)
        if output.resolve() in (transcript.resolve(), words.resolve()):
            raise UsageError(f"{output}: is one of the inputs")
        if output.exists() and not force:
            raise UsageError(f"{output}: exists; --force replaces it")
    result = transcripts.align(transcript, words, name, max_pause)
    if output:
        formats.write(result.reference, output)
    else:
        print_utf8(formats.render(result.reference, "rttm"))
    notice(
        f"aligned {result.aligned_share:.1%} of {result.words} words ({result.matched / result.words:.1%} "
        f"exactly): {len(result.reference)} turns of {len(result.reference.speakers)} speakers"
    )
    for note in result.reference.notes:
        notice(note)
