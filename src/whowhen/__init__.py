"""whowhen tells who spoke when.

>>> import whowhen
>>> for turn in whowhen.diarize("meeting.mp3"):
...     print(turn.start, turn.end, turn.speaker)
"""

import importlib
from typing import TYPE_CHECKING, Any

from whowhen.version import VERSION as __version__

if TYPE_CHECKING:
    from whowhen.batch import diarize_files as diarize_files
    from whowhen.diarizer import Diarizer as Diarizer
    from whowhen.diarizer import diarize as diarize
    from whowhen.engines.beamformer import beamform as beamform
    from whowhen.errors import WhowhenError as WhowhenError
    from whowhen.formats import read as read
    from whowhen.formats import write as write
    from whowhen.options import Options as Options
    from whowhen.training.voice import train_voice as train_voice
    from whowhen.turns import Diarization as Diarization
    from whowhen.turns import Turn as Turn

# Imported on first use, so that `whowhen --help` does not wait for NumPy.
_HOMES = {
    "Diarization": "turns",
    "Diarizer": "diarizer",
    "Options": "options",
    "Turn": "turns",
    "WhowhenError": "errors",
    "beamform": "engines.beamformer",
    "diarize": "diarizer",
    "diarize_files": "batch",
    "read": "formats",
    "train_voice": "training.voice",
    "write": "formats",
}
__all__ = ["__version__"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'whowhen' has no attribute {name!r}")
    return getattr(importlib.import_module(f"whowhen.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
