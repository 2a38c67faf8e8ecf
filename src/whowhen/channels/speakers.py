"""A channel per person, or per side of a call: each is diarized alone, and their speakers are then joined."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from whowhen.algorithms.clustering import l2_normalise
from whowhen.algorithms.leakage import (
    ECHO_FRAMES,
    ECHO_REACH,
    Echo,
    balancing_gains,
    dominant_and_total_energy,
    dominant_spans,
    echo_gains,
    without_echo,
    without_leakage,
)
from whowhen.algorithms.spectra import FRAME, HOP
from whowhen.audio import RATE, Audio
from whowhen.audio.views import Excerpts, Selection, View, with_margins
from whowhen.engines import Engine, Progress
from whowhen.intervals import covered, union
from whowhen.models.counting import CentroidJudge
from whowhen.options import Options
from whowhen.threads import in_order
from whowhen.turns import Diarization, Turn

SEPARATOR = ":"
"""Ends the channel's number, with which each label begins."""
# Sitting at different microphones is better evidence of two people than sounding different is.
_OTHER_CHANNEL = 4.0
# For the same reason, two channels' speakers are one person only at these odds.
_LINKING_ODDS = 1.5
_TRACE = 0.2
# Seconds of talk without a longer pause.
_SENTENCE, _BREATH = 1.5, 0.3
# Seconds in all. Less is a single embedding, which may be an odd one.
_PHRASE = 3.0
# Seconds. A shorter piece of a turn is a rounding error.
_SLIVER = 1e-3


class WithoutEchoes(View):
    """A recording whose channels no longer repeat each other through a loudspeaker.

    An echo is measured in each block in which it is plain, since its delay and gain may change during a
    call. The other blocks take the nearest measurement.
    """

    def __init__(self, audio: Selection, echoes: list[list[Echo]]) -> None:
        """`echoes` are those of each block."""
        super().__init__(audio, audio.channels)
        self.numbers = audio.numbers
        self._measured: dict[tuple[int, int], dict[int, tuple[Echo, np.ndarray]]] = {}
        for index, (block, found) in enumerate(zip(audio.blocks(), echoes, strict=False)):
            for echo in found:
                path = self._measured.setdefault((echo.source, echo.channel), {})
                path[index] = echo, echo_gains(block, echo)

    def _pieces(self) -> Iterator[np.ndarray]:
        margin = ECHO_REACH * HOP
        for index, samples in enumerate(with_margins(self.source.blocks(), margin)):
            for path in self._measured.values():
                echo, gains = path[min(path, key=lambda other: abs(other - index))]
                samples[echo.channel] = without_echo(samples, echo, gains)
            yield samples[:, margin:-margin]


class WithoutLeakage(View):
    """One channel, cleared of what leaks into it from the others."""

    def __init__(self, audio: Audio, channel: int, gains: np.ndarray) -> None:
        super().__init__(audio, 1)
        self._channel, self._gains = channel, gains

    def _pieces(self) -> Iterator[np.ndarray]:
        for samples in with_margins(self.source.blocks(), FRAME):
            yield without_leakage(samples, self._gains, self._channel)[None, FRAME:-FRAME]


class ChannelSpeech(WithoutLeakage):
    """The stretches in which one channel has sound of its own, joined."""

    def __init__(
        self, audio: Selection | WithoutEchoes, channel: int, spans: np.ndarray, gains: np.ndarray
    ) -> None:
        excerpts = Excerpts(audio, spans)
        super().__init__(excerpts, channel, gains)
        self.number = int(audio.numbers[channel])
        self.spans, self.starts = spans / RATE, excerpts.starts / RATE
        """In seconds: where the stretches lie in the recording, and where each begins here."""
        self.whole = WithoutLeakage(audio, channel, gains)
        """The whole channel, on the recording's clock."""


def channel_speech(audio: Selection | WithoutEchoes, levels: np.ndarray, workers: int) -> list[ChannelSpeech]:
    """One for each channel that has any. `levels` are those of the whole recording."""
    gains = balancing_gains(levels)

    def energies(samples: np.ndarray) -> np.ndarray:
        return dominant_and_total_energy(samples, gains)[..., ECHO_FRAMES : -ECHO_FRAMES - 1]

    blocks = with_margins(audio.blocks(), ECHO_FRAMES * HOP)
    dominant, total = np.concatenate(list(in_order(energies, blocks, workers)), axis=2)
    length = round((audio.duration or 0) * RATE)
    return [
        ChannelSpeech(audio, channel, np.minimum(spans, length), gains)
        for channel, spans in enumerate(dominant_spans(dominant, total))
        if len(spans)
    ]


