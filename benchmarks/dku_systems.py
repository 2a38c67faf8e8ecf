"""For `dku_tables`: many systems on the same recordings, with each network run only once."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import real_speech
from counting import wrong_words
from dku_data import is_trained_on

from whowhen import Diarization, Options
from whowhen.algorithms.spectra import Cepstra
from whowhen.audio import open_audio
from whowhen.corpus import Recording, load_corpus
from whowhen.engines.modular import ModularAnalysis, ModularEngine
from whowhen.engines.modular.embeddings import fuse_scores
from whowhen.engines.modular.factory import StageFactory
from whowhen.engines.modular.stages import FRAME_RATE, Sound, extract_features
from whowhen.engines.modular.windows import frames_in
from whowhen.evaluation import Tally, score
from whowhen.files import replacing
from whowhen.intervals import runs
from whowhen.options.config import SHIPPED, read_config
from whowhen.training.embedding.calibration import equal_error_rate

GRIDS = {
    "ahc": {"threshold": np.arange(-4, 4.1, 0.5).tolist()},
    "spectral": {"eigenvalue": [0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98]},
    "vbx": {"vbx_regularisation": [2, 4, 8, 16, 32], "vbx_stay": [0.6, 0.9]},
}
VB_GRID = {"vb_scale": [0.05, 0.1, 0.2, 0.3]}
OVERLAP_GRID = {"overlap_threshold": [0.5, 0.6, 0.7, 0.8, 0.9]}
SPEECH_THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7)
TIE = 1.05
"""The development set is small, so a DER within this factor of the best counts as a tie."""


@dataclass(frozen=True)
class System:
    """It is dku.toml in all that it does not say."""

    parts: tuple[tuple[str, str], ...]
    """The embedding and scoring of each fused part."""
    clustering: str
    resegmentation: str = "none"
    overlap: bool = False
    speech: str = "resnet-lstm"
    plda_energy: float = 1.0

    def __str__(self) -> str:
        return f"{' & '.join(' + '.join(part) for part in self.parts)} + {self.clustering}"


def mean_cepstrum(sound: Sound, windows: np.ndarray) -> np.ndarray:
    """An embedding with no training at all."""
    cepstra = Cepstra()(sound.features)
    vectors = np.array([cepstra[first:end].mean(axis=0) for first, end in windows])
    return (vectors - vectors.mean(axis=0)) / (cepstra.std(axis=0) + 1e-6)


class Bench:
    def __init__(self, data: Path, folder: Path, threads: int | None) -> None:
        self._folder = folder
        self.options = read_config(SHIPPED / "dku.toml").options.changed(
            {"modular.models": folder, "threads": threads}
        )
        places = {"dev": folder / "dev" / "ordinary", "real": data / "real", "mixed": data / "mixed"}
        places["restaurant"] = folder / "eval" / "restaurant"
        self.sets = {name: list(load_corpus(place)) for name, place in places.items()}
        self.sets["dev"] += load_corpus(folder / "dev" / "long")
        self._words = {
            case.name: case.words for case in real_speech.interviews(data) if not is_trained_on(case)
        }
        self.sets["interviews"] = [
            item for item in load_corpus(data / "interviews") if item.name in self._words
        ]
        self._shelf = StageFactory(self.options)
        for name in (
            "_sound",
            "_detector",
            "_engine",
            "_embedded",
            "_scores",
            "speech_threshold",
            "chosen",
            "results",
        ):
            setattr(self, name, cache(getattr(self, name)))

    def chances(self, kind: str, choice: str, recording: Recording) -> np.ndarray:
        return self._detector(kind, choice)(self._sound(recording))

    def detection(self, kind: str, choice: str, name: str) -> tuple[np.ndarray, np.ndarray]:
        """For every frame of a set: whether the detector finds `kind`, and whether the reference has it."""
        threshold = self.speech_threshold(choice) if kind == "speech" else 0.5
        found = [self.chances(kind, choice, recording) > threshold for recording in self.sets[name]]
        talkers = [self._talk(recording).sum(axis=0) for recording in self.sets[name]]
        return np.concatenate(found), np.concatenate(talkers) > (kind == "overlap")

    def speech_threshold(self, choice: str) -> float:
        """The one at which a detector gets the most frames of the development set right."""
        probabilities = np.concatenate([self.chances("speech", choice, item) for item in self.sets["dev"]])
        speech = np.concatenate([self._talk(item).any(axis=0) for item in self.sets["dev"]])
        return max(SPEECH_THRESHOLDS, key=lambda threshold: np.mean((probabilities > threshold) == speech))

    def chosen(self, system: System) -> dict[str, float]:
        """The thresholds that do best on the development set, with reference speech regions."""
        plain = replace(system, resegmentation="none", overlap=False, speech="resnet-lstm")
        if plain == system:
            return self._best_of(system, {}, GRIDS[system.clustering])
        if system.overlap:
            # Overlap is so small a part of the DER that every value would tie.
            return self._best_of(system, self.chosen(replace(system, overlap=False)), OVERLAP_GRID, tie=1)
        if system.resegmentation == "vb":
            return self._best_of(replace(plain, resegmentation="vb"), self.chosen(plain), VB_GRID)
        return self.chosen(plain)

    def results(self, system: System, name: str, reference: bool) -> list[Diarization]:
        return self._results(system, name, reference, self.chosen(system))

    def tallies(self, system: System, name: str, reference: bool) -> list[Tally]:
        return self._scored(name, self.results(system, name, reference))

    def wrong_words(self, system: System) -> float:
        """The percentage of the unseen interviews' words that go to the wrong speaker."""
        words = [self._words[item.name] for item in self.sets["interviews"]]
        return (
            100
            * sum(map(wrong_words, words, self.results(system, "interviews", False)))
            / sum(map(len, words))
        )

    def total(self, system: System, name: str, reference: bool = True) -> Tally:
        return sum(self.tallies(system, name, reference), Tally())

    def error_rate(self, embedding: str, scoring: str, name: str) -> float:
        """The equal error rate of pairs of windows in one recording that share no sound."""
        scores, same = [], []
        for recording in self.sets[name]:
            analysis = self._embedded(embedding, recording, "reference")
            talk = [
                np.bincount(analysis.window_of_frame[frames], minlength=len(analysis.embeddings))
                for frames in self._talk(recording)
            ]
            speakers, apart = (
                np.argmax(talk, axis=0)[analysis.scored_windows],
                np.triu_indices(len(analysis.scored_windows), 3),
            )
            scores.append(self._scores(embedding, scoring, 1.0, recording, "reference")[apart])
            same.append((speakers[:, None] == speakers)[apart])
        return equal_error_rate(np.concatenate(scores), np.concatenate(same))

    def _best_of(
        self, system: System, fixed: dict[str, float], grid: dict[str, list], tie: float = TIE
    ) -> dict[str, float]:
        """Of ties, the middle one is furthest from where the DER rises."""
        trials = [fixed | dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        ders = [
            sum(self._scored("dev", self._results(system, "dev", True, trial)), Tally()).der
            for trial in trials
        ]
        ties = [trial for trial, der in zip(trials, ders, strict=True) if der <= tie * min(ders)]
        return ties[(len(ties) - 1) // 2]

    def _scored(self, name: str, results: list[Diarization]) -> list[Tally]:
        return [
            score(item.reference, result, duration=self._sound(item).duration)
            for item, result in zip(self.sets[name], results, strict=True)
        ]

    def _results(
        self, system: System, name: str, reference: bool, thresholds: dict[str, float]
    ) -> list[Diarization]:
        stages = {"clustering": system.clustering, "resegmentation": system.resegmentation}
        options = self.options.changed({"modular": stages | thresholds})
        speech = "reference" if reference else system.speech
        return [self._result(system, item, speech, options) for item in self.sets[name]]

    def _result(self, system: System, recording: Recording, speech: str, options: Options) -> Diarization:
        embedding = system.parts[0][0]
        if (analysis := self._embedded(embedding, recording, speech)) is None:
            return Diarization()
        scores = fuse_scores(
            [self._scores(*part, system.plda_energy, recording, speech) for part in system.parts]
        )
        overlap = self.chances("overlap", "resnet-lstm", recording) if system.overlap else None
        return self._engine(embedding).assign(replace(analysis, scores=scores, overlap=overlap), options)

    def _scores(
        self, embedding: str, scoring: str, energy: float, recording: Recording, speech: str
    ) -> np.ndarray:
        analysis = self._embedded(embedding, recording, speech)
        if scoring == "cosine":
            return analysis.scores
        return _scorer(self.options.changed({"modular.plda_energy": energy}), embedding, scoring)(
            analysis.embeddings[analysis.scored_windows]
        )

    def _embedded(self, embedding: str, recording: Recording, speech: str) -> ModularAnalysis | None:
        regions = recording.reference.speech()
        if speech != "reference":
            regions = (
                runs(self.chances("speech", speech, recording) > self.speech_threshold(speech)) / FRAME_RATE
            )
        return self._engine(embedding).analyse_sound(self._sound(recording), regions, lambda seconds: None)

    def _engine(self, embedding: str) -> ModularEngine:
        options = self.options.changed(
            {"modular": {"speech": "reference", "scoring": "cosine", "overlap": "none"}}
        )
        if embedding == "untrained":
            return ModularEngine(options, embedding=mean_cepstrum)
        return ModularEngine(options, embedding=_Remembered(self._shelf.embedder(embedding), self._folder))

    def _detector(self, kind: str, choice: str) -> Callable[[Sound], np.ndarray]:
        return _Remembered(self._shelf.detector(kind, choice), self._folder)

    def _sound(self, recording: Recording) -> Sound:
        return extract_features(open_audio(recording.audio), self.options.workers)

    def _talk(self, recording: Recording) -> np.ndarray:
        """(speakers, frames) of who talks."""
        frames = len(self._sound(recording).features)
        return np.array([frames_in(spans, frames) for spans in recording.reference.spans().values()])


@cache
def _scorer(options: Options, embedding: str, scoring: str) -> Callable[[np.ndarray], np.ndarray]:
    shelf = StageFactory(options)
    return shelf.scorer(scoring, shelf.embedder(embedding))


class _Remembered:
    """A stage whose outputs are kept on disk, so that an interrupted run of the tables loses little."""

    def __init__(self, stage: Callable[..., np.ndarray], folder: Path) -> None:
        self._stage, self._folder = stage, folder / "cache" / "outputs"

    def __getattr__(self, name: str) -> object:
        return getattr(self._stage, name)

    def __call__(self, sound: Sound, *windows: np.ndarray) -> np.ndarray:
        if not hasattr(self._stage, "identity"):
            return self._stage(sound, *windows)
        key = (self._stage.identity, sound.audio.fingerprint(), [window.tobytes() for window in windows])
        if not (path := self._folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}.npy").exists():
            with replacing(path) as temporary, temporary.open("wb") as file:
                np.save(file, self._stage(sound, *windows))
        return np.load(path)
