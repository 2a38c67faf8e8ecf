"""The time that `whowhen stats` takes for a catalogue: the interviews' turns and words, over and over."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from measuring import WHOWHEN, cost_of, prepare

import whowhen
from whowhen.transcripts import SpokenWord


def episode(references: list[Path]) -> tuple[whowhen.Diarization, whowhen.Transcript]:
    """Some interviews, one after another."""
    turns, words, offset = [], [], 0.0
    for path in references:
        turns += [
            whowhen.Turn(round(a + offset, 3), round(b + offset, 3), who, 0.9)
            for a, b, who, _ in whowhen.read(path)
        ]
        for line in path.with_suffix(".words.tsv").read_text(encoding="utf-8").splitlines():
            start, end, speaker, _, text = line.split("\t")
            words.append(
                SpokenWord(round(float(start) + offset, 3), round(float(end) + offset, 3), text, speaker)
            )
        offset = max(turn.end for turn in turns)
    result = whowhen.Diarization(tuple(turns), duration=offset, exclusive_turns=tuple(turns))
    return result, whowhen.Transcript(tuple(words), duration=offset)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--interviews", type=int, default=3, help="how many make one episode")
    parser.add_argument("--kinds", default="rttm,json,transcribed")
    arguments, data = parser.parse_args(), prepare()
    result, transcript = episode(sorted((data / "interviews").glob("*.rttm"))[: arguments.interviews])
    size = f"{result.duration / 60:.0f} minutes, {len(result)} turns and {len(transcript.words)} words"
    print(f"{arguments.episodes} episodes, each of {size}")
    for kind in arguments.kinds.split(","):
        files = {".rttm": result} if kind == "rttm" else {".json": result}
        files |= {".transcript.json": transcript} if kind == "transcribed" else {}
        with tempfile.TemporaryDirectory() as folder:
            for suffix, content in files.items():
                whowhen.write(replace(content, name="NAME"), model := Path(folder, f"NAME{suffix}"))
                text = model.read_text(encoding="utf-8")
                model.unlink()
                for name in (f"episode{number}" for number in range(arguments.episodes)):
                    Path(folder, name + suffix).write_text(text.replace("NAME", name), encoding="utf-8")
            cost = cost_of([*WHOWHEN, "stats", folder])
        print(f"{kind:12}{cost.seconds:6.1f} s{cost.cpu_seconds:6.1f} CPU s{cost.megabytes:6.0f} MB")


if __name__ == "__main__":
    main()
