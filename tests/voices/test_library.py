"""`--link` and `--rename`: a library that grows."""

import csv
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import whowhen
from whowhen.algorithms.clustering import l2_normalise
from whowhen.batch import rename_voices, renaming
from whowhen.errors import InputError, UsageError
from whowhen.voices.database import transaction
from whowhen.voices.episodes import AppearanceTable
from whowhen.voices.library import Library
from whowhen.voices.voiceprints import Voiceprints

CASTS = {"1": ["john", "kristin"], "2": ["norman", "john"], "3": ["kristin", "norman"]}


def link(sources="in", **keywords):
    diarizer = whowhen.Diarizer(known="people", link=True)
    keywords = {"formats": ["json", "vtt"], "plot": "svg"} | keywords
    return whowhen.diarize_files(sources, "out", diarizer, **keywords)


def table():
    with Path("people/appearances.csv").open(encoding="utf-8") as file:
        return [(row["speaker"], row["recording"]) for row in csv.DictReader(file)]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


@pytest.fixture(scope="module")
def linked(models, tmp_path_factory, episode, clip_of, labels_of):
    """Three episodes in a library that had Kristin's clip, and each person's labels."""
    folder, labels = tmp_path_factory.mktemp("linked"), {}
    references = {name: episode(cast, folder / "in" / f"{name}.wav") for name, cast in CASTS.items()}
    clip_of("kristin", folder / "people" / "Kristin.wav")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert all(outcome.ok for outcome in link())
    for name, reference in references.items():
        for person, label in labels_of(reference, whowhen.read(folder / "out" / f"{name}.json")).items():
            labels.setdefault(person, set()).add(label)
    return folder, labels


@pytest.fixture
def labels(linked, tmp_path, monkeypatch):
    """Work in a copy of all that, which also shows that it can be moved. Gives each person's label."""
    monkeypatch.chdir(shutil.copytree(linked[0], tmp_path / "show"))
    return {person: min(own) for person, own in linked[1].items()}


@pytest.fixture
def no_network(monkeypatch):
    monkeypatch.setattr(whowhen.Diarizer, "analyse", lambda *_, **__: pytest.fail("a recording was diarized"))


def test_everybody_has_one_label_and_the_table_says_where(linked, labels):
    assert linked[1] == {"kristin": {"Kristin"}, "john": {"VOICE_002"}, "norman": {"VOICE_003"}}
    assert table() == sorted((labels[person], name) for name, cast in CASTS.items() for person in cast)


def test_a_new_episode_joins_and_the_rest_stay(labels, episode):
    before = contents("out")
    episode(["ljspeech", "john"], Path("in/0.wav"))
    assert [outcome.skipped for outcome in link()] == [False, True, True, True]
    assert set(whowhen.read("out/0.json").speakers) == {labels["john"], "VOICE_004"}
    assert before.items() <= contents("out").items() and len(table()) == 8


def test_one_rename_reaches_every_file_without_audio_or_models(cli, labels, monkeypatch):
    clip, before = Path("people/Kristin.wav").read_bytes(), whowhen.read("out/1.json")
    shutil.move("in", "elsewhere")
    with monkeypatch.context() as patch:
        patch.setattr(whowhen.Diarizer, "__init__", pytest.fail)
        done = cli("diarize", "--known", "people", "--rename", "voice_002==Jo <b>", "--rename", "Kristin=K/ü")
    assert done.returncode == 0 and "rewritten: 9" in done.stderr
    assert whowhen.read("out/1.json") == before.renamed({"VOICE_002": "=Jo <b>", "Kristin": "K/ü"})
    assert all("=Jo &lt;b&gt;" in Path(f"out/2.{suffix}").read_text() for suffix in ("vtt", "svg"))
    assert ("'=Jo <b>", "2") in table() and Path("people/Kristin.wav").read_bytes() == clip
    assert all(outcome.skipped for outcome in link("elsewhere")) and len(table()) == 6
    assert set(whowhen.diarize("elsewhere/1.wav", known="people").speakers) == {"=Jo <b>", "K/ü"}


