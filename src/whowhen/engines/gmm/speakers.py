"""The speakers and turns of a whole recording. Speech is taken in blocks, so that time grows linearly."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from threading import Event
from typing import NamedTuple

import numpy as np

from whowhen.algorithms.clustering import meet_count_hints
from whowhen.engines import Progress
from whowhen.engines.gmm.clustering import Agglomeration, Pair, cluster_stretch, merges_by_odds
from whowhen.engines.gmm.features import FRAMES_PER_SECOND, SpeechFeatures
from whowhen.engines.gmm.hmm import Hmm, Mixtures
from whowhen.engines.gmm.replays import without_replays
from whowhen.intervals import covered
from whowhen.options.sections import GmmOptions
from whowhen.threads import in_order
from whowhen.turns import Diarization, Turn

_BLOCK_FRAMES = 600 * FRAMES_PER_SECOND
# Blocks get finer models than their length asks: linking can join a split voice, but cannot part two.
_SIZED_AS_SECONDS = 300
# No decoding has driven clusters of different blocks apart, so one voice's score higher.
_STRICTER_ACROSS_BLOCKS = 0.25
# In log-odds. Clusters of different blocks share no time, which would count for their being one speaker.
_SURER_ACROSS_BLOCKS = 1.5
# What stands for a speaker in other blocks, and what each speaker that a hint demands is sought in.
_SAMPLE_FRAMES, _HINTED_FRAMES = 60 * FRAMES_PER_SECOND, 10 * FRAMES_PER_SECOND
_EXCERPT_FRAMES = 2 * FRAMES_PER_SECOND
# In log-likelihood: the most that one frame's margin can count, and the margin of a recording's only speaker.
_MAX_MARGIN, _SOLE_SPEAKER_MARGIN = 5.0, 1.0
# Chosen so that confidence matches the share of turns that are right.
_ODDS_SCALE = 0.5
PairChoice = Callable[[Agglomeration], Pair | None]


class Speaker(NamedTuple):
    frames: np.ndarray
    """Sorted indices into the speech."""
    gmms: Mixtures


class Clustering(NamedTuple):
    speakers: Sequence[Speaker]
    stream_weights: np.ndarray


def find_speakers(
    speech: SpeechFeatures, options: GmmOptions, workers: int, progress: Progress = lambda share: None
) -> Clustering:
    """Cluster each block. Its speakers then join those of the blocks before, or are new."""
    found, parts = Clustering([], np.ones(1)), blocks(speech)
    alike = partial(Agglomeration.likeliest_pair, threshold=options.merge_threshold + _STRICTER_ACROSS_BLOCKS)
    if merges_by_odds(options, speech.delays is not None):
        alike = partial(Agglomeration.pair_by_odds, threshold=options.merge_odds + _SURER_ACROSS_BLOCKS)
    with closing(_cluster_blocks(speech, parts, options, workers)) as clustered:
        for index, new in enumerate(clustered):
            if index:
                both = Clustering([*found.speakers, *new.speakers], new.stream_weights)
                linked = _link(speech, both, options, alike, settled=len(found.speakers))
                found = _redecode_block(speech, linked, parts[index], options)
            else:
                found = new
            progress((index + 1) / len(parts))
    return _link(speech, found, options, alike) if len(parts) > 1 else found


def within_hints(
    speech: SpeechFeatures, found: Clustering, options: GmmOptions, min_speakers: int, max_speakers: int
) -> Clustering:
    """Meet the count hints: too few speakers are clustered anew, stopping early, and too many are merged."""

    def split(found: Clustering, count: int) -> Clustering:
        share = max(_BLOCK_FRAMES, count * _HINTED_FRAMES) / len(speech)
        samples = [_sample(frames, max(share * len(frames), _SAMPLE_FRAMES)) for frames, _ in found.speakers]
        return _cluster_frames(speech, np.sort(np.concatenate(samples)), options, count)

    def merge(found: Clustering, count: int) -> Clustering:
        def cheapest(left: Agglomeration) -> Pair | None:
            return left.cheapest_pair() if len(left.clusters) > count else None

        return _link(speech, found, options, cheapest)

    return meet_count_hints(
        found, min_speakers, max_speakers, count=lambda found: len(found.speakers), split=split, merge=merge
    )


def blocks(speech: SpeechFeatures) -> list[np.ndarray]:
    """Return the indices of the frames, in equal parts."""
    count = -(-len(speech) // _BLOCK_FRAMES)
    return np.array_split(np.arange(len(speech), dtype=np.int32), count) if count else []


def hmm_of(
    speech: SpeechFeatures, frames: np.ndarray, options: GmmOptions, found: Clustering | None = None
) -> Hmm:
    """Return a model of these frames, with the stream weights of the clustering `found`, if any."""
    seconds = len(speech) / FRAMES_PER_SECOND if len(speech) <= _BLOCK_FRAMES else _SIZED_AS_SECONDS
    hmm = Hmm(speech.stretch(frames, with_delays=options.delays), options, seconds)
    if found:
        hmm.weights = found.stream_weights
    return hmm


def _cluster_blocks(
    speech: SpeechFeatures, parts: list[np.ndarray], options: GmmOptions, workers: int
) -> Generator[Clustering, None, None]:
    """Yield each block's speakers. A block takes seconds, so those under way stop when the caller does."""
    pool, abandoned = ThreadPoolExecutor(workers), Event()
    try:
        spread = pool.map if workers > 1 else map
        yield from spread(lambda frames: _cluster_frames(speech, frames, options, abandoned=abandoned), parts)
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def _cluster_frames(
    speech: SpeechFeatures,
    frames: np.ndarray,
    options: GmmOptions,
    min_speakers: int = 1,
    abandoned: Event | None = None,
) -> Clustering:
    if merges_by_odds(options, speech.delays is not None):
        frames = without_replays(speech, frames)
    hmm = hmm_of(speech, frames, options)
    clusters = cluster_stretch(hmm, min_speakers, abandoned)
    return Clustering([Speaker(frames[cluster.frames], cluster.gmms) for cluster in clusters], hmm.weights)


