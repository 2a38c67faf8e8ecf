import pytest

import whowhen
from whowhen import Options
from whowhen.errors import UsageError
from whowhen.options.config import Config, read_config, write_config


def test_a_config_survives_writing_and_moving(tmp_path):
    changes = {"speakers": 3, "neural.threshold": 0.6, "voice_model": tmp_path / "old" / "mine.onnx"}
    write_config(tmp_path / "old" / "a.toml", Config(Options().changed(changes), {"voice": "abc"}))
    config = read_config((tmp_path / "old").rename(tmp_path / "new") / "a.toml")
    assert config.options == Options().changed(changes | {"voice_model": tmp_path / "new" / "mine.onnx"})
    assert config.tuned_for == {"voice": "abc"}


def test_a_config_saved_on_windows(tmp_path):
    (tmp_path / "a.toml").write_bytes(b'\xef\xbb\xbfpreset = "Fast"\r\n\r\n[neural]\r\nthreshold = 0.5\r\n')
    assert read_config(tmp_path / "a.toml").options.flat().items() > {
        ("preset", "fast"),
        ("neural.threshold", 0.5),
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("version = 2", "version 2"),
        ("speeker = 2", "try 'speakers'"),
        ("[neural]\nthreshold = 7", "neural.threshold = 7"),
        ("bridge = nan", "finite"),
        ("speakers = ", "Invalid value"),
        ("a = " + "[" * 5000, "recursion"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_config_is_named_with_its_cause(tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(UsageError, match=rf"a\.toml: .*{cause}"):
        read_config(tmp_path / "a.toml")


def test_set_beats_flags_which_beat_the_file(models, cli, example, tmp_path):
    (tmp_path / "a.toml").write_text("speakers = 1")
    arguments = ["diarize", example, "--config", tmp_path / "a.toml", "--speakers", 2, "--set", "speakers=3"]
    counts = [len({line.split()[7] for line in cli(*arguments[:n]).stdout.splitlines()}) for n in (4, 6, 8)]
    assert counts == [1, 2, 3]


def test_a_config_tuned_for_another_model_is_refused(models, two):
    with pytest.raises(UsageError, match="tuned for another voice model"):
        whowhen.diarize(two, config=Config(tuned_for={"voice": "0" * 64}))
