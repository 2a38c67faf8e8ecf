"""The corpora of the Indonesian experiment. The test sets' recipes were fixed before any training.

The test sets, and the corpora for the paper's method, are clean mixes of about 42 s with regular turns, like
the paper's. The corpora for ours have the defaults of `whowhen synth`, with the rooms, noise and music of
$WHOWHEN_DATA/sounds. Piper's English voices read our Indonesian sentences through the Indonesian phonemiser,
beside espeak-ng's; each voice gives four speakers. The real speakers are Common Voice's.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from whowhen.corpus import Corpus, load_corpus
from whowhen.synthesis.dataset import synthesise
from whowhen.synthesis.voices import Voice, find_voices

CLEAN = {
    "seconds": 42,
    "speakers": (2, 4),
    "overlap": 0.15,
    "noise": 0,
    "rooms": 0,
    "telephone": 0,
}
VOICES = {
    "train": "piper:john piper:ljspeech piper:cori "
    "espeak:m1 espeak:m2 espeak:m4 espeak:f1 espeak:f3 espeak:linda",
    "development": "piper:bryce espeak:m5 espeak:f5",
    "test": "piper:kristin piper:norman espeak:m3 espeak:f2",
}
TEST_CONVERSATIONS = 40


def lifelike(data: Path) -> dict[str, Any]:
    sounds = data / "sounds"
    return {"noise_files": [sounds / "noise", sounds / "music"], "room_files": sounds / "rooms"}


def synthetic(folder: Path, hours: float, style: dict[str, Any]) -> Path:
    """Its `database.yml`. 80% is for training. A smaller corpus is the beginning of a larger one."""
    train, development, test = (names.split() for names in VOICES.values())
    return synthesise(
        folder / f"{'clean' if style is CLEAN else 'synthetic'}-{hours:g}h",
        train,
        development_voices=development,
        test_voices=test,
        language="id",
        hours=hours,
        **style,
    ).database


def synthetic_test(folder: Path) -> Corpus:
    """28 minutes, of voices and sentences that are in no other set."""
    corpus = load_corpus(f"{synthetic(folder, 5, CLEAN)}:test")
    return replace(corpus, recordings=corpus.recordings[:TEST_CONVERSATIONS])


def real(folder: Path, data: Path) -> Path:
    """Two hours from 30 speakers and their variants, in three sets of their own."""
    speakers = _indonesian(data / "voices" / "train")
    return synthesise(folder / "real", speakers, hours=2, variants=4, **lifelike(data)).database


def real_test(folder: Path, data: Path) -> Corpus:
    """14 minutes among 15 other speakers, as they are."""
    speakers = _indonesian(data / "voices" / "test")
    made = synthesise(
        folder / "real-test", speakers, hours=14 / 60, split=(0, 0, 100), language="id", **CLEAN
    )
    return load_corpus(made.database)


def _indonesian(folder: Path) -> list[Voice]:
    return [voice for voice in find_voices(folder) if voice.name.startswith("cv_id_")]