@dataclass(frozen=True)
class Side:
    number: int
    """The channel, counted from 1."""
    spans: np.ndarray
    """The (n, 2) seconds that the engine was given."""
    starts: np.ndarray
    """When each of them began for the engine."""
    analysis: Any

    def placed(self, result: Diarization) -> Diarization:
        """The engine's result on the recording's clock, with the channel in each label."""
        joined = np.column_stack([self.starts, self.starts + np.diff(self.spans)[:, 0]])
        exclusive = _cut(result.exclusive().turns, joined, self.spans)
        moved = _with_turns(result, _cut(result.turns, joined, self.spans), exclusive)
        return moved.renamed({name: f"{self.number}{SEPARATOR}{name}" for name in result.speakers})


@dataclass(frozen=True)
class Sides:
    sides: tuple[Side, ...]
    speech: np.ndarray | None


def analyse_sides(
    engine: Engine,
    parts: list[ChannelSpeech],
    duration: float,
    speech: np.ndarray | None,
    progress: Progress,
) -> Sides:
    """The engine gets only each channel's speech, so eight headsets cost little more than one."""
    scale = duration / sum(part.expected_duration or 0 for part in parts)
    sides, done = [], 0.0

    def report(seconds: float) -> None:
        progress(scale * (done + seconds))

    for part in parts:
        analysis = engine.analyse(part, None, report)
        sides.append(Side(part.number, part.spans, part.starts, analysis))
        done += part.expected_duration or 0
    return Sides(tuple(sides), None if speech is None else union(np.clip(speech, 0, duration)))


def assign_sides(
    engine: Engine, analysis: Sides, options: Options, judge: CentroidJudge | None
) -> Diarization:
    """Without a `judge`, speakers on different channels are different people, unless a hint forbids it."""

    def on_side(index: int, least: int | None = None) -> Diarization:
        side = analysis.sides[index]
        hints = {"speakers": None, "min_speakers": least, "max_speakers": None}
        result = side.placed(engine.assign(side.analysis, options.model_copy(update=hints)))
        result = absorb_minor_speakers(result, least or 1, judge)
        return result if analysis.speech is None else _within(result, analysis.speech)

    least, most = options.speaker_range
    # This is not `meet_count_hints`, since channels are linked between the split and the merge.
    results = _split_to_count([on_side(index) for index in range(len(analysis.sides))], least, on_side)
    if analysis.speech is not None:
        results = _fill_speech(results, analysis.sides, analysis.speech)
    result = merge_to_count(link_across_channels(_combined(results, least, most), least, judge), most, judge)
    channels = list(map(channel_of, result.speakers))
    counts = ", ".join(f"{channels.count(n)} on channel {n}" for n in sorted(set(channels), key=int))
    notes = (f"diarized each channel alone; speakers: {counts}",) if counts else ()
    exclusive = Diarization(result.exclusive().turns).exclusive().turns
    return replace(result, exclusive_turns=exclusive, notes=(*result.notes, *notes))


def _cut(turns: Iterable[Turn], spans: np.ndarray, moved_to: np.ndarray) -> tuple[Turn, ...]:
    """The parts of the turns that lie in `spans`, each moved along with its span."""
    starts, ends = np.ascontiguousarray(spans.T)
    parts = []
    for turn in turns:
        for index in range(ends.searchsorted(turn.start, "right"), starts.searchsorted(turn.end)):
            shift = moved_to[index, 0] - starts[index]
            start, end = np.clip(np.add(turn[:2], shift).round(6), *moved_to[index]).tolist()
            if end - start > _SLIVER:
                parts.append(turn._replace(start=start, end=end))
    return tuple(parts)


def _within(result: Diarization, speech: np.ndarray) -> Diarization:
    exclusive = _cut(result.exclusive().turns, speech, speech)
    return _with_turns(result, _cut(result.turns, speech, speech), exclusive)


def _with_turns(result: Diarization, turns: tuple[Turn, ...], exclusive: tuple[Turn, ...]) -> Diarization:
    """A close call no longer holds once a speaker has lost all their turns."""
    whole = len({turn.speaker for turn in turns}) == len(result.speakers)
    return replace(
        result, turns=turns, exclusive_turns=exclusive, runner_up=result.runner_up if whole else None
    )


