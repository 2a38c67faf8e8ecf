"""Step 1: from audio to segments, in each of which the same one or two people talk.

The segmenter runs on overlapping windows of 10 s. Their average gives each frame a probability of speech
(VAD) and of overlap, and a speaker change score. Each window also tells up to three *local speakers* apart,
whose numbers mean nothing in any other window. Frames are counted from the start of the recording.
"""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whowhen.algorithms.filterbank import REACH
from whowhen.algorithms.labelling import Links
from whowhen.audio import RATE
from whowhen.engines import Progress
from whowhen.engines.neural import params
from whowhen.intervals import covered, union
from whowhen.models.segmentation import (
    FIRST_EDGE,
    FRAME_SECONDS,
    FRAMES,
    HOP,
    SPEAKERS_OF_CLASS,
    WINDOW,
    Segmenter,
    frame_edges,
)
from whowhen.options.sections import LOWEST_THRESHOLD
from whowhen.threads import in_order

SPEECH, OVERLAP, CHANGE = range(3)
"""The columns of frame scores."""
_EDGE_DISTANCE = np.minimum(np.arange(FRAMES), np.arange(FRAMES)[::-1])
WINDOW_WEIGHTS = (_EDGE_DISTANCE + 1).astype(np.float32)
"""(FRAMES,): a window knows most about its middle."""
_DIGITAL_SILENCE = 1e-7


class Window(NamedTuple):
    first: int
    values: np.ndarray
    """A row for each frame from `first`: its frame scores, or the activity of the three local speakers."""


class Segment(NamedTuple):
    first: int
    end: int
    window: int
    """The index of the window that sees it best."""
    local_speakers: tuple[int, ...]
    """Which one or two of that window's speakers talk, the more active first."""


class SegmentAudio(NamedTuple):
    segment: int
    samples: np.ndarray
    single_speaker: bool


@dataclass(frozen=True)
class Segmentation:
    """A whole recording's frames and slots. Slots are in order of time, an overlap's two side by side."""

    duration: float
    regions: np.ndarray | None
    """(n, 2) seconds of reference speech, if any were given."""
    speech: np.ndarray
    """(frames,) probabilities."""
    overlap: np.ndarray
    """(frames,) probabilities."""
    first_slot_leads: np.ndarray
    """(frames,): in an overlap, whether the first of its two slots is the more active."""
    extents: np.ndarray
    """(slots, 2): the first frame and the end."""
    segment_of_slot: np.ndarray
    partners: np.ndarray
    """(slots,): the other slot of the same segment, or the slot itself."""
    same: Links
    """For slots that share windows, the share of those that take both for one voice."""
    different: Links
    """For the same pairs, the share that take them for two."""


# ---- From audio to windows ----


def normalise_gain(samples: np.ndarray) -> np.ndarray:
    """Raise very quiet audio to a level that both networks can work at. Other audio is left alone."""
    peak = max(samples.max(), -samples.min())
    if _DIGITAL_SILENCE < peak < params.MIN_PEAK:
        return samples * (params.MIN_PEAK / peak)
    return samples


class WindowBatch(NamedTuple):
    """The windows of one call of the segmenter."""

    firsts: list[int]
    """The first frame of each window."""
    samples: np.ndarray
    """The audio from the first window's start to the last one's end, or to the end of the recording."""
    next_first: int | None
    """The first frame of the next batch, or None after the last."""

    def samples_from(self, first: int) -> np.ndarray:
        return self.samples[(first - self.firsts[0]) * HOP :]

    def windows(self) -> np.ndarray:
        """Return (n, WINDOW) samples, padded with silence."""
        windows = np.zeros((len(self.firsts), WINDOW), np.float32)
        for window, first in zip(windows, self.firsts, strict=True):
            samples = self.samples_from(first)[:WINDOW]
            window[: len(samples)] = normalise_gain(samples)
        return windows


