"""Audio as people really have it."""

import io
import socket
import struct
import warnings

import numpy as np
import pytest
from recordings import der, talk, voice, write_media

import whowhen
from whowhen.audio import RATE, media_files, open_audio
from whowhen.audio.encode import write_audio
from whowhen.errors import InputError, UsageError
from whowhen.formats import SUFFIXES, render


@pytest.fixture(scope="module")
def samples():
    return talk(seconds=10).samples()


@pytest.fixture(scope="module")
def expected(diarizer, samples):
    return diarizer(samples, sample_rate=RATE)


def moved(result, seconds):
    return whowhen.Diarization([t._replace(start=t.start + seconds, end=t.end + seconds) for t in result])


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("a.wav", "pcm_s24le", 96_000),
        ("a.wav", "pcm_mulaw", 8_000),
        ("a.flac", "flac", 44_100),
        ("a.mp3", "libmp3lame", 44_100),
        ("a.m4a", "aac", 22_050),
        ("a.opus", "libopus", 48_000),
        ("a.mp4", "aac", 48_000),
    ],
)
def test_formats_and_rates(diarizer, samples, expected, tmp_path, name, codec, rate):
    path = write_media(tmp_path / name, [samples], codec, rate, video=name == "a.mp4")
    assert (result := diarizer(path)).complete and len(result.speakers) == 2
    # Telephone sound makes the segmenter stricter about short pauses.
    pause = 1 if rate < RATE else 0
    assert der(expected.bridged(pause), result.bridged(pause), collar=0.1) < 3


def test_path_bytes_file_and_array_agree(diarizer, samples, tmp_path):
    path = write_media(tmp_path / "a.mp3", [samples], "libmp3lame")
    turns = diarizer(path).turns
    assert diarizer(str(path)).turns == diarizer(path.read_bytes()).turns == turns
    file = io.BytesIO(path.read_bytes())
    assert diarizer(file).turns == diarizer(file).turns == turns
    assert diarizer(open_audio(path).mono(), sample_rate=RATE).turns == turns


def test_arrays_of_any_type_and_order(diarizer, samples, expected):
    stereo = np.stack([samples, samples])
    for array in (samples.astype(float), (samples * 32767).astype(np.int16), stereo, stereo.T):
        assert der(expected, diarizer(array, sample_rate=RATE)) < 1
    with pytest.raises(UsageError, match="sample_rate"):
        diarizer(samples)
    with pytest.raises(InputError, match="not numbers"):
        diarizer(np.full(RATE, np.nan), sample_rate=RATE)


@pytest.mark.parametrize(("right", "note"), [(-1, "opposite phase"), (0, "silent"), (1, "identical")])
def test_stereo_that_holds_one_sound(diarizer, samples, expected, right, note):
    result = diarizer(np.stack([samples, right * samples]), sample_rate=RATE)
    assert der(expected, result) < 0.5 and note in " ".join(result.notes)


