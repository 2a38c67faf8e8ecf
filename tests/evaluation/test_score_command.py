import csv
import json

import pytest


@pytest.fixture
def folders(tmp_path, put):
    put("ref/calls/a.rttm", (0, 10, "A"), (8, 12, "B"))
    put("ref/calls/a.wav", 20)
    put("ref/talks/=b.rttm", (0, 6, "A"))
    put("hyp/calls/a.rttm", (0, 10, "x"), (10, 12, "y"))
    return tmp_path / "ref", tmp_path / "hyp"


def test_a_missing_output_is_missed_speech_and_is_named(cli, folders, put):
    put("hyp/stray.rttm", (0, 1, "x"))
    done = cli("score", *folders, "--json")
    report = json.loads(done.stdout)
    assert done.returncode == 0
    assert (report["total"]["der"], report["total"]["miss"], report["missing"]) == (40, 40, ["talks/=b"])
    assert [(domain["name"], round(domain["der"])) for domain in report["domains"]] == [
        ("calls", 14),
        ("talks", 100),
    ]
    assert report["total"]["der_interval"] == pytest.approx([100 / 7, 100])
    assert "talks/=b: has no output" in done.stderr
    assert "lack of a reference: stray" in done.stderr


def test_every_form_states_the_protocol(cli, folders, put):
    flags = "--collar", 0.25, "--skip-overlap", "--uem", put("a.uem", "a 1 0 9")
    text = cli("score", *folders, *flags).stdout
    assert "a collar of 0.25 s a side, overlap skipped, the UEM's regions in 1 of 2 recordings" in text
    assert f"Reference: {folders[0]}" in text
    rows = list(csv.DictReader(cli("score", *folders, *flags, "--csv").stdout.splitlines()))
    assert [row["level"] for row in rows] == ["file", "file", "domain", "domain", "total"]
    assert {(row["protocol_collar_each_side"], row["protocol_overlap"]) for row in rows} == {
        ("0.25", "skipped")
    }
    assert float(rows[0]["seconds_scored"]) == 7.5


@pytest.mark.parametrize(
    ("turn", "flag"),
    [((0, 33, "x"), "past the audio's end at 20.0 s"), ((0, 0.2, "x"), "covers only 0.0 to 0.2 s")],
)
def test_implausible_times_are_flagged(cli, folders, put, turn, flag):
    assert flag in cli("score", folders[0] / "calls/a.rttm", put("other.csv", turn)).stderr


def test_an_empty_reference_is_flagged(cli, put):
    assert "the reference is empty" in cli("score", put("a.rttm"), put("b.rttm", (0, 1, "x"))).stderr


def test_flat_outputs_serve_unless_a_stem_is_ambiguous(cli, tmp_path, put):
    for name in ("ref/x/a", "ref/y/a", "ref/y/my b", "hyp/a", "hyp/My_b"):
        put(f"{name}.rttm", (0, 1, "A"))
    assert json.loads(cli("score", tmp_path / "ref", tmp_path / "hyp", "--json").stdout)["missing"] == [
        "x/a",
        "y/a",
    ]


def test_a_malformed_line_is_located(cli, folders, put):
    bad = put("hyp/talks/=b.rttm", ";; note", "SPEAKER b 1 0 -1 <NA> <NA> A <NA> <NA>")
    alone, batch = cli("score", folders[0] / "talks/=b.rttm", bad), cli("score", *folders)
    assert (alone.returncode, alone.stdout, alone.stderr.count("\n")) == (1, "", 1)
    assert batch.returncode == 1
    assert "calls/a" in batch.stdout
    assert all(f"{bad}: line 2: the duration -1 is negative" in done.stderr for done in (alone, batch))


@pytest.mark.parametrize("flags", [("--collar", "-1"), ("--collar", "nan"), ("--json", "--csv")])
def test_wrong_usage(cli, folders, flags):
    assert cli("score", *folders, *flags).returncode == 2


def test_names_stay_text(cli, put):
    path = put("all.rttm", *(f"SPEAKER {name} 1 0 1 <NA> <NA> A <NA> <NA>" for name in ("=1+1", "\x1b[2J")))
    for command in (("score", path, path), ("stats", path)):
        assert "file,'=1+1," in cli(*command, "--csv").stdout
        assert not any("\x1b" in cli(*command, *form).stdout for form in ((), ("--csv",), ("--json",)))


def test_output_is_utf8_in_any_locale(process, put):
    done = process(
        "stats", put("Zoë.rttm", (0, 1, "A")), "--csv", env={"PYTHONIOENCODING": "ascii"}, encoding="utf-8"
    )
    assert "file,Zoë," in done.stdout


def test_stats(cli, folders, put):
    put("ref/talks/=b.uem", "b 1 2 12")
    report = json.loads(cli("stats", folders[0], "--json").stdout)
    keys = "duration", "speakers", "speech_share", "overlap_error"
    assert [report["files"][0][key] for key in keys] == pytest.approx([20, 2, 60, 100 * 2 / 14])
    assert [report["domains"][1][key] for key in keys] == [10, 1, 40, 0]
    assert [report["total"][key] for key in keys] == pytest.approx([30, 1.5, 100 * 16 / 30, 100 * 2 / 18])
    assert "1 to 2" in cli("stats", folders[0]).stdout
