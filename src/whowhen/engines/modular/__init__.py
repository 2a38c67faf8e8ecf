"""The modular engine: the DKU system for DIHARD II (Lin et al. 2020), with every stage exchangeable.

`analyse` detects speech, embeds sliding windows and scores their pairs. `assign` clusters the windows,
resegments the frames and adds second speakers in overlap. A frame here is 10 ms.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack

import numpy as np

from whowhen.algorithms.clustering import representatives
from whowhen.audio import Audio
from whowhen.engines import Progress
from whowhen.engines.modular.clusterers import (
    Agglomerative,
    Counting,
    WindowFacts,
    assign_to_centroids,
    settle_count,
)
from whowhen.engines.modular.embeddings import Cosine, NeuralEmbedder, fuse_scores
from whowhen.engines.modular.factory import StageFactory
from whowhen.engines.modular.stages import FRAME_RATE, Clusterer, Sound, Stages, extract_features
from whowhen.engines.modular.windows import (
    SHORTEST_WINDOW,
    cut_at_changes,
    frames_in,
    nearby_speakers,
    nearest_speakers,
    runs_to_turns,
    sliding_windows,
    speaker_runs,
    window_of_each_frame,
)
from whowhen.engines.neural.embedding import narrowband
from whowhen.errors import InputError, UsageError
from whowhen.intervals import runs
from whowhen.options import Options
from whowhen.options.sections import ModularOptions
from whowhen.turns import Diarization, ModelId

# The share of the progress that the features take. The stages have equal parts of the rest.
_FEATURES_SHARE = 0.1


@dataclass(frozen=True)
class ModularAnalysis:
    regions: np.ndarray
    """The (n, 2) seconds within which turns may lie."""
    window_of_frame: np.ndarray
    """(frames,): the window whose label each frame takes, or -1 outside speech."""
    embeddings: np.ndarray
    """(windows, d), from the first embedder."""
    scored_windows: np.ndarray
    """(m,): the indices of the windows that are clustered."""
    facts: WindowFacts
    """Of those windows."""
    scores: np.ndarray
    """(m, m) log-odds that two of those are one speaker."""
    overlap: np.ndarray | None
    """(frames,) probabilities."""
    features: np.ndarray | None
    """(frames, 80), kept only for a resegmenter."""


class ModularEngine:
    """Each of `custom` replaces the stage that the options would choose."""

    def __init__(self, options: Options, **custom: Unpack[Stages]) -> None:
        chosen, factory = options.modular, StageFactory(options)
        self._options, self._custom, self._factory = options, custom, factory
        self._detect_speech = custom.get("speech") or factory.detector("speech", chosen.speech)
        self._embedder = custom.get("embedding") or factory.embedder(chosen.embedding)
        scorer = custom.get("scoring") or factory.scorer(chosen.scoring, self._embedder)
        self._systems = [(self._embedder, scorer)]
        """The embedder and scorer of each system whose scores are fused."""
        for embedding, scoring in chosen.fused:
            embedder = factory.embedder(embedding)
            self._systems.append((embedder, factory.scorer(scoring, embedder, named_files=False)))
        if "clustering" not in custom:
            # Loaded now, so that a missing model is told before any work.
            factory.clusterer(chosen, self._embedder)
        self._keeps_features = bool(custom.get("resegmentation") or factory.resegmenter(chosen))
        self._detect_overlap = custom.get("overlap") or factory.detector("overlap", chosen.overlap)
        self._detect_changes = factory.change_detector()
        factory.models |= {role: _identity(stage) for role, stage in custom.items()}
        self.models: Mapping[str, ModelId] = factory.models
        self.voice_model = self._embedder.model if isinstance(self._embedder, NeuralEmbedder) else None

    def analyse(self, audio: Audio, speech: np.ndarray | None, progress: Progress) -> ModularAnalysis | None:
        if speech is None and self._detect_speech is None:
            raise InputError(
                f"{audio.origin}: modular.speech is reference, so give its regions with --speech"
            )
        sound = extract_features(
            audio, self._options.workers, lambda seconds: progress(_FEATURES_SHARE * seconds)
        )
        return self.analyse_sound(sound, speech, progress)

    def analyse_sound(
        self, sound: Sound, reference: np.ndarray | None, progress: Progress
    ) -> ModularAnalysis | None:
        """Return None if there is no speech. `reference` is (n, 2) seconds of speech, if any are given."""
        options, frames = self._options.modular, len(sound.features)
        stage_inputs = _with_stage_progress(sound, 2 + len(self._systems), progress)

        # 1. Detect speech and overlap. The end is rounded down, so that no turn outlasts the recording.
        end = np.floor(sound.duration * 1000) / 1000
        regions = np.minimum([[0, end]] if reference is None else reference, end)
        probabilities = frames_in(regions, frames).astype(np.float32)
        if frames and reference is None and self._detect_speech:
            probabilities = _checked("speech", self._detect_speech(next(stage_inputs)), frames)
        speech = probabilities > options.speech_threshold
        if not speech.any():
            return None
        overlap = None
        if self._detect_overlap:
            overlap = _checked("overlap", self._detect_overlap(next(stage_inputs)), frames)

        # 2. Slide windows over the speech.
        segments = runs(speech)
        if self._detect_changes:
            segments = cut_at_changes(segments, self._detect_changes(sound))
        windows = sliding_windows(segments, options.window, min(options.shift, options.window))

        # 3. Embed them, once for each embedder that the systems use.
        by_embedder: dict[int, np.ndarray] = {}
        for embedder, _ in self._systems:
            if id(embedder) not in by_embedder:
                output = embedder(next(stage_inputs), windows)
                by_embedder[id(embedder)] = _checked("embedding", output, len(windows), None)
        embeddings = by_embedder[id(self._embedder)]

        # 4. Score all pairs of the long windows, or of their representatives where there are too many.
        lengths = windows[:, 1] - windows[:, 0]
        long = np.flatnonzero(lengths >= min(SHORTEST_WINDOW, lengths.max()))
        scored = long[representatives(embeddings[long], options.most_windows)]
        scores = [
            _checked("scoring", scorer(by_embedder[id(embedder)][scored]), len(scored), len(scored))
            for embedder, scorer in self._systems
        ]
        return ModularAnalysis(
            regions=regions,
            window_of_frame=window_of_each_frame(windows, speech),
            embeddings=embeddings,
            scored_windows=scored,
            facts=_window_facts(sound, probabilities, windows[scored]),
            scores=fuse_scores(scores),
            overlap=overlap,
            features=sound.features if self._keeps_features else None,
        )

    def assign(self, analysis: ModularAnalysis | None, options: Options) -> Diarization:
        if analysis is None:
            return Diarization(exclusive_turns=())

        # 5. Cluster the windows, and 6. move the boundaries between speakers frame by frame.
        labels, centroids = self._cluster(analysis, options)
        labels = self._resegment(analysis, labels, options)

        # 7. Add second speakers where there is overlap.
        exclusive_runs = all_runs = speaker_runs(labels)
        if analysis.overlap is not None:
            rule = nearby_speakers if options.modular.overlap_labels == "nearby" else nearest_speakers
            second_speakers = rule(labels, analysis.overlap > options.modular.overlap_threshold)
            all_runs = np.vstack([exclusive_runs, second_speakers])
        turns = runs_to_turns(all_runs, analysis.regions)
        return Diarization(
            turns,
            exclusive_turns=runs_to_turns(exclusive_runs, analysis.regions),
            voices={turn.speaker: centroids[int(turn.speaker)] for turn in turns},
        )

    def _cluster(self, analysis: ModularAnalysis, options: Options) -> tuple[np.ndarray, np.ndarray]:
        """Return each frame's speaker, or -1 outside speech, and the (speakers, d) centroids."""
        embeddings, scored = analysis.embeddings, analysis.scored_windows
        clusterer = self._clusterer(options.modular, analysis.facts)
        clusters = np.asarray(clusterer(analysis.scores.copy(), embeddings[scored], *options.speaker_range))
        if clusters.shape != scored.shape:
            raise UsageError(f"the clustering stage gave the shape {clusters.shape}, not {scored.shape}")

        speech = analysis.window_of_frame >= 0
        frames = np.bincount(analysis.window_of_frame[speech], minlength=len(embeddings))
        seconds = (frames / FRAME_RATE).astype(np.float32)
        # Where only representatives are scored, each stands for several windows.
        scored_seconds = seconds[scored] * (seconds.sum() / seconds[scored].sum())
        labels = np.full(len(embeddings), -1)
        labels[scored] = settle_count(
            embeddings[scored], scored_seconds, clusters, options.modular.least_speech, *options.speaker_range
        )
        labels, centroids = assign_to_centroids(embeddings, seconds, labels)
        return np.where(speech, labels[analysis.window_of_frame], -1), centroids

    def _clusterer(self, options: ModularOptions, facts: WindowFacts) -> Clusterer:
        if chosen := self._custom.get("clustering") or self._factory.clusterer(options, self._embedder):
            return chosen
        # The counting model reads a voice model's embeddings, so it would pass over any other scores.
        if self.voice_model and len(self._systems) == 1 and isinstance(self._systems[0][1], Cosine):
            return Counting(self.voice_model, facts)
        return Agglomerative(0.0)

    def _resegment(self, analysis: ModularAnalysis, labels: np.ndarray, options: Options) -> np.ndarray:
        resegmenter = self._custom.get("resegmentation") or self._factory.resegmenter(options.modular)
        if resegmenter is None or analysis.features is None or not labels.max():
            return labels
        output = resegmenter(analysis.features, labels.copy())
        moved = _checked("resegmentation", output, len(labels)).astype(int)
        if moved.max() > labels.max():
            raise UsageError("the resegmentation stage gave a speaker that the clustering did not")
        # A hint outranks a speaker's fading away.
        return moved if len(np.unique(moved[moved >= 0])) >= options.speaker_range[0] else labels


