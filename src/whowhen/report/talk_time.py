"""Talk time as a table, as rows for CSV, and as a bar chart."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from whowhen.evaluation.talk_time import LEAST_OVERLAP, UNNAMED, TalkTime
from whowhen.files import write_atomically
from whowhen.report.plot import render_lanes
from whowhen.report.tables import Report, Row, text_table
from whowhen.timeline import SPEAKER_COLOURS, clock

_ADVICE = f"{UNNAMED} is everybody with a label such as SPEAKER_00; --known and --link name people."


def talk_time_text(report: Report) -> str:
    """Format each recording's speakers as a table, and below them the totals of a catalogue."""
    talk = report["talk_time"]
    if not talk["total"]:
        return "Nobody speaks."
    paced = any(row["words"] is not None for row in talk["total"])

    def cells(first: str, row: Report) -> Row:
        times = clock(row["seconds"], 1), f"{row['share']:.1f}", row["turns"], clock(row["longest_turn"], 1)
        pace = None if row["words"] is None else round(row["words_per_minute"])
        return [first, row["speaker"], *times, row["interruptions"], row["interrupted"], *[pace] * paced]

    headings = ["", "speaker", "talk time", "share %", "turns", "longest", "interrupts", "interrupted"]
    groups = [[cells(file["name"], row) for file in talk["files"] for row in file["speakers"]]]
    notes = [
        f"A turn goes on across pauses of up to {talk['bridge']:g} s in which nobody else starts.",
        f"To interrupt is to start {LEAST_OVERLAP:g} s or more before the speaker stops, and keep the floor.",
    ]
    if (count := len(talk["files"])) > 1:
        groups.append([cells(f"in {row['recordings']} of {count}", row) for row in talk["total"]])
        notes += [_ADVICE] * any(row["speaker"] == UNNAMED for row in talk["total"])
    return "\n".join([text_table(headings + ["words/min"] * paced, *groups, labels=2), "", *notes])


def talk_time_rows(report: Report) -> list[dict[str, Any]]:
    """Return a flat row for each speaker of each recording, and then for each in the total."""
    talk = report["talk_time"]
    groups = [
        *(("file", file["name"], file["speakers"]) for file in talk["files"]),
        ("total", "", talk["total"]),
    ]
    return [
        {"level": level, "recording": name}
        | {key: round(value, 3) if isinstance(value, float) else value for key, value in row.items()}
        for level, name, rows in groups
        for row in rows
    ]


def plot_talk_time(times: TalkTime, path: str | os.PathLike[str]) -> None:
    """Draw a bar for each speaker's total talk time, as the PNG or SVG that the suffix names."""
    seconds = [(speaker, time.seconds) for speaker, time in times.speakers.items()]
    if len(others := seconds[len(SPEAKER_COLOURS) - 1 :]) > 1:
        seconds[-len(others) :] = [(f"({len(others):,} others)", sum(total for _, total in others))]
    names, path = list(times.recordings), Path(path)
    title = f"Talk time in {names[0] if len(names) == 1 else f'{len(names):,} recordings'}"
    lanes = {speaker: np.array([[0.0, total]]) for speaker, total in seconds}
    longest = max((total for _, total in seconds), default=0.0)
    write_atomically(path, render_lanes(lanes, longest, title, path.suffix[1:].lower()))
