"""Reports as tables of text and as CSV. Each takes the dict that the JSON report holds."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from whowhen.formats.csv import table as csv_table
from whowhen.formats.text import one_line
from whowhen.timeline import clock

Report = Mapping[str, Any]
Row = Sequence[Any]
PARTS = {"der": "DER", "miss": "miss", "false_alarm": "false alarm", "confusion": "confusion"}


def cell(value: Any) -> str:
    """Format a value for a table: a float to two decimals, a pair as a range, and None as a dash."""
    if value is None:
        return "-"
    if isinstance(value, tuple | list):
        return " to ".join(map(cell, value))
    if isinstance(value, float):
        return f"{value:.2f}"
    return one_line(str(value)) if str(value) else ""


def text_table(headings: Row, *groups: Sequence[Row], labels: int = 1) -> str:
    """Lay out aligned columns, with a rule above each group of rows. The first `labels` hold names."""
    blocks = [[[cell(value) for value in row] for row in rows] for rows in ([headings], *groups) if rows]
    widths = [max(cell_len(row[n]) for rows in blocks for row in rows) for n in range(len(headings))]

    def line(row: list[str]) -> str:
        pads = [" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)]
        return "  ".join(row[n] + pad if n < labels else pad + row[n] for n, pad in enumerate(pads)).rstrip()

    rule = "\n" + "-" * (sum(widths) + 2 * len(widths) - 2) + "\n"
    return rule.join("\n".join(map(line, rows)) for rows in blocks)


def protocol_sentence(protocol: Report) -> str:
    """State a report's protocol and reference in words."""
    seconds = protocol["collar_each_side"]
    collar = f"a collar of {seconds:g} s a side" if seconds else "no collar"
    hints = {"reference_count": "Speaker counts", "reference_speech": "Speech regions"}
    given = "".join(f" {what} came from the reference." for key, what in hints.items() if protocol.get(key))
    return (
        f"Protocol: {collar}, overlap {protocol['overlap']}, {protocol['region']}, optimal speaker mapping, "
        f"pooled over seconds. Reference: {one_line(protocol['reference'])}.{given}"
    )


def _levels(report: Report) -> dict[str, list[Report]]:
    return {
        "file": report["files"],
        "domain": report["domains"],
        "total": [{"name": "total"} | report["total"]],
    }


def score_text(report: Report) -> str:
    """Format a score report as tables of errors and of detection."""

    def errors(row: Report) -> Row:
        if "flags" in row:
            speakers, interval = f"{row['output_speakers']} of {row['reference_speakers']}", ""
        else:
            speakers, interval = f"{row['speaker_count_right']:.0f}% right", row["der_interval"]
        figures = [row[key] for key in (*PARTS, "jer", "purity", "coverage")]
        counts = speakers, row["speaker_count_error"], row["segments_per_turn"]
        return [row["name"], *figures, *counts, interval]

    def detection(row: Report, kind: str) -> Row:
        rates = [row[kind][key] for key in ("precision", "recall", "f1", "accuracy")]
        return [row["name"], kind, *rates, *row[kind]["seconds"].values()]

    files, domains, total = _levels(report).values()
    error_headings = ["%", *PARTS.values(), "JER", "purity", "coverage"]
    error_headings += ["speakers", "off by", "seg/turn", "DER interval"]
    detection_headings = ["%", "detecting", "precision", "recall", "F1", "accuracy"]
    detection_headings += ["found s", "false s", "missed s", "neither s"]
    detections = ([detection(row, kind) for row in (*domains, *total)] for kind in ("speech", "overlap"))
    error_rows = ([errors(row) for row in rows] for rows in (files, domains, total))
    return (
        f"{text_table(error_headings, *error_rows)}\n\n"
        f"{text_table(detection_headings, *detections, labels=2)}\n\n"
        f"{protocol_sentence(report['protocol'])}\nIntervals: {report['protocol']['intervals']}."
    )


