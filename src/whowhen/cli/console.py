"""What the commands share for talking to people. Results go to stdout, and all of this to stderr."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer
from typer.core import TyperCommand

from whowhen.timeline import clock
from whowhen.turns import Diarization, Turn

_LOG_SECONDS = 60


def new_app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )


def command(function: Callable[..., Any], parser: type[TyperCommand] = TyperCommand) -> typer.Typer:
    """Make a command of a function, whose parameters are its flags and whose value is its exit status."""
    app = new_app()
    app.command(cls=parser)(function)
    return app


def output_flag(metavar: str, help: str) -> Any:
    return typer.Option("-o", "--output", metavar=metavar, help=help)


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that a name cannot steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def print_utf8(text: str) -> None:
    """Whatever the locale, since output is often redirected to a file that is read again."""
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.stdout.buffer.flush()


def notice(text: str) -> None:
    print(f"whowhen: {printable(text)}", file=sys.stderr)


class NoticeHandler(logging.Handler):
    """Shows what the library logs."""

    def emit(self, record: logging.LogRecord) -> None:
        notice(record.getMessage())


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Yield a function that takes the share done and a caption. It draws only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda share, caption: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    caption_column = TextColumn("{task.description}", markup=False)
    columns = (caption_column, BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        yield lambda share, caption: bar.update(task, completed=share, description=printable(caption))


@contextmanager
def long_progress() -> Iterator[Callable[[float, str], None]]:
    """A bar on a terminal, and elsewhere a line a minute."""
    logged = time.monotonic()
    with progress_bar() as draw:

        def progress(share: float, caption: str) -> None:
            nonlocal logged
            draw(share, caption)
            if not sys.stderr.isatty() and time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                notice(caption)

        yield progress


def table_heading(width: int = 12) -> str:
    return f"{'start':>10} {'end':>10}  {'speaker':{width}}confidence"


def table_row(turn: Turn, width: int = 12) -> str:
    confidence = "" if turn.confidence is None else f"{turn.confidence:.2f}"
    times = f"{clock(turn.start, 2):>10} {clock(turn.end, 2):>10}"
    return f"{times}  {printable(turn.speaker):{width - 1}} {confidence}"


def turn_table(result: Diarization) -> str:
    if not result.turns:
        return f"No speech in {printable(result.name)}."
    width = max(10, *(len(printable(speaker)) for speaker in result.speakers)) + 2
    lines = [table_heading(width), *(table_row(turn, width) for turn in result)]
    totals = result.totals
    shares = (
        f"{printable(who):{width}}{clock(talk):>8} {talk / sum(totals.values()):4.0%}"
        for who, talk in totals.items()
    )
    return "\n".join([*lines, "", *shares])
