"""Who talks how much: seconds, turns, interruptions and pace, in one recording or a catalogue of them."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from whowhen.corpus import CorpusLike
from whowhen.errors import UsageError
from whowhen.evaluation.catalogue import Episode, episodes
from whowhen.evaluation.scores import REPORT_VERSION
from whowhen.evaluation.tally import percent
from whowhen.formats import PathLike
from whowhen.intervals import intersection
from whowhen.turns import Diarization, opens_turn

if TYPE_CHECKING:
    from whowhen.transcripts import Transcript

BRIDGE = 2.0
"""Seconds. A longer pause ends a turn."""
LEAST_OVERLAP = 0.3
"""Seconds. Less than this is an ordinary handover, and no interruption."""
UNNAMED = "(unnamed)"
"""Stands in a catalogue's total for labels such as SPEAKER_00, which are other people in each recording."""
_ROUNDING = 1e-6


@dataclass(frozen=True)
class SpeakerTime:
    """One speaker's part in any number of recordings. Two of them add up."""

    recordings: int = 0
    seconds: float = 0.0
    turns: int = 0
    longest_turn: float = 0.0
    interruptions: int = 0
    """How often they began while another spoke, and went on until that person had stopped."""
    interrupted: int = 0
    words: int = 0
    transcribed_seconds: float = 0.0
    """Their seconds in the recordings that have a transcript."""

    def __add__(self, other: "SpeakerTime") -> "SpeakerTime":
        sums = {name: value + getattr(other, name) for name, value in vars(self).items()}
        return replace(SpeakerTime(**sums), longest_turn=max(self.longest_turn, other.longest_turn))

    @property
    def words_per_minute(self) -> float | None:
        """Words for each minute of their talk time, or None without a transcript."""
        return 60 * self.words / self.transcribed_seconds if self.transcribed_seconds else None


@dataclass(frozen=True)
class TalkTime:
    """Each speaker's figures, by recording and in total, from the most seconds to the fewest."""

    recordings: Mapping[str, Mapping[str, SpeakerTime]]
    bridge: float = BRIDGE
    problems: tuple[str, ...] = ()
    """Why any recording's labels, edits or words could not be read."""

    @property
    def speakers(self) -> dict[str, SpeakerTime]:
        """The totals by name. Over several recordings, all SPEAKER_nn count together as `(unnamed)`."""
        from whowhen.voices.matching import ANONYMOUS

        totals: dict[str, SpeakerTime] = {}
        for speakers in self.recordings.values():
            present = set()
            for speaker, time in speakers.items():
                name = UNNAMED if len(self.recordings) > 1 and ANONYMOUS.fullmatch(speaker) else speaker
                again = SpeakerTime(recordings=-(name in present))
                totals[name] = totals.get(name, SpeakerTime()) + time + again
                present.add(name)
        return _most_first(totals)

    def as_dict(self) -> dict[str, Any]:
        """Return the report that `whowhen stats --talk-time --json` prints."""
        files = [{"name": name, "speakers": _rows(speakers)} for name, speakers in self.recordings.items()]
        return {
            "version": REPORT_VERSION,
            "talk_time": {"bridge": self.bridge, "total": _rows(self.speakers), "files": files},
            "problems": list(self.problems),
        }


def talk_time(
    source: "Diarization | Transcript | CorpusLike", *, bridge: float = BRIDGE, uem: PathLike | None = None
) -> TalkTime:
    """Tell who talks how much, as `whowhen stats` does.

    The source is a result, a transcript, a recording's file, or a label file, folder or corpus. A speaker's
    turn goes on across pauses of up to `bridge` seconds in which nobody else starts. `uem` is a file or
    folder of the regions to count.
    """
    if not 0 <= bridge < math.inf:
        raise UsageError(f"--bridge must be zero or more seconds, not {bridge}")
    problems: list[str] = []
    times = {episode.name: _speaker_times(episode, bridge) for episode in episodes(source, uem, problems)}
    return TalkTime(times, bridge, tuple(dict.fromkeys(problems)))


def _speaker_times(episode: Episode, bridge: float) -> dict[str, SpeakerTime]:
    speech = episode.result.spans()
    if episode.uem is not None:
        speech = {speaker: intersection(spans, episode.uem)[0] for speaker, spans in speech.items()}
    if not (speech := {speaker: spans for speaker, spans in speech.items() if len(spans)}):
        return {}
    all_spans = np.concatenate(list(speech.values()))
    starts, owners = np.sort(all_spans[:, 0]), np.repeat(range(len(speech)), list(map(len, speech.values())))
    interrupts, figures = np.zeros(len(all_spans), bool), []
    for spans in speech.values():
        opens = opens_turn(spans, starts, bridge)
        turns = np.column_stack([spans[opens, 0], spans[np.roll(opens, -1), 1]])
        cuts_in = _cuts_in(all_spans, spans, turns[opens.cumsum() - 1, 1])
        interrupts |= cuts_in
        figures.append(
            (float(np.diff(spans).sum()), len(turns), float(np.diff(turns).max()), int(cuts_in.sum()))
        )
    made = np.bincount(owners[interrupts], minlength=len(speech)).tolist()
    words = Counter(episode.word_speakers or ())
    times = {}
    for speaker, count, (seconds, turn_count, longest, suffered) in zip(speech, made, figures, strict=True):
        transcribed = 0.0 if episode.word_speakers is None else seconds
        times[speaker] = SpeakerTime(
            1, seconds, turn_count, longest, count, suffered, words[speaker], transcribed
        )
    return _most_first(times)


def _cuts_in(candidates: np.ndarray, spans: np.ndarray, turn_ends: np.ndarray) -> np.ndarray:
    """Which (n, 2) `candidates` begin within one of a speaker's `spans`, and outlast that span's turn."""
    under_way = spans[:, 0].searchsorted(candidates[:, 0] - _ROUNDING) - 1
    overlap = spans[under_way, 1] - candidates[:, 0]
    outlasts = candidates[:, 1] > turn_ends[under_way] + _ROUNDING
    return (under_way >= 0) & (overlap >= LEAST_OVERLAP - _ROUNDING) & outlasts


def _most_first(times: Mapping[str, SpeakerTime]) -> dict[str, SpeakerTime]:
    return dict(sorted(times.items(), key=lambda item: -item[1].seconds))


def _rows(times: Mapping[str, SpeakerTime]) -> list[dict[str, Any]]:
    whole = sum(time.seconds for time in times.values())
    return [
        {
            "speaker": speaker,
            "recordings": time.recordings,
            "seconds": round(time.seconds, 3),
            "share": percent(time.seconds, whole),
            "turns": time.turns,
            "longest_turn": round(time.longest_turn, 3),
            "interruptions": time.interruptions,
            "interrupted": time.interrupted,
            "words": time.words if time.transcribed_seconds else None,
            "words_per_minute": time.words_per_minute,
        }
        for speaker, time in times.items()
    ]
