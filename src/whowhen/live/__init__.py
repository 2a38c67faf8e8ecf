"""Who is speaking, in audio that is still arriving."""

from whowhen.live.stream import LiveStream, Step

__all__ = ["LiveStream", "Step"]
