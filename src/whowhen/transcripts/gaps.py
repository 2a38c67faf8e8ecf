"""Speech without words: finding it, judging what a second try hears there, and marking what is left."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from whowhen.intervals import intersection, union
from whowhen.transcripts.attribution import attribute, seconds_within
from whowhen.transcripts.phrases import INAUDIBLE, tokens
from whowhen.transcripts.tidying import is_hesitation
from whowhen.transcripts.transcript import SEGMENT_BREAK, SpokenWord, Transcript
from whowhen.turns import Diarization, Turn

# Seconds. Within a turn that has words, a shorter gap is a drawl, or an error in their times.
_LEAST_GAP = 1.5
# A turn has no words if they leave this share of it free.
_WORDLESS = 0.85
# Seconds. Anything shorter is mostly a breath, a click, or in overlap a mere "mm".
_LEAST_MARKED, _LEAST_MARKED_OVERLAP = 0.5, 1.0
# Seconds between two marks that become one, and between two words that may be the same one.
_ONE_MARK, _SAME_WORD = 2.0, 0.4
_LEAST_PROBABILITY = 0.35


def gaps(words: Sequence[SpokenWord], turns: Diarization, least: float, slack: float = 0.0) -> Diarization:
    """The turns, and long parts of turns, that last `least` seconds and have no word within `slack`."""
    heard = union(_times(words) + np.array([-slack, slack]))
    unheard = np.concatenate([[0], heard.ravel(), [np.inf]]).reshape(-1, 2)
    pieces, rows = intersection(_times(turns.turns), unheard)
    found = []
    for (start, end), row in zip(pieces.tolist(), rows, strict=True):
        turn = turns.turns[row]
        if end - start >= max(least, min(_LEAST_GAP, _WORDLESS * turn.duration)):
            found.append(Turn(start, end, turn.speaker))
    return Diarization(tuple(found))


def credible(
    new: Sequence[SpokenWord], probabilities: Sequence[float], speech: np.ndarray, old: Sequence[SpokenWord]
) -> list[SpokenWord]:
    """Of the `new` words in each stretch of `speech`, those that Whisper believes, and has not had before.

    Given only a cough, it still writes something. And a word at a gap's edge may be there already.
    """
    stretches, old_times = speech[:, 0].searchsorted(_times(new).mean(axis=1)), _times(old)
    kept: list[SpokenWord] = []
    for stretch in np.unique(stretches):
        words = list(compress(new, stretches == stretch))
        if np.mean(np.array(probabilities)[stretches == stretch]) < _LEAST_PROBABILITY:
            # Whisper is never sure of an "um", and a wrong one puts no words in anybody's mouth.
            kept += filter(is_hesitation, words)
            continue
        for edge in (0, -1):
            if words:
                start, end = words[edge].start - _SAME_WORD, words[edge].end + _SAME_WORD
                beside = np.flatnonzero((old_times[:, 1] > start) & (old_times[:, 0] < end))
                if any(tokens(old[row].text) == tokens(words[edge].text) for row in beside.tolist()):
                    del words[edge]
        kept += words
    return kept


def marks(words: Sequence[SpokenWord], turns: Diarization, slack: float = 0.0) -> list[SpokenWord]:
    """A mark for each gap, and for each turn in overlap in which only somebody else's words were heard."""
    lost = list(gaps(words, turns, _LEAST_MARKED, slack))
    spoken = attribute(Transcript(tuple(words)), turns).words
    for speaker in turns.speakers:
        times = _times([word for word in spoken if word.speaker == speaker])
        said = union(times + np.array([-slack, slack]))
        long = [turn for turn in turns if turn.speaker == speaker and turn.duration >= _LEAST_MARKED_OVERLAP]
        lost += compress(long, seconds_within(said, _times(long)) == 0)
    middles, found = np.sort(_times(words).mean(axis=1)), []
    for speaker, spans in Diarization(tuple(lost)).spans().items():
        # Two gaps become one mark unless there are words between them.
        between = np.column_stack([spans[:-1, 1], spans[1:, 0]])
        empty = np.diff(middles.searchsorted(between))[:, 0] == 0
        bridges = between[empty & (np.diff(between)[:, 0] < _ONE_MARK)]
        for start, end in union(np.vstack([spans, bridges])).round(3).tolist():
            found.append(SpokenWord(start, end, INAUDIBLE, speaker, SEGMENT_BREAK))
    return sorted(found)


def _times(timed: Sequence[SpokenWord | Turn]) -> np.ndarray:
    return np.array([item[:2] for item in timed], float).reshape(-1, 2)