def _fill_speech(
    results: list[Diarization], sides: tuple[Side, ...], speech: np.ndarray
) -> list[Diarization]:
    """Give the speech that nobody has yet to the nearest turn on the channel that sounds nearest."""
    labelled = union([turn[:2] for result in results for turn in result])
    edges = np.union1d(speech, labelled)
    pieces = np.column_stack([edges[:-1], edges[1:]])
    middles = pieces.mean(axis=1)
    gaps = pieces[covered(speech, middles) & ~covered(labelled, middles)]
    times = [np.array([turn[:2] for turn in result]).reshape(-1, 2) for result in results]
    added: list[list[Turn]] = [[] for _ in results]
    for start, end in gaps.tolist():
        middle = (start + end) / 2
        index = min(
            range(len(sides)),
            key=lambda n: (
                not len(times[n]),
                _distances(sides[n].spans, middle).min(),
                _distances(times[n], middle).min(initial=np.inf),
            ),
        )
        nearest = Turn(0, 0, f"{sides[index].number}{SEPARATOR}", 0.0)
        if len(times[index]):
            nearest = results[index].turns[_distances(times[index], middle).argmin()]
        added[index].append(nearest._replace(start=start, end=end))
    return [
        replace(result, turns=(*result, *more), exclusive_turns=(*result.exclusive(), *more)).bridged(0)
        for result, more in zip(results, added, strict=True)
    ]


def _distances(spans: np.ndarray, time: float) -> np.ndarray:
    return np.abs(np.clip(time, spans[:, 0], spans[:, 1]) - time)


def channel_of(speaker: str) -> str:
    return speaker.partition(SEPARATOR)[0]


def _combined(results: list[Diarization], least: int, most: int) -> Diarization:
    total = sum(len(result.speakers) for result in results)
    rivals = [total + result.runner_up - len(result.speakers) for result in results if result.runner_up]
    return Diarization(
        tuple(turn for result in results for turn in result),
        exclusive_turns=tuple(turn for result in results for turn in result.exclusive()),
        voices={
            name: result.voices[name]
            for result in results
            for name in result.speakers
            if name in result.voices
        },
        notes=tuple(dict.fromkeys(note for result in results for note in result.notes)),
        runner_up=next((count for count in rivals if least <= count <= most), None),
    )


def absorb_minor_speakers(result: Diarization, least: int, judge: CentroidJudge | None = None) -> Diarization:
    """Give the words of anyone on one channel who never says a sentence to the most alike of the others.

    A "yes" or a laugh often sounds like another person, and most channels hold only one. So does one
    phrase, if that is all that a speaker says, unless the judge finds even so little plainly different.
    """
    clusters = _Clusters(result)
    longest = {name: np.diff(union(spans, _BREATH)).max() for name, spans in result.spans().items()}
    minor = {name for name in longest if longest[name] < _SENTENCE}
    if judge and len(longest) > 1:
        nearest = (clusters.similarity() - 2 * np.eye(len(longest))).max(axis=1)
        limit = judge.similarity_at(judge.PLAINLY_TWO) * clusters.seconds / judge.USUAL_SECONDS
        minor.update(compress(result.speakers, (clusters.seconds < _PHRASE) & (nearest > limit)))
    for name in sorted(longest, key=longest.__getitem__):
        if name in minor and len(clusters.groups) > least:
            absorbed = clusters.index(name)
            talks = np.array([group[0] not in minor for group in clusters.groups])
            scores = clusters.similarity()[absorbed] + 2 * talks
            scores[absorbed] = -np.inf
            clusters.merge(absorbed, int(scores.argmax()))
    return clusters.result()


def link_across_channels(result: Diarization, least: int, judge: CentroidJudge | None) -> Diarization:
    """Join speakers on different channels who have one voice, as when a host's closing words are centred.

    Two who converse stay two, however alike they sound.
    """
    clusters = _Clusters(result)
    if judge is None or len(clusters.groups) <= least:
        return result
    channels, similarity = clusters.channels(), clusters.similarity()
    together = channels[:, None] == channels
    # A link must be closer than any two voices that the engine told apart.
    threshold = similarity[np.triu(together, 1)].max(initial=judge.similarity_at(_LINKING_ODDS))
    links = np.argwhere(np.triu((similarity > threshold) & ~together & ~clusters.in_conversation()))
    for link in sorted(links.tolist(), key=lambda link: -similarity[tuple(link)]):
        pair = [clusters.index(result.speakers[n]) for n in link]
        one, other = ({channel_of(name) for name in clusters.groups[n]} for n in pair)
        if len(clusters.groups) > least and not one & other:
            clusters.merge(*clusters.smaller_first(*pair))
    return clusters.result()


