"""Fit the live tracker's weights in `engines/neural/params.py`, and print them.

    python benchmarks/live_weights.py [SYSTEM...] [--rounds N]

The networks run once, and their steps are cached. A coordinate search then replays the tracker on `real`,
`mixed` and some excerpts of the interviews, for the least confusion over those sets and the systems.
"""

import argparse
import pickle
from itertools import islice
from pathlib import Path

import numpy as np
import real_speech
from counting import cache_file
from measuring import diarizer_for, pooled, prepare

from whowhen import Diarization, Diarizer, Turn, score
from whowhen.engines.neural import params
from whowhen.engines.neural.streaming import SpeakerTracker, StepAnalysis, StreamAnalyser
from whowhen.files import write_atomically
from whowhen.intervals import runs
from whowhen.models.segmentation import frame_edges

SETS = {"real": None, "mixed": None, "excerpts": 12}
"""How many recordings of each are taken."""
STRIDES = {
    "LIVE_CENTROID_SHARPNESS": 0.5,
    "LIVE_NEW_LABEL_PRIOR": 1.5,
    "LIVE_SAME_VOTE_WEIGHT": 0.75,
    "LIVE_NEIGHBOUR_WEIGHT": 1.0,
    "LIVE_OVERLAP_NEIGHBOUR_WEIGHT": 1.5,
} | dict.fromkeys(params.LIVE_COUNTING_WEIGHTS, 0.7)
# In points of confusion. A smaller gain is as likely to be chance.
LEAST_GAIN = 0.1
Streams = list[tuple[Diarization, list[StepAnalysis]]]


def recorded(diarizer: Diarizer, set_name: str, data: Path) -> Streams:
    cutting = params.LIVE_STEP_FRAMES, params.LIVE_LOOKAHEAD_FRAMES, params.LIVE_MAX_SEGMENT_FRAMES
    if not (
        path := cache_file(diarizer, f"live {set_name} {cutting} {params.LIVE_SMOOTHING_FRAMES}")
    ).exists():
        streams = []
        for case in islice(real_speech.SETS[set_name](data), SETS[set_name]):
            analyser, steps = StreamAnalyser(diarizer.engine.inner), []
            analyser.add(case.samples)
            while analyser.step_is_due:
                steps.append(analyser.step(final=False))
            streams.append((case.reference, [*steps, analyser.step(final=True)]))
        write_atomically(path, pickle.dumps(streams))
    return pickle.loads(path.read_bytes())


def replayed(diarizer: Diarizer, steps: list[StepAnalysis]) -> Diarization:
    pipeline, options, turns = diarizer.engine.inner, diarizer.options, []
    tracker = SpeakerTracker(pipeline.voice_model.calibration, pipeline.judge(options), options)
    for step in steps:
        edges = frame_edges(step.due.start, step.due.stop)
        for label, confidence in tracker.settle(step).items():
            turns += [Turn(edges[first], edges[end], str(label)) for first, end in runs(confidence > 0)]
    return Diarization(turns)


def confusions(sets: list[tuple[Diarizer, Streams]]) -> np.ndarray:
    return np.array(
        [
            pooled([score(reference, replayed(diarizer, steps)) for reference, steps in streams]).confusion
            for diarizer, streams in sets
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("systems", nargs="*", default=["default"])
    parser.add_argument("--rounds", type=int, default=1)
    arguments, data = parser.parse_args(), prepare()
    diarizers = map(diarizer_for, arguments.systems)
    sets = [(diarizer, recorded(diarizer, name, data)) for diarizer in diarizers for name in SETS]
    best = confusions(sets)
    print(f"confusion at the start: {best.round(2)}", flush=True)
    for name, stride in list(STRIDES.items()) * arguments.rounds:
        values = params.LIVE_COUNTING_WEIGHTS if name in params.LIVE_COUNTING_WEIGHTS else vars(params)
        for move in (stride, -stride):
            values[name] += move
            if (trial := confusions(sets)).mean() < best.mean() - LEAST_GAIN:
                best = trial
                break
            values[name] -= move
        print(f"{name} = {values[name]:.2f}: {best.round(2)}", flush=True)


if __name__ == "__main__":
    main()
