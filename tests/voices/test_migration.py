"""A library that release 0.2.0 wrote with its compact model, opened with whatever models there are today.

Episode 1 has Kristin, who has a clip, and John. Episode 2 has Norman and VOICE_003, who is `ljspeech`.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import whowhen
from whowhen.batch.renaming import update_linked_files
from whowhen.voices import database
from whowhen.voices.enrolment import Enroller
from whowhen.voices.library import Library

EVERYBODY = {"john": "John", "kristin": "Kristin", "norman": "Norman", "ljspeech": "VOICE_003"}
LINK = ("-o", "out", "--known", "people", "--link")


@pytest.fixture(autouse=True)
def old_library(models, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "library-0.2.0", tmp_path / "show"))


@pytest.fixture
def recognised(example, labels_of):
    """The label that each voice gets in the bundled conversation."""

    def recognise(model="campplus"):
        result = whowhen.diarize(example, known="people", voice_model=model)
        return labels_of(whowhen.read(example.with_suffix(".rttm")), result)

    return recognise


def texts():
    return {path: path.read_text() for path in [*Path("out").glob("*.rttm"), Path("people/appearances.csv")]}


def stored(query):
    with closing(sqlite3.connect("people/voiceprints.sqlite")) as connection:
        return connection.execute(query).fetchall()


def test_version_1_opens_whole_and_can_be_renamed_without_a_model():
    before = texts()
    assert stored("PRAGMA user_version") == [(1,)]
    Library("people")
    assert stored("PRAGMA user_version") == [(3,)] and texts() == before
    whowhen.rename_voices("people", {"John": "Jonas"})
    assert texts() == {path: text.replace("John", "Jonas") for path, text in before.items()}


def test_version_2_opens_whole_and_keeps_its_renames():
    """In this one, John was renamed Johnny and back."""
    shutil.copy(Path(__file__).parent / "version-2.sqlite", "people/voiceprints.sqlite")
    before, embeddings = texts(), stored("SELECT * FROM embeddings")
    assert stored("PRAGMA user_version") == [(2,)]
    Path("out/1.rttm").write_text(edited := before[Path("out/1.rttm")].replace("John", "Johnny"))
    update_linked_files(Library("people"))
    assert texts() == before | {Path("out/1.rttm"): edited}
    assert stored("PRAGMA user_version") == [(3,)] and stored("SELECT * FROM embeddings") == embeddings
    whowhen.undo_rename("people")
    assert "Johnny" in {row.speaker for row in Library("people").appearances()}


def test_the_old_models_voiceprints_are_kept():
    old = {embedding for (embedding,) in stored("SELECT vector FROM clips")}
    whowhen.Diarizer(known="people", link=True, voice_model="campplus").prepare()
    assert old < {embedding for (embedding,) in stored("SELECT embedding FROM clip_embeddings")}
    assert stored("SELECT model, count(*) FROM embeddings GROUP BY model") == [(1, 4), (2, 4)]


@pytest.mark.parametrize("model", ["campplus", "compact"])
def test_everybody_is_recognised_and_keeps_their_name_when_linked_again(cli, model):
    assert cli("diarize", "in", *LINK, "--voice-model", model).returncode == 0
    assert set(whowhen.read("out/1.rttm").speakers) == {"John", "Kristin"}
    assert set(whowhen.read("out/2.rttm").speakers) == {"Norman", "VOICE_003"}


def test_episodes_are_embedded_once_even_without_linking(recognised):
    before = texts()
    assert recognised() == EVERYBODY and texts() == before
    shutil.rmtree("in")
    assert recognised() == EVERYBODY


def test_people_whose_audio_is_gone_are_kept_and_come_back(cli, recognised, example, clip_of):
    before = texts()
    shutil.move("in/2.opus", "moved.opus")
    shutil.copy("in/1.opus", "in/2.opus")
    done = cli("diarize", example, *LINK)
    assert done.returncode == 0 and "Norman, VOICE_003 cannot be recognised" in done.stderr
    assert texts()[Path("out/2.rttm")] == before[Path("out/2.rttm")]
    whowhen.rename_voices("people", {"Norman": "Norm", "VOICE_003": "Linda"})
    assert set(whowhen.read("out/2.rttm").speakers) == {"Norm", "Linda"}
    assert {"Norm", "Linda"} < {row.speaker for row in Library("people").appearances()}
    assert recognised()["norman"].startswith("VOICE_")

    clip_of("norman", Path("people/Norm.wav"))
    assert "people: Linda cannot be recognised" in cli("diarize", example, "--known", "people").stderr
    assert recognised()["norman"] == "Norm"

    assert cli("diarize", "moved.opus", *LINK).returncode == 0
    assert set(whowhen.read("out/moved.rttm").speakers) == {"Norm", "Linda"}
    assert recognised() == EVERYBODY | {"norman": "Norm", "ljspeech": "Linda"}
    assert cli("diarize", example, "--known", "people").stderr == ""


def test_audio_that_returns_to_its_place_is_noticed(recognised):
    shutil.move("in", "away")
    assert recognised()["john"].startswith("SPEAKER_")
    shutil.move("away", "in")
    assert recognised() == EVERYBODY


def test_a_run_with_a_stand_in_model_loses_nothing(cli, recognised, example, monkeypatch):
    whowhen.rename_voices("people", {"VOICE_003": "Linda"})
    everybody = EVERYBODY | {"ljspeech": "Linda"}
    cli("diarize", "in", *LINK, "--voice-model", "campplus")
    before = texts()
    with monkeypatch.context() as patch:
        # The worst stand-in recognises nobody, and enrols them all again.
        patch.setattr(whowhen.KnownVoices, "matches", lambda *_: {})
        assert cli("diarize", "in", example, *LINK, "--voice-model", "compact").returncode == 0
    assert len(stored("SELECT id FROM people")) > 4
    shutil.move("in", "away")
    assert recognised() == everybody
    shutil.move("away", "in")
    cli("diarize", "in", example, *LINK, "--voice-model", "campplus")
    assert all(texts()[path] == text for path, text in before.items() if path.suffix == ".rttm")
    assert set(whowhen.read("out/conversation.rttm").speakers) == set(everybody.values())


def test_an_interrupted_migration_changes_nothing_or_resumes(monkeypatch, recognised):
    def interrupt(*_):
        raise KeyboardInterrupt

    content = Path("people/voiceprints.sqlite").read_bytes()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(database, "store_appearances", interrupt)
        Library("people")
    assert Path("people/voiceprints.sqlite").read_bytes() == content

    embedded, from_spans = [], Enroller.from_spans

    def stop_at_second_call(enroller, source, *rest):
        embedded.append(source.name)
        return interrupt() if len(embedded) == 2 else from_spans(enroller, source, *rest)

    monkeypatch.setattr(Enroller, "from_spans", stop_at_second_call)
    with pytest.raises(KeyboardInterrupt):
        recognised()
    assert recognised() == EVERYBODY and embedded == ["1.opus", "2.opus", "2.opus"]
