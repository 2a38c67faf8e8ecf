"""Transcripts of the interviews, beside faster-whisper's batched pipeline: errors, lost speech and CPU time.

    python benchmarks/transcripts.py [--model openai/whisper-base] [--only NAME...] [--alone]
    python benchmarks/transcripts.py --memory MINUTES...

Each system is one whole process on one thread, with the same model. The pipeline has its defaults, and gives
neither speakers nor the words' times. `--memory` repeats one interview to each length.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import WHOWHEN, Cost, cost_of, prepare

import whowhen
from whowhen.audio import RATE, open_audio
from whowhen.audio.encode import write_audio
from whowhen.evaluation.words import WordTally
from whowhen.intervals import union
from whowhen.transcripts import SpokenWord, load_words, whisper_models
from whowhen.transcripts.attribution import seconds_within
from whowhen.transcripts.phrases import INAUDIBLE

_PIPELINE = """
import json, sys
from pathlib import Path
from faster_whisper import BatchedInferencePipeline, WhisperModel
model, folder, *recordings = sys.argv[1:]
pipeline = BatchedInferencePipeline(WhisperModel(model, "cpu", compute_type="int8", cpu_threads=1))
texts = {Path(path).stem: "".join(s.text for s in pipeline.transcribe(path, "en")[0]) for path in recordings}
Path(folder, "pipeline").write_text(json.dumps(texts))
"""


def transcribe(recordings: list[Path], model: Path, folder: Path) -> Cost:
    flags = ["--model", model, "--language", "en", "--threads", 1, "--format", "json", "-o", folder]
    # Without --redo, the reference that lies beside a recording would give the turns.
    return cost_of([*WHOWHEN, "transcribe", *recordings, "--redo", *flags])


def errors(recordings: list[Path], transcripts: list[whowhen.Transcript]) -> WordTally:
    first, *others = (
        whowhen.score_words(path.with_suffix(".words.tsv"), transcript).total
        for path, transcript in zip(recordings, transcripts, strict=True)
    )
    return sum(others, first)


def lost_speech(transcript: whowhen.Transcript, result: whowhen.Diarization) -> np.ndarray:
    """Seconds of turns: in all, with no word or mark, with none of their own speaker's, and marked."""
    anybody = union([word[:2] for word in transcript.words])
    seconds = np.zeros(4)
    for speaker in result.speakers:
        turns = np.array([turn[:2] for turn in result if turn.speaker == speaker])
        spoken = union([word[:2] for word in transcript.words if word.speaker == speaker])
        lengths = np.diff(turns)[:, 0]
        seconds[:3] += (
            lengths.sum(),
            *(lengths[seconds_within(s, turns) == 0].sum() for s in (anybody, spoken)),
        )
    seconds[3] = sum(word.end - word.start for word in transcript.words if word.text == INAUDIBLE)
    return seconds


def compare(recordings: list[Path], model: Path, folder: Path, alone: bool) -> None:
    ours = transcribe(recordings, model, folder)
    transcripts = [load_words(folder / f"{path.stem}.transcript.json") for path in recordings]
    results = [whowhen.read(folder / f"{path.stem}.json") for path in recordings]
    speech, *lost = sum(map(lost_speech, transcripts, results))
    total = errors(recordings, transcripts)
    print(f"whowhen: WER {total.wer:.2f}%, WDER {total.wder:.2f}%, {_cost(ours)}")
    shares = ("in turns with no word or mark", "in turns with none of their speaker's", "marked")
    print(
        "speech", *(f"{part / speech:.2%} {name}" for part, name in zip(lost, shares, strict=True)), sep=", "
    )
    if alone:
        return
    theirs = cost_of([sys.executable, "-c", _PIPELINE, model, folder, *recordings])
    texts = json.loads((folder / "pipeline").read_text())
    transcripts = [
        whowhen.Transcript(tuple(SpokenWord(0, 0, word) for word in text.split()), name)
        for name, text in texts.items()
    ]
    print(f"pipeline: WER {errors(recordings, transcripts).wer:.2f}%, {_cost(theirs)}")
    print(f"whowhen takes {ours.cpu_seconds / theirs.cpu_seconds:.2f} times the pipeline's CPU")


def memory(recording: Path, lengths: list[float], model: Path, folder: Path) -> None:
    samples = open_audio(recording).mono()
    for minutes in lengths:
        write_audio(path := folder / f"{minutes:g}.flac", np.resize(samples, round(minutes * 60 * RATE)))
        print(f"{minutes:g} minutes: {_cost(transcribe([path], model, folder))}", flush=True)


def _cost(cost: Cost) -> str:
    return f"{cost.cpu_seconds:.1f} s of CPU, {cost.megabytes:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--alone", action="store_true", help="leave out the pipeline")
    parser.add_argument("--memory", nargs="+", type=float, metavar="MINUTES")
    arguments = parser.parse_args()
    interviews = sorted((prepare() / "interviews").glob("*.mp3"))
    recordings = [path for path in interviews if not arguments.only or path.stem in arguments.only]
    # The model may have to be downloaded and converted, and the first diarization compiles the networks.
    del os.environ["WHOWHEN_OFFLINE"]
    model = whisper_models.obtain(arguments.model)
    cost_of([*WHOWHEN, "diarize", "--example", "--threads", 1])
    with tempfile.TemporaryDirectory() as folder:
        if arguments.memory:
            memory(recordings[0], arguments.memory, model, Path(folder))
        else:
            compare(recordings, model, Path(folder), arguments.alone)


if __name__ == "__main__":
    main()