def _redecode_block(
    speech: SpeechFeatures, found: Clustering, latest: np.ndarray, options: GmmOptions
) -> Clustering:
    """Decode the `latest` block anew, since a mixed cluster in it would draw two speakers together."""
    hmm = hmm_of(speech, latest, options, found)
    path = hmm.decode(hmm.emissions(speaker.gmms for speaker in found.speakers), options.min_duration)
    speakers = (
        Speaker(np.append(frames[frames < latest[0]], latest[path == state]), gmms)
        for state, (frames, gmms) in enumerate(found.speakers)
    )
    return Clustering([speaker for speaker in speakers if len(speaker.frames)], found.stream_weights)


def _link(
    speech: SpeechFeatures, found: Clustering, options: GmmOptions, choose: PairChoice, settled: int = 0
) -> Clustering:
    """Merge whole speakers for as long as `choose` names a pair, judging each by a sample of their speech."""
    samples = [_sample(speaker.frames, _SAMPLE_FRAMES) for speaker in found.speakers]
    sampled = np.concatenate(samples)
    places = np.split(np.arange(len(sampled)), np.cumsum(list(map(len, samples)))[:-1])
    if merges_by_odds(options, speech.delays is not None):
        # The odds ask who speaks when, so the samples stay in the order of time.
        sampled = np.unique(sampled)
        places = [sampled.searchsorted(sample) for sample in samples]
    hmm = hmm_of(speech, sampled, options, found)
    clusters = map(hmm.cluster, places, (speaker.gmms for speaker in found.speakers))
    agglomeration = Agglomeration(hmm, clusters, settled=settled)
    frames = dict(enumerate(speaker.frames for speaker in found.speakers))
    while pair := choose(agglomeration):
        both = np.concatenate([frames.pop(number) for number in pair])
        frames[agglomeration.merge(pair)] = np.sort(both, kind="stable")
    speakers = [Speaker(frames[number], cluster.gmms) for number, cluster in agglomeration.clusters.items()]
    return Clustering(speakers, hmm.weights)


