"""whowhen tells who spoke when.

>>> import whowhen
>>> for turn in whowhen.diarize("meeting.mp3"):
...     print(turn.start, turn.end, turn.speaker)
"""

import importlib
import os
from functools import cache
from typing import TYPE_CHECKING, Any

from whowhen.version import VERSION

__version__ = VERSION

# The one list of exports. Each is imported on first use, so that `whowhen --help` does not wait for NumPy.
if TYPE_CHECKING:
    from whowhen.batch import diarize_files as diarize_files
    from whowhen.batch import rename_voices as rename_voices
    from whowhen.batch.people import list_people as list_people
    from whowhen.batch.renaming import undo_rename as undo_rename
    from whowhen.batch.split import split_files as split_files
    from whowhen.batch.split.manifest import lhotse_cuts as lhotse_cuts
    from whowhen.channels.beamforming import beamform as beamform
    from whowhen.diarizer import Diarizer as Diarizer
    from whowhen.diarizer import ModularDiarizer as ModularDiarizer
    from whowhen.diarizer import diarize as diarize
    from whowhen.diarizer import embed as embed
    from whowhen.diarizer import same_speaker as same_speaker
    from whowhen.errors import WhowhenError as WhowhenError
    from whowhen.evaluation import score as score
    from whowhen.evaluation import score_corpus as score_corpus
    from whowhen.evaluation.comparison import compare as compare
    from whowhen.evaluation.talk_time import talk_time as talk_time
    from whowhen.evaluation.words import score_words as score_words
    from whowhen.formats import read as read
    from whowhen.live import LiveStream as LiveStream
    from whowhen.options import Options as Options
    from whowhen.report.player import player_page as player_page
    from whowhen.report.player import view_files as view_files
    from whowhen.report.plot import plot as plot
    from whowhen.report.talk_time import plot_talk_time as plot_talk_time
    from whowhen.server import serve as serve
    from whowhen.synthesis.dataset import synthesise as synthesise
    from whowhen.training.adapt import adapt as adapt
    from whowhen.training.backends.ivector import train_ivector as train_ivector
    from whowhen.training.backends.plda import train_plda as train_plda
    from whowhen.training.backends.scorer import train_scorer as train_scorer
    from whowhen.training.detector import train_overlap as train_overlap
    from whowhen.training.detector import train_speech as train_speech
    from whowhen.training.embedding import train_voice as train_voice
    from whowhen.transcripts import Recogniser as Recogniser
    from whowhen.transcripts import Transcript as Transcript
    from whowhen.transcripts import align as align
    from whowhen.transcripts import attribute as attribute
    from whowhen.transcripts import transcribe as transcribe
    from whowhen.transcripts import transcribe_files as transcribe_files
    from whowhen.turns import Diarization as Diarization
    from whowhen.turns import Turn as Turn
    from whowhen.voices import KnownVoices as KnownVoices


def write(result: "Diarization | Transcript", path: str | os.PathLike[str], voices: bool = False) -> None:
    """Write a diarization or a transcript in the format that the file's suffix names, whole or not at all.

    With `voices`, a diarization's JSON file also holds the speakers' embeddings.
    """
    from whowhen import formats, turns

    if isinstance(result, turns.Diarization):
        formats.write(result, path, voices)
        return

    from whowhen import errors, transcripts

    if not isinstance(result, transcripts.Transcript):
        raise errors.UsageError(f"write takes a Diarization or a Transcript, not {type(result).__name__}")
    transcripts.writers.write(result, path)


@cache
def _export_modules() -> dict[str, str]:
    """Read the module of each export from the imports above, which only type checkers run."""
    import ast

    source = ast.parse(__loader__.get_source(__name__))  # type: ignore[name-defined]
    block = next(node for node in source.body if isinstance(node, ast.If))
    imports = [node for node in block.body if isinstance(node, ast.ImportFrom)]
    return {alias.name: node.module or "" for node in imports for alias in node.names}


def __dir__() -> list[str]:
    return sorted([*_export_modules(), "write", "__version__"])


# Type checkers must not see this, or they would accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__all__":
            return __dir__()
        if name not in _export_modules():
            raise AttributeError(f"module 'whowhen' has no attribute {name!r}")
        return getattr(importlib.import_module(_export_modules()[name]), name)