def test_a_rename_merges_swaps_and_spares_what_people_edited(labels):
    rename_voices("people", {"VOICE_002": "VOICE_003", "VOICE_003": "VOICE_002"})
    assert ("VOICE_003", "1") in table() and ("VOICE_002", "3") in table()
    Path("out/2.vtt").write_text("corrected")
    Path("people/appearances.csv").write_text("my notes")
    outcomes = rename_voices("people", {"VOICE_002": "VOICE_003"})
    failed = {Path(outcome.source).name: outcome.error for outcome in outcomes if outcome.error}
    assert list(failed) == ["2.vtt"] and "was edited" in failed["2.vtt"]
    for picture in (Path("out/2.svg").read_text(), Path("out/3.svg").read_text()):
        assert "VOICE_003" in picture and "VOICE_002" not in picture
    assert whowhen.read("out/2.json").speakers == ("VOICE_003",) and table().count(("VOICE_003", "2")) == 1
    assert Path("out/2.vtt").read_text() == "corrected"
    assert Path("people/appearances-edited-1.csv").read_text() == "my notes"


@pytest.mark.parametrize("names", [{"Kristen": "K"}, {"Kristin": " "}, {"Kristin": "SPEAKER_01"}])
def test_a_wrong_rename_changes_nothing(labels, names):
    before = table()
    with pytest.raises(UsageError, match=r"try 'Kristin'|is no name"):
        rename_voices("people", {"VOICE_002": "Jo"} | names)
    assert [row[:2] for row in Library("people").appearances()] == before


def test_a_new_or_renamed_clip_names_earlier_episodes_and_a_deleted_one_unnames_none(
    labels, clip_of, no_network
):
    clip_of("john", Path("people/John.wav"))
    Path("people/Kristin.wav").rename("people/Kris.wav")
    assert link("in/3.wav")[0].skipped
    assert set(whowhen.read("out/1.json").speakers) == {"John", "Kris"}
    Path("people/John.wav").unlink()
    link()
    assert {name for name, _ in table()} == {"John", "Kris", "VOICE_003"}


def test_a_new_edit_replaces_its_episode_and_a_copy_is_another(labels, episode):
    episode(["kristin", "john"], Path("in/2.wav"), seed=1)
    shutil.copy("in/3.wav", "in/4.wav")
    link()
    assert [name for name, recording in table() if recording in "24"].count("Kristin") == 2
    assert ("VOICE_003", "2") not in table() and len(table()) == 8


def test_a_recording_in_the_library_a_later_version_and_damage_are_refused(cli, labels):
    before = contents("people")
    assert cli("diarize", "people/Kristin.wav", "--known", "people", "--link").returncode == 2
    assert contents("people") == before
    with closing(sqlite3.connect("people/voiceprints.sqlite")) as database:
        database.execute("PRAGMA user_version = 4")
    with pytest.raises(InputError, match="has version 4"):
        Library("people")
    Path("people/voiceprints.sqlite").write_text("damaged " * 100)
    with pytest.raises(InputError, match="cannot be used as a speaker library"):
        Library("people")


def recognised(*recordings):
    diarizer = whowhen.Diarizer(known="people")
    return {speaker for path in recordings for speaker in diarizer(path).speakers}


def voiceprints():
    known = whowhen.Diarizer(known="people").known
    return {voiceprint.name: voiceprint.embedding.tolist() for voiceprint in known.prints}


@pytest.mark.parametrize("speakers", [1, 4])
@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("output", [["-o", "out"], []])
@pytest.mark.slow
def test_a_hint_that_is_taken_back_leaves_no_trace(cli, labels, episode, speakers, named, output):
    episode(["ljspeech", "john"], Path("in/4.wav"))
    command = ("diarize", "in/4.wav", *output, "--known", "people", "--link")
    cli(*command)
    if named:
        rename_voices("people", {"VOICE_004": "Linda", "VOICE_002": "John"})
    before = contents("out"), table(), voiceprints()
    assert cli(*command, "--speakers", speakers).returncode == 0
    if named and speakers == 1:
        assert table() != before[1] and before[2].items() <= voiceprints().items()
    assert cli(*command).returncode == 0
    assert (contents("out"), table(), voiceprints()) == before


def test_a_new_recording_at_an_old_path_forgets_nobody(labels, episode):
    episode(["ljspeech", "john"], Path("in/4.wav"))
    link()
    rename_voices("people", {"VOICE_004": "Linda"})
    shutil.move("in/4.wav", "kept.wav")
    episode(["norman", "kristin"], Path("in/4.wav"), seed=2)
    link()
    assert recognised("kept.wav") == {"Linda", "VOICE_002"}
    assert [(row.recording, row.audio) for row in Library("people").appearances() if row[0] == "Linda"] == [
        ("4", "")
    ]
    link("kept.wav")
    assert [recording for name, recording in table() if name == "Linda"] == ["kept"]


