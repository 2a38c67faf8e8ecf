import json
import shutil

import pytest

import whowhen
from whowhen.errors import InputError
from whowhen.evaluation.published import TEST_SETS, published_corpus


def label(path, name, end=5):
    whowhen.write(whowhen.Diarization((whowhen.Turn(0, end, "A"),), name), path)


@pytest.fixture
def ami(tmp_path):
    """The layouts of the corpus's mirror and of AMI-diarization-setup, with empty audio files."""
    for name in (*TEST_SETS["ami"].names, "ES2002a"):
        part = "train" if name == "ES2002a" else "test"
        (folder := tmp_path / "amicorpus" / name / "audio").mkdir(parents=True)
        for signal in ("Mix-Headset", "Array1-01", "Headset-0"):
            (folder / f"{name}.{signal}.wav").touch()
        label(tmp_path / "setup/only_words/rttms" / part / f"{name}.rttm", name)
        label(tmp_path / "setup/word_and_vocalsounds/rttms" / part / f"{name}.rttm", name, end=7)
        (uems := tmp_path / "setup/uems" / part).mkdir(parents=True, exist_ok=True)
        (uems / f"{name}.uem").write_text(f"{name} 1 0.000 9.000\n")
    return tmp_path / "amicorpus", tmp_path / "setup"


@pytest.mark.parametrize(("name", "signal"), [("ami", "Mix-Headset"), ("AMI-SDM", "Array1-01")])
def test_ami_takes_the_test_meetings_with_their_words_and_regions(ami, name, signal):
    corpus = published_corpus(name, *ami)
    assert len(corpus) == 16 and not corpus.problems
    for recording in corpus:
        assert recording.audio.name == f"{recording.name}.{signal}.wav"
        assert recording.reference.turns[0].end == 5 and recording.uem.tolist() == [[0, 9]]


def test_a_missing_meeting_is_named(ami):
    shutil.rmtree(ami[0] / "IS1009b")
    (problem,) = published_corpus("ami", *ami).problems
    assert "not comparable" in problem and "IS1009b" in problem


def test_swapped_folders_get_a_message(ami):
    with pytest.raises(InputError, match="should be a copy of AMI-diarization-setup"):
        published_corpus("ami", *reversed(ami))


def test_the_command_scores_voxconverse_strictly_and_flags_a_partial_set(cli, models, two, tmp_path):
    (tmp_path / "wav").mkdir()
    for part, name in (("test", "aaaaa"), ("dev", "bbbbb")):
        shutil.copy(two, tmp_path / "wav" / f"{name}.wav")
        reference = whowhen.Diarization(whowhen.read(two.with_suffix(".rttm")).turns, name)
        whowhen.write(reference, tmp_path / "labels" / part / f"{name}.rttm")
    done = cli("benchmark", "voxconverse", tmp_path / "wav", tmp_path / "labels", "--json")
    report = json.loads(done.stdout)
    assert [file["name"] for file in report["systems"][0]["files"]] == ["aaaaa"]
    assert report["systems"][0]["total"]["der"] < 20 and report["protocol"]["collar_each_side"] == 0
    assert done.returncode == 1 and "232" in report["problems"][0]
