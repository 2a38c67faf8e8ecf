"""Simulate the array meetings that the other benchmarks measure on.

    python benchmarks/simulate_meetings.py FOLDER

Writes FOLDER/development from $WHOWHEN_DATA/voices/train and FOLDER/evaluation from voices/test: in each,
eight meetings of four people, as multichannel FLAC with RTTM. No voice is in two meetings, and no clip is
said twice, though a short reply is the opening of a clip.
"""

import argparse
import os
from pathlib import Path

import numpy as np

from whowhen.audio import open_audio
from whowhen.synthesis.meeting import RT60_RANGE, simulate_meeting
from whowhen.synthesis.mixer import Style, mix_voices
from whowhen.synthesis.voices import Voice, find_voices

SETS = {"development": ("train", 100), "evaluation": ("test", 200)}
MEETINGS, SPEAKERS = 8, 4
STYLE = Style(seconds=180, repeat=False)
LEAST_CLIPS, LEAST_SECONDS = 6, 40


def has_enough(voice: Voice) -> bool:
    lengths = (open_audio(clip).expected_duration or 0 for clip in voice.clips)
    return len(voice.clips) >= LEAST_CLIPS and sum(lengths) >= LEAST_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for name, (part, first_seed) in SETS.items():
        voices = list(filter(has_enough, find_voices(Path(os.environ["WHOWHEN_DATA"], "voices", part))))
        order = np.random.default_rng(first_seed).permutation(len(voices))
        for index, rt60 in enumerate(np.linspace(*RT60_RANGE, MEETINGS // 2).repeat(2)):
            seed, layout = first_seed + index, ("circle", "spread")[index % 2]
            people = [voices[n] for n in order[index * SPEAKERS :][:SPEAKERS]]
            meeting = simulate_meeting(mix_voices(people, SPEAKERS, seed, STYLE), layout, seed, rt60=rt60)
            path = folder / name / f"{layout}_{seed}.flac"
            meeting.save(path)
            seconds = meeting.conversation.reference().duration
            print(f"{path}: {seconds:.0f} s, RT60 {rt60:.2f} s, SNR {meeting.snr:.0f} dB", flush=True)


if __name__ == "__main__":
    main()
