"""The presets: how much work is spent on each second."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Pace:
    step: float
    """Seconds between windows."""
    span: float
    """Steady speech is cut into spans of at most this many seconds."""
    opening: float
    """At the start of a recording, up to this many seconds from the middle of a span are embedded."""
    glance: float
    """Later, this many are."""
    again: float
    """Where a glance leaves doubt, up to this many are."""
    passes: int = 0
    """How many spans in a row may go unheard amid one person's turn."""

    def unsparing(self) -> "Pace":
        """The same spans, each embedded whole."""
        return Pace(self.step, self.span, self.span, self.span, self.span)

    @property
    def sparing(self) -> bool:
        return self.glance < self.again or self.passes > 0


PRESETS = {
    "fast": Pace(step=9.7, span=4.8, opening=1.6, glance=0.8, again=0.8, passes=3),
    "balanced": Pace(step=7.5, span=3.2, opening=2.0, glance=1.0, again=2.0),
    "accurate": Pace(step=2.0, span=3.2, opening=3.2, glance=3.2, again=3.2),
}
