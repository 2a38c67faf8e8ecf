"""How well known voices are named, and how steady a library's labels are.

    python benchmarks/known_voices.py [trials] [episodes] [subfolders] [interviews] [pairs] [live]
        [--voice-model MODEL] [--cached]

A trial is a conversation of 2 to 5 people, each enrolled with 10 s of clips that it does not use, beside 20
who are absent. In every second trial, one of the speakers is not enrolled. A show has 100 episodes with the
same two hosts and 1 to 3 guests, linked into an empty library. A person's label is the one that most of their
speech got. `subfolders` counts how often the clips of one person, and of two, are refused.
`interviews` links the real interviews, in which people come back in other sittings, into an empty library.
`pairs` asks `same_speaker` about pairs of real clips, and tells whether its probabilities come true. `live`
streams two minutes of three interviews, with everybody enrolled from other interviews where they have any.
With `--cached`, `trials` and `pairs` reuse their last analyses, which suits a change that runs no network.
"""

import argparse
import logging
import pickle
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from measuring import labelled, prepare
from senko_runner import CACHE

import whowhen
from whowhen.audio import RATE, open_audio
from whowhen.audio.resample import resampled
from whowhen.errors import InputError
from whowhen.intervals import intersection
from whowhen.models.counting import CentroidJudge
from whowhen.synthesis.mixer import Style, converse
from whowhen.synthesis.voices import Clip, find_voices, read_clip
from whowhen.voices.enrolment import Enroller, opening
from whowhen.voices.verification import same_speaker_probability

ENROLLED = 10 * RATE
ABSENT = 20
SECONDS_EACH = 13
People = dict[str, list[Clip]]


def read_people(folder: Path, random: np.random.Generator, telephone: bool) -> People:
    """Everybody with several clips, which are shuffled."""
    voices = [voice for voice in find_voices(folder) if len(voice.clips) >= 4]
    clips = {voice.name: [read_clip(path) for path in random.permutation(voice.clips)] for voice in voices}
    heard = at_8_khz if telephone else lambda clip: clip
    return {name: [heard(clip) for clip in own if len(clip.speech)] for name, own in clips.items()}


def at_8_khz(clip: Clip) -> Clip:
    samples = resampled(resampled(clip.samples, RATE, 8000), 8000, RATE)
    return replace(clip, samples=np.resize(samples, len(clip.samples)))


def shared_seconds(reference: whowhen.Diarization, result: whowhen.Diarization) -> dict[str, Counter]:
    """For each person, the seconds of their speech under each label."""
    labels = result.spans()
    return {
        person: Counter(
            {label: np.diff(intersection(own, spans)[0]).sum() for label, spans in labels.items()}
        )
        for person, own in reference.spans().items()
    }


def kept(name: str, make: Callable[[], Iterator], reuse: bool) -> list:
    """Analyses, which are stored for a later run."""
    path = CACHE / f"known-voices-{name}.pickle"
    if not (reuse and path.exists()):
        path.write_bytes(pickle.dumps(list(make())))
    return pickle.loads(path.read_bytes())


def speech_in(path: Path, seconds: int) -> dict[str, np.ndarray]:
    """Each person's speech in the first seconds of an interview, joined."""
    samples = opening(open_audio(path), seconds)
    return {
        person: np.concatenate([samples[start:end] for start, end in (spans * RATE).astype(int)])
        for person, spans in whowhen.read(path.with_suffix(".rttm")).spans().items()
    }


def conversations(
    people: People, diarizer: whowhen.Diarizer, count: int, random: np.random.Generator
) -> Iterator[tuple]:
    """The analysis, the enrolled voiceprints and the reference of each trial."""
    enrolment, unused = {}, {}
    for name, clips in people.items():
        needed = np.searchsorted(np.cumsum([len(clip.samples) for clip in clips]), ENROLLED) + 1
        if len(clips) - needed >= 2:
            samples = np.concatenate([clip.samples for clip in clips[:needed]])[:ENROLLED]
            enrolment[name], unused[name] = open_audio(samples, RATE), clips[needed:]
    everybody = diarizer.enrol(enrolment)
    for trial in range(count):
        order = random.permutation(list(unused)).tolist()
        present = order[: random.integers(2, 6)]
        enrolled = order[trial % 2 : len(present) + ABSENT]
        style = Style(seconds=SECONDS_EACH * len(present), repeat=False)
        talk = converse({name: unused[name] for name in present}, random.integers(1 << 31), style)
        prints = [voiceprint for voiceprint in everybody.prints if voiceprint.name in enrolled]
        yield diarizer.analyse(talk.samples(), sample_rate=RATE), prints, talk.reference()


