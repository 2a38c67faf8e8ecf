"""Learns the turn patterns that `whowhen synth` follows by default, from the labels of AMI's test meetings.

    python benchmarks/indonesian_patterns.py

It leaves out the series of which $WHOWHEN_DATA/real has an excerpt.
"""

import json

from measuring import prepare

from whowhen.files import write_atomically
from whowhen.formats import read_all
from whowhen.synthesis.patterns import MEETINGS, learn_patterns


def main() -> None:
    path = prepare() / "scoring" / "ami" / "ref_test.rttm"
    meetings = [labels for name, labels in read_all(path).items() if not name.startswith("ES2004")]
    write_atomically(MEETINGS, json.dumps(learn_patterns(meetings, str(path)).as_record()) + "\n")
    print(f"{MEETINGS}: from {len(meetings)} meetings")


if __name__ == "__main__":
    main()
