"""`whowhen diarize`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from whowhen.audio import Audio, open_audio
from whowhen.batch import Outcome, diarize_files
from whowhen.batch.speech import SpeechLabels
from whowhen.cli.console import new_app, notice, print_utf8, printable, progress_bar
from whowhen.cli.option_flags import with_option_flags
from whowhen.diarizer import Diarizer
from whowhen.errors import UsageError
from whowhen.formats import SUFFIXES, check_formats, render
from whowhen.options.config import Config
from whowhen.timeline import clock
from whowhen.turns import Diarization

app = new_app()
EXAMPLE = Path(__file__).parents[1] / "example" / "conversation.opus"


@app.command()
@with_option_flags()
def diarize(
    config: Config,
    audio: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="AUDIO_OR_DIR...", help="Audio or video files, folders of them, or - for stdin."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="DIR", help="Write DIR/<name>.<format>, in place of printing."
        ),
    ] = None,
    format_names: Annotated[
        str | None, typer.Option("--format", metavar=",".join(SUFFIXES), help="One or more.  [default: rttm]")
    ] = None,
    speech: Annotated[
        Path | None,
        typer.Option(metavar="RTTM", help="Take the speech regions from this label file or folder."),
    ] = None,
    mics: Annotated[
        bool,
        typer.Option("--mics", help="The files, or those in the folder, are one recording's microphones."),
    ] = False,
    voices: Annotated[
        bool, typer.Option("--voices", help="Put each speaker's voice vector in the JSON.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Redo finished files, and replace those that you wrote or edited.")
    ] = False,
    example: Annotated[bool, typer.Option("--example", help="Diarize the bundled conversation.")] = False,
) -> int:
    """Tell who spoke when in audio or video."""
    paths = [*(audio or ()), *[EXAMPLE] * example]
    formats = format_names.lower().replace(",", " ").split() if format_names else None
    check_formats(formats or ())
    output = None if str(output) == "-" else output
    if not paths:
        raise UsageError("name an audio file, or try --example")
    if voices and "json" not in (formats or [output.suffix[1:].lower() if output else ""]):
        raise UsageError("only JSON holds voice vectors; add --format json")
    if output is None and not mics and (len(paths) > 1 or os.path.isdir(paths[0])):
        raise UsageError("several recordings need a folder for their results: add -o DIR")
    if output is None and len(formats or ()) > 1:
        raise UsageError("several formats need a folder for their files: add -o DIR")
    sources, diarizer = _sources(paths, mics, config.options.track), Diarizer(config)
    if output is None:
        return _print(open_audio(sources[0], track=config.options.track), diarizer, speech, formats, voices)
    with progress_bar() as draw:
        outcomes = diarize_files(
            sources,
            output,
            diarizer,
            formats=formats,
            speech=speech,
            voices=voices,
            force=force,
            progress=lambda share: draw(share, "diarizing"),
            on_outcome=_report,
        )
    if skipped := sum(outcome.skipped for outcome in outcomes):
        notice(f"skipped {skipped} of {len(outcomes)}, done before with these options; --force redoes them")
    return 0 if all(outcome.ok for outcome in outcomes) else 1


def _sources(paths: list[Path], mics: bool, track: int) -> list[Audio | Path]:
    if mics:
        from whowhen.audio.microphones import MicrophoneFiles

        return [MicrophoneFiles(paths, track)]
    return [open_audio(sys.stdin.buffer, track=track) if str(path) == "-" else path for path in paths]


def _print(
    audio: Audio, diarizer: Diarizer, speech: Path | None, formats: list[str] | None, voices: bool
) -> int:
    place = Path(audio.name)
    regions = SpeechLabels(speech, [place]).regions(place) if speech else None
    with progress_bar() as draw:
        result = diarizer(audio, speech=regions, progress=lambda share: draw(share, audio.name))
    _report(Outcome(audio.origin, notes=result.notes))
    if not formats and sys.stdout.isatty():
        print(_table(result))
    else:
        print_utf8(render(result, (formats or ["rttm"])[0], voices))
    return 0 if result.complete else 1


def _report(outcome: Outcome) -> None:
    for note in outcome.notes:
        notice(f"{outcome.source}: {note}")
    if outcome.error:
        notice(outcome.error)


def _table(result: Diarization) -> str:
    if not result.turns:
        return f"No speech in {printable(result.name)}."
    lines = [f"{'start':>10} {'end':>10}  {'speaker':12}confidence"]
    for start, end, speaker, confidence in result:
        sure = "" if confidence is None else f"{confidence:.2f}"
        lines.append(f"{clock(start, 2):>10} {clock(end, 2):>10}  {speaker:12}{sure}")
    totals = result.totals
    shares = (f"{who:12}{clock(talk):>8} {talk / sum(totals.values()):4.0%}" for who, talk in totals.items())
    return "\n".join([*lines, "", *shares])
