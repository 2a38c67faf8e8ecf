"""Files that whowhen 0.2.0 wrote from the example's voices, with its networks and i-vectors made smaller."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from recordings import der

import whowhen
from whowhen.audio import RATE, open_audio
from whowhen.engines.modular.detectors import ResNetLstm
from whowhen.engines.modular.stages import extract_features
from whowhen.errors import ModelError, UsageError
from whowhen.evaluation.tuning.runner import Journal
from whowhen.models import store
from whowhen.models.runtime import choose_runtime
from whowhen.options.config import read_config
from whowhen.version import EARLIER_COMPACTS

MODULAR = ("--engine", "modular", "--voice-model", "compact")


@pytest.fixture(autouse=True)
def old_files(models, tmp_path, monkeypatch):
    """A copy for each test, since a process warns of each file only once."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("0.2.0"), tmp_path / "old"))


def test_a_voice_model_and_an_ivector_file_of_version_1_diarize(two):
    for options in (
        {"voice_model": "voice.onnx"},
        {"engine": "modular", "modular": {"embedding": "ivector"}},
    ):
        result = whowhen.diarize(two, speakers=2, **options)
        assert der(whowhen.read(two.with_suffix(".rttm")), result) < 20


def test_a_detector_of_version_1_gives_what_it_gave():
    """Its weights are random, and `speech.npy` is every 20th frame of what 0.2.0 made of this sound."""
    noise = np.random.default_rng(0).normal(0, 0.1, 12 * RATE) * np.repeat([1, 0.01, 0.01, 0.3], 3 * RATE)
    detector = ResNetLstm(Path("speech.onnx"), "speech", choose_runtime("cpu", "fp32"))
    probabilities = detector(extract_features(open_audio(noise, RATE)))
    np.testing.assert_allclose(probabilities[::20], np.load("speech.npy"), atol=1e-4)


def test_a_threshold_for_campplus_still_applies(example, caplog):
    diarizer = whowhen.Diarizer("campplus.toml")
    assert len(diarizer(example).speakers) < len(diarizer(example, neural={"threshold": None}).speakers)
    assert not caplog.records


def test_a_journal_opens():
    assert len(Journal(Path("compact.trials.jsonl")).tallies) == 6


def test_a_config_for_the_old_compact_runs_without_what_was_fitted_to_it(cli, two):
    done = cli("diarize", two, "--config", "compact.toml")
    assert done.returncode == 0 and done.stderr.count("an earlier compact") == 1
    assert "without its neural.threshold, neural.backend;" in done.stderr
    assert read_config(Path("compact.toml")).options == whowhen.Options(voice_model="compact", min_turn=0.1)
    assert whowhen.Diarizer("compact.toml", neural={"threshold": 0.5}).options.neural.threshold == 0.5


@pytest.mark.parametrize("checksum", sorted(EARLIER_COMPACTS))
def test_every_earlier_compact_is_known_and_todays_is_not_among_them(checksum):
    Path("later.toml").write_text(f'[neural]\nthreshold = 0.9\n[tuned_for]\nvoice = "{checksum}"')
    assert read_config(Path("later.toml")).options.neural.threshold is None
    assert hashlib.sha256(store.COMPACT.read_bytes()).hexdigest() != checksum


def test_a_config_that_names_a_copy_of_the_old_compact_keeps_its_values():
    Path("copy.toml").write_text(Path("compact.toml").read_text().replace('"compact"', '"old.onnx"'))
    assert read_config(Path("copy.toml")).options.neural.threshold == 0.95


def test_any_other_mismatch_is_still_refused():
    with pytest.raises(UsageError, match="tuned for another voice model"):
        whowhen.Diarizer("compact.toml", voice_model="voice.onnx").prepare()
    for options in (
        {"neural": {"backend": "backend.npz"}},
        {"engine": "modular", "modular": {"scoring": "plda", "plda": "plda-compact.npz"}},
    ):
        with pytest.raises(ModelError, match="compact"):
            whowhen.Diarizer(voice_model="voice.onnx", **options).prepare()


@pytest.mark.parametrize(
    ("flags", "key", "file", "more"),
    [
        (("--voice-model", "compact"), "neural.backend", "backend.npz", []),
        (MODULAR, "modular.plda", "plda-compact.npz", ["modular.scoring=plda", "modular.clustering=vbx"]),
        (MODULAR, "modular.scorer", "scorer-compact.onnx", ["modular.scoring=lstm"]),
    ],
)
def test_a_back_end_for_the_old_compact_is_left_out_with_one_warning(cli, two, flags, key, file, more):
    settings = [f"--set={setting}" for setting in (f"{key}={Path(file).absolute()}", *more)]
    done = cli("diarize", two, *flags, *settings)
    assert done.returncode == 0 and done.stderr.count(f"{file}: was made for an earlier compact") == 1
    assert done.stdout == cli("diarize", two, *flags).stdout


def test_a_modular_config_runs_and_would_take_a_new_plda(cli, two):
    done = cli("diarize", two, "--config", "modular.toml")
    assert done.returncode == 0 and "without its modular.threshold;" in done.stderr
    assert "plda-compact.npz: was made for" in done.stderr
    assert "plda" not in read_config(Path("modular.toml")).tuned_for
