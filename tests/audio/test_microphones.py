import numpy as np
import pytest

from whowhen.audio import RATE
from whowhen.audio.encode import write_audio
from whowhen.audio.microphones import MicrophoneFiles
from whowhen.audio.resample import resampled
from whowhen.errors import InputError, UsageError


def sound(seconds, seed=0):
    white = np.random.default_rng(seed).standard_normal(round(seconds * RATE))
    return np.convolve(white, np.hanning(6) / 30, "same").astype(np.float32)


@pytest.fixture
def files(tmp_path):
    def write(*signals, rates=()):
        paths = [tmp_path / f"talk_{number}.wav" for number in range(len(signals))]
        for path, samples, rate in zip(paths, signals, [*rates, *[RATE] * len(paths)], strict=False):
            write_audio(path, resampled(samples, RATE, rate), rate)
        return paths

    return write


def lag(first, second):
    spectrum = np.fft.rfft(second) * np.fft.rfft(first).conj()
    return (np.fft.irfft(spectrum).argmax() + len(first) // 2) % len(first) - len(first) // 2


def test_files_that_start_together_keep_their_acoustic_delays(files):
    source = sound(4)
    audio = MicrophoneFiles(files(source, np.roll(source, 37)[: 3 * RATE]))
    samples = audio.samples()
    assert (audio.name, samples.shape, audio.notes) == ("talk", (2, 4 * RATE), [])
    assert lag(*samples) == 37
    assert not samples[1, 3 * RATE :].any()


@pytest.mark.parametrize("late", [0, 1])
def test_a_late_start_and_another_rate_are_aligned(files, late):
    signals = [sound(25) + sound(25, seed) for seed in (1, 2)]
    signals[late] = signals[late][12 * RATE + 345 :]
    audio = MicrophoneFiles(files(*signals, rates=[44_100, 8_000]))
    samples = audio.samples()
    assert abs(lag(*samples)) <= 4
    assert audio.duration == pytest.approx(25, abs=0.001)
    assert audio.notes == [f"talk_{late} starts 12.02 s late; aligned it"]


def test_a_drifting_clock_is_corrected(files):
    source = sound(200)
    times = np.arange(0, len(source) - 1, 1.00015)
    audio = MicrophoneFiles(files(source, np.interp(times, np.arange(len(source)), source)))
    samples = audio.samples()
    assert all(abs(lag(*samples[:, start * RATE :][:, :RATE])) <= 8 for start in (0, 100, 198))
    assert audio.notes == ["talk_1 drifts by 0.54 s an hour; corrected it"]


def test_files_are_aligned_through_a_third_that_shares_sound_with_both(files):
    first, second = sound(9, 1), sound(9, 2)
    samples = MicrophoneFiles(files(first, second[RATE : 7 * RATE], (first + second)[RATE // 2 :])).samples()
    assert lag(second, samples[1]) == 0


def test_unrelated_files_must_be_equally_long(files):
    assert MicrophoneFiles(files(sound(3, 1), sound(3, 2))).samples().shape == (2, 3 * RATE)
    with pytest.raises(
        InputError, match=r"talk_1.wav: cannot be aligned .* 2.0 s and 3.0 s, and share no sound"
    ):
        MicrophoneFiles(files(sound(3, 1), sound(2, 2))).samples()


def test_the_tracks_of_a_call_may_end_apart_if_they_take_turns_from_a_common_start(files):
    lengths = np.random.default_rng(0).integers(RATE, 6 * RATE, 60)
    who = (np.arange(60) % 2).repeat(lengths)[: 140 * RATE]
    host, guest = sound(140, 1) * (who == 0), sound(140, 2) * (who == 1)
    call = MicrophoneFiles(files(host, guest[: -9 * RATE]))
    np.testing.assert_allclose(call.samples()[1, : -9 * RATE], guest[: -9 * RATE], atol=1e-4)
    assert call.notes == ["talk_1 fits the others' pauses, so they were taken to start together"]
    with pytest.raises(InputError, match="cannot be aligned"):
        MicrophoneFiles(files(host, guest[RATE:])).samples()


def test_a_silent_file_and_a_stereo_file_are_taken_as_they_are(files, tmp_path):
    source = sound(2)
    files(source, np.zeros(RATE, np.float32), np.stack([source, -source / 2]))
    audio = MicrophoneFiles([tmp_path])
    assert audio.name == tmp_path.name
    np.testing.assert_allclose(audio.samples(), np.outer([1, 0, 1, -0.5], source), atol=1e-4)


def test_the_fingerprint_follows_the_files_and_their_order(files):
    paths = files(sound(1, 1), sound(1, 2))
    assert MicrophoneFiles(paths).fingerprint() == MicrophoneFiles(paths).fingerprint()
    assert MicrophoneFiles(paths).fingerprint() != MicrophoneFiles(paths[::-1]).fingerprint()


def test_missing_files_are_named(tmp_path):
    with pytest.raises(UsageError):
        MicrophoneFiles([])
    with pytest.raises(InputError, match="holds no audio files"):
        MicrophoneFiles([tmp_path])
    with pytest.raises(InputError, match=r"gone\.wav"):
        MicrophoneFiles([tmp_path / "gone.wav"])
