"""Options of the GMM-HMM engine."""

from typing import Literal

from pydantic import NonNegativeFloat

from whowhen.options.declare import Section, option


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