def trials(analysed: list[tuple], diarizer: whowhen.Diarizer) -> None:
    tally, count = Counter(), len(analysed)
    for analysis, prints, reference in analysed:
        known = Enroller(diarizer.engine, diarizer.options).known(prints)
        result, enrolled, present = diarizer.assign(analysis, known=known), known.names, reference.speakers
        shared = shared_seconds(reference, result)
        labels = {person: seconds.most_common(1)[0][0] for person, seconds in shared.items()}
        for person, label in labels.items():
            verdict = "right" if label == person else "wrong" if label in enrolled else "anonymous"
            tally["enrolled" if person in enrolled else "not enrolled", verdict] += 1
            tally["merged"] += verdict == "wrong" and list(labels.values()).count(label) > 1
        tally["absent"] += len(set(result.speakers) & set(enrolled) - set(present))
    print(f"{count} trials")
    for kind in ("enrolled", "not enrolled"):
        counts = {verdict: tally[kind, verdict] for verdict in ("right", "anonymous", "wrong")}
        total = sum(counts.values())
        print(f"  {total} {kind}:", ", ".join(f"{key} {n} ({n / total:.1%})" for key, n in counts.items()))
    print(f"  wrong names of people who share a speaker with somebody else: {tally['merged']}")
    print(f"  absent people who appear: {tally['absent']} of {count * ABSENT}")


def show(people: People, diarizer: whowhen.Diarizer, count: int, random: np.random.Generator) -> None:
    talkative = [name for name, clips in people.items() if sum(len(c.samples) for c in clips) > 3 * ENROLLED]
    hosts = random.choice(talkative, 2, replace=False).tolist()
    guests = [name for name in people if name not in hosts]
    labels, seconds, linking = defaultdict(Counter), defaultdict(Counter), 0.0
    for episode in range(count):
        present = hosts + random.choice(guests, random.integers(1, 4), replace=False).tolist()
        style = Style(seconds=SECONDS_EACH * len(present) + 10, repeat=False)
        talk = converse({name: people[name] for name in present}, random.integers(1 << 31), style)
        audio = open_audio(talk.samples(), RATE)
        analysis, began = diarizer.analyse(audio), time.process_time()
        result = diarizer.link_recording(analysis, audio, str(episode))[1]
        linking = time.process_time() - began
        for person, own in shared_seconds(talk.reference(), result).items():
            labels[person][own.most_common(1)[0][0]] += 1
            seconds[person] += own
    print(f"{count} episodes; the last took {linking * 1000:.0f} ms of CPU after its analysis")
    for host in hosts:
        label = labels[host].most_common(1)[0][0]
        taken = sum(own[label] for person, own in labels.items() if person != host)
        share = seconds[host][label] / seconds[host].total()
        print(f"  host: {dict(labels[host])}; {share:.1%} of their speech; {taken} guests got that label")
    linked = {guest: Counter({k: n for k, n in labels[guest].items() if "VOICE" in k}) for guest in guests}
    usual = sum(max(own.values(), default=0) for own in linked.values())
    owners = Counter(own.most_common(1)[0][0] for own in linked.values() if own)
    print(
        f"  guests: {usual} of {sum(labels[guest].total() for guest in guests)} appearances have the guest's "
        f"usual label; {sum(n - 1 for n in owners.values())} of {owners.total()} guests share theirs"
    )


