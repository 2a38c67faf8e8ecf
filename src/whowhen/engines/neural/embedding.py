"""Step 2: a speaker embedding for each segment.

A quick model embeds every segment. A costly voice model then embeds only a sample of each kind of segment,
which is enough to decide who is who, so that its cost grows with the square root of a speaker's speech.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import numpy as np

from whowhen.algorithms.clustering import l2_normalise
from whowhen.algorithms.filterbank import HOP, REACH, frame_count, log_mel
from whowhen.audio import RATE
from whowhen.engines.neural import params
from whowhen.engines.neural.segmentation import SegmentAudio, normalise_gain
from whowhen.models.calibration import Calibration
from whowhen.models.embedding import EmbeddingModel
from whowhen.threads import in_order

Item = TypeVar("Item")

# These bound the memory: part-filled calls of a model, crops that wait to be sampled, and crops remembered.
_OPEN_PACKS, _BLOCK, _REMEMBERED = 3, 400, 2400
# Mel bands that a telephone line passes (2 to 3.3 kHz) and stops (4.6 to 6.5 kHz).
_PASSED_BANDS, _STOPPED_BANDS = slice(42, 55), slice(64, 74)


class Embeddings(NamedTuple):
    """One model's embeddings of some segments or slots. Those that it did not embed have zeros."""

    vectors: np.ndarray
    """(n, d), of unit length."""
    seconds: np.ndarray
    """(n,): the audio behind each."""
    calibration: Calibration

    @property
    def reliability(self) -> np.ndarray:
        return self.calibration.reliability(self.seconds)

    def compensated(self, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Scale the chosen vectors so that their dot products estimate those of long speech.

        A short crop's embedding is noisy, which lowers all its similarities.
        """
        return self.vectors[chosen] / np.maximum(self.reliability[chosen], 1e-6)[:, None]


class Crop(NamedTuple):
    """A segment, or its middle, with its quick embedding."""

    segment: int
    single_speaker: bool
    features: np.ndarray
    embedding: np.ndarray


class SegmentEmbedder:
    """Embeds one recording's segments while they arrive. The number of threads changes no result."""

    def __init__(
        self, voice_model: EmbeddingModel, quick_model: EmbeddingModel, preset: params.Preset
    ) -> None:
        self._voice_model, self._quick_model, self._preset = voice_model, quick_model, preset
        # These are keyed by segment.
        self._quick: dict[int, np.ndarray] = {}
        self._voice: dict[int, np.ndarray] = {}
        self._seconds: dict[int, float] = {}
        self._narrowband: dict[int, float] = {}

    def embed(self, segments: Iterable[SegmentAudio], workers: int, cores: threading.Semaphore) -> None:
        def run_quick_model(pack: list[SegmentAudio]) -> list[Crop]:
            with cores:
                features = [fbank(audio.samples) for audio in pack]
                embeddings = l2_normalise(self._quick_model.embed(features))
            rows = zip(pack, features, embeddings, strict=True)
            return [Crop(audio.segment, audio.single_speaker, *found) for audio, *found in rows]

        def run_voice_model(pack: list[Crop]) -> dict[int, np.ndarray]:
            with cores:
                embeddings = l2_normalise(self._voice_model.embed([crop.features for crop in pack]))
            return {crop.segment: embedding for crop, embedding in zip(pack, embeddings, strict=True)}

        # More jobs are queued than can run, so that no core waits while this thread decodes.
        queued = 1 if workers == 1 else workers + 2
        if self._voice_model is not self._quick_model:
            segments = (_centre_crop(audio, self._preset.crop) for audio in segments)
        packs = pack_calls(
            segments, lambda audio: self._quick_model.share_of_call(frame_count(len(audio.samples)))
        )
        crops = map(self._store, chain.from_iterable(in_order(run_quick_model, packs, queued)))
        if self._voice_model is self._quick_model:
            self._voice = {crop.segment: crop.embedding for crop in crops}
            return
        sample = sample_crops(crops, self._quick_model.calibration, self._preset.sampling)
        calls = pack_calls(sample, lambda crop: self._voice_model.share_of_call(len(crop.features)))
        for embeddings in in_order(run_voice_model, calls, queued):
            self._voice |= embeddings

    def results(self, segments: np.ndarray) -> tuple[Embeddings, Embeddings, np.ndarray]:
        """Return some segments' embeddings by the voice and quick models, and how narrowband each is."""

        def table(by_segment: dict[int, np.ndarray], model: EmbeddingModel) -> Embeddings:
            vectors = np.zeros((len(segments), model.dimensions), np.float32)
            seconds = np.zeros(len(segments), np.float32)
            for row, segment in enumerate(segments.tolist()):
                if segment in by_segment:
                    vectors[row], seconds[row] = by_segment[segment], self._seconds[segment]
            return Embeddings(vectors, seconds, model.calibration)

        quick = table(self._quick, self._quick_model)
        voice = quick if self._voice_model is self._quick_model else table(self._voice, self._voice_model)
        return voice, quick, np.array([self._narrowband.get(segment, 0.0) for segment in segments.tolist()])

    def _store(self, crop: Crop) -> Crop:
        self._quick[crop.segment], self._seconds[crop.segment] = crop.embedding, fbank_seconds(crop.features)
        self._narrowband[crop.segment] = narrowband(crop.features)
        return crop


def sample_crops(crops: Iterator[Crop], calibration: Calibration, sampling: float) -> Iterator[Crop]:
    """Yield a sample in which the crops like any one make up `sampling` times the root of all such seconds.

    A rare voice is thus embedded whole. So is a short recording.
    """
    earlier, earlier_seconds, earlier_taken = np.zeros((0, 0), np.float32), np.zeros(0), np.zeros(0, bool)
    # Crops arrive in the order in which they were packed into calls, which must not change the sample.
    while block := sorted(islice(crops, _BLOCK), key=lambda crop: crop.segment):
        if (
            not len(earlier)
            and sum(fbank_seconds(crop.features) for crop in block) < params.SHORT_SPEECH_SECONDS
        ):
            yield from block
            continue
        block = [c for c in block if c.single_speaker and fbank_seconds(c.features) >= params.ANCHOR_SECONDS]
        if not block:
            continue
        new_seconds = np.array([fbank_seconds(crop.features) for crop in block], np.float32)
        new = Embeddings(np.stack([crop.embedding for crop in block]), new_seconds, calibration).compensated()
        embeddings, seconds = (
            np.vstack([earlier.reshape(-1, new.shape[1]), new]),
            np.r_[earlier_seconds, new_seconds],
        )
        taken = np.r_[earlier_taken, np.zeros(len(block), bool)]

        alike = new @ embeddings.T > alike_similarity(calibration.threshold)
        wanted, have = sampling * np.sqrt(alike @ seconds), alike @ (seconds * taken)
        # The longest crops say most. Among equals, a shuffle spreads the sample over the whole block.
        shuffled = np.random.default_rng(0).permutation(len(block))
        for index in shuffled[np.argsort(-new_seconds[shuffled], kind="stable")]:
            if have[index] < wanted[index]:
                taken[len(earlier) + index] = True
                have += alike[:, len(earlier) + index] * new_seconds[index]
                yield block[index]
        earlier, earlier_seconds, earlier_taken = (
            array[-_REMEMBERED:] for array in (embeddings, seconds, taken)
        )


def alike_similarity(threshold: float) -> float:
    """Return the similarity of crops that are plainly alike. A weak model's own threshold may be higher."""
    return max(params.ALIKE_SIMILARITY, threshold)


def fbank(samples: np.ndarray) -> np.ndarray:
    """Return the (frames, 80) log-mel features that a voice model takes, one frame every 10 ms."""
    return log_mel(normalise_gain(samples))


def fbank_seconds(features: np.ndarray) -> float:
    return len(features) * HOP / RATE


def narrowband(features: np.ndarray) -> float:
    """Score (frames, 80) features from 0 for full bandwidth to 1 for a telephone line."""
    passed, stopped = (np.exp(features[:, bands]).mean() for bands in (_PASSED_BANDS, _STOPPED_BANDS))
    return float(np.clip(10 * np.log10(passed / stopped) / params.NARROWBAND_DB, 0, 1))


def embed_features(model: EmbeddingModel, features: Sequence[np.ndarray]) -> np.ndarray:
    """Return (n, d) unit embeddings of any number of (frames, 80) features, in as few calls as will do."""
    embeddings = np.zeros((len(features), model.dimensions), np.float32)
    for pack in pack_calls(range(len(features)), lambda index: model.share_of_call(len(features[index]))):
        embeddings[pack] = model.embed([features[index] for index in pack])
    return l2_normalise(embeddings)


def pack_calls(items: Iterable[Item], share_of_call: Callable[[Item], float]) -> Iterator[list[Item]]:
    """Group items into calls of a model, by first-fit bin packing with a few open packs."""
    packs: list[list[Item]] = []
    filled: list[float] = []
    for item in items:
        share = share_of_call(item)
        for index in range(len(packs)):
            if filled[index] + share <= 1:
                packs[index].append(item)
                filled[index] += share
                break
        else:
            packs.append([item])
            filled.append(share)
        if len(packs) > _OPEN_PACKS:
            fullest = filled.index(max(filled))
            del filled[fullest]
            yield packs.pop(fullest)
    yield from packs


def _centre_crop(audio: SegmentAudio, seconds: float) -> SegmentAudio:
    length = round(seconds * RATE) + 2 * REACH
    start = max(len(audio.samples) - length, 0) // 2
    return audio._replace(samples=audio.samples[start : start + length])
