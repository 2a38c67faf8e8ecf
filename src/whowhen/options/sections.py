"""The sections of the options: one for each engine, and one for recordings with several channels."""

import re
from typing import Any, Literal, get_args

from pydantic import NonNegativeFloat, ValidationInfo, field_validator

from whowhen.options.declare import Section, option

EngineName = Literal["neural", "gmm", "modular", "remote", "gemini"]
ENGINES = get_args(EngineName)
LOWEST_THRESHOLD = 0.3
_CHANNEL_OR_RANGE = re.compile(r"([0-9]{1,3})(?:-([0-9]{1,3}))?")
EMBEDDINGS = ("auto", "campplus", "compact", "ivector", "xvector", "resnet-vector")
SCORINGS = ("cosine", "plda", "lstm")
_WORDS = {
    "speech": ("segmentation", "webrtc", "resnet-lstm", "reference"),
    "embedding": EMBEDDINGS,
    "overlap": ("segmentation", "resnet-lstm", "none"),
}
_WEEK = 7 * 24 * 3600


class NeuralOptions(Section):
    threshold: float | None = option(
        None,
        "Similarity above which two groups of speech are one voice; higher finds more speakers. "
        "Default: the voice model's own.",
        ge=-1,
        le=1,
        search=(0.45, 0.9),
    )
    backend: str | None = option(
        None, "A voice back end from 'whowhen adapt', which transforms embeddings.", costly=True, path=True
    )
    counting: str | None = option(
        None,
        "A counting model from 'whowhen tune' or 'whowhen adapt', which tells one person from two. "
        "Default: the voice model's own.",
        costly=True,
        path=True,
    )
    speech_threshold: float = option(
        0.55, "How likely a moment must be to hold speech.", ge=LOWEST_THRESHOLD, lt=1, search=(0.3, 0.8)
    )
    overlap_threshold: float = option(
        0.5, "How likely a moment must be to hold two voices.", ge=LOWEST_THRESHOLD, le=1, search=(0.3, 0.9)
    )


class ArrayOptions(Section):
    use: str | None = option(
        None, "The channels to use, counted from 1, such as 1 or 1,3-5. Default: all.", costly=True
    )
    wiener: bool = option(True, "Filter steady noise out of each microphone of an array.", costly=True)
    position_weight: float = option(
        0.3,
        "How much a talker's place counts beside their voice, for the neural engine with an array.",
        ge=0,
        lt=1,
        search=(0, 0.5),
    )

    @field_validator("use", mode="before")
    @classmethod
    def _channels_as_text(cls, value: object) -> str | None:
        if value is None:
            return None
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value).replace(" ", "")
        _channel_numbers(text)
        return text

    @property
    def chosen(self) -> list[int] | None:
        """The channels to use, counted from 0."""
        return None if self.use is None else [number - 1 for number in _channel_numbers(self.use)]


def _channel_numbers(text: str) -> list[int]:
    numbers: set[int] = set()
    for part in text.split(","):
        match = _CHANNEL_OR_RANGE.fullmatch(part)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
            raise ValueError("give channels counted from 1, such as 1 or 1,3-5")
        numbers.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(numbers)


