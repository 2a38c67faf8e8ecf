"""From labelled slots to turns."""

import numpy as np

from whowhen.engines.neural.listening import Findings
from whowhen.engines.neural.speakers import Labelling
from whowhen.intervals import expanded, intersection
from whowhen.models.segmentation import frame_edges
from whowhen.options.neural import NeuralOptions
from whowhen.turns import Turn


def draw_turns(
    findings: Findings, labelling: Labelling, options: NeuralOptions
) -> tuple[tuple[Turn, ...], tuple[Turn, ...]]:
    """The turns with overlap, and those with one speaker at a time."""
    slot, frame = expanded(findings.extents)
    speech, overlap, first_leads = findings.frames[frame].astype(np.float32).T
    partner = findings.partners[slot]
    leads = (partner == slot) | ((partner > slot) == (first_leads > 0))
    sounds = speech > options.speech_threshold
    both = sounds & (overlap > options.overlap_threshold)
    confidence = labelling.belief[slot] * speech

    def turns(active: np.ndarray) -> tuple[Turn, ...]:
        return _runs(findings, frame[active], labelling.labels[slot[active]], confidence[active])

    return turns((sounds & leads) | both), turns(sounds & leads)


def _runs(
    findings: Findings, frames: np.ndarray, labels: np.ndarray, confidence: np.ndarray
) -> tuple[Turn, ...]:
    """A turn for each run of frames with one label, cut to the recording and to any given speech regions."""
    if not len(frames):
        return ()
    stride = len(findings.frames) + 1
    keys, kept = np.unique(labels * stride + frames, return_index=True)
    starts = np.flatnonzero(np.diff(keys, prepend=-2) > 1)
    lengths = np.diff(starts, append=len(keys))
    speakers, first = np.divmod(keys[starts], stride)
    means = np.add.reduceat(confidence[kept], starts) / lengths
    edges = frame_edges(0, len(findings.frames))
    # The frames fall a little short of both ends.
    edges[[0, -1]] = 0, findings.duration
    allowed = np.array([[0, np.inf]]) if findings.regions is None else findings.regions
    # Rounded down, so that no turn ends after the recording does.
    allowed = np.minimum(allowed, np.floor(findings.duration * 1000) / 1000)
    spans, run = intersection(np.column_stack([edges[first], edges[first + lengths]]), allowed)
    columns = (*spans.round(3).T.tolist(), speakers[run].tolist(), means[run].round(3).tolist())
    return tuple(
        Turn(start, end, str(who), sure)
        for start, end, who, sure in zip(*columns, strict=True)
        if end > start
    )
