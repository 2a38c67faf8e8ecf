"""One result on stdout."""

import sys

from whowhen.cli.console import print_utf8, printable
from whowhen.formats import render
from whowhen.timeline import clock
from whowhen.turns import Diarization, Turn


def print_result(result: Diarization, format_name: str | None, voices: bool) -> None:
    """Unless a format is named, a terminal gets a table, and a pipe RTTM."""
    if format_name is None and sys.stdout.isatty():
        print(_table(result))
    else:
        print_utf8(render(result, format_name or "rttm", voices))


def table_heading(width: int = 12) -> str:
    return f"{'start':>10} {'end':>10}  {'speaker':{width}}confidence"


def table_row(turn: Turn, width: int = 12) -> str:
    sure = "" if turn.confidence is None else f"{turn.confidence:.2f}"
    return f"{clock(turn.start, 2):>10} {clock(turn.end, 2):>10}  {printable(turn.speaker):{width}}{sure}"


def _table(result: Diarization) -> str:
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
