"""`--ray`, on two nodes that share no disk with the driver."""

import os
import shutil
import signal
import time

import numpy as np
import pytest
from ray_cluster import ADDRESS, two_nodes
from recordings import clips, talk

import whowhen
from whowhen.audio import RATE
from whowhen.audio.encode import write_audio
from whowhen.models import store

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def home(models, tmp_path_factory):
    """The driver's disk. One recording is too large to travel in one piece, and takes a while."""
    home = tmp_path_factory.mktemp("driver")
    for seed, name in enumerate(["a.wav", "b/é b.flac"]):
        write_audio(home / "in" / name, talk(seconds=8, seed=seed, keep_talking=0).samples())
    write_audio(home / "in/c.wav", [np.zeros(240 * RATE, np.float32), talk(seconds=30).samples()])
    write_audio(home / "people/John.wav", clips()["john"][0].samples)
    shutil.copy(store.COMPACT, home / "mine.onnx")
    return home


@pytest.fixture(scope="module")
def cluster(home):
    pytest.importorskip("ray")
    with two_nodes(home) as started:
        yield started


def written(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".whowhen" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def wait_for(condition, driver):
    while not (found := condition()):
        assert driver.poll() is None, driver.stderr.read()
        time.sleep(0.05)
    return found


def test_killing_a_worker_or_the_batch_loses_nothing_and_a_rerun_completes_it(cluster, home, diarizer):
    whowhen.diarize_files(home / "in", home / "local", diarizer, formats=["rttm", "json"])
    expected, out = written(home / "local"), home / "out"
    (home / "in/d.mp3").write_text("not audio")
    command = ("diarize", home / "in", "-o", out, "--format", "rttm,json", "--ray", ADDRESS)

    with cluster.start(*command) as driver:
        wait_for(lambda: list(out.rglob("*.json")), driver)
        os.killpg(driver.pid, signal.SIGKILL)
    finished = written(out)
    assert finished.items() < expected.items() and "c.rttm" not in finished
    times = {path: path.stat().st_mtime_ns for path in out.rglob("*.json")}
    while cluster.busy_workers():
        time.sleep(0.05)

    with cluster.start(*command) as driver:
        os.kill(wait_for(cluster.busy_workers, driver)[0], signal.SIGKILL)
        told = driver.communicate()[1]
    assert driver.returncode == 1 and written(out) == expected, told
    assert "worker was lost" in told and "d.mp3: is not audio" in told
    assert f"finished {3 - len(times)}, skipped {len(times)}, failed 1; " in told
    assert times == {path: path.stat().st_mtime_ns for path in times}


def test_both_nodes_work_for_a_library_with_the_drivers_own_model(cluster, cli, home):
    shutil.copytree(home / "people", home / "people here")
    # Whichever worker is ready takes the next recording, so one must last until the slower worker has loaded.
    write_audio(home / "again.wav", 150 * [talk(seconds=8, seed=0, keep_talking=0).samples()])
    recordings = [
        home / "again.wav",
        home / "in/a.wav",
        home / "in/b",
        shutil.copy(home / "in/a.wav", home / "z.wav"),
    ]
    command = ("diarize", *recordings, "--voice-model", home / "mine.onnx", "--link", "--known")
    with cluster.start(*command, home / "people", "-o", home / "linked", "--ray", ADDRESS) as driver:
        told = driver.communicate()[1]
    # Four recordings and two workers: the models were loaded once for each.
    assert driver.returncode == 0 and "Ray workers used: 2, on nodes: 2" in told, told
    assert cli(*command, home / "people here", "-o", home / "linked here").returncode == 0
    assert written(home / "linked") == written(home / "linked here")
    assert b" John " in written(home / "linked")["a.rttm"]


@pytest.mark.parametrize(("address", "status"), [("127.0.0.2:9", 1), ("head", 2)])
def test_a_wrong_address_is_one_line(cluster, home, address, status):
    with cluster.start("diarize", home / "in/a.wav", "-o", home / "none", "--ray", address) as driver:
        told = driver.communicate()[1]
    assert (driver.returncode, told.count("\n")) == (status, 1) and address in told
