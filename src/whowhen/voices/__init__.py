"""Known voices: naming speakers from clips, and a library that follows them from recording to recording."""

from whowhen.voices.matching import KnownVoices, Voiceprint

__all__ = ["KnownVoices", "Voiceprint"]
