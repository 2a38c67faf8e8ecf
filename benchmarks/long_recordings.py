"""Time, memory and steadiness of labels as recordings grow, through the command line.

    python benchmarks/long_recordings.py [SYSTEM...] [--hours 1 10] [--speakers 6]

Mixes the same voices for each length, with bursts of applause and a level that changes by 12 dB.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measuring import WHOWHEN, cost_of, flags_for, prepare

import whowhen
from whowhen.audio.encode import write_audio
from whowhen.evaluation.metrics import score
from whowhen.synthesis.mixer import Conversation, Style, mix_voices
from whowhen.synthesis.voices import find_voices

EDGE_SECONDS = 300


def disturbed(conversation: Conversation) -> Iterator[np.ndarray]:
    random = np.random.default_rng(0)
    for index, block in enumerate(conversation.blocks()):
        if index % 11 == 5:
            claps = np.convolve(random.random(len(block) // 2) < 0.004, np.exp(-np.arange(300) / 60))
            block[: len(block) // 2] += 0.02 * (claps * random.standard_normal(len(claps)))[: len(block) // 2]
        yield block * (0.25 if index // 7 % 2 else 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("systems", nargs="*", default=["default"])
    parser.add_argument("--hours", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--speakers", type=int, default=6)
    arguments = parser.parse_args()
    voices = find_voices(prepare() / "voices" / "test")
    print(f"{'':24}hours  seconds  CPU seconds  peak MB  speakers   DER  confusion  first and last 5 minutes")
    for hours in arguments.hours:
        conversation = mix_voices(voices, arguments.speakers, 0, Style(seconds=3600 * hours))
        reference = conversation.reference()
        edges = [(0, EDGE_SECONDS), (max(reference.duration - EDGE_SECONDS, 0), reference.duration)]
        with tempfile.TemporaryDirectory() as folder:
            audio, output = Path(folder, "long.wav"), Path(folder, "long.rttm")
            write_audio(audio, disturbed(conversation))
            for system in arguments.systems:
                cost = cost_of([*WHOWHEN, "diarize", audio, "-o", output, *flags_for(system)])
                result = whowhen.read(output)
                # One mapping serves both ends, so a label that drifted would count as confusion.
                whole, ends = score(reference, result), score(reference, result, uem=edges)
                print(
                    f"{system:24}{hours:5.2g}{cost.seconds:9.1f}{cost.cpu_seconds:13.1f}{cost.megabytes:9.0f}"
                    f"{len(result.speakers):10}{whole.der:6.1f}{whole.confusion:11.1f}{ends.confusion:8.1f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
