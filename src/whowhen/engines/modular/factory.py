"""From options to stages. A model that is missing, or was trained for another embedding, is refused here."""

import os
import shlex
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whowhen.engines.modular.clusterers import Agglomerative, Spectral, Vbx
from whowhen.engines.modular.detectors import ResNetLstm, SegmenterDetectors, Webrtc
from whowhen.engines.modular.embeddings import BiLstm, Cosine, IvectorEmbedder, NeuralEmbedder
from whowhen.engines.modular.stages import Clusterer, Detector, Embedder, Resegmenter, Scorer
from whowhen.errors import ModelError, UsageError
from whowhen.models.embedding import load_embedding_model, resolved
from whowhen.models.model_file import OutdatedError
from whowhen.models.runtime import Runtime, choose_runtime
from whowhen.models.segmentation import Segmenter
from whowhen.options import Options
from whowhen.options.sections import ModularOptions
from whowhen.turns import ModelId

if TYPE_CHECKING:
    from whowhen.models.ivector_plda import IvectorModel, PldaModel


class StageFactory:
    """Loads each stage that is asked for, and lists the models behind them by role."""

    def __init__(self, options: Options) -> None:
        self._options, self._folder = options, Path(options.modular.models or "")
        self.models: dict[str, ModelId] = {}
        self._embedders: dict[str, NeuralEmbedder | IvectorEmbedder] = {}
        self._choices: dict[Any, str] = {}
        self._pldas: dict[Path, PldaModel] = {}

    def detector(self, kind: str, choice: str) -> Detector | None:
        """`kind` is speech or overlap."""
        if choice in ("reference", "none"):
            return None
        if choice == "webrtc":
            return Webrtc(self._options.modular.webrtc_mode)
        if choice == "segmentation":
            return getattr(self._segmentation, kind)
        path = self._model_path(None if choice == "resnet-lstm" else choice, f"{kind}.onnx", f"{kind} CORPUS")
        return self._register(kind, ResNetLstm(path, kind, self._fp32_runtime))

    def change_detector(self) -> Detector | None:
        """Return the segmenter's detector of speaker changes, if another stage runs the segmenter anyway."""
        wanted = self._options.modular.cut_at_changes and "segmentation" in self.models
        return self._segmentation.changes if wanted else None

    def embedder(self, choice: str) -> NeuralEmbedder | IvectorEmbedder:
        choice = resolved(self._options.voice_model) if choice == "auto" else choice
        if choice not in self._embedders:
            embedder = self._embedders[choice] = self._register("voice", self._new_embedder(choice))
            self._choices[embedder.identity] = choice
        return self._embedders[choice]

    def scorer(self, scoring: str, embedder: Embedder, named_files: bool = True) -> Scorer:
        """Without `named_files`, as for a fused system, the back end comes from the models folder."""
        options = self._options.modular
        with suppress(OutdatedError):
            if scoring == "plda":
                return partial(self._plda(embedder, named_files).scores, energy=options.plda_energy)
            if scoring == "lstm":
                named = options.scorer if named_files else None
                path, identity = self._back_end("scorer", ".onnx", embedder, named)
                scorer = BiLstm(path, identity, self._fp32_runtime, self._options.workers)
                return self._register("scorer", scorer)
        calibration = getattr(embedder, "calibration", None)
        return Cosine.calibrated(calibration, options.window) if calibration else Cosine()

    def clusterer(self, options: ModularOptions, embedder: Embedder) -> Clusterer | None:
        """Return None where the counting model may do the work."""
        if options.clustering == "vbx":
            with suppress(OutdatedError):
                plda = self._plda(embedder)
                return Vbx(plda, options.vbx_scale, options.vbx_regularisation, options.vbx_stay)
        if options.clustering == "spectral":
            return Spectral(options.eigenvalue, options.eigenvalue_growth)
        if options.clustering == "ahc" or options.threshold is not None:
            return Agglomerative(options.threshold or 0.0)
        return None

    def resegmenter(self, options: ModularOptions) -> Resegmenter | None:
        if options.resegmentation == "none":
            return None
        from whowhen.engines.modular.resegmenters import GmmResegmenter, VbResegmenter

        if options.resegmentation == "gmm":
            return GmmResegmenter(round(100 * options.gmm_min_turn))
        return VbResegmenter(
            self._eigenvoices, options.vb_scale, options.vb_stay, options.vb_frames, options.vb_iterations
        )

    def _new_embedder(self, choice: str) -> NeuralEmbedder | IvectorEmbedder:
        if choice == "ivector" or choice.lower().endswith(".npz"):
            named = None if choice == "ivector" else choice
            return IvectorEmbedder(self._model_path(named, "ivector.npz", "ivector VOICES"))
        if choice in ("xvector", "resnet-vector"):
            choice = str(self._model_path(None, f"{choice}.onnx", f"voice VOICES --architecture {choice}"))
        elif choice not in ("campplus", "compact"):
            self._model_path(choice, "", "voice VOICES")
        # A weaker model has more close calls, and bf16's rounding can tip one.
        return NeuralEmbedder(
            load_embedding_model(choice, self._runtime if choice == "campplus" else self._fp32_runtime)
        )

    def _plda(self, embedder: Embedder, named_file: bool = True) -> "PldaModel":
        from whowhen.models.ivector_plda import PldaModel

        path, identity = self._back_end(
            "plda", ".npz", embedder, self._options.modular.plda if named_file else None
        )
        if path not in self._pldas:
            self._pldas[path] = self._register("plda", PldaModel.read(path, identity))
        return self._pldas[path]

    def _back_end(
        self, kind: str, suffix: str, embedder: Embedder, named: str | None
    ) -> tuple[Path, ModelId]:
        if (identity := getattr(embedder, "identity", None)) is None:
            raise UsageError(
                f"a {kind} file is tied to an embedding, so yours needs an `identity`, a ModelId"
            )
        choice = self._choices.get(identity, identity.name)
        given = (
            choice
            if choice in ("campplus", "compact") or Path(choice).suffix
            else self._folder / identity.name
        )
        command = f"{kind} {'VOICES' if kind == 'plda' else 'CORPUS'} --embedding {shlex.quote(str(given))}"
        return self._model_path(named, f"{kind}-{Path(choice).stem}{suffix}", command), identity

    def _model_path(self, named: str | None, usual_name: str, command: str) -> Path:
        path = Path(named) if named else self._folder / usual_name
        if not os.path.exists(path):
            hint = "" if named else ", or set modular.models to the folder that holds it"
            output = shlex.quote(str(path))
            raise ModelError(
                f"{path}: no such model; train it with: whowhen train {command} -o {output}{hint}"
            )
        return path

    def _register(self, role: str, stage: Any) -> Any:
        """List a stage's model under its role. Fused systems give a role several, which are numbered."""
        if stage.identity not in self.models.values():
            taken = sum(name.partition(" ")[0] == role for name in self.models)
            self.models[f"{role} {taken + 1}" if taken else role] = stage.identity
        return stage

    @cached_property
    def _segmentation(self) -> SegmenterDetectors:
        path = self._options.segmentation
        return self._register(
            "segmentation", SegmenterDetectors(Segmenter(Path(path) if path else None, self._runtime))
        )

    @cached_property
    def _eigenvoices(self) -> "IvectorModel":
        from whowhen.models.ivector_plda import IvectorModel

        path = self._model_path(
            self._options.modular.eigenvoices, "eigenvoices.npz", "ivector VOICES --eigenvoices"
        )
        return self._register("eigenvoices", IvectorModel.read(path))

    @cached_property
    def _runtime(self) -> Runtime:
        return choose_runtime(self._options.device, self._options.precision, self._options.workers)

    @cached_property
    def _fp32_runtime(self) -> Runtime:
        options = self._options
        return choose_runtime(options.device, options.precision.replace("auto", "fp32"), options.workers)
