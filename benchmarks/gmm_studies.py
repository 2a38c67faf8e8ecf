"""Our version of the studies in Anguera's thesis and in the talk of Martínez-González et al.

    python benchmarks/gmm_studies.py MEETINGS table|sweeps|defaults|transitions... [--journal FILE]

MEETINGS is the folder that simulate_meetings.py wrote. Prints Markdown tables of DER in percent, with
reference speech regions, a 0.25 s collar and overlap skipped. A journal lets a stopped run resume.
"""

import argparse
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from gmm_accuracy import CONDITIONS, FORGIVING

from whowhen import Options
from whowhen.evaluation.tuning import Candidate, Condition, Tuner, study
from whowhen.evaluation.tuning.tuner import Trial
from whowhen.report.tables import cell

BASELINE = {
    "ccr": 0,
    "ccr_growth": 0,
    "clusters": 16,
    "gaussians": 5,
    "start": "linear",
    "merge_threshold": 0,
    "merge_tolerance": 0,
    "merge_order": "total",
    "held_out_decoding": False,
    "min_duration": 2.5,
    "final_min_duration": 1.5,
    "mid_speech_cost": 0,
    "stream_weights": "fixed",
    "acoustic_weight": 0.9,
}
AUTOMATIC = {"stream_weights": "auto", "acoustic_weight": 0.65}
# The thesis's 7 s suits ten minutes. In three, it would start with four clusters.
CCR = {"ccr": 4, "clusters": 6}
CANDIDATES = {
    "Automatic stream weights": AUTOMATIC,
    "CCR": CCR,
    "Friends and enemies": {"start": "friends"},
    "CV-EM": {"cv_folds": 25},
    "Frame purification": {"keep_frames": 0.9},
    "Segment purification": {"purify_segments": True},
}
# The option, its values, and what else it needs.
SWEEPS = [
    ("delay_gaussians", (1, 2, 4), {}),
    ("ccr", (2, 3, 4, 7), {}),
    ("friends", (1, 3, 5), {"start": "friends"}),
    ("em_iterations", (2, 5, 10), {}),
    ("cv_folds", (5, 15, 25), {}),
    ("keep_frames", (0.6, 0.75, 0.9, 1), {"purify_gaussians": 0.5}),
    ("purify_gaussians", (0.25, 0.5, 1), {"keep_frames": 0.9}),
]
DEPARTURES = [
    {},
    {"merging": "bic"},
    {"merging": "odds"},
    {"start": "linear"},
    {"start": "friends"},
    {"ccr": 7, "ccr_growth": 0},
    {"merge_threshold": 0, "merge_tolerance": 0},
    {"merge_order": "total"},
    {"held_out_decoding": False},
    {"min_duration": 2.5, "final_min_duration": 1.5, "mid_speech_cost": 0},
    {"transition_weight": 3},
    {"stream_weights": "fixed", "acoustic_weight": 0.9},
    {"cv_folds": 25},
    {"keep_frames": 0.9},
    {"purify_segments": True},
]
WEIGHTS, DURATIONS = ("1/M", 1, 2, 3), (2.5, 2, 1.5)
DEVELOPMENT = [*CONDITIONS, "Mean"]


def table(tuner: Tuner) -> None:
    found = study(tuner, [Candidate(name, {"gmm": changes}) for name, changes in CANDIDATES.items()])
    baseline = ["Baseline", *rates(found.tuned.before)]
    show(["Alone", *DEVELOPMENT], [baseline[:5], *([s.name, *rates(s.alone)[:4]] for s in found.steps)])
    joined = [[f"{s.name}{'' if s.kept else ' (dropped)'}", *rates(s.new)] for s in found.steps]
    show(["Combined", *DEVELOPMENT, *(f"Held-out {name}" for name in DEVELOPMENT)], [baseline, *joined])


def sweeps(tuner: Tuner) -> None:
    rows = [
        [f"`{key}`", str(value), *rates(tuner.trial({"gmm": AUTOMATIC | CCR | needs | {key: value}}))]
        for key, values, needs in SWEEPS
        for value in values
    ]
    show(["Option", "Value", *DEVELOPMENT], rows)


def defaults(tuner: Tuner) -> None:
    shipped = Options().gmm.model_dump(exclude={"delays"})
    rows = [
        [
            ", ".join(f"`{key}={str(value).lower()}`" for key, value in changes.items()) or "None",
            *rates(tuner.trial({"gmm": shipped | changes})),
        ]
        for changes in DEPARTURES
    ]
    show(["Change from the defaults", *DEVELOPMENT], rows)


def transitions(tuner: Tuner) -> None:
    def both(weight: float | str, seconds: float) -> str:
        # The talk has one minimum duration, so the last decoding keeps it.
        changes = {"transition_weight": weight, "min_duration": seconds, "final_min_duration": seconds}
        trial = tuner.trial({"gmm": changes}, with_held_out=True)
        return f"{trial.der:.2f} / {trial.held_out_der:.2f}"

    rows = [[str(weight), *(both(weight, seconds) for seconds in DURATIONS)] for weight in WEIGHTS]
    show(["Weight", *(f"{100 * seconds:.0f} frames" for seconds in DURATIONS)], rows)


def rates(trial: Trial) -> list[float]:
    held_out = [*trial.held_out.values(), trial.held_out_der] if trial.held_out else []
    return [*trial.development.values(), trial.der, *held_out]


def show(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = ["| " + " | ".join(map(cell, row)) + " |" for row in (headings, *rows)]
    print(lines[0], "|---" + "|--:" * (len(headings) - 1) + "|", *lines[1:], "", sep="\n", flush=True)


def main() -> None:
    studies = {run.__name__: run for run in (table, sweeps, defaults, transitions)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("meetings", type=Path)
    parser.add_argument("studies", nargs="+", choices=studies)
    parser.add_argument("--journal", type=Path)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()

    @cache
    def tuner(*conditions: str) -> Tuner:
        return Tuner(
            arguments.meetings / "development",
            arguments.meetings / "evaluation",
            config=Options().changed({"engine": "gmm", "threads": arguments.threads, "gmm": BASELINE}),
            conditions=[Condition(name, CONDITIONS[name]) for name in conditions],
            protocol=FORGIVING,
            reference_speech=True,
            journal=arguments.journal,
        )

    for name in arguments.studies:
        studies[name](tuner("TDOA-MDM") if name == "transitions" else tuner(*CONDITIONS))


if __name__ == "__main__":
    main()
