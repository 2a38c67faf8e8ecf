"""What adaptation did, as tables and as a plot. Each takes the `as_dict()` of its result."""

from pathlib import Path
from typing import Any

import numpy as np

from whowhen.files import replacing
from whowhen.formats.text import one_line
from whowhen.report.tables import PARTS, Report, Row, cell, text_table
from whowhen.timeline import clock

_SIDES = ("before", "after")
_KINDS = ("overlap", "speech")
_LONGEST_TITLE = 70


def adaptation_text(report: Report) -> str:
    headings = ["%", *PARTS.values(), "DER interval", "overlap precision", "recall", "F1"]
    blocks = [
        f"{_title(corpus)}\n{text_table(headings, [_row(side, corpus[side]) for side in _SIDES])}\n"
        f"Change in DER: {cell(corpus['difference']['points'])} points, interval "
        f"{cell(corpus['difference']['interval'])}; {corpus['difference']['verdict']}."
        for corpus in report["held_out"]
    ]
    chosen = ", ".join(f"{key} = {value}" for key, value in report["changes"].items())
    if report["helped"] and report.get("drift") is not None:
        chosen += f"\nOn the held audio, DER against the original's results is {cell(report['drift'])}%."
    return "\n\n".join(
        [
            *blocks,
            "No collar, overlap scored. Intervals hold 95% of bootstrap draws of the held-out recordings.",
            report["verdict"] + (f"\nChanged: {chosen}" if report["helped"] else ""),
        ]
    )


def _title(held_out: Report) -> str:
    folds = f" in {held_out['folds']} folds" if held_out["folds"] > 1 else ""
    return f"{one_line(held_out['name'])}: {clock(held_out['seconds'])} held out{folds}"


def _row(name: str, figures: Report) -> Row:
    overlap = [figures["overlap"][key] for key in ("precision", "recall", "f1")]
    return [name, *(figures[key] for key in PARTS), figures["der_interval"], *overlap]


def plot_confusions(report: Report, path: Path) -> None:
    """For each held-out corpus, the confusion matrices of detecting overlap and speech, before and after."""
    from matplotlib.figure import Figure

    corpora = report["held_out"]
    figure = Figure(figsize=(12, 3.4 * len(corpora)), dpi=120, layout="constrained")
    for held_out, row in zip(corpora, figure.subfigures(len(corpora), squeeze=False)[:, 0], strict=True):
        # A name is users' text, in which a dollar sign starts no formula.
        row.suptitle(_title(held_out)[-_LONGEST_TITLE:], parse_math=False)
        panels = [(kind, side) for kind in _KINDS for side in _SIDES]
        for axes, (kind, side) in zip(row.subplots(1, len(panels)), panels, strict=True):
            _matrix(axes, kind, held_out[side][kind]["seconds"])
            axes.set_title(f"{kind}, {side}: F1 {cell(held_out[side][kind]['f1'])}", fontsize=11)
    with replacing(path) as temporary:
        figure.savefig(temporary, format="png")


def _matrix(axes: Any, kind: str, outcomes: Report) -> None:
    keys = (("true_positive", "false_negative"), ("false_positive", "true_negative"))
    seconds = np.array([[outcomes[key] for key in row] for row in keys])
    shares = seconds / np.maximum(seconds.sum(axis=1, keepdims=True), 1e-9)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        text = f"{share:.1%}\n{seconds[row, column]:.0f} s"
        axes.text(column, row, text, ha="center", va="center", color="white" if share > 0.6 else "black")
    axes.set_xticks([0, 1], [kind, "none"])
    axes.set_yticks([0, 1], [kind, "none"], rotation=90, va="center")
    axes.set(xlabel="detected", ylabel="reference")
