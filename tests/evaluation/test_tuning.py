import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from model_files import write_counting_model_that_splits
from recordings import save_as_one_person, talk

import whowhen
from whowhen.corpus import Corpus, load_corpus
from whowhen.errors import InputError, UsageError
from whowhen.evaluation import Protocol, score, tuning
from whowhen.evaluation.tuning.runner import Journal, Runner
from whowhen.evaluation.tuning.searching import grid
from whowhen.evaluation.tuning.tuner import split
from whowhen.options.config import read_config
from whowhen.turns import Diarization, ModelId, Turn

TALK = ((0, 10, "A"), (10, 20, "B"))
# Against TALK: a pause of 1 s (5%), a blip of 0.4 s (2%), and a pause of 0.6 s (3%).
HEARD = ((0, 4, "x"), (5, 10, "x"), (10, 14, "y"), (14.6, 20, "y"), (21, 21.4, "z"))


class Scripted:
    """An engine whose errors are known, so that what tuning should choose can be worked out on paper."""

    def __init__(self):
        self.models = {"voice": ModelId("compact", "ab" * 32)}
        self.analysed, self.assigned, self.ranges = [], 0, set()

    def analyse(self, audio, speech, progress):
        audio.samples()
        self.analysed.append((audio.name, speech))

    def assign(self, analysis, options):
        self.assigned += 1
        self.ranges.add(options.speaker_range)
        return Diarization(tuple(Turn(*turn) for turn in HEARD))


@pytest.fixture
def engine(monkeypatch):
    scripted = Scripted()
    monkeypatch.setattr("whowhen.diarizer.load_engine", lambda options: scripted)
    return scripted


