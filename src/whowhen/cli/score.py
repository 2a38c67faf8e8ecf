from pathlib import Path
from typing import Annotated

import typer

from whowhen.cli.console import new_app
from whowhen.cli.reporting import CORPUS_HELP, AsCsv, AsJson, Collar, SkipOverlap, Uem, printer
from whowhen.corpus import load_corpus
from whowhen.evaluation import Protocol, score_corpus
from whowhen.report.tables import score_text

app = new_app()


@app.command()
def score(
    reference: Annotated[str, typer.Argument(metavar="REF", help=CORPUS_HELP)],
    output: Annotated[
        Path, typer.Argument(metavar="HYP", help="A system's output: a label file or a folder.")
    ],
    uem: Uem = None,
    collar: Collar = 0.0,
    skip_overlap: SkipOverlap = False,
    json: AsJson = False,
    csv: AsCsv = False,
) -> int:
    """Score outputs against references: DER and its parts, JER, speaker counts and detection."""
    show, protocol = printer(json, csv, score_text), Protocol(collar, skip_overlap)
    return show(score_corpus(load_corpus(reference, uem), output, protocol).as_dict())
