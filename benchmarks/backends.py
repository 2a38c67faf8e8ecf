"""Local, remote, GPU and a mock of Gemini, by `whowhen compare`, on five synthesised podcast episodes.

The first run also has Piper read the scripts in `episodes/`, and whisper-tiny listen to them. Arguments
go to `whowhen compare`, such as `--html report.html`.
"""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from measuring import WHOWHEN, labelled, pooled, prepare
from senko_runner import CACHE
from server_process import server_process

import whowhen
from whowhen.audio import open_audio
from whowhen.evaluation.metrics import Protocol, score
from whowhen.synthesis.script import perform
from whowhen.transcripts import Recogniser, align, read_transcript, render

HERE, FOLDER = Path(__file__).parent, CACHE / "episodes"
PROFILES = HERE.parent / "profiles"
BRIDGE = 1.0
CASTS = {
    "bread": {"Host": "john", "Guest": "kristin", "Ad": "bryce"},
    "stars": {"Host": "ljspeech", "Guest": "norman", "Ad": "kristin"},
    "bicycles": {"Host": "kristin", "Cohost": "bryce", "Guest": "norman", "Ad": "ljspeech"},
    "gardens": {"Host": "bryce", "Guest": "ljspeech", "Ad": "john"},
    "maps": {"Host": "norman", "Guest": "john", "Ad": "cori"},
}


def synthesise() -> None:
    from whisper_files import obtain_whisper

    recogniser = Recogniser(obtain_whisper(), "en")
    for seed, (name, cast) in enumerate(CASTS.items()):
        audio, words = FOLDER / "audio" / f"{name}.flac", FOLDER / "words" / f"{name}.json"
        if not audio.exists():
            random = np.random.default_rng(seed)
            script = read_transcript(HERE / "episodes" / f"{name}.txt")
            lines = [(line.speaker, line.text, random.uniform(0.2, 0.8)) for line in script]
            episode = perform(lines, {role: f"piper:{voice}" for role, voice in cast.items()})
            episode.save(audio)
            whowhen.write(episode.reference(name).bridged(BRIDGE), audio.with_suffix(".rttm"))
        if not words.exists():
            words.parent.mkdir(exist_ok=True)
            words.write_text(render(recogniser(audio), "json"), encoding="utf-8")


def faulty_answers(episodes: list[tuple[Path, whowhen.Diarization]]) -> dict[float, list]:
    """The true turns in whole seconds, by the episode's length: as M.SS for one, and as MMSS for the rest."""
    from gemini_mock import m_ss, mmss

    answers = {}
    for number, (audio, truth) in enumerate(episodes):
        written = mmss if number else m_ss
        turns = answers[length(audio.read_bytes())] = [
            (written(a), written(b), who) for a, b, who, _ in truth
        ]
        unrepaired = whowhen.Diarization(tuple(whowhen.Turn(*turn) for turn in turns), audio.stem)
        whowhen.write(unrepaired, FOLDER / "unrepaired" / f"{audio.stem}.rttm")
    return answers


def length(content: bytes) -> float:
    return round(open_audio(io.BytesIO(content)).expected_duration or 0, 2)


def has_gpu() -> bool:
    try:
        return bool(whowhen.Diarizer(device="cuda").models)
    except whowhen.WhowhenError:
        return False


def compare(episodes: list[tuple[Path, whowhen.Diarization]]) -> None:
    from gemini_mock import GeminiMock
    from serving import stand_in

    answers = faulty_answers(episodes)
    systems = [
        f"local={PROFILES / 'local.toml'}:bridge={BRIDGE},device=cpu",
        *[f"gpu={PROFILES / 'local.toml'}:bridge={BRIDGE},device=cuda"] * has_gpu(),
        f"remote={PROFILES / 'remote.toml'}:bridge={BRIDGE},remote.fallback=",
        f"gemini-MOCK={PROFILES / 'cloud.toml'}:bridge={BRIDGE}",
        f"gemini-MOCK-unrepaired={FOLDER / 'unrepaired'}",
    ]
    mock = GeminiMock(lambda audio, question: answers.get(length(audio), []))
    with server_process() as (url, _), stand_in(mock) as gemini:
        services = {"WHOWHEN_REMOTE_URL": url, "WHOWHEN_GEMINI_URL": gemini.url, "GEMINI_API_KEY": "mock"}
        command = [*WHOWHEN, "compare", str(FOLDER / "audio"), *systems, *sys.argv[1:]]
        subprocess.run(command, env=os.environ | services, check=True)


def beside_alignment(episodes: list[tuple[Path, whowhen.Diarization]]) -> None:
    diarizer, rows, words, aligned = whowhen.Diarizer(bridge=BRIDGE), [], 0, 0.0
    for audio, truth in episodes:
        found = align(HERE / "episodes" / f"{audio.stem}.txt", FOLDER / "words" / f"{audio.stem}.json")
        words, aligned = words + found.words, aligned + found.words * found.aligned_share
        result = diarizer(audio)
        pairs = [(truth, found.reference), (found.reference, result)]
        rows.append([score(one, other, Protocol()) for one, other in pairs])
    print(f"aligned {aligned / words:.1%} of {words} words")
    names = ("align's reference against the synthesis timings", "local against align's reference")
    for name, tallies in zip(names, zip(*rows, strict=True), strict=True):
        total = pooled(tallies)
        parts = f"miss {total.miss:.2f}, false alarm {total.false_alarm:.2f}, confusion {total.confusion:.2f}"
        print(f"{name}: DER {total.der:.2f} ({parts})")


if __name__ == "__main__":
    os.environ.setdefault("WHOWHEN_DATA", str(FOLDER))
    prepare()
    # Piper's voices come from Hugging Face.
    del os.environ["WHOWHEN_OFFLINE"]
    synthesise()
    compare(recordings := labelled(FOLDER / "audio"))
    beside_alignment(recordings)