def window_batches(
    blocks: Iterable[np.ndarray], step: int, size: int, longest_step: int = 0
) -> Iterator[WindowBatch]:
    """Yield `size` windows at a time. The last ends with the audio, as padding hurts.

    Windows are `step` frames apart, or up to `longest_step` where that puts their seam in a pause.
    """
    buffered: list[np.ndarray] = []
    first = length = 0
    longest_step = max(step, longest_step)

    def after(window_first: int) -> int:
        return window_first + step_after(samples[(window_first - first) * HOP :], step, longest_step)

    for block in blocks:
        buffered.append(block)
        length += len(block)
        # Waiting until the next window is whole too leaves the last batch something to move back into.
        while length >= size * longest_step * HOP + WINDOW:
            firsts, samples = [first], np.concatenate(buffered)
            while len(firsts) < size:
                firsts.append(after(firsts[-1]))
            next_first = after(firsts[-1])
            yield WindowBatch(firsts, samples[: (firsts[-1] - first) * HOP + WINDOW], next_first)
            buffered = [samples[(next_first - first) * HOP :]]
            first, length = next_first, len(buffered[0])
    if not length:
        return
    last = first + max(-(-(length - WINDOW) // HOP), 0)
    firsts, samples = [first], np.concatenate(buffered)
    while firsts[-1] < last:
        firsts.append(min(after(firsts[-1]), last))
    # In halves, a short recording has two cores, and no batch outgrows the runtime's buffers.
    half = len(firsts) // 2 if len(firsts) >= size else 0
    if half:
        yield WindowBatch(firsts[:half], samples[: (firsts[half - 1] - first) * HOP + WINDOW], firsts[half])
    yield WindowBatch(firsts[half:], samples[(firsts[half] - first) * HOP :], None)


def step_after(samples: np.ndarray, step: int, longest_step: int) -> int:
    """Return how many frames the next window begins after the one at the start of `samples`.

    Windows overlap because the segmenter is unsure of a voice at its edge. In a pause, nothing is in doubt.
    """
    if longest_step == step:
        return step
    power, reach = _frame_power(samples), params.MIN_SEGMENT_FRAMES // 2
    nearby = sliding_window_view(power[step - reach : longest_step + reach + 1], 2 * reach + 1).max(axis=1)
    pauses = np.flatnonzero(nearby <= power.mean() * 10 ** (-params.SOFT_DB / 10))
    return step + int(pauses.max(initial=0))


# ---- From windows to frame scores ----


def frame_scores(powerset: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Turn one window's (FRAMES, 7) powerset probabilities into (FRAMES, 3) SPEECH, OVERLAP and CHANGE.

    `samples` begins where the window does.
    """
    speech, overlap = 1 - powerset[:, 0], powerset[:, 4:].sum(axis=1)
    shares = powerset @ SPEAKERS_OF_CLASS
    shares /= shares.sum(axis=1, keepdims=True) + 1e-9
    context = params.MIN_SEGMENT_FRAMES
    running = np.pad(shares, ((context + 1, context), (0, 0)), "edge").cumsum(axis=0)
    after_less_before = running[2 * context :] - 2 * running[context:-context] + running[: -2 * context]
    shift = np.abs(after_less_before[:-1]).sum(axis=1) / (2 * context)
    # Between two voices that it cannot tell apart, the segmenter still wavers towards silence or overlap.
    wavering = 1 - speech + np.minimum(overlap, 1 - overlap)
    return np.column_stack([refine_vad(speech, _frame_power(samples)), overlap, shift + wavering])


def refine_vad(speech: np.ndarray, power: np.ndarray) -> np.ndarray:
    """Raise the (frames,) probabilities of speech where the power is high, and lower them where it is low.

    The segmenter knows what is speech, but loudness knows better when it starts and stops.
    """

    def trailing(values: np.ndarray) -> np.ndarray:
        return sliding_window_view(
            np.pad(values, (params.LINGER_FRAMES - 1, 0), "edge"), params.LINGER_FRAMES
        )

    speech_power = power @ speech / (speech.sum() + 1e-3)
    below_db = 10 * np.log10((speech_power + 1e-20) / (trailing(power).max(axis=1) + 1e-20))
    odds = np.exp(params.LOUDNESS_LOG_ODDS * np.clip(1 - below_db / params.SOFT_DB, -1, 1))
    prior = trailing(speech).mean(axis=1)
    return prior * odds / (prior * odds + 1 - prior)


def _frame_power(samples: np.ndarray) -> np.ndarray:
    """Return the (FRAMES,) variance of each frame of a window, which is padded with silence."""
    frames = np.zeros((FRAMES, HOP), np.float32)
    inside = samples[FIRST_EDGE:][: frames.size]
    frames.ravel()[: len(inside)] = inside
    return np.maximum(np.einsum("ij,ij->i", frames, frames) / HOP - frames.mean(axis=1) ** 2, 0)


def average_windows(
    windows: Sequence[Window], first: int, end: int, weights: np.ndarray = WINDOW_WEIGHTS
) -> np.ndarray:
    """Overlap-add the windows' values, to give their weighted mean in each frame from `first` to `end`."""
    sums = np.zeros((end - first, windows[0].values.shape[1]), np.float32)
    total_weight = np.zeros((end - first, 1), np.float32)
    for window in windows:
        start, stop = max(window.first, first), min(window.first + len(weights), end)
        if start < stop:
            inside = slice(start - window.first, stop - window.first)
            sums[start - first : stop - first] += weights[inside, None] * window.values[inside]
            total_weight[start - first : stop - first] += weights[inside, None]
    return sums / total_weight


# ---- From frame scores to segments ----


def frame_samples(samples: np.ndarray, first: int, end: int, margin: int = 0) -> np.ndarray:
    """Return the audio of some frames, counted from the start of `samples`, and a margin on either side."""
    return samples[first * HOP + FIRST_EDGE - margin : end * HOP + FIRST_EDGE + margin]


def find_segments(scores: np.ndarray, max_frames: int) -> list[tuple[int, int, int]]:
    """Return each segment's first frame, end and number of speakers, from (frames, 3) scores.

    A needless cut costs little, while a missed one cannot be mended, so this cuts readily.
    """
    num_speakers = (scores[:, [SPEECH, OVERLAP]] > LOWEST_THRESHOLD).sum(axis=1)
    count_changes = (np.flatnonzero(np.diff(num_speakers)) + 1).tolist()
    segments = []
    for start, stop in pairwise([0, *count_changes, len(scores)]):
        if num_speakers[start]:
            cuts = [start + cut for cut in _change_points(scores[start:stop, CHANGE], max_frames)]
            for first, end in pairwise([start, *cuts, stop]):
                segments.append((first, end, int(num_speakers[start])))
    return segments


def _change_points(change: np.ndarray, max_frames: int) -> list[int]:
    """Cut at the clear peaks of the change score, and then at lesser ones until no part is too long."""
    context = params.MIN_SEGMENT_FRAMES
    is_peak = np.zeros(len(change), bool)
    if len(change) > 2 * context:
        local_max = sliding_window_view(change, 2 * context + 1).max(axis=1)
        is_peak[context:-context] = change[context:-context] >= local_max
    peaks = np.where(is_peak, change, 0)
    cuts, parts = [], [(0, len(change))]
    while parts:
        start, stop = parts.pop()
        low, high = start + params.MIN_SEGMENT_FRAMES, stop - params.MIN_SEGMENT_FRAMES
        if low < high and peaks[low:high].max() >= params.CHANGE_THRESHOLD:
            cut = low + int(peaks[low:high].argmax())
        elif stop - start > max_frames:
            low, high = start + max_frames // 3, stop - max_frames // 3
            cut = low + int((change[low:high] + peaks[low:high]).argmax())
        else:
            continue
        cuts.append(cut)
        parts += [(start, cut), (cut, stop)]
    return sorted(cuts)


def near_sure_speech(speech: np.ndarray, extents: np.ndarray) -> np.ndarray:
    """Tell which (n, 2) runs of frames are near a frame that is surely speech, as in a VAD's hysteresis.

    Instruments, animals and machines often pass for speech, but the segmenter is seldom sure of them.
    """
    sure, reach = (
        np.flatnonzero(speech > params.SURE_SPEECH),
        round(params.SURE_SPEECH_SECONDS / FRAME_SECONDS),
    )
    return sure.searchsorted(extents[:, 1] + reach) > sure.searchsorted(extents[:, 0] - reach)


# ---- What the local speakers say about who is who ----


def most_active_speakers(activity: np.ndarray, count: int) -> tuple[int, ...]:
    """Return the `count` local speakers who talk most in (frames, 3) activity, the most active first."""
    return tuple(np.argsort(-activity.sum(axis=0), kind="stable")[:count].tolist())


def slot_partners(segment_of_slot: np.ndarray) -> np.ndarray:
    """Return for each slot the other slot of its segment, or the slot itself."""
    first = segment_of_slot.searchsorted(segment_of_slot)
    last = segment_of_slot.searchsorted(segment_of_slot, "right") - 1
    return first + last - np.arange(len(segment_of_slot))


def local_speaker_shares(
    window: Window, extents: np.ndarray, local_speakers: np.ndarray, overlapped: np.ndarray
) -> np.ndarray:
    """Return (slots, 3): how far each slot is each of the window's local speakers.

    A slot in overlap is wholly its entry of `local_speakers`. A row adds up to less than 1 where the window
    finds little speech in the slot, or holds only a part of it.
    """
    start, stop = np.clip(extents.T - window.first, 0, FRAMES)
    running = np.vstack([np.zeros((1, 3), np.float32), window.values.astype(np.float32).cumsum(axis=0)])
    shares = running[stop] - running[start]
    shares[overlapped] = np.eye(3)[local_speakers[overlapped]] * FRAMES
    shares /= np.maximum(shares.sum(axis=1), stop - start)[:, None]
    shares *= ((stop - start) / (extents[:, 1] - extents[:, 0]))[:, None]
    return shares


def pair_votes(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return one window's (n, n) votes that two slots are the same voice, and that they are different."""
    same = shares @ shares.T
    return same, np.outer(shares.sum(axis=1), shares.sum(axis=1)) - same


def _link_slots(slots: np.ndarray, windows: Sequence[Window]) -> tuple[Links, Links]:
    """Pool all windows' votes. A row of `slots` is its segment, first frame, end, window, local speaker."""
    segment, first, end, best_window, local_speaker = slots.T
    overlapped = np.bincount(segment)[segment] == 2
    pair_keys, votes = [np.zeros(0, int)], [np.zeros((0, 2), np.float32)]
    for index, window in enumerate(windows):
        inside = np.arange(end.searchsorted(window.first, "right"), first.searchsorted(window.first + FRAMES))
        # Only in its best window do we know which voice of an overlap a slot is.
        inside = inside[~overlapped[inside] | (best_window[inside] == index)]
        shares = local_speaker_shares(window, slots[inside, 1:3], local_speaker[inside], overlapped[inside])
        pairs = segment[inside, None] != segment[inside]
        pair_keys.append((inside[:, None] * len(slots) + inside)[pairs])
        votes.append(np.stack(pair_votes(shares), axis=-1)[pairs])
    keys, pair_of_vote = np.unique(np.concatenate(pair_keys), return_inverse=True)
    same, different = (np.bincount(pair_of_vote, column) for column in np.concatenate(votes).T)
    total = np.maximum(same + different, 1)
    source, target = np.divmod(keys, max(len(slots), 1))
    return (
        Links(source, target, (same / total).astype(np.float32)),
        Links(source, target, (different / total).astype(np.float32)),
    )


# ---- A whole recording ----


class SegmentCutter:
    """Segments one recording as it is decoded, and keeps only the audio that is not yet cut."""

    def __init__(self, segmenter: Segmenter, preset: params.Preset, regions: np.ndarray | None) -> None:
        self._segmenter, self._preset, self._regions = segmenter, preset, regions
        # Widened, so that every part of a region lies in a frame that counts as speech.
        self._wide_regions = None if regions is None else union(regions + np.array([-3, 3]) * FRAME_SECONDS)
        self._activity: list[Window] = []
        self._open_scores: list[Window] = []
        """The frame scores of the latest windows, which reach past the frames that are cut."""
        self._samples, self._samples_first = np.zeros(0, np.float32), 0
        self._frames_cut = 0
        self._segments: list[Segment] = []
        self._probabilities = [np.zeros((0, 2), np.float16)]
        self._first_slot_leads = [np.zeros(0, bool)]

    def cut(
        self, blocks: Iterable[np.ndarray], workers: int, cores: threading.Semaphore, progress: Progress
    ) -> Iterator[SegmentAudio]:
        """Yield the audio of each segment that is long enough to embed, as soon as it is final."""

        def run_segmenter(batch: WindowBatch) -> tuple[WindowBatch, np.ndarray]:
            with cores:
                return batch, self._segmenter(batch.windows())

        step, longest_step = (round(seconds / FRAME_SECONDS) for seconds in self._preset.window_steps)
        batches = window_batches(blocks, step, self._segmenter.batch, longest_step)
        for batch, powersets in in_order(run_segmenter, batches, workers):
            self._add_windows(batch, powersets)
            if batch.next_first is None:
                frames = max(-(-(self._length - FIRST_EDGE) // HOP), 1)
                yield from self._cut_until(min(frames, batch.firsts[-1] + FRAMES), final=True)
            else:
                yield from self._cut_until(batch.next_first, final=False)
            progress(self._frames_cut * FRAME_SECONDS)

    def finish(self) -> Segmentation:
        """Return the result, once `cut` has run to its end."""
        rows = []
        for index, segment in enumerate(self._segments):
            for local_speaker in segment.local_speakers:
                rows.append((index, segment.first, segment.end, segment.window, local_speaker))
        slots = np.array(rows, int).reshape(-1, 5)
        speech, overlap = np.concatenate(self._probabilities).T
        slots = slots[near_sure_speech(speech, slots[:, 1:3])]
        same, different = _link_slots(slots, self._activity)
        return Segmentation(
            duration=self._length / RATE,
            regions=self._regions,
            speech=speech,
            overlap=overlap,
            first_slot_leads=np.concatenate(self._first_slot_leads),
            extents=slots[:, 1:3],
            segment_of_slot=slots[:, 0],
            partners=slot_partners(slots[:, 0]),
            same=same,
            different=different,
        )

    @property
    def _length(self) -> int:
        return self._samples_first * HOP + len(self._samples)

    def _add_windows(self, batch: WindowBatch, powersets: np.ndarray) -> None:
        self._open_scores = [old for old in self._open_scores if old.first + FRAMES > self._frames_cut]
        for first, powerset in zip(batch.firsts, powersets, strict=True):
            self._open_scores.append(Window(first, frame_scores(powerset, batch.samples_from(first))))
            self._activity.append(Window(first, (powerset @ SPEAKERS_OF_CLASS).astype(np.float16)))
        start, stop = self._frames_cut - self._samples_first, batch.firsts[0] - self._samples_first
        self._samples = np.concatenate([self._samples[start * HOP : stop * HOP], batch.samples])
        self._samples_first = self._frames_cut

    def _cut_until(self, horizon: int, final: bool) -> Iterator[SegmentAudio]:
        """Cut the frames before `horizon`, which no later window reaches."""
        origin = self._frames_cut
        scores = average_windows(self._open_scores, origin, horizon)
        if self._wide_regions is not None:
            centres = frame_edges(origin, horizon)[:-1] + FRAME_SECONDS / 2
            scores[:, SPEECH] = covered(self._wide_regions, centres)
            scores[:, OVERLAP] *= scores[:, SPEECH]
        max_frames = round(self._preset.max_segment / FRAME_SECONDS)
        found = find_segments(scores, max_frames)
        if not final and found and found[-1][1] == len(scores):
            # Speech that reaches the horizon may go on, so its last segment waits for the next batch.
            scores = scores[: found.pop()[0]]

        first_slot_leads = np.ones(len(scores), bool)
        for start, stop, num_speakers in found:
            first, end = origin + start, origin + stop
            index = self._best_window((first + end) // 2)
            window = self._activity[index]
            rows = np.clip(np.arange(first, end) - window.first, 0, FRAMES - 1)
            activity = window.values[rows].astype(np.float32)
            speakers = most_active_speakers(activity, num_speakers)
            first_slot_leads[start:stop] = activity[:, speakers[0]] >= activity[:, speakers[-1]]
            self._segments.append(Segment(first, end, index, speakers))
            if end - first >= params.MIN_SEGMENT_FRAMES:
                kept_from = self._samples_first
                samples = frame_samples(self._samples, first - kept_from, end - kept_from, REACH).copy()
                yield SegmentAudio(len(self._segments) - 1, samples, num_speakers == 1)
        self._probabilities.append(scores[:, [SPEECH, OVERLAP]].astype(np.float16))
        self._first_slot_leads.append(first_slot_leads)
        self._frames_cut += len(scores)

    def _best_window(self, frame: int) -> int:
        """Return the index of the window that has the frame nearest its middle."""
        weights = [
            WINDOW_WEIGHTS[frame - window.first] if 0 <= frame - window.first < FRAMES else 0
            for window in self._open_scores
        ]
        return len(self._activity) - len(weights) + weights.index(max(weights))
