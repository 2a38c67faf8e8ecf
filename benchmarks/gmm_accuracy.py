"""The GMM-HMM engine's errors with default options.

    python benchmarks/gmm_accuracy.py MEETINGS [--only recordings|interviews|sounds|ten-minutes|arrays|later]

MEETINGS is the folder that simulate_meetings.py wrote. The ten-minute meetings are mixed here, from
$WHOWHEN_DATA/voices/test, whose speakers have under a minute each, so their clips repeat.
"""

import argparse
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import gmm_cases
import numpy as np
import real_speech
from counting import wrong_words
from measuring import labelled, pooled
from real_speech import Case
from simulate_meetings import SPEAKERS, has_enough

from whowhen import Diarizer
from whowhen.audio import RATE
from whowhen.evaluation import Protocol, Tally, score
from whowhen.report.tables import text_table
from whowhen.synthesis.meeting import RT60_RANGE, simulate_meeting
from whowhen.synthesis.mixer import Style, mix_voices
from whowhen.synthesis.voices import find_voices

FORGIVING = Protocol(collar=0.25, skip_overlap=True)
CONDITIONS = {
    "SDM": {"array.use": "1"},
    "MDM": {"channels": "array", "gmm.delays": False},
    "TDOA-MDM": {"channels": "array"},
}
TEN_MINUTE_MEETINGS = 8


class Row(NamedTuple):
    name: str
    tallies: list[Tally]
    wrong_words: float | None = None
    """In percent."""


Rows = Iterator[Row]


def scored(name: str, cases: Iterable[Case]) -> Row:
    diarizer, tallies, wrong, words = Diarizer(engine="gmm"), [], 0, 0
    for case in cases:
        result = diarizer(case.samples, sample_rate=RATE)
        tallies.append(score(case.reference, result))
        if case.words:
            wrong, words = wrong + wrong_words(case.words, result), words + len(case.words)
    return Row(name, tallies, 100 * wrong / words if words else None)


def recordings(data: Path) -> Rows:
    for name in ("real", "mixed"):
        yield scored(name, real_speech.SETS[name](data))
    yield scored("fresh, held out", islice(real_speech.SETS["fresh"](data), 18))


def interviews(data: Path) -> Rows:
    yield scored("interviews, fitted", gmm_cases.interviews(data, held_out=False))
    yield scored("interviews, held out", gmm_cases.interviews(data, held_out=True))
    yield scored("excerpts, held out", gmm_cases.excerpts(data, held_out=True))
    yield scored("joins, held out", islice(gmm_cases.joins(data, held_out=True), 8))


def sounds(data: Path) -> Rows:
    yield scored(
        "real among held-out sounds", gmm_cases.among_sounds(real_speech.SETS["real"](data), data, True)
    )
    diarizer = Diarizer(engine="gmm")
    groups = {"noise": gmm_cases.sounds(data, "noise", held_out=True)}
    groups |= {case.name: [case] for case in gmm_cases.sounds(data, "music", held_out=True)}
    for kind, cases in groups.items():
        results = [diarizer(case.samples, sample_rate=RATE) for case in cases]
        share = sum(sum(each.totals.values()) for each in results) / sum(each.duration for each in results)
        print(f"Of held-out {kind} alone, {share:.1%} is taken for speech.")


def ten_minutes(data: Path) -> Rows:
    voices, diarizer = list(filter(has_enough, find_voices(data / "voices" / "test"))), Diarizer(engine="gmm")
    dry, in_rooms = [], []
    for seed, rt60 in enumerate(np.linspace(*RT60_RANGE, TEN_MINUTE_MEETINGS)):
        conversation = mix_voices(voices, SPEAKERS, seed, Style(seconds=600))
        room = simulate_meeting(conversation, "spread", seed, microphones=1, rt60=rt60)
        reference = conversation.reference()
        for tallies, samples in ((dry, conversation.samples()), (in_rooms, room.samples()[0])):
            tallies.append(score(reference, diarizer(samples, sample_rate=RATE, speech=reference), FORGIVING))
    yield Row("ten minutes, dry *", dry)
    yield Row("ten minutes, in a room *", in_rooms)
    yield Row("ten minutes, all *", dry + in_rooms)


def arrays(meetings: Path) -> Rows:
    for name, options in CONDITIONS.items():
        diarizer, files = Diarizer(engine="gmm", **options), labelled(meetings / "evaluation")
        yield Row(name, [score(reference, diarizer(path)) for path, reference in files])
        yield Row(
            f"{name} *", [score(labels, diarizer(path, speech=labels), FORGIVING) for path, labels in files]
        )


def started_later(data: Path, meetings: Path) -> Rows:
    """One wrong merge moves a figure by points, and which merges go wrong turns on where the frames fall."""
    both = list(gmm_cases.meetings(meetings / "evaluation"))
    sets = {name: real_speech.SETS[name](data) for name in ("real", "mixed")}
    for name, cases in (sets | {"SDM": both[0::2], "MDM": both[1::2]}).items():
        yield scored(f"{name}, started later", gmm_cases.started_later(cases))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("meetings", type=Path)
    parser.add_argument(
        "--only", choices=["recordings", "interviews", "sounds", "ten-minutes", "arrays", "later"]
    )
    arguments, data = parser.parse_args(), Path(os.environ["WHOWHEN_DATA"])
    parts = {
        "recordings": recordings(data),
        "interviews": interviews(data),
        "sounds": sounds(data),
        "ten-minutes": ten_minutes(data),
        "arrays": arrays(arguments.meetings),
        "later": started_later(data, arguments.meetings),
    }
    rows = []
    for part in [parts[arguments.only]] if arguments.only else parts.values():
        for name, tallies, words in part:
            total, each = pooled(tallies), [tally.der for tally in tallies]
            rates = total.der, total.miss, total.false_alarm, total.confusion, np.median(each), max(each)
            rows.append([name, *rates, f"{total.counted_right} of {total.files}", words])
    headings = [
        "%",
        "DER",
        "miss",
        "false alarm",
        "confusion",
        "median",
        "worst",
        "count right",
        "wrong words",
    ]
    print(text_table(headings, rows))
    print("The interviews' references leave out fillers and short replies, so judge those by their words.")
    print("* Reference speech regions, a 0.25 s collar, overlap skipped.")


if __name__ == "__main__":
    main()
