"""`whowhen diarize`, and the batches behind it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from recordings import talk

import whowhen
from whowhen.audio import RATE
from whowhen.audio.encode import write_audio
from whowhen.formats import SUFFIXES

pytestmark = pytest.mark.usefixtures("models")


@pytest.fixture
def folder(tmp_path):
    """Two short recordings, one in a subfolder."""
    for seed, name in enumerate(["a.wav", "deep/my call.v2.FLAC"]):
        write_audio(tmp_path / "in" / name, talk(seconds=8, seed=seed, keep_talking=0).samples())
    return tmp_path / "in"


def written(folder):
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(path.as_posix() for path in files if ".whowhen" not in path.parts)


def test_a_pipe_gets_rttm_and_stdin_works(process, two):
    with two.open("rb") as file:
        done = process("diarize", "-", stdin=file)
    lines = [line.split() for line in done.stdout.splitlines()]
    assert done.returncode == 0 and not done.stderr
    assert {(len(line), line[1]) for line in lines} == {(10, "stdin")} and lines[0][7] == "SPEAKER_00"


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_table_and_a_progress_bar():
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "whowhen", "diarize", "--example"]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        shown = b""
        while not shown.endswith(b"%\r\n") or shown.count(b"\nSPEAKER_") < 4:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert b"confidence" in shown and b"100%" in shown and b"<NA>" not in shown


def test_every_format_with_subfolders_mirrored(cli, folder, tmp_path):
    done = cli("diarize", folder, "-o", tmp_path / "out", "--format", ",".join(SUFFIXES))
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (0, "", 1)
    assert "finished 2, skipped 0, failed 0; 0:" in done.stderr
    stems = ("a", "deep/my call.v2")
    assert written(tmp_path / "out") == sorted(
        stem + suffix for stem in stems for suffix in SUFFIXES.values()
    )
    assert len(whowhen.read(tmp_path / "out/deep/my call.v2.rttm").speakers) == 2
    assert not json.loads((tmp_path / "out/a.json").read_text()).get("voices")
    assert not any(str(tmp_path) in path.read_text() for path in tmp_path.glob("out/**/*") if path.is_file())


def test_one_named_file_with_voices(cli, folder, tmp_path):
    assert cli("diarize", folder / "a.wav", "-o", tmp_path / "result.json", "--voices").returncode == 0
    assert whowhen.read(tmp_path / "result.json").voices["SPEAKER_01"].shape == (192,)


def test_plots_go_beside_the_results_and_replace_no_other_picture(cli, folder, tmp_path, monkeypatch):
    assert cli("diarize", "--plot", folder, "-o", tmp_path / "out").returncode == 0
    assert (tmp_path / "out/deep/my call.v2.png").read_bytes().startswith(b"\x89PNG")
    monkeypatch.chdir(tmp_path)
    done = cli("diarize", folder / "a.wav", "--plot", "SVG")
    assert done.stdout == Path("out/a.rttm").read_text() and "SPEAKER_01" in Path("a.svg").read_text()
    Path("cover.svg").write_text("art")
    done = cli("diarize", folder / "a.wav", "--plot", "cover.svg")
    assert (done.returncode, done.stdout, Path("cover.svg").read_text()) == (1, "", "art")


def test_a_rerun_skips_until_audio_options_or_formats_change(folder, tmp_path, diarizer):
    def skipped(using=diarizer, **keywords):
        outcomes = whowhen.diarize_files(folder, tmp_path / "out", using, **keywords)
        assert all(outcome.ok for outcome in outcomes)
        return [outcome.skipped for outcome in outcomes]

    assert skipped() == [False, False] and skipped() == [True, True]
    write_audio(folder / "a.wav", talk(["norman"], 3).samples())
    assert skipped() == [False, True]
    assert len(whowhen.read(tmp_path / "out/a.rttm").speakers) == 1
    (tmp_path / "out/a.rttm").unlink()
    assert skipped() == [False, True]
    assert skipped(formats=["rttm", "csv"]) == skipped(force=True) == [False, False]
    assert skipped(whowhen.Diarizer(speakers=1)) == [False, False]


def test_references_and_corrections_are_never_replaced(cli, folder):
    (folder / "a.rttm").write_text("a reference")
    done = cli("diarize", folder, "-o", folder)
    assert done.returncode == 1 and "a.rttm: was not written by whowhen" in done.stderr
    ours = folder / "deep/my call.v2.rttm"
    ours.write_text(corrected := ours.read_text().replace("SPEAKER_00", "host"))
    done = cli("diarize", folder, "-o", folder, "--speakers", 1)
    assert done.returncode == 1 and "was edited" in done.stderr
    assert (ours.read_text(), (folder / "a.rttm").read_text()) == (corrected, "a reference")
    assert cli("diarize", folder, "-o", folder, "--force").returncode == 0
    assert "SPEAKER_00" in ours.read_text() and "SPEAKER_00" in (folder / "a.rttm").read_text()


def test_another_recordings_result_is_kept_but_a_moved_recording_is_known(cli, folder, tmp_path):
    cli("diarize", folder / "a.wav", "-o", tmp_path / "out")
    before = (tmp_path / "out/a.rttm").read_text()
    shutil.copy(folder / "deep/my call.v2.FLAC", tmp_path / "a.flac")
    done = cli("diarize", tmp_path / "a.flac", "-o", tmp_path / "out")
    assert done.returncode == 1 and "another recording" in done.stderr
    assert (tmp_path / "out/a.rttm").read_text() == before
    assert (
        "skipped 1" in cli("diarize", shutil.move(folder / "a.wav", tmp_path), "-o", tmp_path / "out").stderr
    )


def test_bad_files_get_a_line_each_and_the_rest_finishes(cli, folder, tmp_path):
    (folder / "broken.mp3").write_text("not audio")
    (folder / "cut.wav").write_bytes((folder / "a.wav").read_bytes()[: 2 * 4 * RATE])
    (tmp_path / "empty").mkdir()
    for _ in range(2):
        done = cli("diarize", folder, tmp_path / "gone.wav", tmp_path / "empty", "-o", tmp_path / "out")
        assert done.returncode == 1
        for line, name in zip(
            done.stderr.splitlines(), ["broken.mp3", "cut.wav", "gone.wav", "empty"], strict=False
        ):
            assert f"{name}: " in line
    assert written(tmp_path / "out") == ["a.rttm", "cut.rttm", "deep/my call.v2.rttm"]
    assert 3 < whowhen.read(tmp_path / "out/cut.rttm").turns[-1].end <= 4
    assert cli("diarize", folder / "cut.wav").returncode == 1


def test_a_name_clash_is_refused_before_any_work(cli, folder, tmp_path):
    shutil.copy(folder / "a.wav", folder / "A.mp3")
    done = cli("diarize", folder, "-o", tmp_path / "out")
    assert done.returncode == 2 and "would both be written" in done.stderr and not (tmp_path / "out").exists()
    assert cli("diarize", folder / "a.wav", folder / "a.wav", "-o", tmp_path / "out").returncode == 0


def test_speech_regions_from_one_file_or_a_folder(cli, folder, tmp_path):
    line = "SPEAKER {} 1 1.0 {} <NA> <NA> x <NA> <NA>\n"
    (tmp_path / "all.rttm").write_text(line.format("a", 2) + line.format("my_call.v2", 3))
    assert cli("diarize", folder, "-o", tmp_path / "out", "--speech", tmp_path / "all.rttm").returncode == 0
    assert whowhen.read(tmp_path / "out/deep/my call.v2.rttm").speech().tolist() == [[1, 4]]
    (folder / "a.rttm").write_text(line.format("a", 1))
    for labels in (folder, folder / "a.rttm"):
        done = cli("diarize", folder, "-o", tmp_path / "out", "--speech", labels)
        assert done.returncode == 1 and "no speech regions for 'deep/my call.v2'" in done.stderr
        assert whowhen.read(tmp_path / "out/a.rttm").speech().tolist() == [[1, 2]]
    shutil.copy(folder / "a.wav", folder / "deep")
    assert "for 'deep/a'" in cli("diarize", folder, "-o", tmp_path / "out", "--speech", folder).stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "a.wav b.wav",
        "a.wav --format rttm,json",
        "a.wav --format docx",
        "a.wav --voices",
        "a.wav b.wav -o one.rttm",
        "a.wav -o turns.srt",
        "a.wav --engine gmm --device cuda",
        "a.wav --speakers 0",
        "a.wav --min-speakers 3 --max-speakers 2",
        "a.wav --preset slow",
        "a.wav --set neural.treshold=1",
        "a.wav --no-such-flag",
        "a.wav --link",
        "a.wav --known nowhere",
        "a.wav --known nowhere --link --known-threshold 2",
        "--rename a=b",
        "--known nowhere --rename a=b",
        "a.wav --ray auto",
        "a.wav b.wav -o out --plot one.png",
        "a.wav -o out --plot pdf",
    ],
)
def test_wrong_usage_is_one_line_and_status_2(cli, arguments):
    done = cli("diarize", *arguments.split())
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and not done.stdout


@pytest.mark.skipif(os.name != "posix", reason="needs SIGINT")
def test_ctrl_c_leaves_finished_files_and_no_partial_one(folder, tmp_path):
    write_audio(tmp_path / "long.wav", [talk(seconds=60).samples()] * 30)
    command = [sys.executable, "-m", "whowhen", "diarize", folder / "a.wav", tmp_path / "long.wav"]
    # A shell's background job inherits an ignored SIGINT.
    heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen([*command, "-o", tmp_path / "out"], stderr=subprocess.PIPE, **heeding) as running:
        while not (tmp_path / "out/a.rttm").exists() and running.poll() is None:
            time.sleep(0.05)
        running.send_signal(signal.SIGINT)
        assert running.communicate()[1] == b"" and running.returncode == 130
    assert written(tmp_path / "out") == ["a.rttm"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_one_line(two):
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "whowhen", "diarize", two]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "whowhen: output: No space left on device\n")


def test_the_overview_imports_nothing_heavy():
    code = "import sys, whowhen.cli; whowhen.cli.run(['--help']); print('numpy' in sys.modules)"
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "diarize" in shown and shown.endswith("False\n")
