import threading
import time

import pytest
import requests
from recordings import talk
from serving import running

from whowhen import Diarizer
from whowhen.audio import RATE
from whowhen.audio.encode import write_audio


@pytest.fixture(scope="module")
def server(diarizer):
    with running(diarizer) as own:
        yield own


@pytest.fixture(scope="session")
def short(tmp_path_factory):
    """A few seconds of speech, for tests in which the result hardly matters."""
    write_audio(path := tmp_path_factory.mktemp("short") / "short.wav", talk().samples()[: 4 * RATE])
    return path


@pytest.fixture
def post():
    """Send a file to `/v1/diarize`; keywords are the form's fields."""

    def call(server, file, headers=None, route="/v1/diarize", **fields):
        upload = file if isinstance(file, tuple) else (file.name, file.read_bytes())
        return requests.post(server.url + route, fields, files={"file": upload}, headers=headers, timeout=120)

    return call


@pytest.fixture
def held(diarizer):
    """A Diarizer on the shared models whose work on uploads goes on until `release` is set."""

    class Held(Diarizer):
        release, begun, ended = threading.Event(), [], []

        def analyse(self, audio, progress=None, **rest):
            if progress:
                self.begun.append(audio.name)
                try:
                    while not self.release.is_set():
                        progress(0.0)
                        time.sleep(0.005)
                finally:
                    self.ended.append(audio.name)
            return diarizer.analyse(audio, progress=progress, **rest)

    own = Held()
    own.engine = diarizer.engine
    yield own
    own.release.set()
