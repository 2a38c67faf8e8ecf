"""The recordings on which speaker counting is fitted and judged, most of them made from the interviews.

Every set is seeded, so a name always stands for the same audio.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from conversations import SPEAKER_COUNTS, conversations
from measuring import labelled
from scipy.signal import oaconvolve

from whowhen import Diarization, Turn
from whowhen.audio import RATE, media_files, open_audio
from whowhen.formats import read_all
from whowhen.intervals import union
from whowhen.synthesis import acoustics
from whowhen.synthesis.mixer import Style, converse, faded
from whowhen.synthesis.voices import find_voices, read_clip

CONDITIONS = ("clean", "telephone", "room", "music")
EXCERPTS, MEETINGS, LINE_CHANGES, INTERRUPTIONS = 320, 30, 60, 78
REAL_EXCERPTS, SHORT_READ, SHORT_PANELS, READ_LINE_CHANGES = 120, 200, 400, 300
LATER_STARTS = (1.1, 2.9, 4.6, 6.2)
# Somebody who says less than this would make the right count a matter of opinion.
MIN_SPEAKER_SECONDS = 4
# Words that were aligned with less confidence may have the wrong times.
MIN_ALIGNMENT = 0.5


class Case(NamedTuple):
    name: str
    samples: np.ndarray
    reference: Diarization
    """Its speakers are named alike wherever they are the same people."""
    words: Diarization | None = None
    """A turn for each word. Where there are words, the reference leaves out fillers and short replies."""


@cache
def interviews(data: Path) -> list[Case]:
    cases = []
    for path, reference in labelled(data / "interviews"):
        rows = [line.split("\t") for line in path.with_suffix(".words.tsv").read_text().splitlines()]
        words = [Turn(float(a), float(b), who) for a, b, who, sure, _ in rows if float(sure) >= MIN_ALIGNMENT]
        cases.append(Case(path.stem, open_audio(path).mono(), reference, Diarization(words)))
    return cases


def joined(data: Path) -> Iterator[Case]:
    """All the interviews end to end: two hours, in which seven people come back in other sittings."""
    yield end_to_end("all", interviews(data))


def sittings(data: Path) -> Iterator[Case]:
    """Parts of two to five interviews end to end."""
    for seed in range(16):
        random = np.random.default_rng([1, seed])
        chosen = random.permutation(len(interviews(data)))[: 2 + seed % 4]
        parts = [dialogue(interviews(data)[index], random.uniform(60, 240), random) for index in chosen]
        yield end_to_end(f"{seed:02d}", parts)


def excerpts(data: Path) -> Iterator[Case]:
    """From 15 s to 3 min. A quarter have one person, whose partner's turns are cut out."""
    for seed in range(EXCERPTS):
        random = np.random.default_rng([2, seed])
        source, condition = interviews(data)[seed % 13], CONDITIONS[seed % 4]
        seconds = np.exp(random.uniform(np.log(15), np.log(180)))
        case = (_monologue if seed // 4 % 4 == 0 else dialogue)(source, seconds, random)
        samples = in_condition(case.samples, condition, data, random)
        yield case._replace(name=f"{seed:03d}_{condition}", samples=samples)


def line_changes(data: Path) -> Iterator[Case]:
    """Dialogues in which one person moves to a telephone, or into a room, part of the way through."""
    for seed in range(LINE_CHANGES):
        random = np.random.default_rng([3, seed])
        case = dialogue(interviews(data)[seed % 13], random.uniform(40, 150), random)
        condition = ("telephone", "telephone", "room")[seed % 3]
        changed, samples = in_condition(case.samples, condition, data, random), case.samples.copy()
        mover, since = random.choice(case.reference.speakers), random.uniform(0.3, 0.7) * len(samples)
        for speaker, start, end in _floors(case):
            if speaker == mover and start > since:
                samples[start:end] = changed[start:end]
        yield case._replace(name=f"{seed:02d}_{condition}", samples=samples)


def meetings(data: Path) -> Iterator[Case]:
    """The interviews' people, 3 to 7 at a time, in the turn patterns of AMI's meetings."""
    patterns = list(read_all(data / "scoring" / "ami" / "ref_test.rttm").values())
    for seed in range(MEETINGS):
        random = np.random.default_rng([4, seed])
        count = 3 + seed % 5
        voices: dict[str, np.ndarray] = {}
        for index in random.permutation(len(interviews(data))):
            case = interviews(data)[index]
            for person, spans in case.reference.spans().items():
                if person not in voices and len(voices) < count:
                    speech = np.concatenate([faded(case.samples[a:b]) for a, b in (spans * RATE).astype(int)])
                    voices[person] = speech * 0.05 / speech.std() * 10 ** (random.uniform(-4, 4) / 20)
        while True:
            turns = _turn_pattern(patterns, list(voices), random.uniform(120, 360), random)
            totals = Diarization(turns).totals
            if len(totals) == count and min(totals.values()) >= 2 * MIN_SPEAKER_SECONDS:
                break
        samples = random.normal(0, 1e-4, int(max(turn.end for turn in turns) * RATE) + RATE)
        used = dict.fromkeys(voices, 0)
        for start, end, person, _ in turns:
            first, length = int(start * RATE), int((end - start) * RATE)
            speech = voices[person].take(used[person] + np.arange(length), mode="wrap")
            samples[first : first + length] += faded(speech)
            used[person] += length
        condition = ("clean", "room")[seed % 2]
        samples = in_condition(samples.astype(np.float32), condition, data, random)
        yield Case(f"{seed:02d}_{condition}_{count}", samples, Diarization(turns))


def interruptions(data: Path) -> Iterator[Case]:
    """Dialogues of up to seven minutes, broken by noises, music and up to two guests who say little."""
    for seed in range(INTERRUPTIONS):
        random = np.random.default_rng([8, seed])
        seconds = np.exp(random.uniform(np.log(40), np.log(400)))
        host = dialogue(interviews(data)[seed % 13], seconds, random)
        level, people, breaks = host.samples.std(), set(host.reference.speakers), []
        for index in random.permutation(13)[: seed % 3]:
            guest = _monologue(interviews(data)[index], np.exp(random.uniform(np.log(6), np.log(40))), random)
            if people.isdisjoint(guest.reference.speakers):
                people.update(guest.reference.speakers)
                breaks.append(guest)
        for kind in random.choice(["noise", "noise", "music"], 5):
            sounds = _sounds(data / "sounds" / kind)
            sound = sounds[random.integers(len(sounds))]
            sound = sound[random.integers(max(len(sound) - 5 * RATE, 1)) :][: 5 * RATE]
            breaks.append(
                Case(kind, faded(sound * level / (sound.std() + 1e-4)), Diarization(), Diarization())
            )
        edges = [0, *np.sort(random.uniform(0, seconds, len(breaks))), seconds]
        parts = [cut(host, edges[0], edges[1])]
        for index, start, end in zip(random.permutation(len(breaks)), edges[1:], edges[2:], strict=False):
            parts += [breaks[index], cut(host, start, end)]
        yield end_to_end(f"{seed:02d}", parts)


def real_excerpts(data: Path) -> Iterator[Case]:
    """Parts of the meetings, calls and videos of `real`, in each condition."""
    cases = [case for case in folder_of("real")(data) if sum(case.reference.totals.values()) > 15]
    lengths = np.array([len(case.samples) / RATE for case in cases])
    for seed in range(REAL_EXCERPTS):
        random = np.random.default_rng([5, seed])
        index = random.choice(len(cases), p=lengths**0.5 / (lengths**0.5).sum())
        seconds = min(np.exp(random.uniform(np.log(20), np.log(120))), lengths[index])
        start = random.uniform(0, lengths[index] - seconds)
        case, condition = cut(cases[index], start, start + seconds), CONDITIONS[seed % 4]
        if case.reference.turns:
            samples = in_condition(case.samples, condition, data, random)
            yield case._replace(name=f"{seed:03d}_{case.name}_{condition}", samples=samples)


def real_started_later(data: Path) -> Iterator[Case]:
    """Each of `real` without its first seconds, so that the windows and the segments fall elsewhere."""
    for case in folder_of("real")(data):
        for start in LATER_STARTS:
            part = cut(case, start, len(case.samples) / RATE)
            if part.reference.turns:
                yield part._replace(name=f"{case.name}_{start}")


def short_read_speech(data: Path) -> Iterator[Case]:
    """Under a minute of one to three readers, who share a line or a room, and often a language."""
    voices, read = find_voices(data / "voices" / "test"), cache(read_clip)
    for seed in range(SHORT_READ):
        random = np.random.default_rng([6, seed])
        # The voices are sorted by corpus and language, so neighbours sound alike.
        near = np.roll(np.arange(len(voices)), random.integers(len(voices)))[:10]
        chosen = [voices[index] for index in random.permutation(near)[: (1, 2, 2, 2, 3)[seed % 5]]]
        style = Style(seconds=random.uniform(15, 50), repeat=False)
        talk = converse({voice.name: list(map(read, voice.clips)) for voice in chosen}, seed, style)
        condition = ("telephone", "telephone", "room", "clean")[seed % 4]
        if min(talk.reference().totals.values()) >= MIN_SPEAKER_SECONDS:
            samples = in_condition(talk.samples(), condition, data, random)
            yield Case(f"{seed:03d}_{condition}", samples, talk.reference())


def read_line_changes(data: Path) -> Iterator[Case]:
    """Two readers, of whom one moves to a telephone part of the way through."""
    voices, read = find_voices(data / "voices" / "test"), cache(read_clip)
    for seed in range(READ_LINE_CHANGES):
        random = np.random.default_rng([9, seed])
        chosen = [voices[index] for index in random.permutation(len(voices))[:2]]
        style = Style(seconds=random.uniform(22, 60), repeat=False)
        talk = converse({voice.name: list(map(read, voice.clips)) for voice in chosen}, seed, style)
        if min(talk.reference().totals.values()) >= 2 * MIN_SPEAKER_SECONDS:
            mover = talk.samples(chosen[0].name)
            change = in_condition(mover, "telephone", data, random) - mover
            change[: int(random.uniform(0.3, 0.7) * len(change))] = 0
            yield Case(f"{seed:03d}", talk.samples() + change, talk.reference())


def short_panels(data: Path) -> Iterator[Case]:
    """Three to five readers, who say a sentence or two each."""
    voices, read = find_voices(data / "voices" / "test"), cache(read_clip)
    for seed in range(SHORT_PANELS):
        random = np.random.default_rng([7, seed])
        chosen = [voices[index] for index in random.permutation(len(voices))[: 3 + seed % 3]]
        style = Style(seconds=len(chosen) * random.uniform(8, 14), repeat=False)
        talk = converse({voice.name: list(map(read, voice.clips)) for voice in chosen}, seed, style)
        if min(talk.reference().totals.values()) >= MIN_SPEAKER_SECONDS:
            samples = in_condition(talk.samples(), CONDITIONS[seed % 4], data, random)
            yield Case(f"{seed:03d}_{CONDITIONS[seed % 4]}", samples, talk.reference())


def folder_of(name: str) -> Callable[[Path], Iterator[Case]]:
    def cases(data: Path) -> Iterator[Case]:
        for path, reference in labelled(data / name):
            yield Case(path.stem, open_audio(path).mono(), reference)

    return cases


def read_speech(first_seed: int, count: int, speakers: Sequence[int]) -> Callable[[Path], Iterator[Case]]:
    def cases(data: Path) -> Iterator[Case]:
        voices = find_voices(data / "voices" / "test")
        for samples, reference in islice(conversations(voices, first_seed, speakers), count):
            yield Case(reference.name, samples, reference)

    return cases


SETS = {
    "interviews": interviews,
    "joined": joined,
    "sittings": sittings,
    "excerpts": excerpts,
    "line changes": line_changes,
    "meetings": meetings,
    "interruptions": interruptions,
    "real": folder_of("real"),
    "real, later": real_started_later,
    "real excerpts": real_excerpts,
    "short read": short_read_speech,
    "short panels": short_panels,
    "read changes": read_line_changes,
    "mixed": folder_of("mixed"),
    "fresh": read_speech(500_000, 100, SPEAKER_COUNTS),
    "read": read_speech(900_000, 110, (1, 2, 2, 3, 3, 4, 5, 6, 8, 10, 13)),
}


def _shifted(result: Diarization, by: float) -> list[Turn]:
    return [Turn(turn.start + by, turn.end + by, turn.speaker) for turn in result]


def end_to_end(name: str, cases: list[Case]) -> Case:
    turns, words, offset = [], [], 0.0
    for case in cases:
        turns += _shifted(case.reference, offset)
        words += _shifted(case.words, offset)
        offset += len(case.samples) / RATE
    return Case(
        name, np.concatenate([case.samples for case in cases]), Diarization(turns), Diarization(words)
    )


def cut(case: Case, start: float, end: float) -> Case:
    def inside(result: Diarization) -> Diarization:
        turns = [Turn(max(a, start), min(b, end), who) for a, b, who, _ in result if a < end and b > start]
        return Diarization(_shifted(Diarization(turns), -start))

    samples = case.samples[int(start * RATE) : int(end * RATE)]
    return Case(case.name, samples, inside(case.reference), case.words and inside(case.words))


def dialogue(case: Case, seconds: float, random: np.random.Generator) -> Case:
    while True:
        start = random.uniform(0, len(case.samples) / RATE - seconds)
        part = cut(case, start, start + seconds)
        totals = part.reference.totals
        if len(totals) == 2 and min(totals.values()) >= MIN_SPEAKER_SECONDS:
            return part


def _monologue(case: Case, seconds: float, random: np.random.Generator) -> Case:
    person = str(random.choice(case.reference.speakers))
    others = union([turn[:2] for turn in case.reference if turn.speaker != person])
    spans = union(case.reference.spans()[person], gap=0.6) + np.array([-0.15, 0.25])
    spans = [(a, b) for a, b in spans if a > 0 and not ((others[:, 0] < b) & (others[:, 1] > a)).any()]
    spans = np.roll(spans, -random.integers(len(spans)), axis=0)
    kept = spans[: np.searchsorted(np.diff(spans).cumsum(), seconds) + 1]
    parts = [cut(case, start, end) for start, end in kept]
    return end_to_end(case.name, [part._replace(samples=faded(part.samples)) for part in parts])


def _floors(case: Case) -> Iterator[tuple[str, int, int]]:
    """Yield who holds the floor, in samples. It passes in the middle of the pause between two people."""
    turns, start = case.reference.turns, 0
    for turn, following in zip(turns, [*turns[1:], None], strict=True):
        if following is None or following.speaker != turn.speaker:
            end = int((turn.end + following.start) / 2 * RATE) if following else len(case.samples)
            yield turn.speaker, start, end
            start = end


def _turn_pattern(
    patterns: list[Diarization], people: list[str], seconds: float, random: np.random.Generator
) -> list[Turn]:
    """A stretch of a meeting. Where it has too few roles, people take a role in turns of half a minute."""
    pattern = patterns[random.integers(len(patterns))]
    start = random.uniform(0, pattern.turns[-1].end - seconds)
    roles = list(random.permutation(pattern.speakers))
    turns = []
    for a, b, role, _ in pattern:
        players = people[roles.index(role) :: len(roles)]
        if start <= a < start + seconds and b - a > 0.2 and players:
            turns.append(Turn(a - start, min(b - start, seconds + 1), players[int(a / 30) % len(players)]))
    return turns


@cache
def _sounds(folder: Path) -> list[np.ndarray]:
    return [open_audio(path).mono() for path in media_files(folder)]


def in_condition(samples: np.ndarray, condition: str, data: Path, random: np.random.Generator) -> np.ndarray:
    def one_of(kind: str) -> np.ndarray:
        sounds = _sounds(data / "sounds" / kind)
        return sounds[random.integers(len(sounds))]

    level = samples.std()
    if condition == "telephone":
        line = np.fft.fftshift(np.fft.irfft(acoustics.band(np.fft.rfftfreq(512, 1 / RATE))))
        samples = oaconvolve(samples, line, "same").astype(np.float32)
        samples = acoustics.through_codec(0.7 * samples / np.abs(samples).max(), "mulaw", random)
    elif condition == "room":
        tail = acoustics.from_direct_sound(one_of("rooms"))[:RATE]
        wet = oaconvolve(samples, tail)[: len(samples)]
        samples = samples + wet * level / wet.std() * 10 ** (-random.uniform(0, 10) / 20)
        samples += acoustics.noise(random, 1 << 18).take(np.arange(len(samples)), mode="wrap") * level / 20
    elif condition == "music":
        music = one_of("music")
        music = music.take(random.integers(len(music)) + np.arange(len(samples)), mode="wrap")
        samples = samples + music * level / music.std() * 10 ** (-random.uniform(10, 20) / 20)
    return (samples * level / samples.std()).astype(np.float32)
