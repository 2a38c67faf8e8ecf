"""The library as a whole: progress, threads, privacy and repeatability."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import whowhen
from whowhen.audio import RATE, open_audio
from whowhen.errors import ModelError, UsageError
from whowhen.formats import render


def python(code, *arguments, **env):
    command = [sys.executable, "-W", "error", "-c", code, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return done.stdout


def test_progress_rises_and_a_cancelled_diarizer_still_works(diarizer, two):
    samples = np.tile(open_audio(two).mono(), 3)

    def cancel(share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        diarizer(samples, sample_rate=RATE, progress=cancel)
    shares = []
    assert len(diarizer(samples, sample_rate=RATE, progress=shares.append).speakers) == 2
    assert len(shares) > 2 and shares == sorted(shares) and shares.index(1) == len(shares) - 1


def test_no_connection_no_torch_no_warning_and_nothing_in_the_home_folder(models, two, tmp_path):
    code = """
import sys
reached = []
outward = ("socket.", "os.fork", "subprocess.")
sys.addaudithook(lambda event, _: event.startswith(outward) and reached.append(event))
import whowhen
print(len(whowhen.diarize(sys.argv[1]).speakers), "torch" in sys.modules, reached)
"""
    switches = dict.fromkeys(["OPENVINO_TELEMETRY_OPTOUT", "ORT_DISABLE_TELEMETRY", "CI"], "")
    assert python(code, two, HOME=str(tmp_path), **switches) == "2 False []\n"
    assert not list(tmp_path.iterdir())


def test_the_same_answer_whatever_the_threads_hash_seed_or_company(process, diarizer, example, two, tmp_path):
    expected = render(diarizer(example), "rttm")
    for threads in (1, 2, 5):
        assert (
            process("diarize", example, "--threads", threads, env={"PYTHONHASHSEED": threads}).stdout
            == expected
        )
    process("diarize", two, example, "-o", tmp_path, "--threads", 2)
    assert (tmp_path / "conversation.rttm").read_text() == expected


def test_one_diarizer_serves_several_threads(diarizer, example, two):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(diarizer, [example, two] * 2))
    assert results == [diarizer(example), diarizer(two)] * 2


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_default_thread_count_follows_the_affinity_mask():
    code = """
import os, whowhen
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
print(whowhen.Options().workers)
"""
    assert python(code) == "1\n"


def test_a_changed_file_or_array_is_analysed_again(diarizer, two, example, tmp_path):
    path = tmp_path / "a.wav"
    for source, count in ((two, 2), (example, 4)):
        path.write_bytes(source.read_bytes())
        assert len(diarizer(path).speakers) == count
    samples = open_audio(two).mono()
    assert diarizer(samples, sample_rate=RATE).turns
    samples[:] = 0
    assert not diarizer(samples, sample_rate=RATE).turns


def test_costly_options_need_a_new_diarizer(diarizer, two):
    with pytest.raises(UsageError, match="preset changes the analysis"):
        diarizer(two, preset="fast")


@pytest.mark.parametrize(("device", "provider"), [("cuda", "CUDA"), ("coreml", "CoreML")])
def test_a_missing_device_is_an_error(models, two, device, provider):
    import onnxruntime

    if f"{provider}ExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip(f"this machine may have {device}")
    with pytest.raises(ModelError, match=f"device {device} is not available"):
        whowhen.diarize(two, device=device)


def test_bridging_and_dropping_short_turns(diarizer, example):
    plain, bridged = diarizer(example), diarizer(example, bridge=1)
    assert len(bridged) == 8 < len(plain)
    assert min(turn.duration for turn in diarizer(example, min_turn=2)) >= 2 > min(t.duration for t in plain)
