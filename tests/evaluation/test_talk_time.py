import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

import whowhen
from whowhen import Diarization, Transcript, Turn
from whowhen.transcripts import SpokenWord

#  0         10        20        30        40
#  AAAAA AAAAAA         AAAAAAAAAA   AAA
#            BBBBBBBBB     B            BBB
# Ben cuts in at 10, his word at 24 does not take the floor, and at 36.9 he merely takes over.
TALK = (
    (0, 5, "Ana"),
    (6, 12, "Ana"),
    (10, 19, "Ben"),
    (21, 31, "Ana"),
    (24, 25, "Ben"),
    (34, 37, "Ana"),
    (36.9, 40, "Ben"),
)
KEYS = "seconds", "turns", "longest_turn", "interruptions", "interrupted"
BY_EYE = {"Ana": [24, 3, 12, 0, 1], "Ben": [13.1, 3, 9, 1, 0]}


def figures(rows, keys=KEYS):
    return {row["speaker"]: [row[key] for key in keys] for row in rows}


def total(cli, *arguments):
    done = cli("stats", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["talk_time"]["total"]


def words(*said):
    return Transcript(tuple(SpokenWord(time, time + 0.4, text, who) for time, text, who in said), "talk")


def test_the_figures_are_those_that_one_counts_by_eye(cli, put):
    rows = total(cli, path := put("talk.rttm", *TALK))
    assert figures(rows) == BY_EYE
    assert [row["share"] for row in rows] == pytest.approx([100 * 24 / 37.1, 100 * 13.1 / 37.1])
    assert rows == whowhen.talk_time(whowhen.read(path)).as_dict()["talk_time"]["total"]
    assert ["talk", "Ana", "0:24.0", "64.7", "3", "0:12.0", "0", "1"] in map(
        str.split, cli("stats", path).stdout.split("\n")
    )
    assert figures(total(cli, path, "--bridge", 0), KEYS[1:3])["Ana"] == [4, 10]
    assert figures(total(cli, path, "--uem", put("part.uem", "talk 1 0 11")), KEYS[:1]) == {
        "Ana": [10],
        "Ben": [1],
    }


def test_talking_over_somebody_who_keeps_the_floor_is_no_interruption():
    result = Diarization((Turn(0, 5, "Ana"), Turn(4, 5.5, "Ben"), Turn(5.3, 9, "Ana")))
    assert [time.interruptions for time in whowhen.talk_time(result).speakers.values()] == [0, 0]


@given(
    st.lists(st.tuples(st.integers(0, 60), st.integers(1, 9), st.sampled_from("ABC")), max_size=12),
    st.integers(0, 3),
)
def test_seconds_and_turns_are_those_of_the_result(rows, bridge):
    spans = Diarization(tuple(Turn(start, start + length, who) for start, length, who in rows)).spans()
    result = Diarization(tuple(Turn(*span, who) for who in spans for span in spans[who].tolist()))
    for who, time in whowhen.talk_time(result, bridge=bridge).speakers.items():
        lengths = [turn.duration for turn in result.bridged(bridge) if turn.speaker == who]
        assert (time.seconds, time.turns, time.longest_turn) == (
            result.totals[who],
            len(lengths),
            max(lengths),
        )


def test_a_catalogue_adds_up_names_and_keeps_numbered_labels_out_of_them(cli, put, tmp_path):
    put("1.rttm", *TALK)
    put("2.json", (0, 30, "Ana"), (30, 40, "SPEAKER_00"), (40, 45, "SPEAKER_01"))
    put("3.rttm")
    assert figures(total(cli, tmp_path), ("recordings", *KEYS[:3])) == {
        "Ana": [2, 54, 4, 30],
        "(unnamed)": [1, 15, 2, 10],
        "Ben": [1, 13.1, 3, 9],
    }
    rows = list(csv.DictReader(cli("stats", tmp_path, "--talk-time", "--csv").stdout.splitlines()))
    assert [(row["level"], row["recording"], row["speaker"]) for row in rows[3:6]] == [
        ("file", "2", "SPEAKER_00"),
        ("file", "2", "SPEAKER_01"),
        ("total", "", "Ana"),
    ]
    assert [row["level"] for row in csv.DictReader(cli("stats", tmp_path, "--csv").stdout.splitlines())] == [
        "file"
    ] * 3 + ["total"]


def test_pace_counts_only_the_recordings_with_words_and_follows_edits(cli, put, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put("talk.wav", 9)
    put("turns.rttm", (0, 3, "Ana"), (4, 8, "Ben"))
    cues = (
        "00:00:00,000 --> 00:00:03,000\nOne two three four five six.",
        "00:00:04,000 --> 00:00:08,000\nSeven eight.",
    )
    put("words.srt", "\n\n".join(cues))
    whowhen.write(whowhen.read("turns.rttm"), "out/talk.json")
    flags = (
        "--result",
        "out/talk.json",
        "--words",
        "words.srt",
        "--format",
        "txt,json,csv,eaf,seglst,textgrid",
    )
    assert cli("transcribe", "talk.wav", "-o", "out", *flags).returncode == 0
    put("out/other.rttm", (0, 60, "Ana"))
    pace = "recordings", "words", "words_per_minute"
    with monkeypatch.context() as patch:
        # A thousand episodes would take minutes this way, so it is only for those with new edits.
        patch.delattr("whowhen.transcripts.edits.edited_in")
        assert figures(total(cli, "out"), pace) == {"Ana": [2, 6, 120], "Ben": [1, 2, 30]}
    text = Path("out/talk.txt")
    text.write_text(text.read_text().replace("Ben:", "Bea:").replace(" five six", " [inaudible]"))
    assert figures(total(cli, "out"), pace) == {"Ana": [2, 4, 80], "Bea": [1, 2, 30]}


def test_a_downloaded_correction_counts_in_place_of_the_result(cli, put, tmp_path):
    result = whowhen.read(put("talk.json", (0, 10, "SPEAKER_00")))
    whowhen.write(result.renamed({"SPEAKER_00": "Ana"}), tmp_path / "talk (1).json")
    assert figures(total(cli, tmp_path), KEYS[:1]) == {"Ana": [10]}
    assert "talk (1).json" in cli("stats", tmp_path).stderr


def test_a_copied_transcript_counts_with_its_edits(cli, put, tmp_path):
    put("talk.json", (0, 3, "Ana"), (4, 5, "Ben"))
    said = words((0, "One", "Ana"), (1, "—", "Ana"), (2, "two", "Ana"), (4, "Three", "Ben"))
    whowhen.write(said, path := tmp_path / "talk.transcript.json")
    assert figures(total(cli, tmp_path), ("seconds", "words")) == {"Ana": [3, 2], "Ben": [1, 1]}
    path.write_text(path.read_text().replace("Ben", "Bea").replace("Three", "Three four"))
    assert figures(total(cli, tmp_path), ("seconds", "words")) == {"Ana": [3, 2], "Bea": [1, 2]}


def test_a_reference_counts_above_our_own_result_beside_it(cli, models, two, tmp_path):
    (audio := tmp_path / "two.wav").write_bytes(two.read_bytes())
    (words := tmp_path / "words.srt").write_text("00:00:01,000 --> 00:00:02,000\nHello there")
    assert cli("transcribe", audio, "--words", words, "-o", tmp_path).returncode == 0
    whowhen.write(Diarization((Turn(0, 20, "Ana"),), "two"), tmp_path / "two.TextGrid")
    assert figures(total(cli, tmp_path), ("seconds", "words")) == {"Ana": [20, 2]}


def test_a_transcript_alone_serves(cli, tmp_path):
    transcript = words((0, "One", "Ana"), (2.6, "two", "Ana"), (4, "Three", "Ben"))
    assert whowhen.talk_time(transcript).speakers["Ana"].words_per_minute == pytest.approx(40)
    whowhen.write(transcript, path := tmp_path / "talk.stm")
    assert figures(total(cli, path), ("seconds", "words")) == {"Ana": [3, 2], "Ben": [0.4, 1]}
    whowhen.write(transcript, path := tmp_path / "talk.txt")
    assert "lacks a line's speaker, start or end" in cli("stats", path).stderr


def test_a_recording_is_diarized_unless_it_has_a_result(cli, models, two, tmp_path):
    (audio := tmp_path / "two.wav").write_bytes(two.read_bytes())
    reference = whowhen.read(two.with_suffix(".rttm"))
    found = [row["seconds"] for row in total(cli, audio)]
    assert found == pytest.approx(sorted(reference.totals.values(), reverse=True), rel=0.15)
    assert list(tmp_path.iterdir()) == [audio]
    whowhen.write(reference, tmp_path / "two.rttm")
    assert {row["speaker"] for row in total(cli, audio)} == set(reference.speakers)


def test_names_stay_text_in_tables_spreadsheets_and_charts(cli, put, tmp_path):
    names = ["=SUM(A1)", "</text><script>", r"$\frac{$", "\x1b[2J"]
    path = put("talk.json", *((n, n + 1, name) for n, name in enumerate(names)))
    assert "\x1b" not in cli("stats", path, "--plot", tmp_path / "chart.svg").stdout
    texts = [element.text for element in ElementTree.parse(tmp_path / "chart.svg").iter()]
    assert set(names[:3]) < set(texts)
    assert ",'=SUM(A1)," in cli("stats", path, "--talk-time", "--csv").stdout
    assert cli("stats", path, "--plot", tmp_path / "chart.png").returncode == 0
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_a_chart_of_a_crowd_sums_up_the_quiet_ones(put, tmp_path):
    path = put("talk.rttm", *((100 * n, 100 * n + 99 - n, f"person{n}") for n in range(40)))
    whowhen.plot_talk_time(whowhen.talk_time(path), tmp_path / "chart.svg")
    assert "(17 others)" in (tmp_path / "chart.svg").read_text()


@pytest.mark.parametrize("flags", [("--bridge", "-1"), ("--bridge", "nan"), ("--plot", "chart.gif")])
def test_wrong_usage(cli, put, flags):
    assert cli("stats", put("talk.rttm", *TALK), *flags).returncode == 2
