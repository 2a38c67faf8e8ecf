"""`whowhen people`, `embed` and `verify`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from whowhen.audio import media_files
from whowhen.batch.people import Person, list_people
from whowhen.cli.console import command, notice, output_flag, print_utf8, printable, progress_bar
from whowhen.cli.flags import AsJson, pop_config, with_option_flags
from whowhen.cli.recordings import sources_of
from whowhen.diarizer import Diarizer
from whowhen.errors import InputError
from whowhen.timeline import clock

_with_model_flags = with_option_flags("voice_model", "track", "threads", "device", "precision")


@command
def people(
    library: Annotated[Path, typer.Argument(metavar="LIBRARY", help="The folder that --link fills.")],
    output: Annotated[
        Path | None, output_flag("DIR", "Write 10 s of each person, as DIR/<name>.wav.")
    ] = None,
    as_json: AsJson = False,
) -> int:
    """List a library's people, and give a sample of each to listen to."""
    with progress_bar() as show:
        listed = list_people(library, output, progress=lambda share: show(share, "writing samples"))
    if as_json:
        rows = [person._asdict() for person in listed]
        print_utf8(json.dumps(rows, default=str, indent=2, ensure_ascii=False) + "\n")
    else:
        print(_table(listed))
    return 1 if output and not all(person.sample for person in listed) else 0


@command
@_with_model_flags
def embed(
    audio: Annotated[
        list[Path], typer.Argument(metavar="AUDIO_OR_DIR...", help="Clips, folders of them, or - for stdin.")
    ],
    **flags: Any,
) -> int:
    """Print each clip's speaker embedding, as a line of JSON."""
    diarizer, status = Diarizer(pop_config(flags)), 0
    paths = [file for path in audio for file in (path.is_dir() and media_files(path)) or [path]]
    for path, source in zip(paths, sources_of(paths, False, diarizer.options.track), strict=True):
        try:
            embedding = diarizer.embed(source).astype(float).round(6).tolist()
        except InputError as error:
            notice(str(error))
            status = 1
            continue
        model = diarizer.models["voice"]._asdict()
        print_utf8(json.dumps({"audio": str(path), "model": model, "embedding": embedding}) + "\n")
    return status


@command
@_with_model_flags
def verify(
    first: Annotated[Path, typer.Argument(metavar="AUDIO", help="A clip of one person.")],
    second: Annotated[Path, typer.Argument(metavar="OTHER_AUDIO", help="Another clip.")],
    **flags: Any,
) -> int:
    """Print the probability that two clips hold the same voice."""
    diarizer = Diarizer(pop_config(flags))
    print(f"{diarizer.same_speaker(*sources_of([first, second], False, diarizer.options.track)):.3f}")
    return 0


def _table(listed: list[Person]) -> str:
    width = max([len("name"), *(len(printable(person.name)) for person in listed)])
    lines = [f"{'name':{width}}  episodes {'speech':>9}  listen to"]
    for name, episodes, seconds, recording, start, sample in listed:
        place = sample or ("their clip" if start is None else f"{recording} at {clock(start)}")
        lines.append(f"{printable(name):{width}}  {episodes:8} {clock(seconds):>9}  {printable(str(place))}")
    return "\n".join(lines)
