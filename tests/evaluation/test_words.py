import csv
import json
import sys

import pytest

import whowhen
from whowhen import Transcript
from whowhen.transcripts import FORMATS, SpokenWord

RATES = "wer", "wder", "cpwer", "tcpwer"
TRUTH = "talk 1 Ana 0 4 <o,f0> Good morning, um, how are you?", "talk 1 Ben 5 9 Fine thanks, it's OK today"
# Of ten words, one is wrong, one is lost, and Ben's first goes to Ana.
HEARD = (0, "x", "Good evening. How are you? Fine"), (5, "y", "[inaudible] It’s okay today.")
TIMED = {"srt", "vtt", "json", "diarized_json", "csv", "eaf", "textgrid", "nvivo", "stm", "seglst"}


def transcript(lines=HEARD, delay=0):
    words = [
        SpokenWord(start + delay + 0.7 * n, start + delay + 0.7 * (n + 1), word, speaker)
        for start, speaker, text in lines
        for n, word in enumerate(text.split())
    ]
    return Transcript(tuple(words), "talk")


def rates(scores):
    return [getattr(scores.total, name) for name in RATES]


@pytest.mark.parametrize("format_name", FORMATS)
def test_every_format_that_we_write_scores_alike_on_either_side(put, tmp_path, format_name):
    named = transcript(
        [(start, {"x": "Dr. Silva", "y": "SPEAKER_01"}[who], text) for start, who, text in HEARD]
    )
    whowhen.write(named, path := tmp_path / f"out/talk{FORMATS[format_name]}")
    reference, timed = put("ref/talk.stm", *TRUTH), format_name in TIMED
    assert rates(whowhen.score_words(reference.parent, path.parent)) == pytest.approx(
        [20, 100 / 9, 40, 40 if timed else None]
    )
    assert rates(whowhen.score_words(path, named)) == [0, 0, 0, 0 if timed else None]


def test_the_collar_decides_whether_late_words_count(put):
    late = transcript(delay=20)
    assert rates(whowhen.score_words(transcript(), late))[2:] == [0, 200]
    assert rates(whowhen.score_words(transcript(), late, collar=30))[2:] == [0, 0]


def test_cpwer_and_tcpwer_are_those_of_meeteval_on_the_same_files(cli, put):
    import meeteval

    reference = put("ref.stm", "a 1 A 0 3 one two three", "b 1 A 0 9 four five", "a 1 B 2 30 six seven eight")
    output = put(
        "hyp.stm", "b 1 x 0 2 four", "b 1 y 3 9 five nine", "a 1 x 0 3 one six", "a 1 y 3 5 seven eight"
    )
    total = json.loads(cli("score", reference, output, "--json").stdout)["total"]
    for name, keywords in ("cpwer", {}), ("tcpwer", {"collar": 5}):
        theirs = getattr(meeteval.wer, name)(str(reference), str(output), **keywords)
        assert total[name] == pytest.approx(100 * sum(theirs.values()).error_rate)
    assert total["cpwer"] < total["tcpwer"]


def test_folders_pair_by_name_and_a_bad_or_missing_file_stops_no_other(cli, put, tmp_path):
    for name in ("talk", "lost", "=bad"):
        put(f"ref/{name}.words.tsv", "0\t1\tAna\t0.9\tGood", "1\t2\tAna\t0.8\tevening")
    put("ref/talk.rttm", (0, 2, "Ana"))
    whowhen.write(transcript([(0, "x", "good morning")]), tmp_path / "out/talk.transcript.json")
    put("out/talk.json", (0, 2, "x"))
    put("out/=bad.stm", "bad 1 x 2 1 backwards")
    done = cli("score", tmp_path / "ref", tmp_path / "out", "--words", "--csv")
    rows = {row["name"]: float(row["wer"]) for row in csv.DictReader(done.stdout.splitlines())}
    assert rows == pytest.approx({"'=bad": 100, "lost": 100, "talk": 50, "total": 500 / 6}, abs=1e-3)
    assert done.returncode == 1 and "=bad.stm: line 1: the end 1 comes before" in done.stderr
    assert "lost: has no output" in done.stderr
    assert json.loads(cli("score", tmp_path / "ref", tmp_path / "out", "--json").stdout)["total"]["der"] == 0


