"""Words and their speakers."""

from whowhen.transcripts.alignment import Alignment, align
from whowhen.transcripts.script import Line, parse_transcript, read_transcript
from whowhen.transcripts.words import Word, read_words

__all__ = ["Alignment", "Line", "Word", "align", "parse_transcript", "read_transcript", "read_words"]
