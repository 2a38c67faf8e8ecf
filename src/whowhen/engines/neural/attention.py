"""How much of each piece to embed: all of a new voice, a glance at a familiar one, none amid its turn."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from whowhen.algorithms.clustering import unit
from whowhen.audio import RATE
from whowhen.engines.neural.cutting import Piece
from whowhen.engines.neural.familiarity import Familiarity
from whowhen.engines.neural.pace import Pace
from whowhen.models.voice import VoiceModel

# No voice is familiar yet in this much speech at the start.
_OPENING_SECONDS = 30
_LITTLE_MORE = 1.1
_TELLING_SECONDS = 0.8
# A piece that was passed over gets its neighbours' vector, worth as much as hearing this long.
_HEARSAY_SECONDS = 0.3


class Look(NamedTuple):
    piece: Piece
    samples: np.ndarray
    """The part of it to embed."""


class Heard(NamedTuple):
    look: Look
    seconds: float
    vector: np.ndarray


class _Passed(NamedTuple):
    """Pieces amid a turn, between two spans that were looked at."""

    before: int
    after: int
    pieces: list[Piece]


class Attention:
    """Its choices follow from the order of the pieces alone, and so not from the number of threads."""

    def __init__(self, pace: Pace, voice_model: VoiceModel) -> None:
        self._pace, self._dimensions = pace, voice_model.dimensions
        self._familiarity = Familiarity(voice_model.dimensions, voice_model.calibration)
        self._found: dict[int, tuple[float, np.ndarray]] = {}
        self._voices: dict[int, int | None] = {}
        self._passed: list[_Passed] = []

    def first_looks(self, pieces: Iterable[Piece]) -> Iterator[Look]:
        pace, opening = self._pace, _OPENING_SECONDS * RATE
        last: Piece | None = None
        passing: list[Piece] = []
        for piece, following in _with_next(pieces):
            if opening <= 0 and len(passing) < pace.passes and _telling(last) and _amid(piece, following):
                passing.append(piece)
                continue
            if last and passing:
                self._passed.append(_Passed(last.span, piece.span, passing))
            brief = len(piece.samples) < _LITTLE_MORE * pace.glance * RATE
            yield (look := Look(piece, piece.middle(pace.opening if opening > 0 or brief else pace.glance)))
            last, passing, opening = piece, [], opening - len(look.samples)

    def second_looks(self, first: Iterable[Heard]) -> Iterator[Look]:
        """A longer look at what was not recognised, and a first at what lies beside that."""
        for heard in first:
            self.keep(heard)
            piece, samples = heard.look
            if not self._pace.sparing or not _telling(piece):
                continue
            self._voices[piece.span] = voice = self._familiarity.recognised(heard.vector, heard.seconds)
            if voice is None and len(whole := piece.middle(self._pace.again)) > len(samples):
                yield Look(piece, whole)
            waiting, self._passed = self._passed, []
            for passed in waiting:
                if passed.before in self._voices and passed.after in self._voices:
                    yield from self._settled(passed)
                else:
                    self._passed.append(passed)

    def keep(self, heard: Heard) -> None:
        self._found[heard.look.piece.span] = heard.seconds, heard.vector

    def found(self, spans: int) -> tuple[np.ndarray, np.ndarray]:
        """For each span, the seconds heard and the unit vector, or zeros."""
        seconds, vectors = np.zeros(spans, np.float32), np.zeros((spans, self._dimensions), np.float32)
        for span, own in self._found.items():
            seconds[span], vectors[span] = own
        return seconds, vectors

    def _settled(self, passed: _Passed) -> Iterator[Look]:
        before, after, pieces = passed
        if self._voices[before] is None or self._voices[before] != self._voices[after]:
            yield from (Look(piece, piece.middle(self._pace.again)) for piece in pieces)
        else:
            vector = unit(self._found[before][1] + self._found[after][1])
            self._found |= {piece.span: (_HEARSAY_SECONDS, vector) for piece in pieces}


def _with_next(pieces: Iterable[Piece]) -> Iterator[tuple[Piece, Piece | None]]:
    piece = next(rest := iter(pieces), None)
    while piece:
        yield piece, (piece := next(rest, None))


def _amid(piece: Piece, following: Piece | None) -> bool:
    if following is None or following.span != piece.span + 1:
        return False
    return piece.continues and following.continues and _telling(following)


def _telling(piece: Piece | None) -> bool:
    """Whether a voice can be recognised by it."""
    return piece is not None and piece.alone and len(piece.samples) >= _TELLING_SECONDS * RATE