def test_a_merge_is_told_and_can_be_undone(cli, labels):
    first = contents("out"), table()
    assert "merged" not in cli("diarize", "--known", "people", "--rename", "VOICE_002=Jo").stderr
    second = contents("out"), table()
    done = cli("diarize", "--known", "people", "--rename", "VOICE_003=Jo")
    assert "merged 'Jo' and 'VOICE_003'" in done.stderr and "--undo-rename" in done.stderr
    assert recognised("in/2.wav") == {"Jo"}
    for earlier in (second, first):
        assert cli("diarize", "--known", "people", "--undo-rename").returncode == 0
        assert (contents("out"), table()) == earlier
    assert "no rename to undo" in cli("diarize", "--known", "people", "--undo-rename").stderr


def test_a_first_label_picks_one_of_those_who_were_merged(labels):
    rename_voices("people", {"VOICE_002": "Jo", "VOICE_003": "Jo"})
    rename_voices("people", {"VOICE_003": "Norman"})
    assert set(whowhen.read("out/2.json").speakers) == recognised("in/2.wav") == {"Jo", "Norman"}
    with pytest.raises(UsageError, match="is called 'Jo' now"):
        rename_voices("people", {"VOICE_002": "Al"})


def test_a_newcomer_never_gets_a_label_that_is_somebodys_name(labels, episode):
    rename_voices("people", {"VOICE_002": "VOICE_004"})
    episode(["ljspeech", "john"], Path("in/4.wav"))
    link()
    assert set(whowhen.read("out/4.json").speakers) == {"VOICE_004", "VOICE_005"}


