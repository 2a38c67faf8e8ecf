"""Meeting a speaker count for the whole recording, when its channels were diarized one by one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from whowhen.turns import Diarization

SEPARATOR = ":"
"""Ends the channel's number, with which each label begins."""
# Sitting at different microphones is better evidence of two people than sounding different is.
_OTHER_CHANNEL = 4.0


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
    if len(result.speakers) <= most:
        return result
    merging = _Merging(result)
    while len(merging.groups) > most:
        costs = merging.costs()
        merging.merge(*np.unravel_index(costs.argmin(), costs.shape))
    names = {name: group[0] for group in merging.groups for name in group}
    voices = zip(merging.groups, merging.voices(), strict=True) if result.voices else ()
    return replace(result.renamed(names).bridged(0), voices={group[0]: voice for group, voice in voices})


class _Merging:
    """Groups of speakers, each named after its first."""

    def __init__(self, result: Diarization) -> None:
        self.groups = [[name] for name in result.speakers]
        self._seconds = np.array(list(result.totals.values()))
        blank = 0 * next(iter(result.voices.values()), np.zeros(1))
        self._sums = np.array([result.voices.get(name, blank) for name in result.speakers])
        self._sums *= self._seconds[:, None]

    def voices(self) -> np.ndarray:
        return self._sums / np.maximum(np.linalg.norm(self._sums, axis=1, keepdims=True), 1e-9)

    def costs(self) -> np.ndarray:
        """For each two groups, the seconds that would change hands, times how unlike the two are."""
        homes = np.array([group[0].partition(SEPARATOR)[0] for group in self.groups])
        unlike = 1 - self.voices() @ self.voices().T + _OTHER_CHANNEL * (homes[:, None] != homes)
        costs = np.minimum.outer(self._seconds, self._seconds) * unlike
        np.fill_diagonal(costs, np.inf)
        return costs

    def merge(self, *pair: np.intp) -> None:
        gone, kept = sorted(pair, key=self._seconds.__getitem__)
        self.groups[kept] += self.groups[gone]
        self._seconds[kept] += self._seconds[gone]
        self._sums[kept] += self._sums[gone]
        del self.groups[gone]
        self._seconds, self._sums = np.delete(self._seconds, gone), np.delete(self._sums, gone, axis=0)