def interviews(data: Path, diarizer: whowhen.Diarizer) -> None:
    labels, seconds = defaultdict(Counter), defaultdict(Counter)
    for path, reference in labelled(data / "interviews"):
        for person, shared in shared_seconds(reference, diarizer(path)).items():
            labels[person][shared.most_common(1)[0][0]] += 1
            seconds[person] += shared
    usual = {person: counts.most_common(1)[0][0] for person, counts in labels.items()}
    given, members = set().union(*labels.values()), diarizer.library.known().names
    print(f"{len(labels)} people have {len(given)} labels; the library holds {len(members)}")
    for person, label in sorted(usual.items()):
        share = seconds[person][label] / seconds[person].total()
        print(f"  {person}: {dict(labels[person])}; {share:.1%} of their speech has the commonest")


def subfolders(data: Path, diarizer: whowhen.Diarizer, random: np.random.Generator) -> None:
    enroller = Enroller(diarizer.engine, diarizer.options)

    def voiceprints(clips: list[np.ndarray]) -> list:
        found = []
        for samples in clips:
            with suppress(InputError):
                found += enroller.voiceprints({"clip": open_audio(samples, RATE)})
        return found

    def some(items: list, count: int) -> list:
        return [items[index] for index in random.permutation(len(items))[:count]]

    def report(what: str, folders: list[list], one_recording: bool = False) -> None:
        refused = sum(bool(enroller.plainly_differ(clips, one_recording)) for clips in folders)
        doubted = sum(
            bool(enroller.plainly_differ(clips, one_recording, CentroidJudge.PLAINLY_TWO))
            for clips in folders
        )
        print(f"  {what}: {refused} of {len(folders)} refused, and {doubted - refused} more get a warning")

    readers = [
        voiceprints([open_audio(path).mono()[:ENROLLED] for path in voice.clips[:6]])
        for voice in find_voices(data / "voices" / "test")
    ]
    readers = [clips for clips in readers if len(clips) > 1]
    sittings, interviews = defaultdict(list), []
    for path in sorted((data / "interviews").glob("*.rttm")):
        interviews.append([])
        for person, speech in speech_in(path.with_suffix(".mp3"), 3600).items():
            places = ((0, 3), (0.3, 8), (0.6, 20))
            clips = voiceprints([speech[int(share * len(speech)) :][: n * RATE] for share, n in places])
            sittings[person] += clips
            interviews[-1].append(clips[-1])
    recurring = [clips for clips in sittings.values() if len(clips) > 3]
    longer = [[clip for clip in clips if clip.seconds > 4] for clips in recurring]
    draws = range(500)
    report("one reader", readers)
    report("one interviewee", [some(some(recurring, 1)[0], random.integers(2, 5)) for _ in draws])
    report("two readers", [[clip for clips in some(readers, 2) for clip in clips] for _ in draws])
    report("two interviewees", [[some(clips, 1)[0] for clips in some(longer, 2)] for _ in draws])
    report("a split interview", interviews, one_recording=True)


def real_clips(data: Path, enroller: Enroller) -> Iterator[tuple]:
    """The person, the interview (None for a reader) and the analysis of clips of 3 to 60 s."""
    clips = [
        (voice.name, None, open_audio(path).mono()[:ENROLLED])
        for voice in find_voices(data / "voices" / "test")
        for path in voice.clips[:3]
    ]
    for path, _ in labelled(data / "interviews"):
        for person, speech in speech_in(path, 420).items():
            edges = np.cumsum([3, 10, 3, 20, 60]) * RATE
            clips += [(person, path.stem, part) for part in np.split(speech, edges)[:-1]]
    for person, interview, samples in clips:
        with suppress(InputError):
            yield person, interview, enroller.clip(open_audio(samples, RATE))


