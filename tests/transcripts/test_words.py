import json

import pytest

from whowhen.errors import InputError
from whowhen.transcripts import load_words, read_words

SRT = """1
00:00:01,000 --> 00:00:03,000
Who mends
<i>the fence?</i>

2
00:00:03,500 --> 00:00:05,000
I do.
"""
VTT = """WEBVTT - a title

NOTE a comment
of two rows

STYLE
::cue { color: red }

first
00:01.000 --> 00:03.000 align:start
<v Ana>Who mends
the <c.loud>fence?</c></v>

00:03.500 --> 00:05.000
<v.quiet Bo>Bo: I do.
"""
ROLLING = """WEBVTT

00:00:01.000 --> 00:00:03.000 align:start position:0%
\x20
Who<00:00:01.500><c> mends</c><00:00:02.000><c> the</c><00:00:02.500><c> fence?</c>

00:00:03.000 --> 00:00:03.010 align:start position:0%
Who mends the fence?
\x20

00:00:03.500 --> 00:00:05.000 align:start position:0%
Who mends the fence?
I<00:00:04.000><c> do.</c>
"""
TIMED = [
    *(("Who", 1, 1.5), ("mends", 1.5, 2), ("the", 2, 2.5), ("fence?", 2.5, 3)),
    *(("I", 3.5, 4), ("do.", 4, 5)),
]
TEXT = "Who mends the fence? I do."
SEGMENTS = [
    {"start": 1, "end": 3, "text": " Who mends the fence?"},
    {"start": 3.5, "end": 5, "text": " I do."},
]


def listed(spell=str, key="word"):
    return [{key: spell(text), "start": start, "end": end} for text, start, end in TIMED]


def bare(text):
    return text.strip("?.")


FILES = {
    "whisper": {"segments": [{"text": TEXT, "words": listed(lambda text: f" {text}")}]},
    "whisperx": {"segments": [{"text": TEXT, "words": listed()}], "word_segments": listed()},
    "openai": {"text": TEXT, "words": listed(bare), "segments": SEGMENTS, "duration": 6},
    "deepgram": {
        "metadata": {"duration": 6},
        "results": {"channels": [{"alternatives": [{"words": listed(key="punctuated_word")}]}]},
    },
    "list": listed(),
    "segments": {"segments": SEGMENTS},
    "chunks": {
        "chunks": [{"text": own["text"], "timestamp": [own["start"], own["end"]]} for own in SEGMENTS]
    },
    "ctm": "".join(f"a 1 {start} {end - start} {text}\n" for text, start, end in TIMED),
    "srt": SRT,
    "srt from Windows": "\ufeff" + SRT.replace("\n", "\r\n"),
    "srt with no empty rows": SRT.replace("\n\n", "\n"),
    "srt with doubled rows": SRT.replace("\n", "\n\n"),
    "srt with dashes": "1\n0:00:01,000 --> 0:00:05,000\n{\\an8}- Who mends the fence?\n- I do.",
    "srt with labels": SRT.replace("Who", "[SPEAKER_00]: Who").replace("I do", "SPEAKER_01: I do"),
    "vtt": VTT,
    "vtt that rolls": ROLLING,
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        text = content if isinstance(content, str) else json.dumps(content)
        (path := tmp_path / "words").write_bytes(text.encode())
        return path

    return save


@pytest.mark.parametrize("kind", FILES)
def test_every_layout_gives_the_same_words(saved, kind):
    transcript = load_words(saved(FILES[kind]))
    assert [word.text for word in transcript.words] == TEXT.split()
    assert transcript.text == TEXT
    times = [time for word in transcript.words for time in word[:2]]
    assert times == sorted(times)
    assert (times[0], times[-1]) == (1, 5)
    assert bool(transcript.notes) == (kind in ("segments", "chunks", "vtt") or kind.startswith("srt"))


def test_align_reads_subtitles_too(saved):
    assert [word[:2] for word in read_words(saved(SRT))] == [(1, 3), (3.5, 5)]


def test_numerals_with_no_times_lie_between_their_neighbours(saved):
    words = [{"word": "12"}, {"word": "in", "start": 2, "end": 3}, {"word": "2024"}, {"word": "or"}]
    segments = [{"start": 1, "end": 5, "words": words}, {"words": [{"word": "so", "start": 9, "end": 10}]}]
    found = load_words(saved({"segments": segments})).words
    assert [word.text for word in found] == ["12", "in", "2024", "or", "so"]
    assert 1 == found[0].start < found[0].end <= 2
    assert 3 <= found[2].start < found[2].end <= found[3].start < found[3].end == 5


@pytest.mark.parametrize(
    ("pieces", "text"),
    [
        ([" A", " well", "-known", " $5", ",000"], "A well-known $5,000"),
        (["我", "用", "i", "P", "a", "d", "。"], "我用iPad。"),
        (["Oui", "non", "peut", "être"], "« Oui ? » non, peut-être !"),
    ],
)
def test_spacing_and_punctuation_are_the_sources(saved, pieces, text):
    words = [{"word": piece, "start": n, "end": n + 1} for n, piece in enumerate(pieces)]
    assert load_words(saved({"text": text, "words": words})).text == text


def test_channels_that_overlap_keep_their_phrases(saved):
    rows = "a A 0 1 we\na A 1 1 left\na A 5 1 early\na B 0.5 1 oh\na B 1.5 1 dear\n"
    assert load_words(saved(rows)).text == "we left oh dear early"


def test_silence_has_no_words(saved):
    assert load_words(saved({"text": "", "segments": []})).words == load_words(saved("WEBVTT\n")).words == ()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"text": "Hello there."}, "has text but no times"),
        ({"segments": [{"text": "Hi.", "words": [{"word": "Hi."}]}]}, "has text but no times"),
        ("Ana: Hello there, how are you today?\nBo: Fine.", "has no times"),
        ("", "is empty"),
        ({"format": "whowhen", "turns": []}, "turns, and no words"),
        ({"format": "whowhen-transcript", "version": 2}, "has version 2"),
        ({"other": 1}, "not laid out as"),
        (SRT.replace("00:00:05,000", "00:00:02,000"), "line 7: the end"),
        (SRT.replace("500 -->", "500 ->"), "line 7: a cue's times"),
    ],
)
def test_bad_files(saved, content, message):
    with pytest.raises(InputError, match=f"words: .*{message}"):
        load_words(saved(content))
