"""The routes behind the server's page: what they answer, and that every guard holds for them."""

import json
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import pytest
import requests
from recordings import voice, write_media
from serving import running, wait_until

from whowhen import Diarization, Diarizer, Turn
from whowhen.audio import RATE
from whowhen.audio.encode import write_audio
from whowhen.formats import render
from whowhen.server import downloads

TICKET = "0123456789abcdef"
TURNS = Diarization((Turn(0, 1, "Ana"),), "talk")


@pytest.fixture
def send(post):
    def call(server, file, **fields):
        return post(server, file, route="/page/recordings", **{"ticket": TICKET} | fields)

    return call


def document(answer):
    assert answer.ok, answer.text
    return json.loads(answer.content[int(answer.headers["Whowhen-Sound-Bytes"]) :])


def progress(server, **query):
    return requests.post(f"{server.url}/page/progress", params={"ticket": TICKET} | query, timeout=60).json()


def download(server, body, name="turns/rttm"):
    return requests.post(f"{server.url}/page/downloads/{name}", body, timeout=60)


def test_the_answer_has_the_librarys_turns_for_each_nearby_count(server, send, diarizer, two):
    answer = document(send(server, two))
    assert (answer["found"], sorted(answer["counts"]), answer["words"]) == (2, list("123456"), None)
    for count, data in answer["counts"].items():
        assert data["result"]["turns"] == [turn._asdict() for turn in diarizer(two, speakers=int(count))]


def test_silence_has_one_result_and_no_note_names_a_flag(server, send, tmp_path):
    write_audio(silence := tmp_path / "silence.wav", np.zeros(2 * RATE, np.float32))
    assert list(document(send(server, silence, speakers=3))["counts"]) == ["0"]
    speech = voice("john", 3)
    tracks = write_media(tmp_path / "tracks.mkv", [speech, speech], "flac")
    notes = document(send(server, tracks))["counts"]["1"]["result"]["notes"]
    assert "used audio track 1" in notes[0]
    assert "--" not in "".join(notes)


def test_a_recogniser_that_cannot_load_costs_only_the_words(diarizer, send, short, monkeypatch):
    monkeypatch.setenv("WHOWHEN_OFFLINE", "1")
    with running(diarizer) as server:
        server.service.recogniser.model = "nobody/no-such-model"
        answer = document(send(server, short, words=True))
    result = answer["counts"][str(answer["found"])]["result"]
    assert result["turns"]
    assert any(note.startswith("there are no words, since the Whisper model") for note in result["notes"])


def test_a_remote_engine_is_asked_once_with_the_count(server, send, two):
    with running(Diarizer(engine="remote", remote={"url": server.url})) as relay:
        assert list(document(send(relay, two, speakers=3))["counts"]) == ["3"]


def test_a_ticket_tells_the_progress_and_is_forgotten_with_the_answer(held, send, short):
    with running(held, at_once=1) as server, ThreadPoolExecutor() as pool:
        first = pool.submit(send, server, short)
        wait_until(lambda: progress(server) == {"step": "speakers", "share": 0})
        second = pool.submit(send, server, short, ticket=TICKET[::-1])
        wait_until(lambda: progress(server, ticket=TICKET[::-1])["step"] == "waiting")
        assert send(server, short).status_code == 400
        held.release.set()
        assert first.result().ok
        assert second.result().ok
        assert progress(server)["step"] is None
        assert not server.config.app.state.progress


def test_the_token_and_the_origin_guard_every_route_but_the_empty_pages(diarizer):
    routes = ["GET abilities", "POST recordings", "POST progress?ticket=t", "POST downloads/whole"]
    foreign = {"Authorization": "Bearer t", "Origin": "https://other.example"}
    with running(diarizer, token="t") as server:
        for method, path in map(str.split, routes):
            url = f"{server.url}/page/{path}"
            assert requests.request(method, url).status_code == 401
            assert requests.request(method, url, headers=foreign).status_code == 403
        for path in ("/docs", "/player", "/static/main.js", "/static/style.css"):
            assert requests.get(server.url + path).ok
        for path in ("/static/upload.html", "/static/..%2Fapp.py", "/static/..%2Fmetrics"):
            assert requests.get(server.url + path).status_code == 404