@pytest.mark.parametrize(
    "sound",
    [
        np.zeros(0),
        np.ones(1),
        np.zeros(30 * RATE),
        0.05 * np.random.default_rng(0).standard_normal(12 * RATE),
        0.5 * np.sin(np.arange(12 * RATE) * 2 * np.pi * 440 / RATE),
    ],
    ids=["nothing", "one sample", "zeros", "hiss", "tone"],
)
def test_no_speech_gives_an_empty_result_in_every_format(diarizer, sound, tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        result = diarizer(sound, sample_rate=RATE)
    assert result.turns == result.speakers == result.notes == ()
    assert render(result, "vtt").startswith("WEBVTT")
    for suffix in set(SUFFIXES.values()) - {".vtt"}:
        whowhen.write(result, tmp_path / f"a{suffix}")
        assert not whowhen.read(tmp_path / f"a{suffix}").turns


def test_mp3_without_a_length_header_and_with_its_tail_cut(diarizer, samples, expected, tmp_path):
    bare = write_media(tmp_path / "bare.mp3", [samples], "libmp3lame", options={"write_xing": "0"})
    assert (result := diarizer(bare)).complete and der(expected, result, collar=0.1) < 2
    whole = write_media(tmp_path / "whole.mp3", [samples], "libmp3lame").read_bytes()
    cut = diarizer(whole[: len(whole) * 3 // 4])
    assert not cut.complete and "header says" in cut.notes[0]
    assert cut.duration == pytest.approx(0.75 * expected.duration, abs=0.2)
    assert cut.turns[0].start == pytest.approx(expected.turns[0].start, abs=0.1)


def test_turns_follow_the_players_clock(diarizer, samples, expected, tmp_path):
    late = write_media(tmp_path / "late.mkv", [samples], "libopus", video=True, start=4.9)
    assert der(moved(expected, 4.9), diarizer(late), collar=0.1) < 3
    holed = diarizer(write_media(tmp_path / "holed.mkv", [samples], "libopus", video=True, missing=(2, 4)))
    assert holed.turns[-1].end == pytest.approx(expected.turns[-1].end, abs=0.1)
    assert not any(turn.start < 3 < turn.end for turn in holed) and "lacks 2.0 s" in holed.notes[0]


@pytest.mark.parametrize(
    ("name", "codec"),
    [(f"a.{suffix}", "pcm_s16le") for suffix in ("wav", "w64", "caf", "avi")]
    + [("a.wma", "wmav2"), ("a.mkv", "aac")],
)
def test_a_file_shorter_than_its_header_says(samples, tmp_path, name, codec):
    whole = write_media(tmp_path / name, [samples], codec).read_bytes()
    intact, cut = open_audio(whole), open_audio(whole[: len(whole) // 2])
    assert len(cut.mono()) / len(intact.mono()) == pytest.approx(0.5, abs=0.05)
    assert intact.complete and not intact.notes and not cut.complete


def test_a_wav_file_is_read_past_a_stale_header_but_not_into_its_tags(samples, tmp_path):
    write_audio(tmp_path / "early.wav", samples[: 2 * RATE])
    early = (tmp_path / "early.wav").read_bytes()
    later = (samples[2 * RATE :] * 32767).astype("<i2").tobytes()
    assert len(open_audio(early + later).mono()) == len(samples)
    assert len(open_audio(early + b"ID3" + later).mono()) == 2 * RATE


def test_an_unfinished_download_is_incomplete_and_a_late_start_is_not(samples, tmp_path):
    whole = write_media(tmp_path / "a.mp3", [samples], "libmp3lame").read_bytes()
    zeroed = open_audio(whole[: len(whole) // 3].ljust(len(whole), b"\0"))
    late = open_audio(write_media(tmp_path / "a.ogg", [samples], "libopus", start=5))
    assert zeroed.mono().any() and not zeroed.complete
    assert late.mono().any() and late.complete


def test_tags_in_any_encoding(samples, tmp_path):
    write_audio(tmp_path / "a.wav", samples)
    content, tag = (tmp_path / "a.wav").read_bytes(), b"LIST\x10\0\0\0INFOINAM\x04\0\0\0\xe9t\xe9\0"
    assert len(open_audio(content[:36] + tag + content[36:]).mono()) == len(samples)


def test_linked_folders_are_searched_once(tmp_path):
    write_audio(tmp_path / "elsewhere" / "a.wav", np.zeros(10))
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "back").symlink_to(tmp_path / "in")
    assert media_files(tmp_path / "in") == [tmp_path / "in/link/a.wav"]


def test_choosing_a_track(models, samples, tmp_path):
    path = write_media(tmp_path / "a.mkv", [samples, voice("norman", len(samples) / RATE)], "flac", RATE)
    assert [len(whowhen.diarize(path, track=track).speakers) for track in (1, 2)] == [2, 1]
    with pytest.raises(InputError, match="no audio track 3, only 2"):
        whowhen.diarize(path, track=3)


_FORMAT_CHUNK = b"fmt " + struct.pack("<IHHIIHH", 16, 1, 1, RATE, 2 * RATE, 2, 16)


@pytest.mark.parametrize(
    "content",
    [b"", b"plain text\n" * 200, b"RIFF\x1c\0\0\0WAVE" + _FORMAT_CHUNK, np.random.default_rng(0).bytes(50)],
    ids=["empty", "text", "no data chunk", "random"],
)
def test_what_is_not_audio_gets_one_line(tmp_path, content):
    (path := tmp_path / "broken.wav").write_bytes(content)
    with pytest.raises(InputError, match=r"^[^\n]*broken\.wav: [^\n]+$"):
        open_audio(path).mono()


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3", ".opus", ".m4a"])
def test_damaged_files_decode_or_are_refused(samples, tmp_path, suffix):
    write_audio(path := tmp_path / f"a{suffix}", samples[: 2 * RATE])
    random, decoded = np.random.default_rng(0), 0
    for _ in range(20):
        content = np.frombuffer(path.read_bytes(), np.uint8).copy()
        content[random.integers(len(content), size=4)] = random.integers(256, size=4)
        try:
            decoded += np.isfinite(open_audio(content.tobytes()).mono()).all()
        except InputError as error:
            assert "\n" not in str(error)
    assert decoded > 10


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:10\n#EXTINF:10,\n{}\n#EXT-X-ENDLIST\n"),
        ("a.wav", "ffconcat version 1.0\nfile '{}'\n"),
    ],
)
def test_a_playlist_opens_no_other_file_and_no_address(samples, tmp_path, monkeypatch, name, template):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "other.mp3", samples)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for target in (
            "other.mp3",
            tmp_path / "other.mp3",
            f"http://127.0.0.1:{server.getsockname()[1]}/a.mp3",
        ):
            (tmp_path / name).write_text(template.format(target))
            with pytest.raises(InputError):
                open_audio(tmp_path / name).mono()
        with pytest.raises(BlockingIOError):
            server.accept()
