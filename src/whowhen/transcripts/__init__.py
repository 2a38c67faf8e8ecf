"""Words and their speakers.

Words come from `readers` (files), `recogniser` (faster-whisper) or `deepgram`. `attribution` gives them
speakers, and `writers` turns the result into files; `transcriber` runs these steps for recordings. `edits`
finds what people changed in those files, which `merging` and `revision` carry into the words and the turns.
`alignment` goes the other way, and gives times to a transcript that has speakers.
"""

from whowhen.transcripts.alignment import Alignment, align
from whowhen.transcripts.attribution import attribute
from whowhen.transcripts.layout import Layout
from whowhen.transcripts.readers import load_words, read_words
from whowhen.transcripts.readers.script import Line, parse_transcript, read_transcript
from whowhen.transcripts.recogniser import Recogniser
from whowhen.transcripts.transcriber import transcribe, transcribe_files
from whowhen.transcripts.transcript import Segment, SpokenWord, Transcript, Word
from whowhen.transcripts.writers import FORMATS, render

__all__ = [
    "FORMATS",
    "Alignment",
    "Layout",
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
