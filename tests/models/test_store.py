"""Downloads, from a server on loopback that holds the real files."""

import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import whowhen
from whowhen.errors import ModelError
from whowhen.models import store
from whowhen.models.store import CAMPPLUS, SEGMENTATION


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        start = int(self.headers["Range"][6:-1]) if server.ranges else 0
        server.asked.append((self.path[1:], start))
        if self.path[1:] in server.refused:
            return self.send_error(403)
        content = server.damage((server.folder / self.path[1:]).read_bytes())[start:]
        self.send_response(206 if server.ranges else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: server.cuts.pop() if server.cuts else None])
        return None

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mirror(models, tmp_path, monkeypatch):
    """An empty cache, and a mirror to fill it from."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        vars(server).update(folder=models, asked=[], cuts=[], refused=[], ranges=True, damage=bytes)
        monkeypatch.delenv("WHOWHEN_MODELS")
        monkeypatch.setenv("WHOWHEN_CACHE", str(tmp_path / "cache"))
        for model in store.PINNED.values():
            monkeypatch.setenv(model.mirror_variable, f"http://127.0.0.1:{server.server_port}/{model.file}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_fetch_into_a_folder_then_work_offline(mirror, cli, two, tmp_path, monkeypatch):
    assert cli("models", "list").stdout.count("missing") == 2
    assert cli("models", "fetch", "--dir", tmp_path / "mine").returncode == 0
    monkeypatch.setenv("WHOWHEN_MODELS", str(tmp_path / "mine"))
    monkeypatch.setenv("WHOWHEN_OFFLINE", "1")
    assert cli("models", "list").stdout.count("ready") == 2
    assert whowhen.diarize(two).made_by.models["voice"].name == "campplus"
    assert len(mirror.asked) == 2


def test_offline_with_no_models_names_the_file_and_the_command(mirror, cli, two, monkeypatch):
    monkeypatch.setenv("WHOWHEN_OFFLINE", "1")
    done = cli("diarize", two)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and not mirror.asked
    assert SEGMENTATION.file in done.stderr and "whowhen models fetch" in done.stderr


@pytest.mark.parametrize("ranges", [True, False])
def test_an_interrupted_download_goes_on(mirror, ranges):
    mirror.cuts, mirror.ranges = [1_000_000], ranges
    with pytest.raises(ModelError, match="connection failed"):
        store.obtain(SEGMENTATION)
    assert store.locate(SEGMENTATION) is None
    assert store.is_intact(SEGMENTATION, store.obtain(SEGMENTATION))
    assert mirror.asked[1][1] == (1_000_000 if ranges else 0)


@pytest.mark.parametrize("damage", [lambda data: data[::-1], lambda data: data * 3, lambda data: b"<html>"])
def test_a_wrong_file_is_never_kept(mirror, damage):
    mirror.damage = damage
    with pytest.raises(ModelError, match="checksum"):
        store.obtain(SEGMENTATION)
    mirror.damage = bytes
    assert store.locate(SEGMENTATION) is None and store.is_intact(SEGMENTATION, store.obtain(SEGMENTATION))


def test_a_truncated_model_fails_its_checksum_and_fetch_mends_it(mirror, cli, two):
    path = store.obtain(SEGMENTATION)
    path.write_bytes(path.read_bytes()[:-1])
    assert "fails its checksum" in cli("diarize", two).stderr and "damaged" in cli("models", "list").stdout
    assert cli("models", "fetch", SEGMENTATION.name).returncode == 0 and store.is_intact(SEGMENTATION, path)


def test_processes_at_once_share_one_download(mirror, process):
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda _: process("models", "fetch", "campplus"), range(3)))
    assert [run.returncode for run in runs] == [0, 0, 0] and len(mirror.asked) == 1


def test_auto_takes_compact_where_campplus_is_refused_and_asks_once(mirror, cli, example, two, tmp_path):
    mirror.refused = [CAMPPLUS.file]
    for _ in range(2):
        done = cli("diarize", example, two, "-o", tmp_path / "out", "--format", "json", "--force")
        assert done.returncode == 0 and done.stderr.count("whowhen models fetch campplus") == 1
    assert [name for name, _ in mirror.asked].count(CAMPPLUS.file) == 1
    result = whowhen.read(tmp_path / "out/conversation.json")
    assert len(result.speakers) == 4 and result.made_by.models["voice"].name == "compact"

    named = cli("diarize", two, "--voice-model", "campplus")
    assert named.returncode == 1 and "403" in named.stderr and not named.stdout
    mirror.refused = []
    cli("models", "fetch", "campplus")
    assert whowhen.Diarizer().models["voice"].name == "campplus"


def test_auto_gives_up_on_a_server_that_never_answers(mirror, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv(CAMPPLUS.mirror_variable, f"http://127.0.0.1:{silent.getsockname()[1]}/")
        assert whowhen.Diarizer().models["voice"].name == "compact"


def test_a_damaged_or_unwritable_cache_is_survived(mirror, models, two, tmp_path, monkeypatch):
    monkeypatch.setenv("WHOWHEN_MODELS", str(models))
    expected = whowhen.diarize(two, voice_model="compact")
    for path in (tmp_path / "cache/prepared").iterdir():
        path.write_bytes(path.read_bytes()[:1000])
    assert whowhen.diarize(two, voice_model="compact") == expected
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert whowhen.diarize(two, voice_model="compact") == expected
