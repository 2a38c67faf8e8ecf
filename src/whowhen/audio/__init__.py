"""Sound from files, bytes and arrays, as blocks of 16 kHz samples."""

from whowhen.audio.source import MEDIA_SUFFIXES, RATE, Audio, AudioLike, media_files, open_audio

__all__ = ["MEDIA_SUFFIXES", "RATE", "Audio", "AudioLike", "media_files", "open_audio"]
