"""`whowhen split`."""

from pathlib import Path
from typing import Annotated, Any, cast, get_args

import typer

from whowhen.batch import Outcome
from whowhen.batch.record import is_as_written
from whowhen.batch.split import AUDIO_FORMATS, split_files
from whowhen.batch.split.clips import By
from whowhen.batch.split.manifest import MANIFEST, kept_rows
from whowhen.cli.console import command, notice, output_flag, progress_bar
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
)
from whowhen.cli.recordings import finish, report, sources_of, take_result
from whowhen.diarizer import Diarizer
from whowhen.timeline import clock

# More files than this are counted, and not named.
_NAMED = 6


@command
@with_diarizer_flags
def split(
    audio: Recordings,
    output: Annotated[Path, output_flag("DIR", "Write the files under DIR/<name>/.")],
    by: Annotated[
        str,
        typer.Option(
            metavar="|".join(get_args(By)),
            help="A file for each speaker, a file for each turn, or full-length tracks for an editor.",
        ),
    ] = "speaker",
    format_name: Annotated[
        str, typer.Option("--format", metavar="|".join(AUDIO_FORMATS), help="The kind of audio file.")
    ] = "wav",
    pad: Annotated[
        float, typer.Option(metavar="SECONDS", help="Keep this much around each turn, if nobody else speaks.")
    ] = 0.0,
    skip_overlap: Annotated[
        bool, typer.Option("--skip-overlap", help="Leave out the moments when several people speak.")
    ] = False,
    max_turn: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="With --by turn: cut longer turns at pauses.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option("--speaker", metavar="NAME", help="Write only this speaker. Repeat.")
    ] = None,
    min_confidence: Annotated[
        float, typer.Option(metavar="0..1", help="Leave out turns with a lower confidence.")
    ] = 0.0,
    rest: Annotated[
        bool, typer.Option("--rest", help="With --by track: add what no track holds, so that they add up.")
    ] = False,
    mono: Annotated[bool, typer.Option("--mono", help="Mix the channels to one.")] = False,
    rate: Annotated[
        int | None, typer.Option(metavar="HZ", help="The files' sample rate.  [default: the recording's]")
    ] = None,
    lhotse: Annotated[bool, typer.Option("--lhotse", help="Also write DIR/cuts.jsonl for lhotse.")] = False,
    result: GivenResult = None,
    renames: Rename = None,
    mics: Mics = False,
    redo: Redo = False,
    force: Force = False,
    **flags: Any,
) -> int:
    """Write each speaker's audio to files, and list them in DIR/manifest.jsonl."""
    audio, result = take_result(audio, result)
    config = pop_config(flags)
    diarizer = Diarizer(config, **flags)
    with progress_bar() as show:
        outcomes = split_files(
            sources_of(audio, mics, config.options.track),
            output,
            diarizer,
            by=cast(By, by.lower()),
            format=format_name.lower(),
            pad=pad,
            skip_overlap=skip_overlap,
            max_turn=max_turn,
            only=only or (),
            min_confidence=min_confidence,
            rest=rest,
            mono=mono,
            rate=rate,
            lhotse=lhotse,
            result=result,
            rename=parse_renames(renames),
            redo=redo,
            force=force,
            progress=lambda share: show(share, "splitting"),
            on_outcome=_report,
        )
    if any(outcome.files for outcome in outcomes) and is_as_written(output / MANIFEST):
        rows = kept_rows(output)
        seconds = sum(row["duration"] for row in rows)
        notice(f"{output / MANIFEST} lists {_files(len(rows))}, with {clock(seconds)} of audio")
    # A name that no recording has is probably misspelt.
    return max(finish(outcomes), int(bool(only) and not any(outcome.files for outcome in outcomes)))


def _report(outcome: Outcome) -> None:
    report(outcome)
    if outcome.files and not outcome.skipped:
        names = f": {', '.join(path.name for path in outcome.files)}" if len(outcome.files) <= _NAMED else ""
        notice(f"{outcome.source}: wrote {_files(len(outcome.files))} to {outcome.files[0].parent}{names}")


def _files(count: int) -> str:
    return "1 file" if count == 1 else f"{count:,} files"
