"""`--name-mics`: people named after their microphones' files."""

from pathlib import Path

import numpy as np
import pytest
from recordings import speaker_at, voice

import whowhen
from whowhen.audio import RATE
from whowhen.audio.encode import write_audio
from whowhen.audio.microphones import MicrophoneFiles
from whowhen.voices.microphones import _names_of, named_after_files


@pytest.fixture(scope="module")
def files(models, tmp_path_factory):
    folder, silence = tmp_path_factory.mktemp("mics"), np.zeros(4 * RATE, np.float32)
    write_audio(folder / "ep1_Ana.wav", np.append(silence, voice("kristin", 4)))
    write_audio(folder / "ep1_Ben.wav", np.append(voice("john", 4), silence))
    return sorted(folder.iterdir())


def test_the_files_name_the_speakers_and_a_librarys_people(cli, files, tmp_path):
    command = ("diarize", "--mics", *files, "--name-mics", "--known", tmp_path / "people", "--link")
    assert cli(*command, "-o", tmp_path).returncode == 0
    result = whowhen.read(tmp_path / "ep1.rttm")
    assert (speaker_at(result, 2), speaker_at(result, 6)) == ("Ben", "Ana")
    assert {person.name for person in whowhen.list_people(tmp_path / "people")} == {"Ana", "Ben"}


def test_a_files_name_beats_a_known_voice_and_other_audio_gets_a_note(diarizer, files):
    analysis, known = diarizer.analyse(MicrophoneFiles(files)), diarizer.enrol({"Kristin": files[0]})
    assert diarizer.assign(analysis, known=known).speakers == ("SPEAKER_00", "Kristin")
    assert diarizer.assign(analysis, known=known, name_mics=True).speakers == ("Ben", "Ana")
    assert "name_mics has no effect without --mics" in diarizer(files[0], name_mics=True).notes


def test_only_a_files_main_speaker_is_named_and_a_mix_names_nobody():
    turns = (whowhen.Turn(0, 2, "1:0"), whowhen.Turn(2, 9, "2:0"), whowhen.Turn(9, 12, "3:0"))
    result = whowhen.Diarization(turns)
    assert named_after_files(result, ["Ana", "Ana", "Ben"])[0].speakers == ("SPEAKER_00", "Ana", "Ben")
    mixed, (note,) = named_after_files(result.numbered(), ["Ana", "Ben"])
    assert mixed == result.numbered() and "--channels speakers" in note


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["Ana.wav", "Anton.wav"], ["Ana", "Anton"]),
        (["ep 1 - Ana María.wav", "ep 1 - Ben.flac"], ["Ana María", "Ben"]),
        (["mic_1.wav", "mic_2.wav"], ["mic_1", "mic_2"]),
        (["Ana/audio.wav", "Ben/audio.wav"], ["Ana", "Ben"]),
        (["Ana.wav", "Ana.flac", "Ben.wav"], ["Ana", "Ana_2", "Ben"]),
    ],
)
def test_what_the_files_names_share_is_left_out(paths, names):
    assert _names_of(list(map(Path, paths))) == names
