import csv
import json
import shlex
import sys
import time
import types
from importlib.machinery import ModuleSpec
from pathlib import Path

import pytest

import whowhen
from whowhen.evaluation import score_corpus, systems
from whowhen.evaluation.comparison import compare

LINE = "SPEAKER x 1 0 8 <NA> <NA> A <NA> <NA>"


@pytest.fixture
def corpus(put, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("calls/a", "calls/b", "calls/c", "talks/d", "talks/e", "talks/$(f) ; g"):
        put(f"ref/{name}.wav", 10)
        put(f"ref/{name}.rttm", (0, 10, "A"))
        put(f"good/{name}.rttm", (0, 9, "x"))
        put(f"split/{name}.rttm", (0, 5, "x"), (5, 10, "y"))
    return "ref"


def program(code, *placeholders):
    return "command:" + shlex.join([sys.executable, "-S", "-c", f"import sys; {code}", *placeholders])


def test_a_system_may_be_some_tiers_of_a_file_or_folder(cli, put, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put("ref/talk.rttm", (0, 10, "A"))
    passes = whowhen.Diarization((whowhen.Turn(0, 6, "first"), whowhen.Turn(0, 9, "pass=2")), "talk")
    whowhen.write(passes, "out/talk.TextGrid")
    specs = ["out/talk.TextGrid#first", "out/talk.TextGrid#pass=2", "folder=out#first"]
    report = json.loads(cli("compare", "ref", *specs, "--json").stdout)
    assert {system["name"]: system["total"]["der"] for system in report["systems"]} == {
        "talk.TextGrid#first": 40,
        "talk.TextGrid#pass=2": 10,
        "folder": 40,
    }


def test_stored_outputs_and_whether_they_differ(cli, corpus):
    report = json.loads(cli("compare", corpus, "split", "best=good", "same=good", "--json").stdout)
    keys = "der", "miss", "confusion", "speaker_count_error", "segments_per_turn", "wall_seconds", "cost"
    assert [[system["total"][key] for key in keys] for system in report["systems"][:2]] == [
        [50, 0, 50, 1, 2, None, None],
        [10, 10, 0, 0, 1, None, None],
    ]
    assert [(d["better"], d["worse"], d["points"], d["verdict"]) for d in report["differences"]] == [
        ("best", "same", 0, "within noise"),
        ("best", "split", -40, "exceeds noise"),
        ("same", "split", -40, "exceeds noise"),
    ]
    assert "too few recordings to tell" in cli("compare", "ref/calls", "good/calls", "b=split/calls").stdout


def test_a_command_is_given_the_reference_count_and_speech_but_not_the_speakers(cli, corpus, put):
    put("ref/calls/a.rttm", (0, 4, "A"), (3, 6, "B"), (8, 9, "A"))
    copy = "print(open(sys.argv[3]).read().replace('speech', 'of' + sys.argv[2]))"
    system = "copy=" + program(copy, "{audio}", "{speakers}", "{speech}")
    done = cli(
        "compare", "ref/calls", system, "--reference-count", "--reference-speech", "-o", "kept", "--json"
    )
    assert whowhen.read("kept/copy/a.rttm").turns == ((0, 6, "of2", None), (8, 9, "of2", None))
    assert whowhen.read("kept/copy/b.rttm").speakers == ("of1",)
    protocol = json.loads(done.stdout)["protocol"]
    assert protocol["reference_count"] and protocol["reference_speech"]
    assert "{speakers} in a command needs --reference-count" in cli("compare", corpus, system).stderr


def test_no_system_goes_without_a_hint_unnoticed(cli, corpus):
    done = cli("compare", corpus, "deaf=" + program("pass", "{audio}"), "--reference-count")
    assert done.returncode == 2 and "deaf: cannot take --reference-count" in done.stderr
    assert "good: is stored" in cli("compare", corpus, "good", "--reference-speech").stderr


def test_an_engine_is_given_the_reference_count_and_speech(models, two):
    systems = ["neural:max_speakers=1"]
    total = compare(two.parent, systems, reference_count=True, reference_speech=True).results[0].scores.total
    assert total.output_speakers == 2
    assert total.speech.false_negative + total.speech.false_positive < 0.01


def test_every_form_states_the_protocol(cli, corpus):
    arguments = "compare", corpus, "good", "+1=split", "--collar", 0.25
    assert "a collar of 0.25 s a side, overlap scored" in cli(*arguments).stdout
    rows = list(csv.DictReader(cli(*arguments, "--csv").stdout.splitlines()))
    assert [(row["system"], row["protocol_collar_each_side"]) for row in rows if row["level"] == "total"] == [
        ("good", "0.25"),
        ("'+1", "0.25"),
    ]
    assert (rows[-1]["level"], rows[-1]["verdict"]) == ("difference", "exceeds noise")


@pytest.mark.parametrize(
    ("code", "placeholder"),
    [
        (f"print({LINE!r})", "{name}"),
        (f"open(sys.argv[2], 'w').write({LINE!r}); print('chatter')", "{rttm}"),
        (f"open(sys.argv[2] + '/any.rttm', 'w').write({LINE!r})", "{dir}"),
    ],
    ids=["stdout", "file", "folder"],
)
def test_a_command_is_run_timed_priced_and_kept(cli, corpus, code, placeholder):
    spec = "mine=" + program(f"open(sys.argv[1]); {code}", "{audio}", placeholder, "--key=secret")
    done = cli(
        "compare", corpus, spec, "-o", "kept", "--price", "mine=6", "--machine-price", "mine=3600", "--json"
    )
    total = json.loads(done.stdout)["systems"][0]["total"]
    assert (done.returncode, total["der"], total["audio_seconds"]) == (0, 20, 60)
    assert total["real_time_multiple"] == pytest.approx(60 / total["wall_seconds"])
    assert total["cost"] == pytest.approx(0.1 + total["wall_seconds"])
    assert score_corpus(corpus, "kept/mine").total.der == 20
    assert "secret" not in done.stdout
    assert cli("compare", corpus, spec, "-o", "kept").returncode == 2


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("sys.exit('out of luck')", "b.wav: the command exited with status 1: out of luck"),
        ("print('hello')", "b.wav: its output: line 1: starts with 'hello'"),
    ],
)
def test_a_failed_recording_counts_as_missed_and_the_rest_go_on(cli, corpus, failure, message):
    spec = program(f"{failure} if sys.argv[1].endswith('b.wav') else print({LINE!r})", "{audio}")
    done = cli("compare", "ref/calls", spec, "--json")
    system = json.loads(done.stdout)["systems"][0]
    assert (done.returncode, system["missing"], system["total"]["audio_seconds"]) == (1, ["b"], 20)
    assert [file["der"] for file in system["files"]] == [20, 100, 20]
    assert message in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_a_timeout_ends_the_commands_children_too(corpus):
    slow = systems.command("slow", "sh -c '(sleep 0.4; touch late) & wait' {audio}", timeout=0.1)
    assert "took over 0.1 s" in compare("ref/calls/a.rttm", [slow]).problems[0]
    time.sleep(0.6)
    assert not Path("late").exists()