def _split_to_count(
    results: list[Diarization], least: int, with_at_least: Callable[[int, int], Diarization]
) -> list[Diarization]:
    """Add speakers one by one, each to the channel whose speakers then stay most distinct."""
    results = list(results)
    offers: dict[int, Diarization] = {}
    while 0 < sum(counts := [len(result.speakers) for result in results]) < least:
        for index, count in enumerate(counts):
            if count and index not in offers:
                offers[index] = with_at_least(index, count + 1)
        larger = [index for index, offer in offers.items() if len(offer.speakers) > counts[index]]
        if not larger:
            break
        best = max(larger, key=lambda index: _Clusters(offers[index]).costs().min())
        results[best] = offers.pop(best)
    return results


def merge_to_count(result: Diarization, most: int, judge: CentroidJudge | None) -> Diarization:
    """Merge speakers, two at a time, where that changes the least."""
    clusters = _Clusters(result)
    while len(clusters.groups) > most:
        costs = clusters.costs(judge)
        clusters.merge(*clusters.smaller_first(*divmod(int(costs.argmin()), len(costs))))
    return clusters.result()


class _Clusters:
    """Groups of a result's speakers, each named after its first."""

    def __init__(self, result: Diarization) -> None:
        self._result, totals = result, result.totals
        self.groups = [[name] for name in result.speakers]
        self.seconds = np.array([totals[name] for name in result.speakers])
        blank = 0 * next(iter(result.voices.values()), np.zeros(1))
        self._embedding_sums = np.array(
            [totals[name] * result.voices.get(name, blank) for name in result.speakers]
        )
        self._presence = {name: _presence(spans) for name, spans in result.spans().items()}

    def index(self, name: str) -> int:
        return next(index for index, group in enumerate(self.groups) if name in group)

    def smaller_first(self, *pair: int) -> list[int]:
        return sorted(pair, key=self.seconds.__getitem__)

    def channels(self) -> np.ndarray:
        return np.array([channel_of(group[0]) for group in self.groups])

    def similarity(self) -> np.ndarray:
        """All zeros, if the engine has no embeddings."""
        return l2_normalise(self._embedding_sums) @ l2_normalise(self._embedding_sums).T

    def in_conversation(self) -> np.ndarray:
        """Which pairs talk in the same part of the recording, with neither a mere trace of the other."""
        channels = self.channels()
        main = self.seconds >= ((channels[:, None] == channels) * self.seconds).max(axis=1)
        first, last = np.array([self._presence[group[0]] for group in self.groups]).T
        substantial = main[:, None] | (self.seconds[:, None] > _TRACE * self.seconds)
        return substantial & substantial.T & (first[:, None] < last) & (first < last[:, None])

    def costs(self, judge: CentroidJudge | None = None) -> np.ndarray:
        """For each two groups, the seconds that would change hands, times how unlike the two are."""
        channels, similarity = self.channels(), self.similarity()
        unlike = similarity < (judge.similarity_at(judge.PLAINLY_TWO) if judge else np.inf)
        apart = (channels[:, None] != channels) & (unlike | self.in_conversation())
        costs = np.minimum.outer(self.seconds, self.seconds) * (1 - similarity + _OTHER_CHANNEL * apart)
        np.fill_diagonal(costs, np.inf)
        return costs

    def merge(self, absorbed: int, kept: int) -> None:
        self.groups[kept] += self.groups[absorbed]
        self.seconds[kept] += self.seconds[absorbed]
        self._embedding_sums[kept] += self._embedding_sums[absorbed]
        del self.groups[absorbed]
        self.seconds, self._embedding_sums = (
            np.delete(self.seconds, absorbed),
            np.delete(self._embedding_sums, absorbed, axis=0),
        )

    def result(self) -> Diarization:
        if len(self.groups) == len(self._result.speakers):
            return self._result
        names = {name: group[0] for group in self.groups for name in group}
        voices = (
            zip(self.groups, l2_normalise(self._embedding_sums), strict=True) if self._result.voices else ()
        )
        merged = self._result.renamed(names).bridged(0)
        return replace(merged, voices={group[0]: voice for group, voice in voices}, runner_up=None)


def _presence(spans: np.ndarray) -> np.ndarray:
    """The times between which a speaker says all but their first and last tenth."""
    lengths = np.diff(spans)[:, 0]
    elapsed = np.column_stack([lengths.cumsum() - lengths, lengths.cumsum()])
    return np.interp(lengths.sum() * np.array([0.1, 0.9]), elapsed.ravel(), spans.ravel())
