"""The pipeline's steps on audio that is still arriving.

At each step, `StreamAnalyser` segments the latest ten seconds and embeds the segments that are still open.
`SpeakerTracker` labels them, against the speakers that a bounded `SpeakerMemory` has counted, and settles the
frames that are due. Speakers come and go as the memory grows, while a label, once sent, keeps its meaning.
"""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whowhen.algorithms.clustering import ahc_in_blocks, ahc_to_count, in_first_order, l2_normalise
from whowhen.algorithms.filterbank import REACH
from whowhen.algorithms.labelling import best_labels
from whowhen.engines.neural import params
from whowhen.engines.neural.clustering import member_stats
from whowhen.engines.neural.embedding import (
    Embeddings,
    alike_similarity,
    embed_features,
    fbank,
    fbank_seconds,
    narrowband,
)
from whowhen.engines.neural.pipeline import Pipeline
from whowhen.engines.neural.reconstruction import is_active
from whowhen.engines.neural.segmentation import (
    OVERLAP,
    SPEECH,
    Window,
    average_windows,
    find_segments,
    frame_samples,
    frame_scores,
    local_speaker_shares,
    most_active_speakers,
    normalise_gain,
    pair_votes,
    slot_partners,
)
from whowhen.models.calibration import Calibration
from whowhen.models.counting import EVIDENCE, ClusterStats, Judge, Moments, count_speakers
from whowhen.models.segmentation import FRAME_SECONDS, FRAMES, HOP, SPEAKERS_OF_CLASS, WINDOW
from whowhen.options import Options

_NO_LABEL = -1
_IMPOSSIBLE = -1e3
# A frame's confidence is never 0 while its speaker talks, since 0 stands for silence.
_MIN_CONFIDENCE = 1e-3


class EmbeddedSegment(NamedTuple):
    first: int
    end: int
    num_speakers: int
    embedding: np.ndarray
    """(d,): of unit length, or zeros for a segment that is too short."""
    embedded_seconds: float
    narrowband: float


@dataclass(frozen=True)
class StepAnalysis:
    """What the networks say after one step. Frames are counted from the start of the stream."""

    window: Window
    """The local speakers' activity. Its first frame is negative until the stream has filled a window."""
    scores: np.ndarray
    """(FRAMES, 3): the frame scores of that window, averaged with those of earlier windows."""
    due: range
    """The frames to settle now."""
    segments: Sequence[EmbeddedSegment]
    """Those not settled in an earlier step. One that outlasts `due` is cut anew in the next."""


# ---- Segment and embed ----