class GmmOptions(Section):
    ccr: float = option(
        1.5,
        "Seconds of speech for each Gaussian, which sizes every model and the initial cluster count. "
        "0 turns that off: a merged model then has both parents' Gaussians.",
        ge=0,
        search=(0.5, 8),
    )
    ccr_growth: float = option(0.01, "What each second of speech adds to ccr.", ge=0, le=1, search=(0, 0.03))
    clusters: int = option(
        16, "The initial cluster count; with ccr, its floor, which short recordings need.", ge=1, le=64
    )
    gaussians: int = option(3, "Gaussians in each initial cluster.", ge=1, le=64)
    start: Literal["similar", "linear", "friends"] = option(
        "similar", "The first clusters: groups of similar pieces, equal stretches, or friends-and-enemies."
    )
    parts: int = option(1, "Pieces in each cluster of a linear start.", ge=1, le=16)
    friends: int = option(3, "Segments that join each cluster's founder.", ge=0, le=64)
    closeness: Literal["pooled", "mean", "relative"] = option(
        "pooled", "How two segments' likelihoods under each other's model are combined, to find friends."
    )
    first_segment: Literal["typical", "central", "longest"] = option(
        "typical", "Which segment founds the first group of friends."
    )
    em_iterations: int = option(5, "EM iterations each time that a model is trained.", ge=1, le=100)
    cv_folds: int = option(
        0, "With 2 or more, cross-validation EM decides when training stops.", ge=0, le=100
    )
    merging: Literal["auto", "odds", "bic"] = option(
        "auto",
        "What decides merges: the odds of one speaker, from voice, pitch and turn-taking, or the thesis's "
        "delta-BIC. auto takes bic with an array's delays, or if you change merge_threshold, "
        "merge_tolerance, merge_order, held_out_decoding or keep_frames.",
    )
    merge_odds: float = option(
        0.0,
        "The log-odds of one speaker that merges must pass. Higher finds more speakers.",
        search=(-2, 2),
    )
    merge_threshold: float = option(
        -0.15,
        "Merge while delta-BIC is above this, on a scale where voices that share nothing score -1. "
        "Lower finds fewer speakers.",
        ge=-2,
        le=2,
        search=(-0.4, 0.2),
    )
    merge_tolerance: float = option(
        0.35,
        "Also merge while delta-BIC is above this share of the mean pair's. 0 turns that off.",
        ge=0,
        lt=1,
        search=(0, 0.7),
    )
    merge_order: Literal["relative", "total"] = option(
        "relative", "Which pair merges first: the best on that scale, or the one with the highest delta-BIC."
    )
    held_out_decoding: bool = option(
        True, "While clustering, a cluster scores each part of its speech as if not trained on that part."
    )
    keep_frames: float = option(
        1.0,
        "Frame purification: the share of a cluster's frames that decide merges. 1 turns it off.",
        gt=0,
        le=1,
        search=(0.6, 1),
    )
    purify_gaussians: float = option(
        0.25, "The share of Gaussians, narrowest first, that score frames for purification.", gt=0, le=1
    )
    purify_segments: bool = option(False, "Move a segment that does not fit its cluster into a new one.")
    min_duration: float = option(
        1.0, "The shortest turn while clustering, in seconds of speech.", ge=0.01, le=60, search=(0.5, 3)
    )
    final_min_duration: float = option(
        0.4, "The shortest turn in the last decoding.", ge=0.01, le=60, search=(0.2, 2)
    )
    transition_weight: NonNegativeFloat | Literal["1/M"] = option(
        "1/M",
        "The weight of a change of speaker: a constant, or 1/M for M clusters. Above 1 favours changes.",
    )
    mid_speech_cost: float = option(
        100.0,
        "What a change of speaker costs in log-likelihood, unless it comes at a pause.",
        ge=0,
        search=(0, 200),
    )
    delays: bool = option(True, "With an array, model the delays between its microphones beside the voice.")
    stream_weights: Literal["auto", "fixed"] = option(
        "auto", "How voice and delays are weighted: anew at each merge, or by acoustic_weight."
    )
    acoustic_weight: float = option(
        0.65, "The weight of the voice beside the delays; auto starts from it.", ge=0, le=1, search=(0.5, 1)
    )
    delay_gaussians: int = option(1, "Gaussians in each initial cluster's model of the delays.", ge=1, le=16)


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
        True, "Where segmentation-3.0 is in use, end windows at the changes of speaker it finds.", costly=True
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
    clustering: Literal["auto", "ahc", "spectral", "vbx"] = option(
        "auto",
        "How windows are grouped into speakers. auto uses a voice model's counting model, or ahc with other "
        "scores or a threshold.",
    )
    threshold: float | None = option(
        None,
        "The mean log-odds at which ahc stops merging; higher finds more speakers. Default: 0.",
        search=(-4, 4),
    )
    eigenvalue: float = option(
        0.9, "spectral finds a speaker for each eigenvalue under this.", gt=0, le=2, search=(0.3, 1)
    )
    eigenvalue_growth: float = option(
        0.0,
        "The gap between 1 and that threshold is multiplied by (windows / 100) to this power.",
        ge=0,
        le=1,
        search=(0, 0.7),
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


def call_option(default: Any, help: str, **limits: Any) -> Any:
    """An option of how a service is called: fixed for the life of a `Diarizer`, and kept out of results."""
    return option(default, help, costly=True, recorded=False, **limits)


class ServiceOptions(Section):
    """What the remote and gemini engines share. None of it changes what a service answers."""

    fallback: str | None = call_option(
        None, "Engines to try in turn if the service fails, such as neural or neural,gemini. Default: none."
    )
    deadline: float = call_option(
        210.0, "Seconds for one recording, with all its waits and attempts.", gt=0, le=_WEEK
    )
    deadline_per_minute: float = call_option(6.0, "Further seconds for each minute of audio.", ge=0, le=3600)
    attempts: int = call_option(3, "How often a recording is sent, at most.", ge=1, le=100)
    backoff: float = call_option(5.0, "Seconds before the second attempt. Each later wait doubles.", ge=0)
    cooldown: float = call_option(300.0, "Seconds for which a failing service is left alone.", ge=0)

    @field_validator("fallback", mode="before")
    @classmethod
    def _engines_as_text(cls, value: object) -> str | None:
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value or "")
        names = text.lower().replace(",", " ").split()
        if not set(names) <= set(ENGINES):
            raise ValueError(f"name engines, out of {', '.join(ENGINES)}")
        return ",".join(names) or None

    @property
    def fallbacks(self) -> list[str]:
        return self.fallback.split(",") if self.fallback else []


class RemoteOptions(ServiceOptions):
    url: str | None = call_option(
        None, "The server's address. Default: WHOWHEN_REMOTE_URL, or else http://127.0.0.1:8001."
    )
    at_once: int = call_option(1, "Requests to the server at once, among all your processes.", ge=1, le=64)


class GeminiOptions(ServiceOptions):
    model: str = option(
        "gemini-3.8-flash",
        "Any Gemini model that takes audio.",
        costly=True,
        pattern=r"^\w[\w-]*([./][\w-]+)*$",
    )
    inline_megabytes: float = call_option(20.0, "A larger request goes through the Files API.", ge=0)
    requests_per_minute: float | None = call_option(
        None, "Space requests out to this rate. Default: wait only when Gemini says so.", gt=0
    )
    input_price: float | None = call_option(
        None, "Dollars for a million audio tokens. Known for the default model.", ge=0
    )
    output_price: float | None = call_option(
        None, "Dollars for a million output and thinking tokens. Known for the default model.", ge=0
    )
