import wave

import pytest

from whowhen import formats
from whowhen.turns import Diarization, Turn


@pytest.fixture
def put(tmp_path):
    """Write a file under tmp_path: labels from turns, seconds of silence, or text."""

    def write(name, *content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".wav":
            with wave.open(str(path), "wb") as file:
                file.setparams((1, 2, 8000, 0, "NONE", ""))
                file.writeframes(bytes(16000 * content[0]))
        elif content and isinstance(content[0], str):
            path.write_text("\n".join(content), encoding="utf-8")
        else:
            formats.write(Diarization(tuple(Turn(*turn) for turn in content), path.stem), path)
        return path

    return write
