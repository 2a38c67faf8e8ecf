"""Options of the neural engine."""

from whowhen.options.declare import Section, option

LOWEST_THRESHOLD = 0.3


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
        None, "A voice back end from 'whowhen adapt', which reshapes voice vectors.", costly=True, path=True
    )
    speech_threshold: float = option(
        0.55, "How likely a moment must be to hold speech.", ge=LOWEST_THRESHOLD, lt=1, search=(0.3, 0.8)
    )
    overlap_threshold: float = option(
        0.5, "How likely a moment must be to hold two voices.", ge=LOWEST_THRESHOLD, le=1, search=(0.3, 0.9)
    )
