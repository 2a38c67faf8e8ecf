"""Options of the neural engine."""

from whowhen.options.declare import Section, option


class NeuralOptions(Section):
    threshold: float | None = option(
        None,
        "Similarity above which two groups of speech are one voice; higher finds more speakers. "
        "Default: the voice model's own.",
        ge=-1,
        le=1,
        search=(0.3, 0.8),
    )
