"""Many clients, clients that leave, and shutdown."""

import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import requests
from recordings import talk
from serving import running, wait_until

from whowhen.audio import RATE
from whowhen.audio.encode import write_audio


def admitted(server):
    return server.service.metrics.registry.get_sample_value("whowhen_admitted")


def sent(server, name, path):
    """A connection that has sent a whole request, and waits."""
    request = requests.Request("POST", server.url, files={"file": (name, path.read_bytes())}).prepare()
    headers = "".join(f"{key}: {value}\r\n" for key, value in request.headers.items())
    line = socket.create_connection(("127.0.0.1", urlsplit(server.url).port))
    line.sendall(f"POST /v1/diarize HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode() + request.body)
    return line


def test_in_a_burst_each_client_gets_its_own_result_or_a_429(held, diarizer, post, tmp_path):
    samples, clips = talk().samples(), [tmp_path / f"{number}.wav" for number in range(32)]
    for number, clip in enumerate(clips):
        write_audio(clip, samples[number * RATE // 2 :][: 3 * RATE + 800 * number])
    with running(held, at_once=2, queue=6) as server, ThreadPoolExecutor(32) as pool:
        calls = [pool.submit(post, server, clip, response_format="json") for clip in clips]
        wait_until(lambda: sum(call.done() for call in calls) == 24 and len(held.begun) == 2)
        assert requests.get(f"{server.url}/health", timeout=30).ok
        held.release.set()
        answers = dict(zip(clips, (call.result() for call in calls), strict=True))
    assert sorted(answer.status_code for answer in answers.values()) == [200] * 8 + [429] * 24
    for clip, answer in answers.items():
        if answer.ok:
            assert answer.json()["turns"] == [turn._asdict() for turn in diarizer(clip)]
        else:
            assert 1 <= int(answer.headers["Retry-After"]) <= 60


def test_a_client_that_leaves_stops_its_work_and_frees_its_place(held, post, short):
    with running(held, at_once=1, queue=1) as server:
        with sent(server, "working.wav", short):
            wait_until(lambda: held.begun)
            with sent(server, "waiting.wav", short):
                wait_until(lambda: admitted(server) == 2)
            wait_until(lambda: admitted(server) == 1)
        wait_until(lambda: admitted(server) == 0)
        assert held.ended == ["working"]
        held.release.set()
        assert post(server, short).ok
    assert held.begun == ["working", "short"]


def test_work_has_a_time_limit(held, post, short):
    with running(held, work_seconds=0.1) as server:
        answer = post(server, short)
    assert answer.status_code == 413
    assert "0.1 s" in answer.text


def test_shutdown_finishes_the_running_and_the_waiting(held, post, short):
    with running(held, at_once=1) as server, ThreadPoolExecutor() as pool:
        calls = [pool.submit(post, server, short) for _ in range(2)]
        wait_until(lambda: admitted(server) == 2)
        server.should_exit = True
        wait_until(lambda: not server.servers[0].is_serving())
        held.release.set()
        assert [call.result().status_code for call in calls] == [200, 200]
    assert not server.thread.is_alive()


def test_work_that_outlasts_the_drain_gets_a_503(held, post, short):
    with running(held, at_once=1, drain_seconds=0.1) as server, ThreadPoolExecutor() as pool:
        calls = [pool.submit(post, server, short) for _ in range(2)]
        wait_until(lambda: admitted(server) == 2)
        server.should_exit = True
        assert [call.result().status_code for call in calls] == [503, 503]
    assert not server.thread.is_alive()
