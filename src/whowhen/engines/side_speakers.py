"""Who the speakers of a whole recording are, when its channels were diarized one by one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from whowhen.algorithms.clustering import unit
from whowhen.intervals import union
from whowhen.turns import Diarization

SEPARATOR = ":"
"""Ends the channel's number, with which each label begins."""
# Sitting at different microphones is better evidence of two people than sounding different is.
_OTHER_CHANNEL = 4.0
# Similarities at which two channels' speakers are one person, and at which a count hint may say so.
_SAME_VOICE, _LIKE_VOICE = 0.7, 0.55
_TRACE = 0.2
# Seconds of talk without a longer pause.
_SENTENCE, _BREATH = 1.5, 0.3


def home_of(speaker: str) -> str:
    return speaker.partition(SEPARATOR)[0]


def combined(results: list[Diarization]) -> Diarization:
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
    )


def without_phantoms(result: Diarization, least: int) -> Diarization:
    """Give the words of anyone on one channel who never says a sentence to the most alike of the others.

    A "yes" or a laugh often sounds like another person, and most channels hold only one.
    """
    merging = _Merging(result)
    longest = {name: np.diff(union(spans, _BREATH)).max() for name, spans in result.spans().items()}
    for name in sorted(longest, key=longest.__getitem__):
        if longest[name] < _SENTENCE and len(merging.groups) > least:
            gone = merging.index(name)
            talks = np.array([longest[group[0]] >= _SENTENCE for group in merging.groups])
            merit = merging.similarity()[gone] + 2 * talks
            merit[gone] = -np.inf
            merging.merge(gone, int(merit.argmax()))
    return merging.result()


def linked(result: Diarization, least: int) -> Diarization:
    """Join speakers on different channels who have one voice, as when a host's closing words are centred.

    Two who converse stay two, however alike they sound.
    """
    merging = _Merging(result)
    if len(merging.groups) <= least:
        return result
    homes, similarity = merging.homes(), merging.similarity()
    together = homes[:, None] == homes
    # No link is believed unless it is closer than any two voices that the engine told apart.
    bar = similarity[np.triu(together, 1)].max(initial=_SAME_VOICE)
    links = np.argwhere(np.triu((similarity > bar) & ~together & ~merging.in_conversation()))
    for link in sorted(links.tolist(), key=lambda link: -similarity[tuple(link)]):
        pair = [merging.index(result.speakers[n]) for n in link]
        one, other = ({home_of(name) for name in merging.groups[n]} for n in pair)
        if len(merging.groups) > least and not one & other:
            merging.merge(*merging.smaller_first(*pair))
    return merging.result()


def split_up_to(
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
        best = max(larger, key=lambda index: _Merging(offers[index]).costs().min())
        results[best] = offers.pop(best)
    return results


def merged_down_to(result: Diarization, most: int) -> Diarization:
    """Merge speakers, two at a time, where that changes the least."""
    merging = _Merging(result)
    while len(merging.groups) > most:
        costs = merging.costs()
        merging.merge(*merging.smaller_first(*divmod(int(costs.argmin()), len(costs))))
    return merging.result()


class _Merging:
    """Groups of a result's speakers, each named after its first."""

    def __init__(self, result: Diarization) -> None:
        self._result, totals = result, result.totals
        self.groups = [[name] for name in result.speakers]
        self.seconds = np.array([totals[name] for name in result.speakers])
        blank = 0 * next(iter(result.voices.values()), np.zeros(1))
        self._sums = np.array([totals[name] * result.voices.get(name, blank) for name in result.speakers])
        self._presence = {name: _presence(spans) for name, spans in result.spans().items()}

    def index(self, name: str) -> int:
        return next(index for index, group in enumerate(self.groups) if name in group)

    def smaller_first(self, *pair: int) -> list[int]:
        return sorted(pair, key=self.seconds.__getitem__)

    def homes(self) -> np.ndarray:
        return np.array([home_of(group[0]) for group in self.groups])

    def similarity(self) -> np.ndarray:
        """All zeros, if the engine has no voice vectors."""
        return unit(self._sums) @ unit(self._sums).T

    def in_conversation(self) -> np.ndarray:
        """Which pairs talk in the same part of the recording, with neither a mere trace of the other."""
        homes = self.homes()
        main = self.seconds >= ((homes[:, None] == homes) * self.seconds).max(axis=1)
        first, last = np.array([self._presence[group[0]] for group in self.groups]).T
        weighty = main[:, None] | (self.seconds[:, None] > _TRACE * self.seconds)
        return weighty & weighty.T & (first[:, None] < last) & (first < last[:, None])

    def costs(self) -> np.ndarray:
        """For each two groups, the seconds that would change hands, times how unlike the two are."""
        homes, similarity = self.homes(), self.similarity()
        apart = (homes[:, None] != homes) & ((similarity < _LIKE_VOICE) | self.in_conversation())
        costs = np.minimum.outer(self.seconds, self.seconds) * (1 - similarity + _OTHER_CHANNEL * apart)
        np.fill_diagonal(costs, np.inf)
        return costs

    def merge(self, gone: int, kept: int) -> None:
        self.groups[kept] += self.groups[gone]
        self.seconds[kept] += self.seconds[gone]
        self._sums[kept] += self._sums[gone]
        del self.groups[gone]
        self.seconds, self._sums = np.delete(self.seconds, gone), np.delete(self._sums, gone, axis=0)

    def result(self) -> Diarization:
        if len(self.groups) == len(self._result.speakers):
            return self._result
        names = {name: group[0] for group in self.groups for name in group}
        voices = zip(self.groups, unit(self._sums), strict=True) if self._result.voices else ()
        merged = self._result.renamed(names).bridged(0)
        return replace(merged, voices={group[0]: voice for group, voice in voices})


def _presence(spans: np.ndarray) -> np.ndarray:
    """The times between which a speaker says all but their first and last tenth."""
    lengths = np.diff(spans)[:, 0]
    said = np.column_stack([lengths.cumsum() - lengths, lengths.cumsum()])
    return np.interp(lengths.sum() * np.array([0.1, 0.9]), said.ravel(), spans.ravel())
