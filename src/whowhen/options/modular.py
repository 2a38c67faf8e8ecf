"""Options of the modular engine."""

from typing import Literal

from pydantic import ValidationInfo, field_validator

from whowhen.options.declare import Section, option

EMBEDDINGS = ("auto", "campplus", "compact", "ivector", "xvector", "resnet-vector")
SCORINGS = ("cosine", "plda", "lstm")
_WORDS = {
    "speech": ("segmentation", "webrtc", "resnet-lstm", "reference"),
    "embedding": EMBEDDINGS,
    "overlap": ("segmentation", "resnet-lstm", "none"),
}


class ModularOptions(Section):
    models: str | None = option(
        None, "The folder of trained stages. Default: the current one.", costly=True, path=True
    )
    speech: str = option(
        "segmentation",
        "segmentation, webrtc, resnet-lstm, reference (--speech), or a file from 'whowhen train speech'.",
        costly=True,
        path=_WORDS["speech"],
    )
    speech_threshold: float = option(
        0.5, "How likely a moment must be to hold speech.", costly=True, gt=0, lt=1
    )
    webrtc_mode: int = option(3, "How much WebRTC rejects, from 0 to 3.", costly=True, ge=0, le=3)
    embedding: str = option(
        "auto",
        "auto (the voice_model), campplus, compact, ivector, xvector, resnet-vector, or a file from "
        "'whowhen train voice' or 'ivector'.",
        costly=True,
        path=EMBEDDINGS,
    )
    window: float = option(1.5, "Seconds of speech in each embedded window.", costly=True, ge=0.5, le=7.5)
    shift: float = option(0.75, "Most seconds from one window to the next.", costly=True, ge=0.1, le=7.5)
    cut_at_changes: bool = option(
        True, "Where segmentation-3.0 is in use, end windows at the changes of speaker it hears.", costly=True
    )
    scoring: Literal["cosine", "plda", "lstm"] = option("cosine", "How windows are compared.", costly=True)
    plda: str | None = option(
        None, "A file from 'whowhen train plda'. Default: plda-EMBEDDING.npz.", costly=True, path=True
    )
    plda_energy: float = option(
        1.0, "The share of a recording's variance that PLDA scoring keeps.", costly=True, gt=0, le=1
    )
    scorer: str | None = option(
        None, "A file from 'whowhen train scorer'. Default: scorer-EMBEDDING.onnx.", costly=True, path=True
    )
    fuse: str | None = option(
        None, "More systems to average the scores with, such as xvector+plda,ivector+lstm.", costly=True
    )
    most_windows: int = option(
        2000, "With more windows than this, cluster in two stages.", costly=True, ge=50, le=4000
    )
    clustering: Literal["ahc", "spectral", "vbx"] = option("ahc", "How windows are grouped into speakers.")
    threshold: float = option(
        0.0, "The mean log-odds at which ahc stops merging; higher finds more speakers.", search=(-4, 4)
    )
    eigenvalue: float = option(
        0.9, "spectral finds a speaker for each eigenvalue under this.", gt=0, le=2, search=(0.3, 1)
    )
    vbx_scale: float = option(0.3, "The weight of each window in vbx (Fa).", gt=0, le=10, search=(0.1, 1))
    vbx_regularisation: float = option(
        17.0, "The cost of a speaker in vbx (Fb); higher finds fewer.", gt=0, le=1000, search=(1, 32)
    )
    vbx_stay: float = option(
        0.99, "The chance in vbx that the next window keeps its speaker.", ge=0, lt=1, search=(0.3, 0.99)
    )
    least_speech: float = option(
        2.0,
        "A group with fewer seconds is shared among the others; up to five times this in long recordings.",
        ge=0,
        search=(0, 6),
    )
    resegmentation: Literal["none", "gmm", "vb"] = option(
        "none", "How the boundaries between speakers are refined.", costly=True
    )
    gmm_min_turn: float = option(
        0.3,
        "The shortest turn after gmm resegmentation, in seconds; 0 decides each frame alone.",
        ge=0,
        le=10,
    )
    eigenvoices: str | None = option(
        None, "A file from 'whowhen train ivector', for vb. Default: eigenvoices.npz.", costly=True, path=True
    )
    vb_scale: float = option(0.3, "The weight of each frame in vb.", gt=0, le=1, search=(0.05, 0.5))
    vb_stay: float = option(0.99, "The chance in vb that the next step keeps its speaker.", ge=0, lt=1)
    vb_frames: int = option(3, "Frames of 10 ms in each step of vb.", ge=1, le=100)
    vb_iterations: int = option(1, "The most iterations of vb.", ge=1, le=100)
    overlap: str = option(
        "segmentation",
        "segmentation, resnet-lstm, none, or a file from 'whowhen train overlap'.",
        costly=True,
        path=_WORDS["overlap"],
    )
    overlap_threshold: float = option(
        0.5, "How likely a moment must be to hold two voices.", gt=0, le=1, search=(0.3, 0.9)
    )
    overlap_labels: Literal["nearby", "nearest"] = option(
        "nearest",
        "Who gets an overlap: everybody within 0.2 s, as in the DKU system, or the nearest other speaker.",
    )

    @field_validator("speech", "embedding", "overlap")
    @classmethod
    def _word_or_file(cls, value: str, about: ValidationInfo) -> str:
        return word_or_file(value, _WORDS[about.field_name or ""])

    @field_validator("fuse", mode="before")
    @classmethod
    def _systems_as_text(cls, value: object) -> str | None:
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value or "")
        return ",".join(map("+".join, _systems(text))) or None

    @property
    def fused(self) -> list[tuple[str, str]]:
        """The embedding and the scoring of each further system."""
        return _systems(self.fuse or "")


def word_or_file(value: str, words: tuple[str, ...]) -> str:
    if value.lower() in words:
        return value.lower()
    if not value.lower().endswith((".onnx", ".npz")):
        raise ValueError(f"give one of {', '.join(words)}, or an .onnx or .npz file")
    return value


def _systems(text: str) -> list[tuple[str, str]]:
    systems = []
    for system in filter(str.strip, text.split(",")):
        embedding, _, scoring = (part.strip() for part in system.rpartition("+"))
        if not embedding or scoring.lower() not in SCORINGS:
            raise ValueError(
                f"give each system as EMBEDDING+SCORING, with a scoring of {', '.join(SCORINGS)}"
            )
        systems.append((word_or_file(embedding, EMBEDDINGS), scoring.lower()))
    return systems
