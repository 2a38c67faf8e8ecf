"""Fit the GMM engine's two logistic regressions, and print their weights as the source has them.

    python benchmarks/gmm_fit.py MEETINGS vad|merging

MEETINGS is the folder that simulate_meetings.py wrote. Fit `merging` after `vad`, whose speech it clusters.
It follows the merges that today's weights make, so each run moves them a little.
"""

import argparse
import os
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path

import gmm_cases
import numpy as np
import real_speech
from real_speech import Case
from scipy.optimize import minimize
from scipy.special import expit

from whowhen.algorithms import vad
from whowhen.audio import RATE, open_audio
from whowhen.engines.gmm import odds
from whowhen.engines.gmm.clustering import (
    INITIAL_RESEGMENTATIONS,
    Agglomeration,
    initial_clusters,
    next_merges,
)
from whowhen.engines.gmm.features import FRAMES_PER_SECOND, extract_features, measure_frames
from whowhen.engines.gmm.replays import without_replays
from whowhen.engines.gmm.speakers import blocks, hmm_of
from whowhen.intervals import covered
from whowhen.options.sections import GmmOptions

# Missed speech loses words, and a false alarm does not.
SPEECH_WEIGHT = 2.5
EVERY_NTH_FRAME = 10
# Beside a weight of 1 for each merge, the pairs that are passed over share this much.
OTHER_PAIRS_WEIGHT = 0.5
# A merge is right if it gives less than this share of the smaller cluster to somebody else.
HARMLESS_LOSS = 0.15
Examples = np.ndarray
"""A row for each: its weight, its label and its cues."""


def fit_vad(data: Path, meetings: Path) -> dict[str, float]:
    real, read = list(real_speech.SETS["real"](data)), list(islice(real_speech.short_read_speech(data), 24))
    sets = [
        (3, real),
        (1, islice(real_speech.real_excerpts(data), 48)),
        (1, real_speech.SETS["mixed"](data)),
        (1, gmm_cases.interviews(data, held_out=False)),
        (2.2, gmm_cases.meetings(meetings / "development")),
        (2, gmm_cases.among_sounds([*real, *real, *read], data, held_out=False)),
        (0.25, gmm_cases.sounds(data, "noise", held_out=False)),
        (0.15, gmm_cases.sounds(data, "music", held_out=False)),
    ]
    return regression(vad.WEIGHTS, sets, frame_examples)


def frame_examples(case: Case) -> Examples:
    _, _, timbre, pitch = measure_frames(open_audio(case.samples, RATE), 1, lambda seconds: None)
    loud, cues = vad.speech_cues(timbre, pitch)
    speech = covered(case.reference.speech(), (np.arange(len(loud)) + 0.5) / FRAMES_PER_SECOND)
    # What a transcript leaves out may still be speech.
    known = loud & speech if case.words else loud
    columns = np.where(speech, SPEECH_WEIGHT, 1), speech, *(cues[name] for name in vad.WEIGHTS)
    return np.column_stack(np.broadcast_arrays(*columns))[known][::EVERY_NTH_FRAME]


def fit_merging(data: Path, meetings: Path) -> dict[str, float]:
    sets = [
        (3, real_speech.SETS["real"](data)),
        (2, real_speech.real_excerpts(data)),
        (2, gmm_cases.interviews(data, held_out=False)),
        (2, gmm_cases.excerpts(data, held_out=False)),
        (1.5, gmm_cases.joins(data, held_out=False)),
        (1, gmm_cases.interview_meetings(data, held_out=False)),
        (0.5, gmm_cases.moves(data, held_out=False)),
        (1.5, real_speech.SETS["mixed"](data)),
        (1.2, islice(real_speech.SETS["read"](data), 33)),
        (1, islice(real_speech.short_read_speech(data), 80)),
        (0.5, islice(real_speech.short_panels(data), 40)),
        (2, gmm_cases.meetings(meetings / "development")),
        (0.7, gmm_cases.brief_clips(data)),
    ]
    return regression(odds.WEIGHTS, sets, pair_examples)


def pair_examples(case: Case) -> Examples:
    """Merge by today's weights down to one cluster. Each step's pairs count by the speech at stake."""
    speech = extract_features(open_audio(case.samples, RATE), None, 1, lambda seconds: None)
    rows = [np.zeros((0, 2 + len(odds.WEIGHTS)))]
    if not len(speech):
        return rows[0]
    frames = without_replays(speech, blocks(speech)[0])
    centres = (speech.times[frames] + 0.5) / FRAMES_PER_SECOND
    talking = np.array([covered(spans, centres) for spans in case.reference.spans().values()])
    alone = talking & (talking.sum(axis=0) == 1)
    hmm = hmm_of(speech, frames, GmmOptions())
    agglomeration = Agglomeration(hmm, initial_clusters(hmm))
    for _ in range(INITIAL_RESEGMENTATIONS):
        agglomeration.resegment()
    while len(clusters := agglomeration.clusters) > 1:
        pairs, cues = agglomeration.cues()
        chosen = next_merges(pairs, odds.log_odds(cues))
        said = {number: alone[:, cluster.frames].sum(axis=1) for number, cluster in clusters.items()}
        lost = np.array([said[a].max() + said[b].max() - (said[a] + said[b]).max() for a, b in pairs])
        at_stake = np.array([min(len(clusters[number].frames) for number in pair) for pair in pairs])
        shares = np.isin(np.arange(len(pairs)), chosen) + OTHER_PAIRS_WEIGHT / len(pairs)
        columns = shares * at_stake, lost < HARMLESS_LOSS * at_stake, *map(cues.get, odds.WEIGHTS)
        rows.append(np.column_stack(columns))
        for index in chosen:
            agglomeration.merge(pairs[index])
        agglomeration.resegment()
    return np.vstack(rows)


def regression(
    names: Iterable[str], sets: Iterable[tuple[float, Iterable[Case]]], examples: Callable[[Case], Examples]
) -> dict[str, float]:
    """Each set counts by its own weight, however many examples it gives."""
    tables = []
    for share, cases in sets:
        tables.append(np.vstack(list(map(examples, cases))))
        tables[-1][:, 0] *= share / tables[-1][:, 0].sum()
    table = np.vstack(tables)
    weights, labels, cues = table[:, 0], table[:, 1], table[:, 2:]

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = cues @ coefficients
        each = np.logaddexp(0, log_odds) - labels * log_odds
        return weights @ each, (weights * (expit(log_odds) - labels)) @ cues

    fitted = minimize(loss, np.zeros(cues.shape[1]), jac=True).x
    return dict(zip(names, fitted.round(2).tolist(), strict=True))


def main() -> None:
    tasks = {"vad": fit_vad, "merging": fit_merging}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("meetings", type=Path)
    parser.add_argument("task", choices=tasks)
    arguments = parser.parse_args()
    weights = tasks[arguments.task](Path(os.environ["WHOWHEN_DATA"]), arguments.meetings)
    print("WEIGHTS = {", *(f'    "{name}": {weight},' for name, weight in weights.items()), "}", sep="\n")


if __name__ == "__main__":
    main()