def _sample(frames: np.ndarray, count: float) -> np.ndarray:
    """Return about `count` of the frames, in short excerpts that are evenly spread."""
    if len(frames) <= count:
        return frames
    starts = np.linspace(0, len(frames) - _EXCERPT_FRAMES, int(count // _EXCERPT_FRAMES)).astype(int)
    return frames[(starts[:, None] + np.arange(_EXCERPT_FRAMES)).ravel()]


# ---- The last decoding: from the speakers' models to turns, each with a confidence ----


def decode_turns(
    speech: SpeechFeatures,
    found: Clustering,
    options: GmmOptions,
    min_speakers: int,
    workers: int,
    progress: Progress = lambda share: None,
) -> Diarization:
    """Decode all the speech with the speakers' models, and keep `min_speakers` of them if there are."""
    if not len(speech):
        return Diarization()

    def decode(frames: np.ndarray, path: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        hmm = hmm_of(speech, frames, options, found)
        emissions = hmm.emissions(speaker.gmms for speaker in found.speakers)
        if path is None:
            path = hmm.decode(emissions, options.final_min_duration)
        return path.astype(np.int32), _margins(emissions, path)

    parts, decoded = blocks(speech), []
    for block in in_order(decode, parts, workers):
        decoded.append(block)
        progress(len(decoded) / len(parts))
    path, margins = map(np.concatenate, zip(*decoded, strict=True))
    if np.count_nonzero(np.bincount(path)) < min_speakers:
        # The decoding lost a speaker whom the hints need, so everyone keeps what they were trained on.
        for state, speaker in enumerate(found.speakers):
            path[speaker.frames] = state
        margins = np.concatenate([decode(frames, path[frames])[1] for frames in parts])
    return _turns(speech, path, margins)


def _margins(emissions: np.ndarray, path: np.ndarray) -> np.ndarray:
    """Return by how much each frame's speaker beats the runner-up, from (frames, speakers) emissions."""
    if emissions.shape[1] == 1:
        return np.full(len(path), _SOLE_SPEAKER_MARGIN, np.float32)
    chosen = np.arange(len(path)), path
    behind = np.clip(emissions[chosen][:, None] - emissions, -_MAX_MARGIN, _MAX_MARGIN)
    # The runner-up is the one who comes closest over a whole turn, not at each frame.
    starts = np.flatnonzero(np.diff(path, prepend=-1))
    totals = np.add.reduceat(behind, starts)
    totals[np.arange(len(starts)), path[starts]] = np.inf
    return behind[chosen[0], np.repeat(totals.argmin(axis=1), np.diff(starts, append=len(path)))]


def _turns(speech: SpeechFeatures, path: np.ndarray, margins: np.ndarray) -> Diarization:
    """Cut the regions where the speaker changes. Frames too quiet to model go with their neighbours."""
    centres = (speech.times + 0.5) / FRAMES_PER_SECOND
    last = np.flatnonzero(np.diff(path))
    changes = _change_times(speech.regions, centres[last], centres[last + 1])
    edges = np.union1d(speech.regions, changes)
    spans = np.column_stack([edges[:-1], edges[1:]])
    spans = spans[covered(speech.regions, spans.mean(axis=1))]
    states = path[np.append(last, -1)][changes.searchsorted(spans.mean(axis=1))]
    held = centres.searchsorted(spans)
    evidence = np.diff(np.append(0, margins.cumsum(dtype=np.float64))[held])[:, 0]
    # Neighbouring frames are far from independent, so evidence counts by the root of their number.
    log_odds = _ODDS_SCALE * evidence / np.sqrt(np.maximum(np.diff(held)[:, 0], 1) * FRAMES_PER_SECOND)
    confidences = (0.5 + 0.5 * np.tanh(log_odds / 2)).round(3)
    return Diarization(tuple(map(Turn, *spans.T.tolist(), map(str, states), confidences.tolist())))


def _change_times(regions: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Between two frames, the speaker changes where a region ends, or else half way."""
    ends = regions[:, 1].take(regions[:, 1].searchsorted(before), mode="clip")
    return np.where((before <= ends) & (ends < after), ends, ((before + after) / 2).round(3))