class StreamAnalyser:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self.length = 0
        """The number of samples so far."""
        self._first = -WINDOW // HOP
        self._samples = np.zeros(-self._first * HOP, np.float32)
        """The audio from frame `_first` on, with silence before the start of the stream."""
        self._arrived: list[np.ndarray] = []
        self._open_scores: list[Window] = []
        self._frames_cut = self._frames_settled = 0

    def add(self, samples: np.ndarray) -> None:
        self._arrived.append(samples)
        self.length += len(samples)

    @property
    def step_is_due(self) -> bool:
        return self.length >= (self._first + params.LIVE_STEP_FRAMES) * HOP + WINDOW

    def step(self, final: bool) -> StepAnalysis:
        """Move the window on. The final one ends where the stream does, and settles all that is left."""
        if final:
            first, lookahead = -(-(self.length - WINDOW) // HOP), 0
        else:
            first, lookahead = self._first + params.LIVE_STEP_FRAMES, params.LIVE_LOOKAHEAD_FRAMES
        samples = np.concatenate([self._samples, *self._arrived])[(first - self._first) * HOP :]
        self._samples = np.pad(samples, (0, max(WINDOW - len(samples), 0)))
        self._first, self._arrived = first, []
        due = range(self._frames_settled, max(first + FRAMES - lookahead, self._frames_settled))

        samples = normalise_gain(self._samples[:WINDOW])
        powerset = self._pipeline.segmenter(samples[None])[0]
        self._open_scores = [old for old in self._open_scores if old.first + FRAMES > first]
        self._open_scores.append(Window(first, frame_scores(powerset, samples)))
        scores = average_windows(self._open_scores, first, first + FRAMES)
        scores[:, [SPEECH, OVERLAP]] = _smooth(scores[:, [SPEECH, OVERLAP]])
        segments = self._cut_and_embed(scores) if due else []

        self._frames_settled = due.stop
        self._frames_cut = min([due.stop, *(segment.first for segment in segments if segment.end > due.stop)])
        return StepAnalysis(Window(first, powerset @ SPEAKERS_OF_CLASS), scores, due, segments)

    def _cut_and_embed(self, scores: np.ndarray) -> list[EmbeddedSegment]:
        model, backend = self._pipeline.voice_model, self._pipeline.backend
        origin = self._frames_cut - self._first
        found = find_segments(scores[origin:], params.LIVE_MAX_SEGMENT_FRAMES)

        features = {}
        for index, (start, stop, _) in enumerate(found):
            if stop - start >= params.MIN_SEGMENT_FRAMES:
                features[index] = fbank(frame_samples(self._samples, origin + start, origin + stop, REACH))
        embeddings = np.zeros((len(found), model.dimensions), np.float32)
        embeddings[list(features)] = embed_features(model, list(features.values()))
        if backend and found:
            embeddings = backend(embeddings)

        segments = []
        for index, (start, stop, num_speakers) in enumerate(found):
            first, end = self._frames_cut + start, self._frames_cut + stop
            seconds = narrow = 0.0
            if index in features:
                seconds, narrow = fbank_seconds(features[index]), narrowband(features[index])
            segments.append(EmbeddedSegment(first, end, num_speakers, embeddings[index], seconds, narrow))
        return segments


def _smooth(scores: np.ndarray) -> np.ndarray:
    width = params.LIVE_SMOOTHING_FRAMES
    padded = np.pad(scores, ((width // 2, width // 2), (0, 0)), "edge")
    return sliding_window_view(padded, width, axis=0).mean(axis=2)


# ---- Cluster ----


class _Groups(NamedTuple):
    """Groups of anchors, as the sums that `ClusterStats` takes."""

    sums: np.ndarray
    moments: Moments
    votes: np.ndarray

    @property
    def means(self) -> np.ndarray:
        return self.sums / self.moments.weight.astype(np.float32)[:, None]

    def added_up(self, labels: np.ndarray) -> "_Groups":
        """Add up the groups of each label, and drop those of label -1."""
        members = (np.arange(labels.max() + 1)[:, None] == labels).astype(np.float32)
        moments = Moments(*np.array(self.moments) @ members.T)
        return _Groups(members @ self.sums, moments, members @ self.votes @ members.T)

    def faded(self, share: np.ndarray) -> "_Groups":
        """Let the members of each group keep only a (groups,) share of their weight."""
        moments = Moments(*np.array(self.moments) * share)
        moments.squared_weight[:] *= share
        moments.self_product[:] *= share
        return _Groups(self.sums * share[:, None], moments, self.votes * np.outer(share, share))

    def followed_by(self, new: "_Groups") -> "_Groups":
        """Append new groups. Their votes are (2, new, n), with the last n groups of the result."""
        added, linked = new.votes.shape[1:]
        votes = np.pad(self.votes, ((0, 0), (0, added), (0, added)))
        votes[:, -added:, -linked:], votes[:, -linked:, -added:] = new.votes, new.votes.swapaxes(1, 2)
        sums = np.vstack([self.sums.reshape(-1, new.sums.shape[1]), new.sums])
        return _Groups(sums, Moments(*np.hstack([self.moments, new.moments])), votes)


def _for_streams(judge: Judge) -> Judge:
    linear = judge.model.linear.copy()
    for evidence, weight in params.LIVE_COUNTING_WEIGHTS.items():
        linear[EVIDENCE.index(evidence)] += weight
    # The added weight of similarity, which is measured in tenths, must follow the user's threshold too.
    linear[EVIDENCE.index("constant")] -= params.LIVE_COUNTING_WEIGHTS["similarity"] * 10 * judge.shift
    return judge._replace(model=replace(judge.model, linear=linear))


class SpeakerMemory:
    """A bounded store of anchors, whose speakers are counted anew whenever it grows.

    A row is one anchor or, once the store has been full, the sum of several like it. Rows are in the order
    of their latest speech.
    """

    def __init__(self, judge: Judge, max_speakers: int) -> None:
        self._judge, self._max_speakers = _for_streams(judge), max_speakers
        self.centroids = np.zeros((0, 0), np.float32)
        """(speakers, d): the means of the duration-compensated embeddings."""
        self.seconds = np.zeros(0)
        """(speakers,): the speech behind each centroid."""
        self.labels: list[int | None] = []
        """For each speaker, the label under which most of their speech went out, unless another has it."""
        no_moments = Moments(*np.zeros((len(Moments._fields), 0)))
        self._rows = _Groups(self.centroids, no_moments, np.zeros((2, 0, 0), np.float32))
        self._speaker_of_row = np.zeros(0, int)
        self._frames_sent: list[Counter[int]] = []
        """For each row, how many of its frames went out under each label."""

    def add(self, anchors: _Groups, frames_sent: list[Counter[int]]) -> None:
        if len(self._speaker_of_row) + len(frames_sent) > params.LIVE_MAX_EMBEDDINGS:
            self._condense(spared=anchors.votes.shape[2])
        rows = self._rows = self._rows.followed_by(anchors)
        self._frames_sent += frames_sent

        judge, means, weights = self._judge, rows.means, rows.moments.weight
        groups = ahc_in_blocks(means, weights, alike_similarity(judge.threshold) + judge.shift)
        speakers = count_speakers(ClusterStats(*rows.added_up(groups)), judge).labels[groups]
        # In a crowd of unlike voices, the model takes the least unlike pair for one person.
        kinds = ahc_in_blocks(means, weights, params.LIVE_UNLIKE_SHARE * judge.threshold + judge.shift)
        speakers = in_first_order(speakers * len(kinds) + kinds)
        if speakers.max() >= self._max_speakers:
            speakers = ahc_to_count(means, weights, speakers, self._max_speakers)
        totals = rows.added_up(speakers)
        self._speaker_of_row, self.centroids, self.seconds = speakers, totals.means, totals.moments.seconds
        self._match_labels()

    def set_label(self, speaker: int, label: int) -> None:
        """Give a label to a speaker who had none."""
        self.labels[speaker] = label
        latest = np.flatnonzero(self._speaker_of_row == speaker)[-1]
        self._frames_sent[latest][label] += 1

    def _match_labels(self) -> None:
        """Match speakers and labels greedily, by the number of frames that they share."""
        shared: Counter[tuple[int, int]] = Counter()
        for speaker, frames_sent in zip(self._speaker_of_row.tolist(), self._frames_sent, strict=True):
            for label, frames in frames_sent.items():
                shared[speaker, label] += frames
        self.labels = [None] * len(self.centroids)
        for (speaker, label), _ in shared.most_common():
            if self.labels[speaker] is None and label not in self.labels:
                self.labels[speaker] = label

    def _condense(self, spared: int) -> None:
        """Halve each speaker's rows, and forget the speakers who have been silent for longest.

        The last `spared` rows stay single, since they may yet get votes.
        """
        rows, speakers = self._rows, self._speaker_of_row
        old = len(speakers) - spared
        groups = [np.array([row]) for row in range(old, len(speakers))]
        latest_first = list(dict.fromkeys(speakers[::-1].tolist()))
        for speaker in latest_first[: params.LIVE_MAX_SPEAKERS]:
            if count := len(members := np.flatnonzero(speakers[:old] == speaker)):
                means, weights = rows.means[members], rows.moments.weight[members]
                merged = ahc_to_count(means, weights, np.arange(count), (count + 1) // 2)
                groups += [members[merged == group] for group in range(merged.max() + 1)]

        group_of_row, frames_sent = np.full(len(speakers), -1), []
        for index, members in enumerate(sorted(groups, key=max)):
            group_of_row[members] = index
            total = sum((self._frames_sent[row] for row in members), Counter[int]())
            frames_sent.append(Counter(dict(total.most_common(params.LIVE_LABELS_PER_EMBEDDING))))
        share = np.minimum(params.LIVE_MAX_SPEAKER_SECONDS / np.bincount(speakers, rows.moments.seconds), 1)
        self._rows = rows.faded(share.astype(np.float32)[speakers]).added_up(group_of_row)
        self._frames_sent = frames_sent


# ---- Label and reconstruct ----


class _WindowSlots:
    """The slots of the segments in one window. The arrays are as in `Segmentation` and `Slots`."""

    def __init__(self, segments: list[EmbeddedSegment], step: StepAnalysis, calibration: Calibration) -> None:
        indices: list[int] = []
        local_speakers: list[int] = []
        mean_speech: list[float] = []
        for index, segment in enumerate(segments):
            frames = slice(segment.first - step.window.first, segment.end - step.window.first)
            local_speakers += most_active_speakers(step.window.values[frames], segment.num_speakers)
            indices += [index] * segment.num_speakers
            mean_speech.append(step.scores[frames, SPEECH].mean())
        first, end, num_speakers, vectors, seconds, narrow = (
            np.array(column)[indices] for column in zip(*segments, strict=True)
        )
        self.extents, self.overlapped = np.column_stack([first, end]), num_speakers > 1
        self.embeddings = Embeddings(vectors, seconds.astype(np.float32), calibration)
        self.anchors = ~self.overlapped & (seconds >= params.ANCHOR_SECONDS)
        self.partners = slot_partners(np.array(indices))
        self._narrowband, self._mean_speech = narrow, np.array(mean_speech)[indices]
        self._shares = local_speaker_shares(
            step.window, self.extents, np.array(local_speakers), self.overlapped
        )
        self._votes = np.array(pair_votes(self._shares)) * np.not_equal.outer(indices, indices)

    def as_groups(self, new: np.ndarray) -> _Groups:
        """Return the anchors at these indices, with their votes for all the anchors up to the last one."""
        sums, moments = member_stats(
            self.embeddings.compensated(new),
            self.embeddings.seconds[new],
            self.extents[new] * FRAME_SECONDS,
            self._mean_speech[new],
            self._narrowband[new],
        )
        return _Groups(sums, moments, self._votes[:, new][:, :, np.flatnonzero(self.anchors[: new[-1] + 1])])

    def link_weights(self) -> np.ndarray:
        """Return (slots, slots): the log-odds that a row gains for the speaker of each column."""
        same, different = self._votes / np.maximum(self._votes.sum(axis=2, keepdims=True), 1)
        start, end = self.extents.T * FRAME_SECONDS
        gap = np.maximum(start[:, None] - end, start - end[:, None])
        nearness = np.exp(-np.abs(gap) / params.LIVE_NEIGHBOUR_DECAY_SECONDS)
        nearness[(gap < 0) | self.overlapped] = 0
        weights = np.where(
            self.overlapped, params.LIVE_OVERLAP_NEIGHBOUR_WEIGHT, params.LIVE_NEIGHBOUR_WEIGHT
        )
        return params.LIVE_SAME_VOTE_WEIGHT * same - different + weights[:, None] * nearness

    def leads(self, activity: np.ndarray) -> np.ndarray:
        """Return (slots, frames): whether each slot is more active than its partner, or has none."""
        margin = (self._shares - self._shares[self.partners]) @ activity.T
        wins_ties = self.partners >= np.arange(len(self.partners))
        return np.where(wins_ties[:, None], margin >= 0, margin > 0)


class SpeakerTracker:
    """Speakers are the memory's. Labels are numbers, which are given out in order."""

    def __init__(self, calibration: Calibration, judge: Judge, options: Options) -> None:
        self._calibration, self._options = calibration, options
        self._threshold = judge.threshold + judge.shift
        # Only the user limits the labels: an endless stream must never run out, and hand on an old one.
        self._max_labels = options.speakers or options.max_speakers or sys.maxsize
        self._memory = SpeakerMemory(judge, self._max_labels)
        self._context: list[EmbeddedSegment] = []
        """The settled single-speaker segments that are still inside the window."""
        self._frame_labels = np.full(FRAMES, _NO_LABEL)
        """A ring buffer of the labels that the latest frames went out under."""
        self._newest_label = _NO_LABEL
        self._newest_frames = self._newest_end = 0

    def settle(self, step: StepAnalysis) -> dict[int, np.ndarray]:
        """Return for each label that talks its confidence in every due frame, and 0 where it is silent."""
        due = step.due
        self._context = [segment for segment in self._context if segment.first >= step.window.first]
        self._frame_labels[np.arange(due.start, due.stop) % FRAMES] = _NO_LABEL
        begun = [segment for segment in step.segments if segment.first < due.stop]
        if not begun:
            return {}
        slots = _WindowSlots([*self._context, *begun], step, self._calibration)
        confidences = self._label_due_frames(slots, step)

        finished = np.flatnonzero(slots.anchors & (slots.extents[:, 1] <= due.stop))
        if len(new := finished[finished >= len(self._context)]):
            sent = [self._frame_labels[np.arange(first, end) % FRAMES] for first, end in slots.extents[new]]
            self._memory.add(slots.as_groups(new), [Counter(row[row != _NO_LABEL].tolist()) for row in sent])
        self._context += [one for one in begun if one.end <= due.stop and one.num_speakers == 1]
        return confidences

    def voices(self) -> dict[int, tuple[np.ndarray, float]]:
        """Return the (d,) unit centroid and the seconds of speech of each label that has a speaker."""
        memory = self._memory
        speakers = zip(memory.labels, l2_normalise(memory.centroids), memory.seconds.tolist(), strict=True)
        return {label: (centroid, seconds) for label, centroid, seconds in speakers if label is not None}

    def _label_due_frames(self, slots: _WindowSlots, step: StepAnalysis) -> dict[int, np.ndarray]:
        due = step.due
        speakers, posterior = best_labels(self._speaker_scores(slots, due), slots.partners)

        frames = np.arange(due.start, due.stop)
        rows = frames - step.window.first
        speech, leads = step.scores[rows, SPEECH], slots.leads(step.window.values[rows])
        active = is_active(speech, step.scores[rows, OVERLAP], leads, self._options.neural)
        active &= (slots.extents[:, :1] <= frames) & (frames < slots.extents[:, 1:])
        if self._options.exclusive:
            active &= leads

        confidences: dict[int, np.ndarray] = {}
        for slot in np.flatnonzero(active.any(axis=1)):
            label = self._label_of(int(speakers[slot]), due)
            confidence = np.where(active[slot], np.maximum(posterior[slot] * speech, _MIN_CONFIDENCE), 0)
            confidences[label] = np.maximum(confidences.get(label, 0), confidence)
            self._frame_labels[frames[active[slot]] % FRAMES] = label
            if label == self._newest_label:
                self._newest_frames += int(active[slot].sum())
                self._newest_end = due.stop
        return confidences

    def _speaker_scores(self, slots: _WindowSlots, due: range) -> np.ndarray:
        """Return (slots, speakers + 1) log-odds. The last column is for a newcomer."""
        memory = self._memory
        if not memory.labels:
            return np.zeros((len(slots.partners), 1))
        # A short crop is less like anybody, and says less.
        reliability = slots.embeddings.reliability[:, None]
        margins = slots.embeddings.vectors @ memory.centroids.T - self._threshold * reliability
        sharpness = params.LIVE_CENTROID_SHARPNESS * self._calibration.sharpness
        unary = np.pad(sharpness * reliability * margins, ((0, 0), (0, 1)))
        # As offline, only an anchor can bring in a speaker.
        may_open = slots.anchors & (self._spare_label(due) is not None)
        unlabelled = [label is None for label in (*memory.labels, None)]
        unary[:, unlabelled] += np.where(may_open, params.LIVE_NEW_LABEL_PRIOR, _IMPOSSIBLE)[:, None]

        # Mean-field updates: each slot leans towards the likely speakers of the slots linked to it.
        link_weights, scores = slots.link_weights(), unary
        for _ in range(params.LABELLING_ITERATIONS):
            odds = np.exp(scores - scores.max(axis=1, keepdims=True))
            scores = unary + link_weights @ (odds / odds.sum(axis=1, keepdims=True))
        return scores

    def _label_of(self, speaker: int, due: range) -> int:
        """Return a speaker's label, and give one out if they have none."""
        in_memory = speaker < len(self._memory.labels)
        if in_memory and (label := self._memory.labels[speaker]) is not None:
            return label
        label = self._spare_label(due)
        if label is None:
            return self._newest_label
        if in_memory:
            self._memory.set_label(speaker, label)
        if label > self._newest_label:
            self._newest_label, self._newest_frames = label, 0
        return label

    def _spare_label(self, due: range) -> int | None:
        """Return the label for somebody who has none, or None if the user's limit leaves none free."""
        taken, newest = self._memory.labels, self._newest_label
        short = self._newest_frames < params.LIVE_TRIAL_LABEL_FRAMES
        recent = due.start - self._newest_end < params.LIVE_TRIAL_LABEL_FRAMES
        if newest != _NO_LABEL and newest not in taken and (short or recent):
            return newest
        if newest + 1 < self._max_labels:
            return newest + 1
        for label in range(newest, -1, -1):
            if label not in taken:
                return label
        return None
