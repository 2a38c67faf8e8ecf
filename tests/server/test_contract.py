"""The routes, as clients of `POST /v1/diarize` know them."""

import json
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from recordings import voice
from schemathesis.checks import not_a_server_error
from serving import running, wait_until

import whowhen
from whowhen.audio import RATE
from whowhen.audio.encode import write_audio
from whowhen.errors import ModelError
from whowhen.formats import render
from whowhen.server import Server


def segments(result):
    return [{"start": start, "end": end, "speaker": speaker} for start, end, speaker, _ in result]


def test_the_answer_has_these_fields_and_the_librarys_turns(server, post, diarizer, two):
    assert post(server, two).json() == {
        "model_name": "whowhen-neural",
        "num_speakers": 2,
        "segments": segments(diarizer(two)),
    }


def test_health_and_models_name_the_model(diarizer):
    with running(diarizer, model_name="acme/diarizer-3.1") as server:
        assert requests.get(f"{server.url}/health").json() == {"status": "ok", "model": "acme/diarizer-3.1"}
        assert requests.get(f"{server.url}/v1/models").json() == {
            "object": "list",
            "data": [{"id": "acme/diarizer-3.1", "object": "model", "owned_by": "whowhen"}],
        }


def test_a_monologue_is_one_speaker_and_silence_an_empty_list(server, post, tmp_path):
    write_audio(monologue := tmp_path / "monologue.wav", voice("john", 12))
    write_audio(silence := tmp_path / "silence.wav", np.zeros(8 * RATE, np.float32))
    assert post(server, monologue).json()["num_speakers"] == 1
    assert post(server, silence).json() == {"model_name": "whowhen-neural", "num_speakers": 0, "segments": []}


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"num_speakers": 1, "min_speakers": 2, "max_speakers": 20}, {"speakers": 1}),
        ({"min_speakers": 3, "max_speakers": 5000}, {"min_speakers": 3}),
        ({"max_speakers": 1, "num_speakers": ""}, {"max_speakers": 1}),
        ({"bridge": 2, "min_turn": 1, "exclusive": "true"}, {"bridge": 2, "min_turn": 1, "exclusive": True}),
    ],
)
def test_hints_and_shaping_hold_for_one_request(server, post, diarizer, two, fields, options):
    expected = segments(diarizer(two, **options))
    assert post(server, two, **fields).json()["segments"] == expected != segments(diarizer(two))


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"num_speakers": 0}, 400),
        ({"min_speakers": -1}, 400),
        ({"num_speakers": 10**30}, 400),
        ({"min_speakers": 3, "max_speakers": 2}, 400),
        ({"num_speakers": "two"}, 422),
        ({"bridge": "nan"}, 422),
        ({"engine": "gemini"}, 422),
        ({"voice_model": "mine.onnx"}, 422),
        ({"remote.url": "http://127.0.0.1:9"}, 422),
    ],
)
def test_wrong_and_unlisted_fields_are_refused_by_name(server, post, short, fields, status):
    answer = post(server, short, **fields)
    assert answer.status_code == status
    assert next(iter(fields)) in answer.text


def test_the_recording_must_come_as_a_file(server, short):
    url = f"{server.url}/v1/diarize"
    assert requests.post(url, json={"file": str(short)}).status_code == 422
    assert requests.post(url, files={"file": (None, str(short))}).status_code == 422
    assert requests.post(url, files={"num_speakers": (None, "2")}).status_code == 422
    assert requests.post(url, files=[("file", b"a"), ("file", b"b")]).status_code == 400
    broken = {"Content-Type": "multipart/form-data; boundary=b"}
    assert requests.post(url, b"no form at all", headers=broken).status_code == 400


@pytest.mark.parametrize("name", ["rttm", "json", "csv", "textgrid", "audacity", "vtt"])
def test_every_file_format_can_be_asked_for(server, post, diarizer, short, name):
    answer = post(server, ("../../folder/short.wav", short.read_bytes()), response_format=name)
    assert answer.content.decode() == render(diarizer(short), name)


def test_a_recording_that_was_cut_off_is_marked(server, post, short):
    assert "Whowhen-Incomplete" not in post(server, short).headers
    answer = post(server, ("cut.wav", short.read_bytes()[:70_000]))
    assert answer.json()["segments"]
    assert "Whowhen-Incomplete" in answer.headers


def test_metrics_count_requests_and_audio_by_route(diarizer, post, short):
    with running(diarizer) as server:
        post(server, short)
        requests.get(f"{server.url}/made-up")
        lines = requests.get(f"{server.url}/metrics").text.splitlines()
    assert {
        'whowhen_requests_total{route="/v1/diarize",status="200"} 1.0',
        'whowhen_requests_total{route="other",status="404"} 1.0',
        'whowhen_audio_seconds_total{route="/v1/diarize"} 4.0',
        "whowhen_admitted 0.0",
    } <= set(lines)


def test_the_models_load_once_and_requests_get_503_until_then(diarizer, post, short, monkeypatch):
    loaded, loads = threading.Event(), []

    def load_engine(options):
        loads.append(loaded.wait(60))
        return diarizer.engine

    monkeypatch.setattr("whowhen.diarizer.load_engine", load_engine)
    with running(whowhen.Diarizer(), wait=False) as server:
        early = [
            post(server, short),
            *(requests.get(server.url + path) for path in ("/health", "/v1/models")),
        ]
        loaded.set()
        wait_until(lambda: server.service.ready)
        assert [post(server, short).status_code for _ in range(2)] == [200, 200]
    assert [(answer.status_code, answer.headers["Retry-After"]) for answer in early] == [(503, "1")] * 3
    assert loads == [True]


def test_a_model_that_cannot_load_or_a_taken_port_ends_the_server(server, cli, tmp_path):
    (junk := tmp_path / "junk.onnx").write_bytes(b"junk")
    with pytest.raises(ModelError, match=r"junk\.onnx"):
        Server(whowhen.Diarizer(segmentation=junk), port=0).run()
    done = cli("serve", "--port", server.url.rpartition(":")[2])
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "already in use" in done.stderr


def test_the_command_serves_until_sigterm(models, post, short):
    command = [sys.executable, "-m", "whowhen", "serve", "--port", "0", "--speakers", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.url = process.stderr.readline().split()[-1]
            options = post(process, short, response_format="json").json()["made_by"]["options"]
        finally:
            process.send_signal(signal.SIGTERM)
        assert (process.wait(60), process.stderr.read()) == (0, "")
    assert process.url.startswith("http://127.0.0.1:")
    assert options["speakers"] == 1


@pytest.mark.parametrize("route", ["/v1/diarize", "/v1/audio/transcriptions"])
def test_schemathesis_finds_no_server_error(server, short, route):
    schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
    schema.validate()
    assert json.dumps(schema.raw_schema).count("multipart/form-data") == 2
    operation = schema[route]["POST"]
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode])
    # Made-up bytes are refused before most fields are used, so some cases get real sound.
    sound = short.read_bytes()[:4000] if route == "/v1/diarize" else None

    @settings(max_examples=40, suppress_health_check=list(HealthCheck))
    @given(cases, st.booleans())
    def check(case, audible):
        if sound and audible and isinstance(case.body, dict):
            case.body = case.body | {"file": sound}
        case.call_and_validate(checks=[not_a_server_error])

    check()
