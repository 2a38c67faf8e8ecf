"""What tuning found, as tables and as a plot. Each takes the `as_dict()` of a sweep, search or study."""

import os
from pathlib import Path
from typing import Any

from whowhen.errors import UsageError, require_extra
from whowhen.files import replacing
from whowhen.report.tables import Report, Row, protocol_sentence, text_table
from whowhen.timeline import SPEAKER_COLOURS

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def tuning_text(report: Report, best: int | None = None) -> str:
    """With `best`, only that many trials are listed, from the lowest DER up."""
    before, after = report["before"], report["after"]
    summary = [["before", *_rates(before).values()], ["after", *_rates(after).values()]]
    parts = [
        *(_study_tables(report) if "steps" in report else _trial_tables(report["trials"], best)),
        text_table(["DER %", *_rates(before)], summary),
        f"Chosen: {_settings(report['chosen']) or 'no change'}\n{report['verdict']}",
        protocol_sentence(report["protocol"]),
    ]
    return "\n\n".join(parts)


def _rates(trial: Report) -> dict[str, float]:
    """A trial's figures by column heading."""
    columns: dict[str, float] = {}
    for role, rates, mean in (
        ("dev", trial["development"], trial["der"]),
        ("held-out", trial["held_out"] or {}, trial["held_out_der"]),
    ):
        columns |= {f"{role} {name}": rate for name, rate in rates.items()}
        if len(rates) > 1:
            columns[f"{role} mean"] = mean
    return columns


def _shown(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else "unset" if value is None else str(value)


def _settings(changes: Report) -> str:
    return " ".join(f"{key}={_shown(value)}" for key, value in changes.items())


def _trial_tables(trials: list[Report], best: int | None) -> list[str]:
    listed = sorted(trials, key=lambda trial: trial["der"])[:best] if best else trials
    rows = [[*map(_shown, trial["changes"].values()), *_rates(trial).values()] for trial in listed]
    return [text_table([*trials[0]["changes"], *_rates(trials[0])], rows, labels=0)] if trials else []


def _study_tables(report: Report) -> list[str]:
    baseline, steps = report["before"], report["steps"]

    def alone(step: Report) -> Row:
        trial, gain = step["alone"], baseline["der"] - step["alone"]["der"]
        return [step["name"], _settings(trial["changes"]), *_rates(trial).values(), gain]

    def joining(step: Report) -> list[Row]:
        chosen = _settings({key: step["new"]["changes"][key] for key in step["alone"]["changes"]})
        return [
            [step["name"], "baseline", *_rates(baseline).values()],
            [chosen, "prior", *_rates(step["prior"]).values()],
            ["kept" if step["kept"] else "dropped", "new", *_rates(step["new"]).values()],
        ]

    return [
        text_table(["alone", "", *_rates(steps[0]["alone"]), "gain"], list(map(alone, steps)), labels=2),
        text_table(["joining", "", *_rates(baseline)], *map(joining, steps), labels=2),
    ]


def check_plot(path: Path) -> None:
    require_extra("tune", "matplotlib")
    if path.suffix.lower() not in _PLOT_SUFFIXES:
        raise UsageError(f"{path}: a plot's suffix must be one of {', '.join(_PLOT_SUFFIXES)}")


def plot_sweep(report: Report, path: str | os.PathLike[str]) -> None:
    """DER against one option as lines, or against two as a heat map."""
    check_plot(path := Path(path))
    import matplotlib
    from matplotlib.figure import Figure

    # Names are users' text, in which a dollar sign starts no formula.
    style: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    with matplotlib.rc_context(style):
        figure = Figure(figsize=(7, 4.4), dpi=150, layout="constrained")
        axes, keys = figure.subplots(), list(report["trials"][0]["changes"])
        (_lines if len(keys) == 1 else _heat_map)(axes, report, *keys)
        axes.set(xlabel=keys[0], title="DER on development data, %")
        with replacing(path) as temporary:
            figure.savefig(temporary, format=path.suffix[1:].lower())


def _lines(axes: Any, report: Report, key: str) -> None:
    trials = report["trials"]
    if numeric := all(type(trial["changes"][key]) in (int, float) for trial in trials):
        trials = sorted(trials, key=lambda trial: trial["changes"][key])
    values = [trial["changes"][key] if numeric else _shown(trial["changes"][key]) for trial in trials]
    for number, heading in enumerate(_rates(trials[0])):
        colour = SPEAKER_COLOURS[number % len(SPEAKER_COLOURS)]
        axes.plot(values, [_rates(trial)[heading] for trial in trials], "o-", color=colour, label=heading)
    axes.axhline(report["before"]["der"], color="grey", linestyle="--", label="starting options")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)


def _heat_map(axes: Any, report: Report, across: str, up: str) -> None:
    rates = {(_shown(t["changes"][across]), _shown(t["changes"][up])): t["der"] for t in report["trials"]}
    columns, rows = (list(dict.fromkeys(values)) for values in zip(*rates, strict=True))
    grid = [[rates[column, row] for column in columns] for row in rows]
    image = axes.imshow(grid, cmap="viridis_r", origin="lower", aspect="auto")
    axes.figure.colorbar(image)
    axes.set_xticks(range(len(columns)), columns)
    axes.set_yticks(range(len(rows)), rows)
    axes.set_ylabel(up)
    if max(len(columns), len(rows)) <= 14:
        for (column, row), rate in rates.items():
            colour = "white" if image.norm(rate) > 0.5 else "black"
            axes.text(
                columns.index(column), rows.index(row), f"{rate:.1f}", ha="center", va="center", color=colour
            )
