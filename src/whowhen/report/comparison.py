"""A comparison as text and as CSV rows. Each takes `Comparison.as_dict()`."""

from typing import Any

from whowhen.report.tables import PARTS, Report, Row, cell, csv_rows, protocol_sentence, text_table


def price(cost: float | None) -> str:
    return "-" if cost is None else f"{cost:.4f}" if cost < 1 else f"{cost:,.2f}"


def multiple(speed: float | None) -> str:
    return "-" if speed is None else f"{speed:.2f}x" if speed < 10 else f"{speed:,.0f}x"


def comparison_text(report: Report) -> str:
    systems = report["systems"]

    def accuracy(name: str, total: Report) -> Row:
        return [name, *(total[key] for key in (*PARTS, "jer", "der_interval"))]

    def conduct(name: str, total: Report) -> Row:
        figures = (total[key] for key in ("speaker_count_right", "speaker_count_error", "segments_per_turn"))
        timing = total["load_seconds"], total["wall_seconds"], multiple(total["real_time_multiple"])
        return [name, *figures, *timing, price(total["cost"])]

    tables = [
        text_table(
            ["%", *PARTS.values(), "JER", "DER interval"], [accuracy(s["name"], s["total"]) for s in systems]
        ),
        text_table(
            ["", "count right %", "off by", "seg/turn", "load s", "wall s", "real time", "cost"],
            [conduct(s["name"], s["total"]) for s in systems],
        ),
    ]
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
        tables.append(
            text_table(["system", "against", "DER points", "interval", "p", "verdict"], rows, labels=2)
        )
    notes = f"Intervals: {report['protocol']['intervals']}. Machine: {report['machine']}."
    return "\n\n".join([*tables, f"{protocol_sentence(report['protocol'])}\n{notes}"])


def comparison_rows(report: Report) -> list[dict[str, Any]]:
    rows = [{"system": system["name"]} | row for system in report["systems"] for row in csv_rows(system)]
    for difference in report["differences"]:
        low, high = difference["interval"] or (None, None)
        rows.append(
            {"system": difference["better"], "level": "difference", "name": difference["worse"]}
            | {"der": difference["points"], "der_interval_low": low, "der_interval_high": high}
            | {key: difference[key] for key in ("p_value", "exceeds_noise", "verdict")}
        )
    return rows
