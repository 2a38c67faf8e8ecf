"""`whowhen transcribe`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from whowhen.audio import Audio
from whowhen.batch import Outcome
from whowhen.cli.console import command, output_flag, print_utf8, progress_bar
from whowhen.cli.flags import (
    Force,
    GivenResult,
    Mics,
    Recordings,
    Redo,
    Rename,
    parse_renames,
    pop_config,
    with_diarizer_flags,
    with_flags_of,
)
from whowhen.cli.recordings import check_is_result, check_one_output, finish, report, sources_of, take_result
from whowhen.diarizer import Diarizer
from whowhen.transcripts import FORMATS, Layout, Transcript, render
from whowhen.transcripts.recogniser import DEFAULT_MODEL
from whowhen.transcripts.transcriber import transcribe as transcribe_one
from whowhen.transcripts.transcriber import transcribe_files

_ALIASES = {"text": "txt", "markdown": "md", "word": "docx", "elan": "eaf", "atlas.ti": "atlasti"}


@command
@with_diarizer_flags
@with_flags_of(Layout)
def transcribe(
    audio: Recordings,
    output: Annotated[
        Path | None, output_flag("DIR", "Write to this folder or file, in place of printing.")
    ] = None,
    format_names: Annotated[
        str | None,
        typer.Option(
            "--format", metavar="NAME,...", help=f"One or more of {', '.join(FORMATS)}.  [default: txt]"
        ),
    ] = None,
    words: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE_OR_DIR", help="Take the words from a recogniser's JSON, CTM, SRT or WebVTT."
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME_OR_DIR",
            help=f"A Whisper size, Hugging Face repository or folder.  [default: {DEFAULT_MODEL}]",
        ),
    ] = None,
    language: Annotated[
        str | None, typer.Option(metavar="CODE", help="Such as en or id. Default: as the speech begins.")
    ] = None,
    vocabulary: Annotated[
        str | None,
        typer.Option(
            metavar="TERMS_OR_FILE", help="Names and terms to spell this way, between commas or in a file."
        ),
    ] = None,
    translate: Annotated[
        bool, typer.Option("--translate", help="Write English, whatever is spoken.")
    ] = False,
    result: GivenResult = None,
    renames: Rename = None,
    mics: Mics = False,
    redo: Redo = False,
    force: Force = False,
    **flags: Any,
) -> int:
    """Tell who said what, as text, subtitles, Word and other formats."""
    config, chosen = pop_config(flags), {name: flags.pop(name) for name in Layout.model_fields}
    layout = Layout.of({name: value for name, value in chosen.items() if value is not None})
    in_file = vocabulary and (os.path.exists(vocabulary) or vocabulary.lower().endswith(".txt"))
    formats = [_ALIASES.get(name, name) for name in (format_names or "").lower().replace(",", " ").split()]
    output, printed_format = None if str(output) == "-" else output, [*formats, "txt"][0]
    audio, result = take_result(audio, result)
    check_is_result(result)
    if output is None:
        check_one_output(audio, mics, formats, "transcripts")
        # Refuses an unknown format before the work.
        render(Transcript(), printed_format)
    diarizer = Diarizer(config, **flags)
    first, *_ = sources = sources_of(audio, mics, config.options.track)
    with progress_bar() as show:
        keywords: dict[str, Any] = {"model": model, "language": language, "words": words, "result": result}
        keywords |= {"vocabulary": Path(vocabulary or "") if in_file else vocabulary, "translate": translate}
        keywords |= {"rename": parse_renames(renames), "redo": redo}
        keywords |= {"progress": lambda share: show(share, "transcribing")}
        if output:
            outcomes = transcribe_files(
                sources,
                output,
                diarizer,
                formats=formats,
                layout=layout,
                force=force,
                on_outcome=report,
                **keywords,
            )
            return finish(outcomes)
        transcript = transcribe_one(first, diarizer, **keywords)
    report(Outcome(first.origin if isinstance(first, Audio) else str(first), notes=transcript.notes))
    print_utf8(render(transcript, printed_format, layout))
    return 0 if transcript.complete else 1
