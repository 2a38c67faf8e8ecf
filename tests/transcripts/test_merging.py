"""Merging an edited file into the words, and words that follow corrected turns."""

from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import whowhen
from whowhen import Diarization, Turn
from whowhen.transcripts import SpokenWord, Transcript, Word, attribute, render
from whowhen.transcripts.attribution import follow_turns, turn_numbers
from whowhen.transcripts.cues import cues
from whowhen.transcripts.readers.edited import readings
from whowhen.transcripts.revision import Revision

WORDS = st.lists(
    st.sampled_from(["so", "yes.", "Yes.", "we", "left,", "[inaudible]"]), min_size=1, max_size=6
)
LINES = st.lists(st.tuples(st.sampled_from(["Ana", "Bo", "Cy"]), WORDS), min_size=1, max_size=6)


def revision_of(lines):
    """Each line begins ten seconds after the last."""
    turns = [Turn(10 * n, 10 * n + len(words), who, 0.9) for n, (who, words) in enumerate(lines)]
    words = [
        SpokenWord(turn.start + n, turn.start + n + 0.9, text, who)
        for turn, (who, texts) in zip(turns, lines, strict=True)
        for n, text in enumerate(texts)
    ]
    return Revision(Diarization(tuple(turns)), Transcript(tuple(words)))


def edited(revision, format_name, text):
    path, transcript = Path(f"talk.{format_name}"), revision.transcript
    sides = (readings(side, path, transcript) for side in (render(transcript, format_name), text))
    return revision.with_edits(*sides)


def said(revision):
    return [(word.speaker, word.text) for word in revision.transcript.words]


@pytest.mark.parametrize("format_name", ["txt", "json"])
@given(LINES, LINES)
def test_whatever_the_edit_the_file_is_the_truth(format_name, before, after):
    start, wanted = revision_of(before), revision_of(after)
    outcome = edited(start, format_name, render(wanted.transcript, format_name))
    assert said(outcome) == said(wanted)
    assert all(0 <= word.start <= word.end for word in outcome.transcript.words)
    assert set(outcome.transcript.speakers) <= set(outcome.result.speakers)
    # A later run begins with the result that is on the disk, whether that was rewritten or not.
    for result in (start.result, outcome.result):
        assert said(outcome.on(result, "")) == said(wanted)


@pytest.mark.parametrize("format_name", ["srt", "vtt"])
@given(LINES, st.data())
def test_words_that_are_changed_in_subtitles_keep_their_speakers(format_name, before, data):
    after = [(who, data.draw(WORDS)) for who, _ in before]
    wanted = revision_of(after)
    assert said(edited(revision_of(before), format_name, render(wanted.transcript, format_name))) == said(
        wanted
    )


def test_a_script_without_spaces_keeps_its_times():
    words = [SpokenWord(n, n + 1, text, "A", "") for n, text in enumerate(["今日", "は", "雨", "です。"])]
    start = Revision(Diarization((Turn(0, 4, "A"),)), Transcript(tuple(words)))
    transcript = edited(start, "txt", "[0:00] A：今日は雪です。").transcript
    assert transcript.text == "今日は雪です。" and (2, 3, "雪") in [word[:3] for word in transcript.words]


def test_a_recognisers_word_parts_are_one_word():
    words = (
        SpokenWord(0, 1, "follow", "A"),
        SpokenWord(1, 2, "-up", "A", ""),
        SpokenWord(2, 3, "non ?", "A"),
    )
    start = Revision(Diarization((Turn(0, 3, "A"),)), Transcript(words))
    outcome = edited(start, "txt", "[0:00] A: checkup non ?").transcript
    assert [word[:3] for word in outcome.words] == [(0, 2, "checkup"), (2, 3, "non ?")]


SENTENCE = [
    Word(n * 0.3, n * 0.3 + 0.3, text) for n, text in enumerate(["So.", "We", "left", "at", "noon", "today."])
]


def test_a_word_inside_a_corrected_turn_goes_to_its_speaker():
    def speakers(confidence):
        turns = Turn(0, 0.9, "A", 0.9), Turn(0.9, 1.2, "B", confidence), Turn(1.2, 1.8, "A", 0.9)
        return "".join(word.speaker for word in attribute(SENTENCE, Diarization(turns)).words)

    assert (speakers(0.9), speakers(None)) == ("AAAAAA", "AAABAA")


def test_a_boundary_that_was_moved_over_a_word_takes_it_along():
    before = Diarization((Turn(0, 0.3, "B"), Turn(0.3, 1.8, "A"), Turn(5, 6, "A"), Turn(7, 8, "B")))
    after = replace(before, turns=(Turn(0, 0.6, "B"), Turn(0.6, 1.8, "A"), *before.turns[2:]))
    followed = follow_turns(attribute(SENTENCE, before), before, after)
    assert "".join(word.speaker for word in followed.words) == "BBAAAA"


def test_a_word_from_its_speakers_own_channel_stays_theirs_under_any_label():
    words = [SpokenWord(*word, "x") for word in SENTENCE]
    words[3:3] = [SpokenWord(0.9, 1.1, "yes", "y"), SpokenWord(3, 4, "Right.", "y")]
    turns = Diarization((Turn(0, 1.8, "A"), Turn(0.8, 1.2, "B"), Turn(3, 4, "B")))
    assert "".join(w.speaker for w in attribute(Transcript(words, pinned=True), turns).words) == "AAABBAAA"


@pytest.mark.slow
def test_moving_any_turn_of_an_interview_gives_the_subtitles_the_pages_speakers(data, diarizer, tmp_path):
    rows = [row.split("\t") for row in (data / "interviews/CAR0001.words.tsv").read_text().splitlines()]
    result = diarizer(data / "interviews/CAR0001.mp3")
    transcript = attribute([Word(float(row[0]), float(row[1]), row[-1]) for row in rows], result)
    numbers = turn_numbers(transcript.words, result)
    for number, turn in enumerate(result):
        other = next(speaker for speaker in result.speakers if speaker != turn.speaker)
        shown = [
            other if own == number else word.speaker
            for word, own in zip(transcript.words, numbers, strict=True)
        ]
        # The page joins the turn with any that its new speaker has at that time.
        joined = [
            t
            for t in result
            if t is turn or (t.speaker == other and t.start < turn.end and turn.start < t.end)
        ]
        moved = Turn(min(t.start for t in joined), max(t.end for t in joined), other)
        whowhen.write(Diarization((*(t for t in result if t not in joined), moved)), tmp_path / "moved.rttm")
        followed = follow_turns(transcript, result, whowhen.read(tmp_path / "moved.rttm"))
        assert [cue.speaker for cue in cues(followed) for _ in cue.words] == shown
