"""The neural engine's tuned numbers, by step. The rest is fitted: see `fitting`.

A frame is the segmenter's, of 17 ms. Weights of evidence are in log-odds.
"""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    """How much work is spent on each second of audio. Lengths are in seconds."""

    window_steps: tuple[float, float]
    """The usual step between windows, and the longest, which a step takes only to end in a pause."""
    max_segment: float
    crop: float
    """What is embedded of each segment, from its middle, where the voice model is costly."""
    sampling: float
    """A costly voice model embeds this many times the root of the seconds that sound alike."""


PRESETS = {
    "fast": Preset(window_steps=(9.7, 9.7), max_segment=4.8, crop=1.2, sampling=0.8),
    "balanced": Preset(window_steps=(8.5, 9.2), max_segment=3.2, crop=2.0, sampling=1.3),
    "accurate": Preset(window_steps=(2.0, 2.0), max_segment=3.2, crop=3.2, sampling=math.inf),
}

# ---- Segmentation ----

# Loudness refines the voice activity (VAD). Speech is likelier by these log-odds at its usual level, and less
# likely by as much at twice SOFT_DB under that. A word fades more slowly than it begins, so both linger.
LOUDNESS_LOG_ODDS, SOFT_DB, LINGER_FRAMES = 1.5, 19, 5
# A sound is speech only within this distance of a frame that has this probability.
SURE_SPEECH, SURE_SPEECH_SECONDS = 0.97, 3.0
# A speaker change is scored over this many frames on either side, and no shorter segment is cut or embedded.
MIN_SEGMENT_FRAMES = 11
CHANGE_THRESHOLD = 0.1

# ---- Embedding and clustering ----

# A single voice of this length can be recognised. Shorter slots get labels, but define no speaker.
ANCHOR_SECONDS = 0.8
# A recording with less speech is embedded whole.
SHORT_SPEECH_SECONDS = 60
# Two crops with this compensated similarity are plainly alike: one may stand for the other in the sample, and
# they are grouped without asking the counting model.
ALIKE_SIMILARITY = 0.85
# One voice reaches about 1. Two crops that are this much more alike hold the same sound, or the same word.
REPEAT_SIMILARITY = 1.2
# A telephone line leaves the high band at least this far under the middle one.
NARROWBAND_DB = 55
# A speaker who is absent from a slot's surroundings still counts as having this share of them.
ABSENT_SPEAKER_SHARE = 0.05

# ---- Chosen, not tuned ----

# Quieter audio is raised to this peak, which clears the small constants inside the networks.
MIN_PEAK = 0.1
# The distances within which a slot's neighbours are counted. The weight of each is fitted.
NEIGHBOUR_SECONDS = (0.3, 3.0, 30.0)
LABELLING_ITERATIONS = 3
# The count is a close call if another has one chance in four.
CLOSE_CALL_ODDS = 1 / 3

# ---- Streaming ----

# A frame is settled once the lookahead has arrived, which is at most one step later.
LIVE_STEP_FRAMES, LIVE_LOOKAHEAD_FRAMES = 40, 43
LIVE_MAX_SEGMENT_FRAMES = 190
# A running mean removes turns and pauses of a frame or two.
LIVE_SMOOTHING_FRAMES = 7

# The memory holds so many embeddings, of so many speakers, and so many past labels for each embedding.
LIVE_MAX_EMBEDDINGS, LIVE_MAX_SPEAKERS, LIVE_LABELS_PER_EMBEDDING = 200, 100, 3
# Beyond this much of one speaker, older speech fades, so that the counting model meets amounts that it knows.
LIVE_MAX_SPEAKER_SECONDS = 600.0

# Voices under this share of the threshold are never one speaker.
LIVE_UNLIKE_SHARE = 0.7
# `benchmarks/live_weights.py` fits the weights from here on.
# The counting model is fitted to whole recordings, but a stream must judge a newcomer on a crop or two, and
# cannot take a mistake back. These are added to its linear weights.
LIVE_COUNTING_WEIGHTS = {"similarity": 2.3, "constant": 0.4}
# A slot's similarity to a speaker weighs this many times the voice model's sharpness.
LIVE_CENTROID_SHARPNESS = 1.5
# The log-odds of a speaker who has no label yet.
LIVE_NEW_LABEL_PRIOR = -4.0
LIVE_SAME_VOTE_WEIGHT = 1.5
# An overlap's embedding blends two voices, so it leans more on who speaks next to it.
LIVE_NEIGHBOUR_WEIGHT, LIVE_OVERLAP_NEIGHBOUR_WEIGHT, LIVE_NEIGHBOUR_DECAY_SECONDS = 2.0, 4.0, 0.5
# The newest label, if no speaker has earned it, goes to the next newcomer when it is so short or so recent.
LIVE_TRIAL_LABEL_FRAMES = 90
