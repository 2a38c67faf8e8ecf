"""`whowhen adapt`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from whowhen.cli.console import command, long_progress, print_utf8, printable
from whowhen.cli.flags import AsJson, pop_config, with_flags_of, with_option_flags
from whowhen.report.adaptation import adaptation_text
from whowhen.training import adapt as library
from whowhen.training.adapt.settings import AdaptSettings
from whowhen.training.run import keep_freed_memory

_CORPORA_HELP = "Folders of audio with labels, folders from 'whowhen synth', or database.yml[:PROTOCOL]."
_HOLD_HELP = (
    "Real recordings, with no labels, on which the results must stay much the same. Repeat it for more."
)


@command
@with_option_flags("preset", "voice_model", "segmentation", "threads")
@with_flags_of(AdaptSettings)
def adapt(
    corpora: Annotated[list[str], typer.Argument(metavar="CORPUS...", help=_CORPORA_HELP)],
    folder: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="Write the results here.")],
    development: Annotated[
        str | None, typer.Option(metavar="CORPUS", help="Stop training and choose thresholds on this.")
    ] = None,
    test: Annotated[str | None, typer.Option(metavar="CORPUS", help="Judge the result on this.")] = None,
    hold: Annotated[list[Path] | None, typer.Option(metavar="AUDIO_OR_DIR", help=_HOLD_HELP)] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace earlier results in DIR.")] = False,
    as_json: AsJson = False,
    **flags: Any,
) -> None:
    """Fit the models to your language or room, and tell on held-out data whether that helped.

    DIR/config.toml then goes into 'whowhen diarize --config'. The same command resumes after an interruption.
    """
    config = pop_config(flags)
    keep_freed_memory()
    with long_progress() as progress:
        adapted = library.adapt(
            corpora,
            folder,
            development=development,
            test=test,
            hold=hold,
            config=config,
            force=force,
            progress=progress,
            **flags,
        )
    report = adapted.as_dict()
    if as_json:
        print_utf8(json.dumps(report, indent=1) + "\n")
    else:
        print_utf8(f"{adaptation_text(report)}\nWrote {printable(str(adapted.config))}\n")
