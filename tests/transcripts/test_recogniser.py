"""Recognition that follows the turns, with whisper-tiny, and its steps on their own."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from recordings import voice
from whisper_files import obtain_whisper

from whowhen import Diarization, Options, Turn
from whowhen.audio import RATE, open_audio
from whowhen.channels import turns_by_channel
from whowhen.errors import ModelError, UsageError
from whowhen.transcripts import Recogniser, SpokenWord, Word, attribute, whisper, whisper_models
from whowhen.transcripts.gaps import credible, gaps, marks
from whowhen.transcripts.phrases import INAUDIBLE
from whowhen.transcripts.tidying import in_reading_order, without_false_capitals, without_hesitations
from whowhen.transcripts.transcript import joined
from whowhen.transcripts.windows import PackedSpeech, Packing

PACKING = Packing(window=30, margin=0.2, silence=0.0)


@pytest.fixture(scope="module")
def tiny():
    return Recogniser(obtain_whisper(), "en", threads=1)


@pytest.fixture(scope="module")
def frozen(example):
    """Five seconds that begin with "The soil was frozen"."""
    return open_audio(example).mono()[6 * RATE : 11 * RATE]


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def turns_of(*turns):
    return Diarization(tuple(Turn(*turn) for turn in turns))


def said(text, start=0.0, speaker=None):
    """A word every half second."""
    words = enumerate(text.split())
    return [SpokenWord(start + n / 2, start + n / 2 + 0.4, word, speaker) for n, word in words]


def packed(samples, turns):
    return PackedSpeech(open_audio(samples, RATE), turns.speech(), turns, PACKING)


def test_windows_hold_only_speech_and_end_where_the_speaker_changes():
    turns = turns_of(*((10 * n, 10 * n + 5, "AB"[n >= 4]) for n in range(1, 8)))
    windows = list(packed(np.ones(90 * RATE, np.float32), turns).windows())
    assert [len(window.samples) / RATE for window in windows] == pytest.approx([5 * 5.4, 2 * 5.4])
    turns = turns_of(*((10 * n, 10 * n + 3, "AB"[n >= 8]) for n in range(1, 12)))
    first, _ = packed(np.ones(120 * RATE, np.float32), turns).windows()
    assert len(first.samples) / RATE == pytest.approx(7 * 3.4)


def test_speech_without_a_pause_is_cut_in_a_lull():
    noise = np.random.default_rng(0).normal(0, 0.1, 50 * RATE).astype(np.float32)
    noise[24 * RATE : round(24.4 * RATE)] = 0
    first, second = packed(noise, turns_of((0, 50, "A"))).windows()
    assert 24 < second.start < 24.4
    assert len(first.samples) + len(second.samples) == len(noise)


def test_packed_words_go_back_into_their_turns():
    speech = packed(silence(30), turns_of((5, 6, "A"), (20, 22, "B")))
    (window,) = speech.windows()
    words = speech.on_the_clock([Word(0.2, 0.7, " Yes."), Word(1.3, 2.0, " No.")], window)
    assert np.allclose([word[:2] for word in words], [(5, 5.5), (20, 20.4)])
    # A sentence does not begin a long pause before its second word.
    words = speech.on_the_clock([Word(0.8, 1.2, " Thank"), Word(1.7, 2.0, " you.")], window)
    assert words[0].start == pytest.approx(20.1)


def test_a_number_that_is_read_out_with_pauses_leaves_no_gap():
    turns = turns_of((5, 6, "A"), (7, 8, "A"), (9, 10, "A"))
    speech = packed(silence(12), turns)
    (number,) = speech.on_the_clock([Word(0.3, 3.9, " 7151390787.")], next(speech.windows()))
    assert number[:2] == pytest.approx((5.1, 9.9)) and not gaps([SpokenWord(*number)], turns, 0.25)


def test_a_loop_is_cut_to_one_round_and_a_repeated_word_stays():
    assert whisper.without_loops([1, 2, *[7, 8] * 40, 3]) == [1, 2, 7, 8, 3]
    assert whisper.without_loops(insisting := [1, *[7, 8] * 5, 3]) == insisting


def test_gaps_are_turns_without_words_and_long_stretches_of_others():
    turns = turns_of((0, 10, "A"), (11, 11.6, "B"), (12, 12.1, "B"), (13, 15, "A"))
    words = [*said("one two three"), *said("four", 13.5)]
    assert [turn[:3] for turn in gaps(words, turns, 0.25)] == [(1.4, 10, "A"), (11, 11.6, "B")]


def test_marks_belong_to_their_turns_even_in_overlap():
    turns = turns_of((0, 5, "A"), (1, 2.5, "B"), (3, 3.4, "B"), (8, 9, "B"), (9.5, 10.5, "B"))
    turns = replace(turns, exclusive_turns=(turns.turns[0], *turns.turns[3:]))
    found = marks(said("so we went on and on about it all day."), turns)
    assert [mark[:4] for mark in found] == [(1, 2.5, INAUDIBLE, "B"), (8, 10.5, INAUDIBLE, "B")]


def test_a_second_try_adds_no_guess_and_no_word_twice():
    speech, old = np.array([[1.0, 2.0], [5.0, 6.0], [8.0, 9.0]]), said("Right.", 0.5)
    new = [*said("Right, yes.", 1), *said("Thanks!", 5), *said("Um,", 8)]
    assert joined(credible(new, [0.9, 0.9, 0.1, 0.1], speech, old)) == "yes. Um,"


@pytest.mark.parametrize(
    ("heard", "written"),
    [
        ("Um, so have you, uh, had it?", "So have you had it?"),
        ("It hurts, um. Uh, no.", "It hurts. No."),
        ("Uh-huh. An umbrella.", "Uh-huh. An umbrella."),
        ("Well, um, are you?", "Well, are you?"),
        ("Um, um,", "Um,"),
    ],
)
def test_hesitations_go_unless_they_are_a_whole_turn(heard, written):
    assert joined(without_hesitations(said(heard), turns_of((0, 9, "A")))) == written


def test_a_hesitation_does_not_open_the_next_speakers_sentence():
    turns = turns_of((0, 0.45, "A"), (0.5, 0.95, "A"), (1, 2, "B"))
    assert joined(without_hesitations(said("Any? Um, no."), turns)) == "Any? Um. No."
    turns = turns_of((0, 0.45, "A"), (6, 7, "A"))
    assert joined(without_hesitations([*said("Um,"), *said("no.", 6)], turns)) == "Um. No."


def test_a_window_that_begins_in_mid_sentence_keeps_only_a_names_capital():
    words = said("we met the The man and Ana")
    words = [word._replace(before="\n") if word.text.istitle() else word for word in words]
    assert joined(without_false_capitals(words)) == "we met the the man and Ana"


def test_an_interjection_follows_the_sentence_that_it_interrupts():
    sentences = in_reading_order([said("We went home. Then we ate.", 0, "A"), said("Really?", 0.6, "B")])
    assert list(map(joined, sentences)) == ["We went home.", "Really?", "Then we ate."]
    answers = [*said("Savings,", 0, "A"), *said("checking.", 6, "A")]
    sentences = in_reading_order([answers, said("And where to?", 2, "B")])
    assert list(map(joined, sentences)) == ["Savings,", "And where to?", "Checking."]


@pytest.fixture(scope="module")
def call(frozen):
    """Both sides talk at once from 3 to 6 s."""
    sides = [np.r_[voice("john", 6), silence(2)], np.r_[silence(3), frozen]]
    return np.stack(sides), turns_of((0, 6, "John"), (3, 8, "Ana"))


def test_two_who_talk_at_once_are_each_heard_on_their_channel(tiny, call):
    samples, turns = call
    transcript = attribute(tiny(samples, sample_rate=RATE, turns=turns), turns)
    ana, john = (joined([w for w in transcript.words if w.speaker == who]) for who in ("Ana", "John"))
    assert "soil was frozen" in ana and "frozen" not in john
    assert len(john.split()) > 10 and INAUDIBLE not in transcript.text


def test_the_mix_is_heard_if_asked_for_or_if_the_turns_do_not_follow_the_channels(call):
    def count(turns, **options):
        return len(turns_by_channel(open_audio(call[0], RATE), turns, Options().changed(options)))

    assert [count(call[1]), count(call[1], channels="mix"), count(turns_of((0, 8, "Both")))] == [2, 1, 1]


def test_speech_that_whisper_skips_is_tried_again(tiny, frozen, monkeypatch):
    decode, calls = whisper.Whisper.decode, []

    def deaf_at_first(self, *arguments):
        calls.append(decoded := decode(self, *arguments))
        return [window._replace(words=[]) for window in decoded] if len(calls) == 1 else decoded

    monkeypatch.setattr(whisper.Whisper, "decode", deaf_at_first)
    transcript = tiny(frozen, sample_rate=RATE, turns=turns_of((0.1, 4.8, "Ana")))
    assert "soil was frozen" in transcript.text and not transcript.notes


def test_a_turn_with_nothing_to_hear_is_marked(tiny, frozen):
    turns = turns_of((0.1, 4.8, "Ana"), (40, 43, "Bo"))
    transcript = attribute(tiny(np.r_[frozen, silence(60)], sample_rate=RATE, turns=turns), turns)
    assert [(line.speaker, line.text) for line in transcript.lines][1:] == [("Bo", INAUDIBLE)]
    assert "3.0 s of speech" in transcript.notes[0] and transcript.duration == 65


def test_without_turns_speech_is_found_on_one_clock(tiny, frozen):
    samples = np.r_[silence(62), frozen]
    with ThreadPoolExecutor(2) as pool:
        late, silent = pool.map(lambda part: tiny(part, sample_rate=RATE), [samples, samples[:RATE]])
    assert "frozen" in late.text and 61.5 < late.words[0].start < late.words[-1].end <= 67
    assert late.speakers == silent.words == ()


def test_a_vocabulary_changes_the_spelling(tiny, data):
    greeting = open_audio(data / "real/call_010eaccb.flac").mono()[: 7 * RATE]
    informed = Recogniser(tiny.model, "en", threads=1, vocabulary=["Harper Valley National Bank"])
    texts = [one(greeting, sample_rate=RATE, turns=turns_of((1.3, 6, "A"))).text for one in (tiny, informed)]
    assert ["Harper Valley" in text for text in texts] == [False, True]


def test_a_vocabulary_is_a_list_or_a_file_that_fits_the_prompt(tiny, tmp_path):
    (path := tmp_path / "terms.txt").write_bytes("\ufeffSoyle\r\n\r\n Ana  Lund \r\n".encode())
    recogniser = Recogniser(tiny.model, "en", vocabulary=path)
    assert recogniser.vocabulary == ("Soyle", "Ana Lund")
    assert recogniser.identity == Recogniser(tiny.model, "en", vocabulary="Soyle, Ana Lund").identity
    assert recogniser.identity != tiny.identity != Recogniser(tiny.model, "en", translate=True).identity
    with pytest.raises(UsageError, match="Whisper has room for"):
        Recogniser(tiny.model, vocabulary=[f"term{number}" for number in range(200)]).load()


def test_models_that_cannot_be_had(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("WHOWHEN_OFFLINE", "1")
    with pytest.raises(ModelError, match="WHOWHEN_OFFLINE"):
        Recogniser("nobody/no-such-model").load()
    with pytest.raises(UsageError, match="neither a folder nor one of"):
        Recogniser("huge").load()
    with pytest.raises(ModelError, match=r"no model\.bin"):
        Recogniser(tmp_path).load()
    with pytest.raises(UsageError, match="no language 'english'"):
        tiny(np.zeros(RATE), sample_rate=RATE, language="english")
    (tmp_path / "model.safetensors").touch()
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(UsageError, match=r"pip install '\.\[convert\]'"):
        Recogniser(tmp_path).load()


@pytest.mark.slow
def test_a_size_with_no_ready_conversion_is_converted_once(frozen, tmp_path, monkeypatch, caplog):
    def unreachable(*arguments, **keywords):
        raise OSError("no route")

    monkeypatch.setenv("WHOWHEN_CACHE", str(tmp_path))
    monkeypatch.setattr("faster_whisper.download_model", unreachable)
    with caplog.at_level("INFO", "whowhen"), ThreadPoolExecutor(2) as pool:
        first, second = pool.map(whisper_models.obtain, ["tiny", "openai/whisper-tiny"])
    assert first == second and caplog.text.count("converting") == 1
    monkeypatch.setenv("WHOWHEN_OFFLINE", "1")
    transcript = Recogniser("tiny", threads=1)(frozen, sample_rate=RATE, turns=turns_of((0.1, 4.8, "Ana")))
    assert "frozen" in transcript.text and transcript.language == "en"


@pytest.mark.slow
def test_a_conversion_that_fails_leaves_nothing(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("WHOWHEN_CACHE", str(tmp_path / "cache"))
    shutil.copy(f"{tiny.model}/config.json", tmp_path)
    (tmp_path / "model.safetensors").write_text("no weights")
    with pytest.raises(ModelError, match="cannot be converted"):
        Recogniser(tmp_path).load()
    assert not any(path.is_dir() for path in (tmp_path / "cache/whisper").iterdir())


@pytest.mark.parametrize(("device", "expected"), [("cuda", ["cublas", "cuda"]), ("auto", ["cpu"])])
def test_cublas_is_loaded_before_a_model_for_the_gpu(tiny, monkeypatch, device, expected):
    loaded = []
    monkeypatch.setattr(whisper, "load_cublas_12", lambda: loaded.append("cublas"))
    monkeypatch.setattr("faster_whisper.WhisperModel", lambda folder, device, **_: loaded.append(device))
    whisper.Whisper(obtain_whisper(), Options().changed({"device": device}), "tiny")
    assert loaded == expected
