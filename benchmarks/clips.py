"""How clean the clips of `split --by turn --skip-overlap --min-turn 2 --max-turn 10` are on the interviews.

A clip holds a word if it has most of it, and cuts one if over 50 ms of it lie on each side of an edge. The
words' times come from forced alignment, which stretches some over the pause or the untranscribed filler
beside them. So cuts are also counted for well-aligned words alone: probability 0.5 or more, and at most 1 s.
"""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from measuring import prepare

import whowhen

MARGIN = 0.05


def tally(clips: list[dict], words_file: Path) -> Counter:
    rows = [line.split("\t") for line in words_file.read_text(encoding="utf-8").splitlines()]
    starts, ends, probabilities = (np.array([float(row[n]) for row in rows]) for n in (0, 1, 3))
    speakers, lengths = np.array([row[2] for row in rows]), ends - starts
    well_aligned = (probabilities >= 0.5) & (lengths <= 1)
    counts = Counter(clips=len(clips), seconds=sum(clip["duration"] for clip in clips))
    for clip in clips:
        inside = np.minimum(ends, clip["end"]) - np.maximum(starts, clip["start"])
        cut = (inside > MARGIN) & (lengths - inside > MARGIN)
        counts["hold one person's words only"] += len(set(speakers[inside > lengths / 2])) <= 1
        counts["cut a well-aligned word"] += int((cut & well_aligned).any())
        counts["cut any word, however it is aligned"] += int(cut.any())
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--result", help="a folder of results to use, in place of diarizing")
    parser.add_argument("--max-turn", type=float, default=10)
    arguments, interviews = parser.parse_args(), prepare() / "interviews"
    with tempfile.TemporaryDirectory() as folder:
        # With `redo`, or the references beside the audio would be taken for corrections.
        settings = {
            "skip_overlap": True,
            "max_turn": arguments.max_turn,
            "result": arguments.result,
            "redo": True,
        }
        whowhen.split_files(interviews, folder, whowhen.Diarizer(min_turn=2), by="turn", **settings)
        clips = [json.loads(line) for line in Path(folder, "manifest.jsonl").read_text().splitlines()]
    total = Counter()
    for name in sorted({clip["recording"] for clip in clips}):
        total.update(tally([c for c in clips if c["recording"] == name], interviews / f"{name}.words.tsv"))
    count, durations = total.pop("clips"), [clip["duration"] for clip in clips]
    print(f"{count} clips of {min(durations)} to {max(durations)} s, {total.pop('seconds') / 60:.1f} minutes")
    for what, number in total.items():
        print(f"{number / count:7.2%} {what} ({number})")


if __name__ == "__main__":
    main()
