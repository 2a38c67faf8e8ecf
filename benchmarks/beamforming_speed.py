"""How fast eight microphones are beamformed, from a FLAC file to the last sample of the sum.

    python benchmarks/beamforming_speed.py [--minutes 10] [--threads N] [--runs 5]

Simulates one meeting from $WHOWHEN_DATA/voices/test. Prints the median of warm runs, as audio time over wall
time and over CPU time, beside decoding alone, and the most memory that it allocates.
"""

import argparse
import os
import statistics
import tempfile
import time
import tracemalloc
from collections import deque
from collections.abc import Callable
from pathlib import Path

import whowhen
from whowhen.audio import Audio, open_audio
from whowhen.synthesis.meeting import simulate_meeting
from whowhen.synthesis.mixer import Style, mix_voices
from whowhen.synthesis.voices import find_voices


def speeds(read: Callable[[], Audio], runs: int) -> str:
    wall, cpu = [], []
    for _ in range(1 + runs):
        start = time.perf_counter(), time.process_time()
        audio = read()
        deque(audio.blocks(), maxlen=0)
        wall.append(audio.duration / (time.perf_counter() - start[0]))
        cpu.append(audio.duration / (time.process_time() - start[1]))
    return f"{statistics.median(wall[1:]):.0f}x by the clock, {statistics.median(cpu[1:]):.0f}x by CPU time"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--threads", type=int, default=whowhen.Options().workers)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    voices = find_voices(Path(os.environ["WHOWHEN_DATA"], "voices", "test"))
    conversation = mix_voices(voices, 4, 0, Style(seconds=60 * arguments.minutes))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "meeting.flac")
        simulate_meeting(conversation, "circle", 0, rt60=0.4).save(path)
        print("decoding     ", speeds(lambda: open_audio(path), 1))
        print(
            "beamforming  ", speeds(lambda: whowhen.beamform(path, threads=arguments.threads), arguments.runs)
        )
        tracemalloc.start()
        deque(whowhen.beamform(path, threads=arguments.threads).blocks(), maxlen=0)
        print(f"peak memory   {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