def stats_text(report: Report) -> str:
    """Format a corpus's statistics as a table."""

    def statistics(row: Report) -> Row:
        fewest, most = row["fewest_speakers"], row["most_speakers"]
        speakers = fewest if fewest == most else f"{fewest} to {most}"
        shares = row["speech_share"], row["overlap_error"]
        return [row["name"], row["recordings"], clock(row["duration"]), speakers, row["turns"], *shares]

    headings = ["", "files", "duration", "speakers", "turns", "speech %", "overlap error %"]
    table = text_table(headings, *([statistics(row) for row in rows] for rows in _levels(report).values()))
    protocol = report["protocol"]
    return f"{table}\n\nCounted over {protocol['region']} of {one_line(protocol['reference'])}."


def csv_rows(report: Report) -> list[dict[str, Any]]:
    """Return a flat row for each file and domain and for the total. Each states the protocol."""
    protocol = {f"protocol_{key}": value for key, value in report["protocol"].items()}
    return [
        {"level": level} | dict(_flattened(row)) | protocol
        for level, rows in _levels(report).items()
        for row in rows
    ]


def as_csv(rows: Sequence[Report]) -> str:
    """Format flat rows as CSV, with a column for every key that any of them has."""
    headings = list(dict.fromkeys(key for row in rows for key in row))
    return csv_table([headings, *([row.get(key) for key in headings] for row in rows)])


def _flattened(values: Report, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}_")
        elif key.endswith("interval"):
            low, high = value or (None, None)
            yield from _flattened({"low": low, "high": high}, f"{prefix}{key}_")
        elif isinstance(value, list):
            yield prefix + key, "; ".join(value)
        else:
            yield prefix + key, round(value, 4) if isinstance(value, float) else value


def price(cost: float | None) -> str:
    """Format a cost, with more decimals if it is small."""
    if cost is None:
        return "-"
    return f"{cost:.4f}" if cost < 1 else f"{cost:,.2f}"


def multiple(speed: float | None) -> str:
    """Format a speed as a multiple of real time."""
    if speed is None:
        return "-"
    return f"{speed:.2f}x" if speed < 10 else f"{speed:,.0f}x"


def comparison_text(report: Report) -> str:
    """Format a comparison as tables of errors, speed and differences."""
    systems = report["systems"]
    errors, speeds = [], []
    for system in systems:
        name, total = system["name"], system["total"]
        errors.append([name, *(total[key] for key in (*PARTS, "jer", "purity", "coverage", "der_interval"))])
        counts = (total[key] for key in ("speaker_count_right", "speaker_count_error", "segments_per_turn"))
        timing = total["load_seconds"], total["wall_seconds"], multiple(total["real_time_multiple"])
        speeds.append([name, *counts, *timing, price(total["cost"])])
    speed_headings = ["", "count right %", "off by", "seg/turn", "load s", "wall s", "real time", "cost"]
    tables = [text_table(["%", *PARTS.values(), "JER", "purity", "coverage", "DER interval"], errors)]
    tables.append(text_table(speed_headings, speeds))
    if domains := systems[0]["domains"]:
        rows = [
            [domain["name"], *(s["domains"][n]["der"] for s in systems)] for n, domain in enumerate(domains)
        ]
        tables.append(text_table(["DER %", *(s["name"] for s in systems)], rows))
    if report["differences"]:
        rows = [
            [d["better"], d["worse"], d["points"], cell(d["interval"]), f"{d['p_value']:.3f}", d["verdict"]]
            for d in report["differences"]
        ]
        headings = ["system", "against", "DER points", "interval", "p", "verdict"]
        tables.append(text_table(headings, rows, labels=2))
    notes = f"Intervals: {report['protocol']['intervals']}. Machine: {report['machine']}."
    return "\n\n".join([*tables, f"{protocol_sentence(report['protocol'])}\n{notes}"])


def comparison_rows(report: Report) -> list[dict[str, Any]]:
    """Return each system's flat rows, and then one row for each pair's difference."""
    rows = [{"system": system["name"]} | row for system in report["systems"] for row in csv_rows(system)]
    for difference in report["differences"]:
        low, high = difference["interval"] or (None, None)
        rows.append(
            {"system": difference["better"], "level": "difference", "name": difference["worse"]}
            | {"der": difference["points"], "der_interval_low": low, "der_interval_high": high}
            | {key: difference[key] for key in ("p_value", "exceeds_noise", "verdict")}
        )
    return rows
