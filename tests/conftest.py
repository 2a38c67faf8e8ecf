import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

# Set before anything imports these libraries, and inherited by every process that a test starts.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    OPENVINO_TELEMETRY_OPTOUT="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    PYANNOTE_METRICS_ENABLED="0",
    WHOWHEN_CAMPPLUS_URL="http://127.0.0.1:9/campplus",
    WHOWHEN_REMOTE_URL="http://127.0.0.1:9",
    WHOWHEN_GEMINI_URL="http://127.0.0.1:9",
    WHOWHEN_EDGE_URL="http://127.0.0.1:9",
    WHOWHEN_DEEPGRAM_URL="http://127.0.0.1:9",
    RAY_USAGE_STATS_ENABLED="0",
    WHOWHEN_CACHE=str(Path(__file__).parents[1] / ".test_cache" / "cache"),
    OPENBLAS_NUM_THREADS="1",
)
os.environ.pop("WHOWHEN_TOKEN", None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public evaluation recordings."""
    folder = os.environ.get("WHOWHEN_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the evaluation recordings: set WHOWHEN_DATA to their folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def models():
    """A folder with segmentation-3.0 and CAM++, which every later call and process then finds."""
    from model_files import obtain_models

    os.environ["WHOWHEN_MODELS"] = str(folder := obtain_models())
    return folder


@pytest.fixture(scope="session")
def example():
    """The bundled conversation of four voices; its reference lies beside it."""
    from whowhen.cli.diarize import EXAMPLE

    return EXAMPLE


@pytest.fixture(scope="session")
def diarizer(models):
    """A loaded Diarizer with default options."""
    from whowhen import Diarizer

    return Diarizer()


@pytest.fixture(scope="session")
def two(tmp_path_factory):
    """Half a minute of a man and a woman, as a WAV file with its reference beside it."""
    from recordings import talk

    talk().save(path := tmp_path_factory.mktemp("two") / "two.wav")
    return path


@pytest.fixture
def cli(capsys):
    """Run the command line in this process; gives `returncode`, `stdout` and `stderr`."""
    from whowhen.cli import run

    def call(*arguments):
        capsys.readouterr()
        status = run(list(map(str, arguments)))
        return subprocess.CompletedProcess(arguments, status, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def process():
    """Run the command line as a fresh process, with extra environment variables in `env`."""

    def call(*arguments, env=None, **keywords):
        command = [sys.executable, "-m", "whowhen", *map(str, arguments)]
        environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
        return subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=300, **keywords
        )

    return call
