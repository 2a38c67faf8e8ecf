"""The time that an edit of a long transcript takes, and how fit the subtitles of real interviews are.

Usage: python benchmarks/edits.py DATA/interviews
"""

import argparse
import time
from itertools import pairwise
from pathlib import Path

from whowhen import Diarization, Turn
from whowhen.transcripts import SpokenWord, Transcript, render
from whowhen.transcripts.cues import cues
from whowhen.transcripts.readers.edited import readings
from whowhen.transcripts.revision import Revision


def joined_interviews(folder: Path) -> Transcript:
    """The interviews one after another, with the speakers that their corpus gives the words."""
    words, offset = [], 0.0
    for path in sorted(folder.glob("*.words.tsv")):
        for row in path.read_text(encoding="utf-8").splitlines():
            start, end, speaker, _, text = row.split("\t")
            words.append(SpokenWord(offset + float(start), offset + float(end), text, speaker))
        offset = words[-1].end + 5
    return Transcript(tuple(words), duration=offset)


def report_subtitles(transcript: Transcript) -> None:
    began, found = time.process_time(), cues(transcript)
    print(f"{len(found)} cues in {time.process_time() - began:.2f} CPU s")
    # The last cue of what somebody says ends where it must.
    cuts = [cue for cue, later in pairwise(found) if cue.speaker == later.speaker]
    at_clauses = sum(cue.words[-1].ends_sentence or cue.words[-1].ends_clause for cue in cuts)
    print(f"cuts at a sentence or clause: {at_clauses / len(cuts):.0%} of {len(cuts)}")
    print(f"rows over 42 characters: {sum(len(row) > 42 for cue in found for row in cue.rows)}")
    print(f"cues under a second: {sum(cue.end - cue.start < 0.9995 for cue in found)}")
    print(f"cues that show one word: {sum(len(' '.join(cue.rows).split()) == 1 for cue in found)}")
    shifts = [abs(cue.start - cue.words[0].start) for cue in found]
    print(
        f"cues moved by over 0.25 s: {sum(shift > 0.25 for shift in shifts)}, by at most {max(shifts):.2f} s"
    )


def report_edit(transcript: Transcript) -> None:
    """Strike a tenth of the lines, give a tenth to somebody else, mend a word, and rename a speaker."""
    text, path = render(transcript, "txt"), Path("talk.txt")
    rows = [
        row.replace("person", "guest") if n % 10 == 5 else row
        for n, row in enumerate(text.split("\n"))
        if n % 10
    ]
    edited = "\n".join(rows).replace("OK", "All right").replace("person1:", "Ana:")
    turns = Diarization(tuple(Turn(line.start, line.end, line.speaker or "") for line in transcript.lines))
    began = time.process_time()
    revision = Revision(turns, transcript).with_edits(
        *(readings(t, path, transcript) for t in (text, edited))
    )
    print(f"edit of {len(transcript.words)} words merged in {time.process_time() - began:.2f} CPU s")
    wanted = [(word.text, word.speaker) for word in readings(edited, path, transcript)[0]]
    merged = [(word.text, word.speaker) for word in revision.on(turns, "").transcript.words]
    print(f"words and speakers are the edited file's: {merged == wanted}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("interviews", type=Path)
    interviews = joined_interviews(parser.parse_args().interviews)
    report_subtitles(interviews)
    report_edit(interviews)