def test_words_without_speakers_have_only_a_wer(cli, put):
    output = put("talk.json", json.dumps({"segments": [{"start": 0, "end": 9, "text": "Good morning"}]}))
    done = cli("score", put("talk.stm", *TRUTH), output)
    assert "total 80.00 - - - 10 0 8 0 0 -" in " ".join(done.stdout.split())
    assert "names no speakers" in done.stderr


@pytest.mark.parametrize(
    ("truth", "heard", "wer"),
    [
        ("你好，世界", "你好 世間", 25),
        ("Straße ÉTÉ", "STRASSE e\u0301te\u0301", 0),
        ("नमस्ते जी", "नमस्ता जी", 50),
        ("été", "ete", 100),
    ],
)
def test_spelling_in_other_scripts(truth, heard, wer):
    assert whowhen.score_words(transcript([(0, "A", truth)]), transcript([(0, "A", heard)])).total.wer == wer


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.txt",
            "My study\n\nTIMESPAN \tSpeaker\tContent\n0:00-0:01\tZoë\tRoom\t12\t\n0:02-0:03\tZoe\u0308 \t4",
        ),
        ("a.tsv", "0\t1\tZoë\t0.9\tRoom 12\t\n2\t3\tZoë\t0.8\t4\t"),
        ("a.txt", "Zoë: Room 12\u00a0#00:00:01-0#\n\nZoë: 4 #00:00:03-0#"),
        (
            "a.stm",
            ";; note\na 1 Zoë 2 3 4\na 1 x 1 2 IGNORE_TIME_SEGMENT_IN_SCORING\na 1 Zoë 0 1 <o> Room 12",
        ),
    ],
)
def test_files_as_people_save_them(put, name, content):
    total = whowhen.score_words(put(name, content), transcript([(0, "A", "Room 12 4")])).total
    assert (total.words, total.wer, total.wder) == (3, 0, 0)


def test_fillers_can_count(put):
    assert whowhen.score_words(put("talk.stm", *TRUTH), transcript(), keep_fillers=True).total.deleted == 2


def test_without_meeteval_the_other_rates_come_with_the_install_command(cli, put, monkeypatch):
    monkeypatch.setitem(sys.modules, "meeteval", None)
    done = cli("score", path := put("talk.stm", *TRUTH), path, "--json")
    assert [json.loads(done.stdout)["total"][name] for name in RATES] == [0, 0, None, None]
    assert "pip install '.[wer]'" in done.stderr


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.stm", "talk 1 Ana 0", "line 1: an STM line needs"),
        ("a.seglst.json", '[{"speaker": "A", "start_time": -1, "words": "hi"}]', "start_time"),
        ("a.csv", "start,end,speaker\n0,1,A", "has no column headed text"),
        ("a.docx", "not a document", "is not a Word file"),
        ("a.rttm", "SPEAKER a 1 0 1 <NA> <NA> A <NA> <NA>", "is not a kind of transcript"),
        ("a.txt", "0\t1\tAna\n1\t2\tBen", "holds speakers' turns, and no words"),
    ],
)
def test_a_file_that_cannot_be_scored_is_one_error(cli, put, name, content, cause):
    done = cli("score", put("talk.stm", *TRUTH), put(name, content))
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert name in done.stderr and cause in done.stderr


@pytest.mark.parametrize("flags", [("--collar", "-1"), ("--skip-overlap",)])
def test_wrong_usage(cli, put, flags):
    assert cli("score", path := put("talk.stm", *TRUTH), path, *flags).returncode == 2
