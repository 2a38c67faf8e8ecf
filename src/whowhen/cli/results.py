"""What the commands that build on a result share: their flags, and their report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from whowhen.batch import Outcome
from whowhen.cli.console import notice

Recordings = Annotated[
    list[Path], typer.Argument(metavar="AUDIO_OR_DIR...", help="Audio or video files, or folders of them.")
]
GivenResult = Annotated[
    Path | None,
    typer.Option("--result", metavar="FILE_OR_DIR", help="Take the speakers from these label files."),
]
Redo = Annotated[
    bool, typer.Option("--redo", help="Ignore earlier results and corrections, and run the networks again.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace outputs that you wrote or edited.")]


def finish(outcomes: Sequence[Outcome]) -> int:
    """Say what needed no change, and give the exit status."""
    if skipped := sum(outcome.skipped for outcome in outcomes):
        notice(f"{skipped} of {len(outcomes)} were up to date")
    return 0 if all(outcome.ok for outcome in outcomes) else 1
