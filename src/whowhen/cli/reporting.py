"""What the evaluation commands share: their flags, and printing a report in the chosen form."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from whowhen.cli.console import notice, print_utf8, printable
from whowhen.errors import UsageError
from whowhen.report.tables import Report, as_csv, csv_rows

CORPUS_HELP = "A folder of audio with labels, a label file, or database.yml:PROTOCOL.SUBSET."
CorpusArgument = Annotated[str, typer.Argument(metavar="CORPUS", help=CORPUS_HELP)]
Uem = Annotated[
    Path | None, typer.Option(metavar="PATH", help="Count only the regions in this UEM file or folder.")
]
Collar = Annotated[
    float,
    typer.Option(metavar="SECONDS", help="Leave this much unscored on each side of a reference boundary."),
]
SkipOverlap = Annotated[bool, typer.Option("--skip-overlap", help="Leave the reference's overlap unscored.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]


def printer(
    as_json: bool,
    wants_csv: bool,
    text: Callable[[Report], str],
    rows: Callable[[Report], list[dict[str, Any]]] = csv_rows,
) -> Callable[[Report], int]:
    """Check the flags before any work. The function that comes back prints, and gives the exit status."""
    if as_json and wants_csv:
        raise UsageError("choose one of --json and --csv")

    def show(report: Report) -> int:
        if as_json:
            print(json.dumps(report, indent=2))
        else:
            content = as_csv(rows(report)) if wants_csv else text(report)
            print_utf8("".join(f"{printable(line)}\n" for line in content.rstrip("\n").split("\n")))
        for scored in report.get("systems", [report]):
            system = f"{scored['name']}: " if "name" in scored else ""
            for file in scored.get("files", ()):
                for flag in file["flags"]:
                    notice(f"{system}{file['name']}: {flag}")
        return int(bool(report["problems"]))

    return show
