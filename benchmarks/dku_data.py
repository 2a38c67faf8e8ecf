"""For `dku_recipe`: the conversations that it trains on and chooses with.

Some are mixed from voices/train. The others are real interviews, whose labels come from segmentation-3.0 and
compact, as they would for a user's own unlabelled recordings.
"""

import shutil
from pathlib import Path

import numpy as np
import scipy.fft
from real_speech import Case, cut, interviews
from scipy.signal import fftconvolve

import whowhen
from whowhen.audio import RATE
from whowhen.audio.encode import write_audio
from whowhen.corpus import Corpus, load_corpus
from whowhen.formats import write
from whowhen.synthesis import acoustics
from whowhen.training.data.conversations import mixed_conversation, recorded
from whowhen.training.run import Run, Speakers

SECONDS, LONG_SECONDS, CROWDS = 60, 360, 8
TRAINING_PEOPLE = {"person1", "person2", "person3"}
"""Only the six interviews among these people are trained on. The other seven test."""
DEVELOPMENT_SHARE = 0.2
"""The end of each of those six is kept out of training. Thresholds go by it, and by the last six minutes."""


def is_trained_on(case: Case) -> bool:
    return set(case.reference.speakers) <= TRAINING_PEOPLE


def restaurant(speech: np.ndarray, diners: Speakers, random: np.random.Generator) -> np.ndarray:
    """A domain that training has not heard: the babble of other tables, and dishes."""
    babble = sum(diners.store.excerpt(diner, 0, len(speech)) for diner in random.choice(diners.trained, 8))
    babble = fftconvolve(babble, acoustics.room_response(random, 0.8, -5))[: len(speech)]
    dishes, ring = np.zeros(len(speech) + RATE), np.arange(RATE // 4) / RATE
    for start in random.integers(len(speech), size=len(speech) // RATE):
        tones = np.sin(2 * np.pi * random.uniform(800, 6000, (3, 1)) * ring).sum(axis=0)
        dishes[start : start + len(ring)] += (
            random.random() * tones * np.exp(-ring / random.uniform(0.01, 0.05))
        )
    noise = babble / babble.std() * 10 ** (-random.uniform(8, 16) / 20) + dishes[: len(speech)]
    mix = speech + speech.std() * noise
    return 0.5 * mix / np.abs(mix).max()


def save(path: Path, samples: np.ndarray, reference: whowhen.Diarization) -> None:
    write_audio(path, samples)
    write(whowhen.Diarization(reference.turns, path.stem), path.with_suffix(".rttm"))


def mix_conversations(data: Path, folder: Path, **settings: object) -> str:
    """`dev` has the speakers whom no training hears, and `eval` those of voices/test."""
    simulated, sounds = Run(folder / "unused", settings), data / "sounds"
    real = Run(folder / "unused", settings | {"noises": sounds / "noise", "rooms": sounds / "rooms"})
    train, test = simulated.speakers(data / "voices" / "train"), simulated.speakers(data / "voices" / "test")
    parts = {
        "dev/ordinary/mixed": (train.store, train.held_out, 16, simulated),
        "dev/restaurant": (train.store, train.held_out, 8, None),
        "eval/restaurant": (test.store, test.trained, 6, None),
        "train/simulated": (train.store, train.trained, 60, simulated),
        "train/sounds": (train.store, train.trained, 30, real),
    }
    for seed, (part, (store, speakers, count, run)) in enumerate(parts.items(), 100):
        for index in range(count):
            random = np.random.default_rng([seed, index])
            talk = mixed_conversation(store, speakers, SECONDS, random)
            samples = recorded(talk, run, random) if run else restaurant(talk.samples(), train, random)
            save(folder / part / f"{index:02d}.wav", samples, talk.reference())
    # Beside long dialogues, thresholds must also meet long talks of many people.
    for index in range(CROWDS):
        random = np.random.default_rng([99, index])
        talk = mixed_conversation(train.store, train.held_out, 3 * SECONDS, random, fewest=4 + index)
        save(
            folder / "dev" / "long" / f"crowd{index}.wav", recorded(talk, simulated, random), talk.reference()
        )
    return ", ".join(f"{part}: {count}" for part, (_, _, count, _) in parts.items()) + f", crowds: {CROWDS}"


def label_interviews(data: Path, folder: Path, **settings: object) -> str:
    """Write parts of the training interviews, as they are and through simulated rooms and lines."""
    diarizer = whowhen.Diarizer(voice_model="compact", preset="accurate", threads=settings["threads"])
    random, minutes = np.random.default_rng(0), 0.0
    length = scipy.fft.next_fast_len((SECONDS + 1) * RATE, real=True)
    room = Run(folder / "unused", settings).acoustics(length, bank=40)

    def rerecorded(case: Case) -> np.ndarray:
        return room.recorded(scipy.fft.rfft(case.samples, length), random)[: len(case.samples)]

    for case in filter(is_trained_on, interviews(data)):
        case = Case(case.name, case.samples, diarizer(case.samples, sample_rate=RATE, speakers=2))
        end = len(case.samples) / RATE
        split, minutes = end * (1 - DEVELOPMENT_SHARE), minutes + end / 60
        for start in range(0, int(split - SECONDS / 2), SECONDS):
            part, name = cut(case, start, min(start + SECONDS, split)), f"{case.name}_{start:03d}"
            save(folder / "train" / "interviews" / f"{name}.wav", part.samples, part.reference)
            save(folder / "train" / "interviews" / f"{name}_room.wav", rerecorded(part), part.reference)
        # A threshold that splits one voice shows that only in a long recording.
        part = cut(case, max(end - LONG_SECONDS, 0), end)
        save(folder / "dev" / "long" / f"{case.name}_long.wav", part.samples, part.reference)
        development, part = folder / "dev" / "ordinary" / "interviews", cut(case, split, end)
        save(development / f"{case.name}.wav", part.samples, part.reference)
        for start in range(int(split), int(end - SECONDS / 2), SECONDS // 2):
            part = cut(case, start, start + SECONDS / 2)
            save(development / f"{case.name}_{start:03d}_room.wav", rerecorded(part), part.reference)
    return f"model-labelled {minutes:.0f} minutes"


def relabel_mixed(folder: Path, **settings: object) -> str:
    """Copy `train` to `speech`, with the segmenter's labels throughout, so that one rule for pauses holds."""
    diarizer = whowhen.Diarizer(voice_model="compact", threads=settings["threads"])
    shutil.copytree(folder / "train", folder / "speech", dirs_exist_ok=True)
    paths = [path for part in ("simulated", "sounds") for path in (folder / "speech" / part).glob("*.wav")]
    for path in paths:
        write(diarizer(path), path.with_suffix(".rttm"))
    return f"model-labelled {len(paths)} conversations"


def target_domains(folder: Path) -> Corpus:
    """What the speech detector is adapted to: real talk, and restaurants."""
    talk = [item for item in load_corpus(folder / "train" / "interviews") if "_room" not in item.name]
    return Corpus((*talk, *load_corpus(folder / "dev" / "restaurant")), str(folder))