def pairs(clips: list[tuple], enroller: Enroller, random: np.random.Generator, most: int = 400) -> None:
    """Each kind has as many pairs of one person as of two, which is the probability's prior."""
    kinds = defaultdict(list)
    for (one, place, first), (other, other_place, second) in combinations(clips, 2):
        if (place is None) == (other_place is None):
            kind = "readers" if place is None else "one sitting" if place == other_place else "two sittings"
            kinds[kind, one == other].append((first, second))
    for kind in ("readers", "one sitting", "two sittings"):
        count = min(most, len(kinds[kind, True]), len(kinds[kind, False]))
        chosen = [
            [kinds[kind, same][n] for n in random.permutation(len(kinds[kind, same]))[:count]]
            for same in (True, False)
        ]
        same, different = np.array(
            [[same_speaker_probability(enroller, *pair) for pair in some] for some in chosen]
        )
        cllr = -(np.log2(same).mean() + np.log2(1 - different).mean()) / 2
        print(
            f"{kind}, {count} pairs of each: one person under 0.5 in {np.mean(same < 0.5):.1%}, "
            f"two people over 0.5 in {np.mean(different > 0.5):.1%}, Cllr {cllr:.2f}"
        )
        edges = [0, 0.1, 0.5, 0.9, 1]
        for low, high, ones, twos in zip(
            edges, edges[1:], np.histogram(same, edges)[0], np.histogram(different, edges)[0], strict=False
        ):
            print(f"  {low} to {high}: {ones} of {ones + twos} are one person")


def live(data: Path, diarizer: whowhen.Diarizer) -> None:
    recordings, clips = labelled(data / "interviews"), defaultdict(list)
    for path, _ in recordings[3:]:
        for person, speech in speech_in(path, 90).items():
            clips[person].append(speech[:ENROLLED])
    known = diarizer.enrol(
        {person: open_audio(np.concatenate(own[:2]), RATE) for person, own in clips.items()}
    )
    for path, reference in recordings[:3]:
        turns = tuple(whowhen.LiveStream(diarizer, known=known).follow([opening(open_audio(path), 120)]))
        for person, seconds in shared_seconds(reference, whowhen.Diarization(turns)).items():
            wrong = sum(seconds[name] for name in known.names if name != person)
            first = next((f"{turn.start:.1f} s" for turn in turns if turn.speaker == person), "never")
            print(
                f"{path.stem}, {person}{'' if person in known.names else ' (a stranger)'}: "
                f"{seconds[person] / seconds.total():.0%} named, {wrong / seconds.total():.0%} wrongly; "
                f"starts at {reference.spans()[person][0, 0]:.1f} s, first named {first}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["trials", "episodes"])
    parser.add_argument("--voice-model", default="campplus")
    parser.add_argument("--voices", default="test", help="the folder under voices/")
    parser.add_argument("--telephone", action="store_true", help="pass all clips through 8 kHz")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--cached", action="store_true")
    asked = parser.parse_args()
    logging.getLogger("whowhen").setLevel(logging.ERROR)
    data, options = prepare(), {"voice_model": asked.voice_model, "threads": asked.threads}
    diarizer = whowhen.Diarizer(**options)
    model = diarizer.models["voice"].sha256[:8]

    def people() -> People:
        return read_people(data / "voices" / asked.voices, np.random.default_rng(asked.seed), asked.telephone)

    if "trials" in asked.parts:
        random = np.random.default_rng([asked.seed, 1])
        name = f"{model}-{asked.voices}-{asked.telephone}-{asked.seed}-{asked.trials}"
        trials(
            kept(name, lambda: conversations(people(), diarizer, asked.trials, random), asked.cached),
            diarizer,
        )
    if "pairs" in asked.parts:
        enroller = Enroller(diarizer.engine, diarizer.options)
        clips = kept(f"{model}-pairs", lambda: real_clips(data, enroller), asked.cached)
        pairs(clips, enroller, np.random.default_rng([asked.seed, 4]))
    if "live" in asked.parts:
        live(data, diarizer)
    if "subfolders" in asked.parts:
        subfolders(data, diarizer, np.random.default_rng([asked.seed, 3]))
    if "interviews" in asked.parts:
        with tempfile.TemporaryDirectory() as library:
            interviews(data, whowhen.Diarizer(known=library, link=True, **options))
    if "episodes" in asked.parts:
        with tempfile.TemporaryDirectory() as library:
            diarizer = whowhen.Diarizer(known=library, link=True, **options)
            show(people(), diarizer, asked.episodes, np.random.default_rng([asked.seed, 2]))


if __name__ == "__main__":
    main()
