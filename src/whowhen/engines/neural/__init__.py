"""The neural engine: segmentation-3.0 finds speech and its changes; a voice model tells whose it is."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from whowhen.algorithms.adaptation import adapted
from whowhen.algorithms.clustering import group_sums, unit
from whowhen.algorithms.position import with_positions
from whowhen.audio import Audio
from whowhen.engines import Progress
from whowhen.engines.front_end import front_end
from whowhen.engines.neural.drawing import draw_turns
from whowhen.engines.neural.listening import Findings, listen
from whowhen.engines.neural.pace import PRESETS
from whowhen.engines.neural.speakers import Evidence, find_speakers
from whowhen.models import store
from whowhen.models.runtime import choose_runtime
from whowhen.models.segmentation import Segmenter
from whowhen.models.voice import load_voice_model, resolved
from whowhen.options import Options
from whowhen.turns import Diarization


class NeuralEngine:
    def __init__(self, options: Options) -> None:
        self._options = options
        if not options.segmentation and not store.locate(store.SEGMENTATION):
            # Nothing works without it, so a failure is told before anything about the voice model.
            store.fetch(store.SEGMENTATION)
        voice_model = resolved(options.voice_model)
        # A weaker model has more close calls, and coarser rounding can tip one.
        exact = options.precision == "auto" and voice_model != "campplus"
        precision = "fp32" if exact else options.precision
        runtime = choose_runtime(options.device, precision, options.workers, options.preset == "fast")
        self.segmenter = Segmenter(Path(options.segmentation) if options.segmentation else None, runtime)
        self.voice_model = load_voice_model(voice_model, runtime)
        self.models = {"segmentation": self.segmenter.identity, "voice": self.voice_model.identity}
        self.backend = None
        if options.neural.backend:
            from whowhen.models.voice_backend import load_backend

            self.backend = load_backend(Path(options.neural.backend), self.voice_model.identity)
            self.models["backend"] = self.backend.identity

    def analyse(self, audio: Audio, speech: np.ndarray | None, progress: Progress) -> Findings:
        options = self._options
        source, pace = front_end(audio, options), PRESETS[options.preset]
        if not self.voice_model.costly:
            pace = pace.unsparing()
        return listen(source, speech, self.segmenter, self.voice_model, pace, options.workers, progress)

    def assign(self, analysis: Findings, options: Options) -> Diarization:
        if not len(analysis.extents):
            return Diarization(exclusive_turns=())
        calibration = self.voice_model.calibration
        if options.neural.threshold is not None:
            calibration = replace(calibration, threshold=options.neural.threshold)
        evidence = Evidence.of(analysis)
        vectors = self.backend(analysis.vectors) if self.backend else analysis.vectors
        vectors = adapted(vectors, analysis.heard, evidence.pairs_in_one_turn(), calibration.adaptation)
        vectors = with_positions(
            vectors, evidence.spans, analysis.delays, analysis.delay_step, options.array.position_weight
        )
        labelling = find_speakers(replace(evidence, vectors=vectors), calibration, *options.speaker_range)
        turns, exclusive = draw_turns(analysis, labelling, options.neural)
        voices = unit(group_sums(analysis.vectors * evidence.say[:, None], labelling.labels))
        return Diarization(
            turns,
            exclusive_turns=exclusive,
            voices={turn.speaker: voices[int(turn.speaker)] for turn in turns},
        )
