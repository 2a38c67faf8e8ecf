"""Turn patterns: how people take turns in labelled conversations, and new conversations that follow them.

Each stretch of speech holds the floor, takes it after a gap, interrupts, or is a backchannel within another's
turn.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whowhen.audio import RATE
from whowhen.corpus import CorpusLike, load_corpus
from whowhen.errors import InputError
from whowhen.synthesis.mixer import Conversation, Utterance, by_talkativeness
from whowhen.synthesis.talkers import BRIDGED_PAUSE, TurnSupply
from whowhen.turns import Diarization

HOLD, SWITCH, INTERRUPTION, BACKCHANNEL = KINDS = range(4)
MEETINGS = Path(__file__).with_name("meetings.patterns.json")
"""What `benchmarks/indonesian_patterns.py` learns from the labels of the AMI corpus."""
FEWEST_TURNS = 20
_LEVELS = np.linspace(0.01, 0.99, 15)
# Seconds. A longer silence is a break in the conversation, and a shorter turn would hold no syllable.
_LONGEST_GAP, _TURN_LIMITS = 5.0, (0.25, 30.0)
# The last turn runs over by about this much, since sentences are never cut.
_LAST_TURN = 1.5


class TurnPatterns(NamedTuple):
    """Each has a row for each kind of turn."""

    transitions: np.ndarray
    """(kinds, kinds): the chance of the next turn's kind."""
    gaps: np.ndarray
    """(kinds, quantiles): seconds from the end of the turn that has the floor. An overlap is negative."""
    lengths: np.ndarray
    """(kinds, quantiles), in seconds."""

    def as_record(self) -> dict[str, list]:
        return {name: values.round(3).tolist() for name, values in self._asdict().items()}


def load_patterns(source: CorpusLike) -> TurnPatterns:
    """Return those of `meetings`, or learn those of a corpus or label file, which needs no audio."""
    if source == "meetings":
        record = json.loads(MEETINGS.read_bytes())
        return TurnPatterns(*(np.array(record[name]) for name in TurnPatterns._fields))
    corpus = load_corpus(source)
    return learn_patterns((recording.reference for recording in corpus), corpus.source)


def learn_patterns(references: Iterable[Diarization], origin: str) -> TurnPatterns:
    turns = np.array([turn for reference in references for turn in _classified(reference)]).reshape(-1, 3)
    kinds = turns[:, 0].astype(int)
    if (changes := np.count_nonzero(kinds != HOLD)) < FEWEST_TURNS:
        raise InputError(
            f"{origin}: turn patterns need {FEWEST_TURNS} changes of speaker, and it has {changes}"
        )
    # Each row starts from the overall shares, so that a rare kind has successors too.
    counts = np.tile(np.bincount(kinds, minlength=len(KINDS)) / len(kinds), (len(KINDS), 1))
    np.add.at(counts, (kinds[:-1], kinds[1:]), 1)
    quantiles = np.zeros((len(KINDS), len(_LEVELS), 2))
    for kind in np.unique(kinds):
        quantiles[kind] = np.quantile(turns[kinds == kind, 1:], _LEVELS, axis=0)
    return TurnPatterns(counts / counts.sum(axis=1, keepdims=True), quantiles[..., 0], quantiles[..., 1])


def _classified(reference: Diarization) -> Iterator[tuple[int, float, float]]:
    """Yield the kind, the gap and the length of each turn after the first."""
    turns = [turn for turn in reference.bridged(BRIDGED_PAUSE) if turn.duration > 0]
    if not turns:
        return
    floor = turns[0]
    for turn in turns[1:]:
        gap = turn.start - floor.end
        if turn.speaker == floor.speaker:
            kind = HOLD
        elif gap >= 0:
            kind = SWITCH
        else:
            kind = INTERRUPTION if turn.end > floor.end else BACKCHANNEL
        yield kind, min(gap, _LONGEST_GAP), float(np.clip(turn.duration, *_TURN_LIMITS))
        if turn.end > floor.end:
            floor = turn


def follow_patterns(
    patterns: TurnPatterns, speakers: Sequence[TurnSupply], seconds: float, random: np.random.Generator
) -> Conversation:
    """Return a conversation of about `seconds`. Those who have not had the floor get it first."""
    supply = {source.name: source for source in speakers}
    waiting = [str(name) for name in random.permutation(list(supply))]

    def next_kind(chances: np.ndarray) -> int:
        return int(random.choice(KINDS, p=chances / chances.sum()))

    def drawn(quantiles: np.ndarray) -> float:
        return float(np.interp(random.random(), _LEVELS, quantiles))

    def turn_of(speaker: str, start: int, length: float) -> Utterance:
        """It leaves a fair share of the time to those who are still waiting."""
        fair = (seconds - start / RATE) / (len(waiting) + 1)
        return supply[speaker].saying(start, min(length, max(fair, _TURN_LIMITS[0])))

    kind = next_kind(patterns.transitions.sum(axis=0))
    floor = turn_of(waiting.pop(), int(random.random() * RATE), drawn(patterns.lengths[kind]))
    utterances = [floor]
    while floor.end < (seconds - _LAST_TURN) * RATE:
        kind = next_kind(patterns.transitions[kind])
        gap, length = int(drawn(patterns.gaps[kind]) * RATE), drawn(patterns.lengths[kind])
        others, start = [name for name in supply if name != floor.speaker], max(floor.end + gap, floor.start)
        if kind == BACKCHANNEL:
            start = int(random.uniform(floor.start, max(floor.end - length * RATE, floor.start)))
        if waiting and kind != BACKCHANNEL:
            speaker = waiting.pop()
        elif others and kind != HOLD:
            speaker = by_talkativeness(others, supply, random)
        else:
            speaker = floor.speaker
        utterances.append(turn_of(speaker, start, length))
        floor = max(floor, utterances[-1], key=lambda utterance: utterance.end)
    return Conversation(tuple(sorted(utterances, key=lambda utterance: utterance.start)))