@pytest.mark.parametrize("names", [{"VOICE_002": "Jo"}, {"VOICE_002": "Kristin", "Kristin": "VOICE_002"}])
def test_an_interrupted_rename_or_undo_is_completed_by_a_rerun(labels, monkeypatch, names):
    rename_voices("people", {"VOICE_003": "Norman"})
    before, write = whowhen.read("out/1.json"), renaming.write_recorded

    def write_and_stop(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    for change, expected in [
        (lambda: rename_voices("people", names), before.renamed(names)),
        (lambda: renaming.undo_rename("people"), before),
    ]:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(renaming, "write_recorded", write_and_stop)
            change()
        assert all(outcome.ok for outcome in change())
        assert whowhen.read("out/1.json") == expected and not Library("people").outdated()
    assert ("Norman", "2") in table()


def test_a_finished_rename_can_be_repeated(labels):
    rename_voices("people", {"VOICE_002": "Jo"})
    assert rename_voices("people", {"VOICE_002": "Jo"}) == []


def test_a_clip_does_not_unite_two_people_who_have_names(labels, episode, clip_of):
    """The hint makes two people of one, which stand for two who sound alike."""
    episode(["ljspeech"], Path("in/4.wav"))
    whowhen.diarize("in/4.wav", known="people", link=True, speakers=2)
    names = {name: f"Twin {name[-1]}" for name, recording in table() if recording == "4"}
    rename_voices("people", names)
    clip_of("ljspeech", Path("people/Linda.wav"))
    link("in/1.wav")
    with closing(sqlite3.connect("people/voiceprints.sqlite")) as database:
        assert len(names) == 2
        assert database.execute("SELECT count(*) FROM people WHERE clips = 'Linda'").fetchone() == (1,)


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_voiceprints_and_their_journal_are_private_and_a_rename_keeps_modes(linked, labels):
    assert (linked[0] / "people/voiceprints.sqlite").stat().st_mode & 0o777 == 0o600
    with transaction(Path("people/voiceprints.sqlite")) as database:
        database.execute("UPDATE people SET model = model + 1")
        assert Path("people/voiceprints.sqlite-journal").stat().st_mode & 0o777 == 0o600
    paths = [Path("out/1.vtt"), Path("people/appearances.csv")]
    for path in paths:
        path.chmod(0o640)
    rename_voices("people", {"VOICE_002": "Joachim"})
    assert all("Joachim" in path.read_text() and path.stat().st_mode & 0o777 == 0o640 for path in paths)


def edit(path, names, saved_as=None):
    whowhen.write(whowhen.read(path).renamed(names), saved_as or path)
    return Path(saved_as or path).read_bytes()


def test_a_name_in_a_result_reaches_the_library_and_every_other_file(cli, labels, no_network):
    edited = edit("out/1.json", {"VOICE_002": "=Jo <b>"})
    command = (
        "diarize",
        "in",
        "-o",
        "out",
        "--known",
        "people",
        "--link",
        "--format",
        "json,vtt",
        "--plot=svg",
    )
    done = cli(*command)
    assert done.returncode == 0 and "'VOICE_002' is now called '=Jo <b>'" in done.stderr
    assert "edited" not in done.stderr and Path("out/1.json").read_bytes() == edited
    assert "=Jo <b>" in whowhen.read("out/2.json").speakers and "=Jo &lt;b" in Path("out/1.vtt").read_text()
    assert [recording for name, recording in table() if name == "'=Jo <b>"] == ["1", "2"]
    assert cli(*command).stderr.count("\n") == 1


def test_a_name_counts_once_and_is_found_in_an_episode_that_the_run_leaves_out(labels, no_network):
    edit("out/1.json", {"VOICE_002": "Jo"}, "in/1.json")
    link("in/3.wav")
    assert ("Jo", "2") in table()
    renaming.undo_rename("people")
    edit("in/1.json", {})
    link()
    assert ("VOICE_002", "2") in table()
    for old, new in [("Jo", "John"), ("John", "Jo")]:
        edit("in/1.json", {old: new})
        link()
        assert (new, "2") in table()


def test_an_edited_file_from_before_a_rename_does_not_undo_it(labels, no_network):
    rename_voices("people", {"VOICE_002": "Jo"})
    Path("out/2.json").write_text(Path("out/2.json").read_text() + "\n")
    rename_voices("people", {"Jo": "John", "VOICE_003": "Norman"})
    before = table()
    assert all(outcome.ok for outcome in link()) and table() == before


def test_correcting_a_misrecognised_speaker_changes_that_episode_alone(labels, caplog, no_network):
    edit("out/3.json", {"Kristin": "Carla"})
    link()
    assert [row for row in table() if row[0] in ("Carla", "Kristin")] == [("Carla", "3"), ("Kristin", "1")]
    assert "in this episode alone" in caplog.text and "Carla" in Path("out/3.vtt").read_text()
    assert "Carla" in voiceprints()
    edit("out/3.json", {"Carla": "VOICE_002"})
    link()
    assert ("VOICE_002", "3") in table() and "Carla" not in voiceprints()


def test_names_given_before_the_first_link_and_in_python_arrive(labels, episode):
    episode(["ljspeech", "john"], Path("in/4.wav"))
    whowhen.diarize_files("in/4.wav", "out", formats=["json"])
    first, second = whowhen.read("out/4.json").speakers
    edited = edit("out/4.json", {first: "Ana", second: "Speaker 2"})
    assert link("in/4.wav")[0].ok and Path("out/4.json").read_bytes() == edited
    assert ("Ana", "4") in table() and ("Speaker 2", "4") not in table()
    diarizer, earlier = whowhen.Diarizer(known="people", link=True), whowhen.read("out/2.json")
    diarizer.named(whowhen.read("out/3.json").renamed({"VOICE_003": "Norman"}), "in/3.wav")
    assert "Norman" in diarizer.named(earlier, "in/2.wav").speakers


@pytest.mark.parametrize("way", ["download", "transcript", "rename"])
def test_a_name_from_a_download_a_transcript_or_one_recordings_rename_arrives(cli, labels, no_network, way):
    result = whowhen.read("out/1.json")
    words = [{"word": "Yes.", "start": turn.start, "end": turn.end} for turn in result]
    Path("words.json").write_text(json.dumps({"words": words}))
    transcribe = ("transcribe", "in/1.wav", "--words", "words.json", "-o", "out", "--format", "txt")
    link()
    if way == "download":
        edit("out/1.json", {"VOICE_002": "Jo Ng"}, "out/1 (1).json")
    elif way == "rename":
        assert cli(*transcribe, "--rename", "VOICE_002=Jo Ng").returncode == 0
    else:
        assert cli(*transcribe).returncode == 0
        Path("out/1.txt").write_text(Path("out/1.txt").read_text().replace("VOICE_002", "Jo Ng"))
    before = contents("out")
    done = cli("diarize", "in", "-o", "out", "--known", "people", "--link", "--format", "json")
    assert done.returncode == 0 and "Jo Ng" in whowhen.read("out/2.json").speakers, done.stderr
    assert all(before.get(name) == contents("out").get(name) for name in ("1.txt", "1 (1).json"))


def test_a_damaged_correction_stops_nothing_and_stays(labels, caplog, no_network):
    Path("out/1.json").write_text(damaged := Path("out/1.json").read_text()[:200])
    assert all(outcome.ok for outcome in link()) and Path("out/1.json").read_text() == damaged
    assert "do not reach the library" in caplog.text


def test_a_new_episode_reads_no_other_and_leaves_what_a_fresh_run_would_find(labels, monkeypatch):
    library, result = whowhen.Diarizer(known="people", link=True).library, Library("people").result(2)
    library.known()
    with monkeypatch.context() as patch:
        patch.setattr(Voiceprints, "_counting", pytest.fail)
        patch.setattr(AppearanceTable, "__init__", pytest.fail)
        stranger = np.resize([1, -1], len(result.voices["VOICE_003"])).astype("f4")
        result = replace(result, voices=result.voices | {"VOICE_003": l2_normalise(stranger)})
        library.link(result.numbered(), Path(shutil.copy("in/2.wav", "in/4.wav")), "settings")
        held = {voiceprint.name: voiceprint.embedding.tolist() for voiceprint in library.known().prints}
    assert table() == [row[:2] for row in library.appearances()] and ("VOICE_004", "4") in table()
    assert held == voiceprints()
    rename_voices("people", {"VOICE_004": "Linda"})
    assert "Linda" in library.known().names


def test_people_are_listed_with_a_sample_of_their_own_voice(cli, labels, diarizer):
    rename_voices("people", {"VOICE_002": "../=Jo: <b>", "VOICE_003": "con"})
    done = cli("people", "people", "-o", "samples")
    assert (done.returncode, done.stderr) == (0, "") and "../=Jo: <b>" in done.stdout
    listed = {
        row["name"]: row for row in json.loads(cli("people", "people", "-o", "samples", "--json").stdout)
    }
    assert {name: row["episodes"] for name, row in listed.items()} == {
        "../=Jo: <b>": 2,
        "con": 2,
        "Kristin": 2,
    }
    assert sorted(contents("samples")) == ["Kristin.wav", "_._=Jo_ _b_.wav", "_con.wav"]
    known = diarizer.enrol("people")
    for name, row in listed.items():
        assert diarizer(row["sample"], known=known).speakers == (name,)


def test_samples_follow_a_rename_spare_other_files_and_tell_of_lost_audio(cli, labels):
    whowhen.list_people("people", "samples")
    rename_voices("people", {"VOICE_002": "Jo", "VOICE_003": "Norman", "Kristin": "Kris"})
    Path("samples/Norman.wav").write_text("mine")
    shutil.rmtree("in")
    done = cli("people", "people", "-o", "samples")
    assert done.returncode == 1 and "no sample of Jo" in done.stderr and "Norman.wav: is not" in done.stderr
    assert sorted(contents("samples")) == ["Kris.wav", "Norman.wav"]
    assert Path("samples/Norman.wav").read_text() == "mine"
    assert "would count as clips" in cli("people", "people", "-o", "people/samples").stderr


def test_missing_files_come_from_the_library(labels, no_network):
    before = contents("out")
    shutil.rmtree("out")
    link()
    assert contents("out") == before


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_kill_in_mid_change_and_two_runs_at_once_end_like_one_calm_run(labels):
    before, rows = contents("out"), table()
    shutil.rmtree("out")
    Path("people/voiceprints.sqlite").unlink()
    Path("people/appearances.csv").unlink()
    # Killed inside the second episode's transaction, after its people were added.
    dying = """
import os, sys, whowhen.cli, whowhen.voices.episodes as library
compress, calls = library.zlib.compress, []
def compress_or_die(content):
    calls.append(content)
    return compress(content) if len(calls) < 2 else os.kill(os.getpid(), 9)
library.zlib = type(sys)("zlib")
library.zlib.compress, library.zlib.decompress = compress_or_die, sys.modules["zlib"].decompress
whowhen.cli.main()
"""
    words = [
        "diarize",
        "in",
        "-o",
        "out",
        "--known",
        "people",
        "--link",
        "--format",
        "json,vtt",
        "--plot=svg",
    ]
    assert subprocess.run([sys.executable, "-c", dying, *words]).returncode == -signal.SIGKILL
    assert sorted(contents("out")) == ["1.json", "1.svg", "1.vtt"]
    with subprocess.Popen([sys.executable, "-m", "whowhen", *words]) as other:
        assert all(outcome.ok for outcome in link()) and other.wait() == 0
    assert (contents("out"), table()) == (before, rows)
