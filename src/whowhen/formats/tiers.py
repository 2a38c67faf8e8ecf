"""From the tiers of Praat and ELAN to speakers."""

import re
from pathlib import Path
from typing import NamedTuple

from whowhen.formats.text import UNNAMED, as_seen, check_names, near_misses
from whowhen.turns import Diarization, Turn

_SPEAKER_TIER = re.compile(r"speakers?|speaker[ _-]?(ids?|turns|labels?)|diari[sz]ation", re.IGNORECASE)
# Forced aligners write "Ana - words" and "Ana - phones".
_ALIGNER_TIER = re.compile(r"(?:(.+) - )?(words|phones)")


class Tier(NamedTuple):
    name: str
    intervals: list[tuple[float, float, str]]


def from_tiers(tiers: list[Tier], path: Path, duration: float | None = None) -> Diarization:
    """Each tier is a speaker, unless a tier holds speakers' names; other tiers then annotate those turns."""
    tiers = [tier for tier in tiers if tier.intervals]
    check_names((tier.name for tier in tiers), path)
    of_names = [_holds_names(tier, alone=len(tiers) == 1) for tier in tiers]
    turns: list[Turn] = []
    for tier, holds_names in zip(tiers, of_names, strict=True):
        aligned = _ALIGNER_TIER.fullmatch(tier.name)
        if holds_names or _texts(tier) == {tier.name}:
            turns += [Turn(start, end, as_seen(text)) for start, end, text in tier.intervals]
        elif not any(of_names) and not (aligned and aligned[2] == "phones"):
            speaker = (aligned and aligned[1]) or tier.name or UNNAMED
            turns += [Turn(start, end, speaker) for start, end, _ in tier.intervals]
    notes = list(near_misses(turns))
    if len(tiers) == 1 and not of_names[0] and len(_texts(tiers[0])) > 1:
        notes.append(f"tier {tiers[0].name!r} counts as one speaker; if it holds names, call it 'speaker'")
    return Diarization(tuple(turns), path.stem, duration, notes=tuple(notes))


def _texts(tier: Tier) -> set[str]:
    return {text for _, _, text in tier.intervals}


def _holds_names(tier: Tier, alone: bool) -> bool:
    texts = _texts(tier)
    if texts == {tier.name} or _ALIGNER_TIER.fullmatch(tier.name):
        return False
    recurring = 2 <= len(texts) <= len(tier.intervals) / 2
    return bool(_SPEAKER_TIER.fullmatch(tier.name)) or (alone and recurring)