def test_a_system_that_cannot_start_leaves_the_others(cli, corpus, put):
    done = cli("compare", corpus, "good", put("broken.rttm", "SPEAKER x"), "--json")
    assert (done.returncode, len(json.loads(done.stdout)["systems"])) == (1, 1)
    assert "broken.rttm is left out" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["good", "good"], "different names"),
        (["nerual"], "is no file, folder, engine"),
        (["neural:prest=fast"], "try 'preset'"),
        (["command:no-such-program {audio}"], "no program is called"),
        (["command:echo"], "needs {audio}"),
        (["good", "--price", "bad=1"], "NAME is one of good"),
        (["good", "--price", "good=-1"], "a price is"),
        (["good", "--html", "ref/calls/a.rttm"], "must end in .html"),
    ],
)
def test_wrong_usage(cli, corpus, arguments, message):
    done = cli("compare", corpus, *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr


def test_engines_options_and_configs(models, example, put):
    config = put("two.toml", "speakers = 2")
    result = compare(example.parent, ["neural:threads=1", f"{config}:threads=1,preset=fast"]).as_dict()
    plain, two = result["systems"]
    assert plain["total"]["output_speakers"] > two["total"]["output_speakers"] == 2
    assert (two["name"], two["description"]) == ("two", "whowhen neural, preset=fast, speakers=2, threads=1")
    assert set(plain["models"]) == {"segmentation-3.0", "campplus"}
    assert plain["total"]["der"] < two["total"]["der"]


@pytest.mark.parametrize("version", [3, 4])
def test_a_pyannote_pipeline_gets_decoded_audio(corpus, monkeypatch, version):
    """pyannote.audio is too large to install for tests, so a stand-in has its interface."""
    pytest.importorskip("torch")

    class Pipeline:
        @classmethod
        def from_pretrained(cls, name):
            return None if name == "gated" else cls()

        def to(self, device):
            assert device.type == "cpu"

        def __call__(self, file, num_speakers=2):
            seconds = file["waveform"].shape[1] / file["sample_rate"]
            annotation = whowhen.Diarization((whowhen.Turn(0, seconds / num_speakers, "x"),)).to_pyannote()
            return annotation if version == 3 else types.SimpleNamespace(speaker_diarization=annotation)

    module = types.SimpleNamespace(Pipeline=Pipeline, __spec__=ModuleSpec("pyannote.audio", None))
    monkeypatch.setitem(sys.modules, "pyannote.audio", module)
    result = compare(corpus, ["pyannote:open", "other=pyannote:gated"])
    assert result.results[0].scores.total.miss == 50
    assert "HF_TOKEN" in result.problems[0]
    assert compare(corpus, ["pyannote:open"], reference_count=True).results[0].scores.total.miss == 0