@pytest.fixture
def corpus(put, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(folder, turns=TALK, count=2):
        for number in range(count):
            put(f"{folder}/{number}.rttm", *turns)
            put(f"{folder}/{number}.wav", 22)
        return folder

    return make


def test_a_sweep_listens_once_and_takes_the_middle_of_a_plateau(engine, corpus):
    result = tuning.sweep(tuning.Tuner(corpus("dev"), corpus("test")), {"bridge": [0, 0.7, 1, 2, 3]})
    assert [trial.der for trial in result.trials] == pytest.approx([10, 7, 2, 2, 2])
    assert result.tuned.after.changes == result.tuned.chosen == {"bridge": 2}
    assert result.tuned.config.options.bridge == 2
    assert result.tuned.verdict.startswith("Held-out data improved (DER 10.00% before, 2.00% after)")
    assert len(engine.analysed) == 4


def test_a_costly_option_listens_once_for_each_of_its_values(engine, corpus):
    tuning.sweep(tuning.Tuner(corpus("dev")), {"bridge": "0,1,2", "preset": None})
    assert len(engine.analysed) == 2 * 3


def test_a_loss_on_held_out_data_is_said_and_keeps_the_starting_options(cli, engine, corpus):
    flags = "--sweep", "bridge=0,1", "--set", "bridge=0.1"
    done = cli("tune", corpus("dev"), "--held-out", corpus("test", HEARD), *flags)
    assert done.returncode == 0 and "Chosen: no change" in done.stdout
    assert "Held-out data did not improve (DER 0.00% before, 8.51% after)" in done.stdout
    assert Path("tuned.toml").read_text().startswith("# Held-out data did not improve")
    assert Path("tuned.png").read_bytes().startswith(b"\x89PNG")
    config = read_config(Path("tuned.toml"))
    assert (config.options.bridge, config.options.voice_model) == (0.1, "compact")
    assert config.tuned_for == {"voice": "ab" * 32}


@pytest.mark.parametrize("flags", [("--search", "bridge=0:2", "--trials", 5), ("--candidate", "bridge=1")])
def test_a_search_and_a_study_keep_the_starting_options_too(cli, engine, corpus, flags):
    report = json.loads(
        cli("tune", corpus("dev"), "--held-out", corpus("test", HEARD), *flags, "--json").stdout
    )
    assert report["after"]["changes"] and not report["chosen"]
    assert read_config(Path("tuned.toml")).options.bridge == 0


def test_nothing_changes_where_nothing_helps(engine, corpus):
    tuned = tuning.sweep(tuning.Tuner(corpus("dev", HEARD)), {"bridge": [0.1, 1]}).tuned
    assert (tuned.after.changes, tuned.config.options.bridge) == ({}, 0)
    assert "nothing improved" in tuned.verdict


def test_a_config_refuses_another_model(cli, engine, corpus):
    cli("tune", corpus("dev"), "--candidate", "bridge=1")
    engine.models = {"voice": ModelId("other", "cd" * 32)}
    with pytest.raises(UsageError, match="tuned for another voice model"):
        whowhen.diarize("dev/0.wav", config="tuned.toml")


def test_a_search_finds_the_best_and_resumes_where_it_stopped(engine, corpus):
    space = {"bridge": "0:2", "min_turn": "0:1:0.25", "exclusive": None}
    whole = tuning.search(tuning.Tuner(corpus("dev")), space, trials=14)
    assert whole.tuned.after.der == pytest.approx(0)
    needed, engine.assigned = engine.assigned, 0

    def stop_half_way(share, caption):
        if share >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tuning.search(tuning.Tuner("dev", journal="j.jsonl", progress=stop_half_way), space, trials=14)
    with Path("j.jsonl").open("a") as journal:
        journal.write('\n{"key": "cut sho')
    assert tuning.search(tuning.Tuner("dev", journal="j.jsonl"), space, trials=14).trials == whole.trials
    assert engine.assigned == needed
    engine.analysed.clear()
    tuning.search(tuning.Tuner("dev", journal="j.jsonl"), space, trials=14)
    assert (engine.assigned, engine.analysed) == (needed, [])


def test_the_journal_forgets_a_score_when_the_labels_change(engine, corpus):
    assert tuning.Tuner(corpus("dev"), journal="j.jsonl").trial({}).der == pytest.approx(10)
    whowhen.write(Diarization(tuple(Turn(*turn) for turn in HEARD)), "dev/0.rttm")
    assert tuning.Tuner("dev", journal="j.jsonl").trial({}).der == pytest.approx(100 * 2 / 38.8)
    assert engine.assigned == 3


def test_a_study_ranks_sweeps_again_and_keeps_what_helps_on_the_mean(cli, engine, corpus, put):
    # Here the short pause is real: bridging it costs 0.6 s of 19.4, and gains 0.6 s of 20 in `talk`.
    corpus("talk"), corpus("pause", (TALK[0], *HEARD[2:4])), corpus("test")
    put(
        "plans/plan.toml",
        "[conditions.talk]\ndevelopment = '../talk'\n[conditions.pause]\ndevelopment = '../pause'",
        "[candidates.harm]\noptions = {min_turn = 4.5}",
        "[candidates.blips]\nsweep = {min_turn = [0.1, 0.5]}",
        "[candidates.pauses]\nsweep = {bridge = '0.7,1'}",
    )
    arguments = "tune", "--study", "plans/plan.toml", "--held-out", "test"
    report = json.loads(cli(*arguments, "--json").stdout)
    steps = report["steps"]
    assert [(step["name"], step["alone"]["changes"]) for step in steps] == [
        ("pauses", {"bridge": 1}),
        ("blips", {"min_turn": 0.5}),
        ("harm", {"min_turn": 4.5}),
    ]
    # Once the pauses are bridged, no real turn is short any more: `harm` does none, and no good either.
    assert [step["kept"] for step in steps] == [True, True, False]
    assert steps[1]["prior"] == steps[0]["new"]
    assert report["after"]["development"] == pytest.approx({"talk": 0, "pause": 100 * 0.6 / 19.4})
    assert report["after"]["changes"] == {"bridge": 1, "min_turn": 0.5}
    # Two conditions on two recordings are two pieces of evidence, not four.
    assert (report["difference"]["recordings"], report["held_out_recordings"]) == (2, ["0", "1"])
    text = cli(*arguments).stdout
    assert all(text.count(row) == 3 for row in (" baseline ", " prior ", " new "))
    assert "dev talk  dev pause  dev mean  held-out talk  held-out pause  held-out mean" in text


def test_an_option_is_swept_again_as_it_joins(engine, corpus):
    candidates = [
        tuning.Candidate("short", sweep={"min_turn": [0.1, 4.5]}),
        tuning.Candidate("pauses", {"bridge": 1}),
    ]
    step = tuning.study(tuning.Tuner(corpus("dev")), candidates).steps[1]
    assert (step.alone.changes["min_turn"], step.new.changes["min_turn"], step.kept) == (0.1, 4.5, True)


def test_a_config_holds_only_what_the_conditions_share(engine, corpus):
    conditions = [tuning.Condition("one", {"exclusive": True}), tuning.Condition("all")]
    tuner = tuning.Tuner(corpus("dev"), config=whowhen.Options(threads=1), conditions=conditions)
    options = tuning.sweep(tuner, {"bridge": [1]}).tuned.config.options
    assert (options.bridge, options.exclusive, options.threads) == (1, False, None)


def test_reference_speech_and_regions_reach_the_score(cli, engine, corpus, put):
    uem = put("part.uem", "0 1 0 10", "1 1 0 10")
    flags = "--reference-speech", "--uem", uem, "--collar", 0.25, "--json"
    report = json.loads(cli("tune", corpus("dev"), "--candidate", "bridge=1", *flags).stdout)
    assert report["before"]["der"] == pytest.approx(100 / 9.5)
    assert engine.analysed[0][1].tolist() == [[0, 20]]


def test_each_recording_gets_its_own_count_and_the_config_gets_none(cli, engine, corpus, put):
    put(f"{corpus('dev')}/1.rttm", *TALK, (20, 21, "C"))
    arguments = "tune", "dev", "--candidate", "bridge=1", "--json"
    cli(*arguments)
    engine.ranges.clear()
    # The journal's scores were made without the counts, and must not stand in.
    assert json.loads(cli(*arguments, "--reference-count").stdout)["protocol"]["reference_count"]
    assert engine.ranges == {(2, 2), (3, 3)}
    assert read_config(Path("tuned.toml")).options.speakers is None


def test_broken_audio_counts_as_missed_and_is_named(cli, engine, corpus):
    Path(corpus("dev"), "1.wav").write_text("no sound")
    done = cli("tune", "dev", "--candidate", "bridge=1", "--json")
    assert (done.returncode, done.stderr.count("1.wav")) == (1, 1)
    assert json.loads(done.stdout)["before"]["der"] == pytest.approx(55)


@pytest.mark.parametrize("name", ["tuned.toml", "tuned.png"])
def test_only_its_own_files_are_replaced(cli, engine, corpus, name):
    arguments = "tune", corpus("dev"), "--sweep", "bridge=0,1", "--sweep", "exclusive"
    assert [cli(*arguments).returncode for _ in range(2)] == [0, 0]
    Path(name).write_text("# mine")
    assert (cli(*arguments).returncode, Path(name).read_text()) == (2, "# mine")
    assert cli(*arguments, "--force").returncode == 0


def test_another_file_is_not_taken_for_a_journal(corpus, put):
    with pytest.raises(InputError, match="not a tuning journal"):
        tuning.Tuner(corpus("dev"), journal=put("notes.jsonl", "{}"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--sweep", "brige"], "try 'bridge'"),
        (["--sweep", "bridge=1:0"], "LOW:HIGH"),
        (["--sweep", "bridge=0,-1"], "bridge = '-1'"),
        (["--sweep", "bridge=0:1:1e-9"], "10,000 points"),
        (["--sweep", "speakers"], "no range of its own"),
        (["--sweep", "bridge", "--sweep", "min_turn", "--sweep", "exclusive"], "one or two"),
        (["--sweep", "bridge", "--search", "min_turn"], "choose one"),
        (["--sweep", "bridge", "--plot", "a.doc"], "suffix"),
        (["--trials", "0"], "number of trials"),
        (["--held-out", "dev"], "both the development and the held-out"),
        (["--held-out", "1.5"], "share"),
        (["--study", "none.toml"], "none.toml"),
    ],
)
def test_wrong_usage_is_refused_before_any_work(cli, engine, corpus, flags, message):
    done = cli("tune", corpus("dev"), *flags)
    assert (done.returncode, done.stderr.count("\n"), engine.analysed) == (2, 1, [])
    assert message in done.stderr


def test_values():
    assert grid("bridge", "0:1:0.3") == [0, 0.3, 0.6, 0.9]
    assert grid("speakers", "2:4") == [2, 3, 4]
    assert grid("preset", None) == ["fast", "balanced", "accurate"]


def test_a_split_draws_on_every_domain(corpus):
    corpus("all/calls", count=4), corpus("all/talks", count=8)
    tuned_on, kept_out = split(load_corpus("all"), 0.25)
    assert [recording.domain for recording in kept_out] == ["calls", "talks", "talks"]
    assert len({recording.name for recording in (*tuned_on, *kept_out)}) == 12 == len(tuned_on) + 3


def test_the_real_engine_gives_the_promised_score_with_the_config(cli, models, example, tmp_path):
    folder, config = shutil.copytree(example.parent, tmp_path / "talks"), tmp_path / "tuned.toml"
    done = cli("tune", folder, "-o", config, "--trials", 12, "--set", "bridge=1", "--threads", 1, "--json")
    report = json.loads(done.stdout)
    assert report["after"]["der"] < report["before"]["der"]
    result = whowhen.diarize(folder / "conversation.opus", config=config, threads=1)
    assert score(whowhen.read(folder / "conversation.rttm"), result).der == pytest.approx(
        report["after"]["der"]
    )
    stored = read_config(config)
    assert stored.tuned_for == {role: model.sha256 for role, model in result.made_by.models.items()}
    assert stored.options.voice_model == "campplus"


@pytest.fixture(scope="module")
def dialogues(models, tmp_path_factory):
    """Four dialogues in `two`, and the same sound in `one`, where it is labelled as one person's."""
    folder = tmp_path_factory.mktemp("dialogues")
    for seed in range(4):
        talk(seconds=20, seed=seed).save(folder / "two" / f"{seed}.wav")
        save_as_one_person(talk(seconds=20, seed=seed), folder / "one" / f"{seed}.wav")
    return folder


def test_the_counting_model_is_refitted_and_kept_only_if_held_out_data_improves(cli, dialogues, tmp_path):
    start = write_counting_model_that_splits(tmp_path / "start.json")
    flags = "--voice-model=compact", "--candidate=bridge=0", f"--set=neural.counting={start}", "--json"
    done = cli("tune", dialogues / "one", "--held-out", dialogues / "two", "-o", tmp_path / "a.toml", *flags)
    assert "counting model is left out" in done.stderr and not json.loads(done.stdout)["chosen"]
    assert not (tmp_path / "a.counting.json").exists()

    for _ in range(2):
        done = cli("tune", dialogues / "one", "-o", tmp_path / "first" / "b.toml", *flags)
        assert done.returncode == 0 and "counting model is kept" in done.stderr
    report, moved = json.loads(done.stdout), shutil.move(tmp_path / "first", tmp_path / "moved")
    path = dialogues / "one" / f"{report['held_out_recordings'][0]}.wav"
    result = whowhen.diarize(path, config=moved / "b.toml")
    assert result.made_by.models["counting"].name == "b.counting.json" and len(result.speakers) == 1
    der = score(whowhen.read(path.with_suffix(".rttm")), result).der
    assert der == pytest.approx(report["after"]["held_out_der"]) and der < report["before"]["held_out_der"]


def test_labels_outside_the_uem_do_not_reach_the_counting_model(dialogues, tmp_path):
    runner, options = Runner(Protocol(), False, Journal(), print), whowhen.Options(voice_model="compact")
    whole = replace(load_corpus(dialogues / "two").recordings[0], uem=np.array([[0, 12.0]]))
    turns = tuple(turn._replace(speaker="other") if turn.start > 15 else turn for turn in whole.reference)
    assert turns != whole.reference.turns
    for name, recording in (("a", whole), ("b", replace(whole, reference=Diarization(turns)))):
        assert runner.refit_counting([(Corpus((recording,), name), options)], tmp_path / name)
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text()