def _window_facts(sound: Sound, speech: np.ndarray, windows: np.ndarray) -> WindowFacts:
    """`speech` is each frame's probability."""
    bandwidths = [narrowband(sound.features[first:end].astype(np.float32)) for first, end in windows]
    mean_speech = [speech[first:end].mean() for first, end in windows]
    return WindowFacts(windows, np.array(bandwidths), np.array(mean_speech))


def _identity(stage: object) -> ModelId:
    """Return what results record of a custom stage."""
    return getattr(stage, "identity", ModelId(getattr(stage, "__name__", type(stage).__name__), ""))


def _with_stage_progress(sound: Sound, stages: int, progress: Progress) -> Iterator[Sound]:
    """Yield the sound once for each stage, each time reporting to the next part of the progress."""

    def report(stage: int, share: float) -> None:
        progress(sound.duration * (_FEATURES_SHARE + (1 - _FEATURES_SHARE) * (stage + share) / stages))

    for stage in range(stages):
        yield replace(sound, progress=partial(report, stage))


def _checked(stage: str, output: np.ndarray, *shape: int | None) -> np.ndarray:
    """Return a stage's output as float32, if it is finite and has the shape. None stands for any size."""
    array = np.asarray(output, np.float32)
    if array.ndim != len(shape) or any(
        wanted not in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
    ):
        raise UsageError(
            f"the {stage} stage gave the shape {array.shape}, not {shape}".replace("None", "any")
        )
    if not np.isfinite(array).all():
        raise UsageError(f"the {stage} stage gave values that are infinite or not numbers")
    return array
