"""Words and their speakers."""

from whowhen.transcripts.alignment import Alignment, align
from whowhen.transcripts.attribution import attribute
from whowhen.transcripts.recogniser import Recogniser
from whowhen.transcripts.rendering import FORMATS, render
from whowhen.transcripts.script import Line, parse_transcript, read_transcript
from whowhen.transcripts.transcriber import transcribe, transcribe_files
from whowhen.transcripts.transcript import Segment, SpokenWord, Transcript
from whowhen.transcripts.words import Word, load_words, read_words

__all__ = [
    "FORMATS",
    "Alignment",
    "Line",
    "Recogniser",
    "Segment",
    "SpokenWord",
    "Transcript",
    "Word",
    "align",
    "attribute",
    "load_words",
    "parse_transcript",
    "read_transcript",
    "read_words",
    "render",
    "transcribe",
    "transcribe_files",
]
