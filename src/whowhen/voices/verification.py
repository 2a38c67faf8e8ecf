"""Speaker verification: the probability that two clips hold one voice, by the counting model."""

import numpy as np

from whowhen.engines.neural.clustering import find_speakers, group_anchors, member_stats
from whowhen.engines.neural.pipeline import Pipeline
from whowhen.errors import UsageError
from whowhen.models.counting import ClusterStats, Moments
from whowhen.voices.enrolment import Clip, Enroller


def same_speaker_probability(enroller: Enroller, first: Clip, second: Clip) -> float:
    """Judge each clip's main voice as a cluster, the two being all that a recording holds."""
    engine, options = enroller.engine, enroller.options
    if not isinstance(engine, Pipeline):
        raise UsageError(f"comparing two clips needs the neural engine, not {options.engine}")
    judge, sums, moments = engine.judge(options), [], []
    for clip in (first, second):
        slots = engine.adapted_slots(clip.analysis, options)
        labels = find_speakers(slots, judge, *options.speaker_range).labels
        members = np.isin(labels, list(map(int, clip.speakers))) & (group_anchors(slots, judge) >= 0)
        weighted, of_members = member_stats(
            slots.voice.compensated(members),
            slots.voice.seconds[members],
            slots.times[members],
            slots.mean_speech[members],
            slots.narrowband[members],
        )
        sums.append(weighted.sum(axis=0))
        moments.append(np.sum(of_members, axis=1))
    # Times in two different clips say nothing about each other.
    both = Moments(*np.transpose(moments))._replace(time=np.zeros(2), squared_time=np.zeros(2))
    odds = float(judge.odds(ClusterStats(np.array(sums), both), np.array(0), np.array(1)))
    return odds / (1 + odds)
