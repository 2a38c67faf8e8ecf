"""Dealing voices and sentences out to the training, development and test sets, none to two."""

import logging
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from whowhen.errors import InputError, UsageError
from whowhen.synthesis.settings import SUBSETS, SynthSettings
from whowhen.synthesis.sources import Source, is_synthetic, talkers_from
from whowhen.synthesis.talkers import Talker
from whowhen.synthesis.text import Text, divided, read_sentences

Families = dict[str, list[Talker]]
_SYNTHETIC_VARIANTS = 4
# Development and test get at least this share of the sentences, or they would hear few.
_LEAST_TEXT = 0.2
_REPLIES_A_VOICE = 8
_log = logging.getLogger(__name__)


def cast(
    shared: Sequence[Source], own: Mapping[str, Sequence[Source]], text: Path | None, settings: SynthSettings
) -> dict[str, Families]:
    """The talkers of each subset that has a share. One with voices of its `own` gets no `shared` ones."""
    shares = {name: share for name, share in zip(SUBSETS, settings.split, strict=True) if share}
    # The text comes first, so that a fault in it is told before any voice is downloaded.
    reads = any(map(is_synthetic, chain(shared, *own.values())))
    sentences = read_sentences(text, settings.language) if reads else []
    if text and not reads:
        raise UsageError(f"{text}: only synthetic voices read a text, and none is named")
    reserved = {name: _families(sources, settings) for name, sources in own.items() if sources}
    taken = [family for families in reserved.values() for family in families]
    if twice := sorted({family for family in taken if taken.count(family) > 1}):
        raise UsageError(f"{twice[0]} is named for both the development and the test set")
    pool = {name: talkers for name, talkers in _families(shared, settings).items() if name not in taken}
    subsets = reserved | _dealt(
        pool, {name: shares[name] for name in shares if name not in reserved}, settings
    )
    subsets = {name: subsets[name] for name in shares}
    for name, families in subsets.items():
        _check_size(name, families, settings)
    if not reads:
        return subsets
    text_shares = [max(share / sum(shares.values()), _LEAST_TEXT) for share in shares.values()]
    texts = divided(sentences, text_shares, np.random.default_rng(settings.seed))
    return {
        name: {family: [_with_text(one, lines, settings) for one in own] for family, own in families.items()}
        for (name, families), lines in zip(subsets.items(), texts, strict=True)
    }


def _families(sources: Sequence[Source], settings: SynthSettings) -> Families:
    families: Families = {}
    named: dict[str, Talker] = {}
    for source in sources:
        for talker in talkers_from(source, settings.language):
            # Speakers of one name in two folders may be two people, or one: they stay apart, in one set.
            name, count = talker.name, 1
            while name in named and named[name].stretches != talker.stretches:
                name = f"{talker.name}_{(count := count + 1)}"
            named[name] = replace(talker, name=name)
    for talker in named.values():
        count = settings.variants or (_SYNTHETIC_VARIANTS if talker.voice else 1)
        variants = (replace(talker, name=f"{talker.name}~{n}", variant=n) for n in range(1, count))
        families.setdefault(talker.family, []).extend([talker, *variants])
    return families


def _dealt(pool: Families, shares: Mapping[str, float], settings: SynthSettings) -> dict[str, Families]:
    """The largest subset keeps what the others leave. Each gets every kind of voice, if there are enough."""
    kinds: dict[str, list[str]] = {}
    for family in np.random.default_rng(settings.seed).permutation(sorted(pool)).tolist():
        kinds.setdefault(family.partition(":")[0] if pool[family][0].voice else "", []).append(family)
    place = {family: index / len(own) for own in kinds.values() for index, family in enumerate(own)}
    left, dealt = sorted(place, key=place.__getitem__), {}
    fewest, most = settings.speakers
    *smaller, largest = sorted(shares, key=shares.__getitem__) or [""]
    for name in smaller:
        wanted = max(round(len(pool) * shares[name] / sum(shares.values())), min(most, len(pool) // 4))
        hand: Families = {}
        while left and (len(hand) < wanted or sum(map(len, hand.values())) < fewest):
            family = left.pop(0)
            hand[family] = pool[family]
        dealt[name] = hand
    return dealt | {largest: {family: pool[family] for family in left}}


def _check_size(subset: str, families: Families, settings: SynthSettings) -> None:
    count, (fewest, most) = sum(map(len, families.values())), settings.speakers
    if count < fewest:
        raise InputError(
            f"the {subset} set needs {fewest} voices of its own and gets {count}; "
            "add voices, widen them with --variants, or make one set with --split 100,0,0"
        )
    if count < most:
        _log.warning("the %s set has only %d voices, so no more than that take part at once", subset, count)


def _with_text(talker: Talker, text: Text, settings: SynthSettings) -> Talker:
    """Variants get the same sentences, so that each is synthesised once."""

    def some(lines: tuple[str, ...], count: int) -> tuple[str, ...]:
        random = np.random.default_rng([settings.seed, zlib.crc32(ascii(talker.family).encode())])
        return tuple(lines[index] for index in random.permutation(len(lines))[:count])

    own = Text(some(text.sentences, settings.sentences), some(text.replies, _REPLIES_A_VOICE))
    return replace(talker, text=own) if talker.voice else talker
