import gc
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from serving import running, wait_until
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from whowhen.audio import RATE
from whowhen.live import LiveStream
from whowhen.models.segmentation import Segmenter

END = json.dumps({"type": "end"})


@pytest.fixture(scope="module")
def server(diarizer):
    with running(diarizer, max_streams=3) as started:
        yield started


def client(server, **query):
    return connect(
        f"ws{server.url.removeprefix('http')}/v1/live?{urlencode(query)}", proxy=None, max_queue=None
    )


def rest(websocket):
    """The remaining messages, and the code with which the server closed."""
    messages = []
    with pytest.raises(ConnectionClosed):
        while True:
            messages.append(json.loads(websocket.recv(60)))
    return messages, websocket.close_code


def call(server, content, size, **query):
    with client(server, **query) as websocket:
        for start in range(0, len(content), size):
            websocket.send(content[start : start + size])
        websocket.send(END)
        return rest(websocket)


def count(kind):
    gc.collect()
    return sum(type(thing) is kind for thing in gc.get_objects())


def test_two_clients_at_once_and_a_third_each_get_their_solo_result(server, diarizer, dialogue, solo):
    other = dialogue[0][-4 * RATE :]
    stream = LiveStream(diarizer)
    expected = [solo, [*stream.steps(other), *stream.steps(None)]]
    segmenters = count(Segmenter)
    with ThreadPoolExecutor() as pool:
        calls = list(pool.map(call, [server] * 2, [dialogue[0].tobytes(), other.tobytes()], [641, 50_000]))
    calls.append(call(server, other.tobytes(), 320))
    for (messages, code), steps in zip(calls, [*expected, expected[1]], strict=True):
        assert any(step.turns for step in steps) and code == 1000
        assert messages == [*(step.as_dict() for step in steps), {"type": "end", "duration": steps[-1].until}]
    assert count(Segmenter) == segmenters


def test_the_query_describes_the_audio_and_sets_options(server, dialogue):
    stereo = (dialogue[0][: 8 * RATE] / 32768).astype("<f4").repeat(4)
    query = {
        "sample_rate": 32_000,
        "channels": 2,
        "encoding": "f32le",
        "num_speakers": 1,
        "whole_turns": "true",
    }
    messages, _ = call(server, stereo.tobytes(), 9999, **query)
    turns = [turn for message in messages[:-1] for turn in message["turns"]]
    assert messages[-1]["duration"] == 8 and {turn["speaker"] for turn in turns} == {"SPEAKER_00"}
    assert max(turn["end"] - turn["start"] for turn in turns) > 1


def test_a_dropped_client_stops_its_work_and_frees_its_state(server, dialogue):
    wait_until(lambda: not server.service.streams)
    streams, counter = count(LiveStream), server.service.metrics.audio_seconds.labels("live")._value
    before = counter.get()
    with client(server) as websocket:
        websocket.send(dialogue[0].tobytes() * 2)
        websocket.recv(60)
        websocket.close_socket()
    wait_until(lambda: not server.service.streams)
    assert counter.get() - before < 10
    wait_until(lambda: count(LiveStream) == streams, seconds=5)


@pytest.mark.parametrize(
    ("query", "message", "cause"),
    [
        ({"voice_model": "/tmp/model.onnx"}, None, "voice_model: is no parameter"),
        ({"sample_rate": "fast"}, None, "sample_rate: "),
        ({"sample_rate": 5}, None, "5 Hz"),
        ({"max_speakers": 0}, None, "max_speakers"),
        ({}, "hello", "binary messages"),
        ({}, b"OggS" + bytes(99), "is Ogg"),
    ],
    ids=["path", "word", "rate", "count", "text", "ogg"],
)
def test_a_mistake_gets_its_cause(server, query, message, cause):
    with client(server, **query) as websocket:
        if message:
            websocket.send(message)
        messages, code = rest(websocket)
    assert messages[-1]["type"] == "error" and cause in messages[-1]["message"] and code == 1008


def test_one_stream_too_many_is_refused(server):
    wait_until(lambda: not server.service.streams)
    with client(server), client(server), client(server), pytest.raises(InvalidStatus, match="429"):
        client(server)


def test_a_token_is_asked_for_and_an_idle_client_gets_its_last_turns(diarizer, dialogue):
    with running(diarizer, token="word", idle_seconds=1) as server:
        with pytest.raises(InvalidStatus, match="401"):
            client(server)
        with client(server, token="word") as websocket:
            websocket.send(dialogue[0][: 2 * RATE].tobytes())
            (*_, last, error), code = rest(websocket)
    assert last["until"] == 2 and last["turns"] and "nothing arrived" in error["message"] and code == 1008


def test_shutdown_sends_the_last_turns(diarizer, dialogue):
    with running(diarizer) as server, client(server) as websocket:
        websocket.send(dialogue[0][: 2 * RATE].tobytes())
        websocket.recv(60)
        server.should_exit = True
        (*_, last, error), code = rest(websocket)
    assert last["until"] == 2 and "shutting down" in error["message"] and code == 1012
