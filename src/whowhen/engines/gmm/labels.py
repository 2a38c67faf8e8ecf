"""The last decoding: from the speakers' models to turns on the recording's clock, each with a confidence."""

import numpy as np

from whowhen.engines import Progress
from whowhen.engines.gmm.speakers import Speakers, blocks, hmm_of
from whowhen.engines.gmm.speech import FRAMES_PER_SECOND, Speech
from whowhen.engines.parallel import in_order
from whowhen.intervals import covered
from whowhen.options.gmm import GmmOptions
from whowhen.turns import Diarization, Turn

# Log-likelihoods: the most that one frame can count, and the lead of a speaker who has no rival.
_LARGEST_LEAD, _UNRIVALLED_LEAD = 5.0, 1.0
# Chosen so that confidence matches the share of turns that are right.
_ODDS_SCALE = 0.5


def label_turns(
    speech: Speech,
    speakers: Speakers,
    options: GmmOptions,
    least: int,
    workers: int,
    progress: Progress = lambda share: None,
) -> Diarization:
    if not len(speech):
        return Diarization()

    def decode(frames: np.ndarray, path: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        hmm = hmm_of(speech, frames, options)
        hmm.weights = speakers.weights
        emissions = hmm.emissions(speaker.gmms for speaker in speakers.each)
        if path is None:
            path = hmm.decode(emissions, options.final_min_duration)
        return path.astype(np.int32), _leads(emissions, path)

    parts, decoded = blocks(speech), []
    for block in in_order(decode, parts, workers):
        decoded.append(block)
        progress(len(decoded) / len(parts))
    path, leads = map(np.concatenate, zip(*decoded, strict=True))
    if np.count_nonzero(np.bincount(path)) < least:
        # The decoding lost a speaker whom the hints need, so everyone keeps what they were trained on.
        for state, speaker in enumerate(speakers.each):
            path[speaker.frames] = state
        leads = np.concatenate([decode(frames, path[frames])[1] for frames in parts])
    return _turns(speech, path, leads)


def _leads(emissions: np.ndarray, path: np.ndarray) -> np.ndarray:
    """By how much each frame's speaker beats the best other one."""
    if emissions.shape[1] == 1:
        return np.full(len(path), _UNRIVALLED_LEAD, np.float32)
    chosen = np.arange(len(path)), path
    behind = np.clip(emissions[chosen][:, None] - emissions, -_LARGEST_LEAD, _LARGEST_LEAD)
    # The rival is the one who comes closest over a whole visit, not at each frame.
    starts = np.flatnonzero(np.diff(path, prepend=-1))
    totals = np.add.reduceat(behind, starts)
    totals[np.arange(len(starts)), path[starts]] = np.inf
    return behind[chosen[0], np.repeat(totals.argmin(axis=1), np.diff(starts, append=len(path)))]


def _turns(speech: Speech, path: np.ndarray, leads: np.ndarray) -> Diarization:
    """Cut the regions where the speaker changes. Frames too quiet to model go with their neighbours."""
    centres = (speech.times + 0.5) / FRAMES_PER_SECOND
    last = np.flatnonzero(np.diff(path))
    changes = _change_times(speech.regions, centres[last], centres[last + 1])
    edges = np.union1d(speech.regions, changes)
    spans = np.column_stack([edges[:-1], edges[1:]])
    spans = spans[covered(speech.regions, spans.mean(axis=1))]
    states = path[np.append(last, -1)][changes.searchsorted(spans.mean(axis=1))]
    held = centres.searchsorted(spans)
    evidence = np.diff(np.append(0, leads.cumsum(dtype=np.float64))[held])[:, 0]
    # Neighbouring frames are far from independent, so evidence counts by the root of their number.
    log_odds = _ODDS_SCALE * evidence / np.sqrt(np.maximum(np.diff(held)[:, 0], 1) * FRAMES_PER_SECOND)
    confidences = (0.5 + 0.5 * np.tanh(log_odds / 2)).round(3)
    return Diarization(tuple(map(Turn, *spans.T.tolist(), map(str, states), confidences.tolist())))


def _change_times(regions: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Between two frames, the speaker changes where a region ends, or else half way."""
    ends = regions[:, 1].take(regions[:, 1].searchsorted(before), mode="clip")
    return np.where((before <= ends) & (ends < after), ends, ((before + after) / 2).round(3))