def test_the_limits_of_size_and_length_hold(diarizer, send, short):
    with running(diarizer, max_megabytes=0.2, max_hours=3 / 3600) as server:
        assert "longer than the limit" in send(server, short).text
        assert send(server, ("large.wav", short.read_bytes() * 2)).status_code == 413
        assert download(server, bytes(300_000)).status_code == 413
        assert download(server, iter([bytes(300_000)])).status_code == 413


def test_a_download_needs_a_place_in_the_queue_but_no_free_worker(held, send, short):
    with running(held, at_once=1, queue=1) as server, ThreadPoolExecutor() as pool:
        pool.submit(send, server, short)
        wait_until(lambda: held.begun)
        assert download(server, render(TURNS, "json")).text == render(TURNS, "rttm")
        pool.submit(send, server, short, ticket=TICKET[::-1])
        wait_until(lambda: progress(server, ticket=TICKET[::-1])["step"])
        assert download(server, render(TURNS, "json")).status_code == 429
        assert send(server, short, ticket=TICKET * 2).status_code == 429
        held.release.set()


def test_a_download_that_is_given_up_is_never_written(diarizer, monkeypatch):
    def admitted():
        return server.service.metrics.registry.get_sample_value("whowhen_admitted")

    def slowly(text, path):
        parsed.append(text)
        release.wait(60)
        return TURNS, None

    release, parsed = threading.Event(), []
    monkeypatch.setattr(downloads, "parse_download", slowly)
    with running(diarizer) as server, ThreadPoolExecutor() as pool:
        first = pool.submit(download, server, "first")
        wait_until(lambda: parsed)
        with socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as line:
            line.sendall(
                b"POST /page/downloads/whole HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\n\r\n2"
            )
            wait_until(lambda: admitted() == 2)
        wait_until(lambda: admitted() == 1)
        release.set()
        assert first.result().ok
    assert parsed == ["first"]


@pytest.mark.parametrize("body", [b"", b"\xff\xfe", b"[" * 100_000, b"{}", render(TURNS, "json")], ids=len)
def test_a_download_without_words_is_refused_in_a_sentence(server, body):
    answer = download(server, body, "words/txt")
    assert answer.status_code == 422
    assert answer.json()["detail"].startswith("the corrected result: ")


def test_only_offered_formats_are_written(server):
    for name in ("turns/tiers", "words/", "other/rttm"):
        assert download(server, render(TURNS, "json"), name).status_code == 404


def keys_in(value):
    if isinstance(value, dict):
        return {*value, *keys_in(list(value.values()))}
    return {key for item in value for key in keys_in(item)} if isinstance(value, list) else set()


@pytest.mark.slow
def test_serve_names_known_people_and_gives_out_no_voiceprint(models, post, send, two, tmp_path):
    for name, clip in (("John", "john"), ("Absent", "norman")):
        write_audio(tmp_path / f"{name}.wav", voice(clip, 10))
    command = [sys.executable, "-m", "whowhen", "serve", "--port", "0", "--known", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            server.url = server.stderr.readline().split()[-1]
            answers = [
                post(server, two, response_format=name).json() for name in ("json", "player", "segments")
            ]
            answers += [document(send(server, two)), requests.get(f"{server.url}/page/abilities").json()]
        finally:
            server.terminate()
    assert all("John" in json.dumps(answer) for answer in answers[:4])
    assert "voices" not in keys_in(answers)
    assert not any(secret in json.dumps(answers) for secret in ("Absent", str(tmp_path)))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["Absent.wav", "John.wav"]


def test_a_folder_with_no_clips_stops_the_server_before_it_serves(cli, models, tmp_path):
    done = cli("serve", "--port", "0", "--known", tmp_path / "nowhere")
    assert done.returncode
    assert "nowhere" in done.stderr
