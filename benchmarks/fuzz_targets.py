"""Each reader with a valid sample, and what must hold for anything that it accepts."""

import io
import json
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from fuzz_mutations import BYTES, JSON, NPZ, SQLITE, TEXT

import whowhen
from whowhen import formats
from whowhen.audio import RATE, open_audio
from whowhen.turns import Diarization, ModelId, Provenance, Turn

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))
_MODEL = ModelId("compact", "0" * 64)
_RESULT = formats.read(TESTS / "formats" / "version-1.json")
_RTTM = formats.render(_RESULT, "rttm").replace("my_call.v2", "a")


class Target(NamedTuple):
    file: str
    sample: str | bytes
    read: Callable[[Path], object]
    mutations: Sequence[Callable] = TEXT
    beside: Mapping[str, str] = {}
    """Other files that the reader needs, which stay whole."""
    named: bool = True
    """Whether an error must name a file. A service's answer is none."""
    seconds: float = 2.0


def _check_times(spans, duration=None):
    assert all(0 <= span.start <= span.end < math.inf for span in spans), "a time that cannot be"
    assert duration is None or 0 <= duration < math.inf, "a duration that cannot be"


def _check_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} in JSON")

    json.loads(text, parse_constant=refuse)


def _check_result(result):
    """Its times are sound, and it can be written in every format."""
    _check_times([*result, *(result.exclusive_turns or ())], result.duration)
    assert len({len(voice) for voice in result.voices.values()}) <= 1, "vectors of several lengths"
    texts = {name: formats.render(result, name, voices=True).encode() for name in formats.SUFFIXES}
    _check_json(texts["json"])


_ELAN = """<?xml version="1.0" encoding="UTF-8"?>
<ANNOTATION_DOCUMENT><TIME_ORDER>
<TIME_SLOT TIME_SLOT_ID="a" TIME_VALUE="500"/><TIME_SLOT TIME_SLOT_ID="b" TIME_VALUE="4250"/></TIME_ORDER>
<TIER TIER_ID="talk" PARTICIPANT="Ana"><ANNOTATION>
<ALIGNABLE_ANNOTATION ANNOTATION_ID="c" TIME_SLOT_REF1="a" TIME_SLOT_REF2="b">
<ANNOTATION_VALUE>Who mends it?</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION>
</ANNOTATION></TIER></ANNOTATION_DOCUMENT>
"""


def labels() -> Iterator[Target]:
    def read(path):
        for result in formats.read_all(path).values():
            _check_result(result)

    for name, suffix in formats.SUFFIXES.items():
        if name != "vtt":
            sample = formats.render(_RESULT, name, voices=True)
            yield Target(f"labels{suffix}", sample, read, JSON if name == "json" else TEXT)
    yield Target("labels.tsv", "Title\nspeaker\tbegin\tlength\nAna\t1:05,2\t3\nBo\t70\t1.5\n", read)
    yield Target("labels.eaf", _ELAN, read)
    yield Target("labels.uem", ";; scored\na 1 0.0 5.5\nb 1 2 3\n", read)


_WORDS = [{"word": "Who", "start": 0.1, "end": 0.4}, {"word": "12"}, {"word": "mends", "start": 1, "end": 2}]
_SAID = {"text": "Who, 12 mends?", "words": _WORDS}
_TOKENS = [{"offsets": {"from": n * 100, "to": 900}, "text": t} for n, t in enumerate([" Who", " m", "ends"])]
_RECOGNISERS = {
    "whisper": {"language": "en", "duration": 3, "segments": [{"start": 0, "end": 2, **_SAID}]},
    "deepgram": {
        "metadata": {"duration": 3.0},
        "results": {"channels": [{"alternatives": [{"transcript": _SAID["text"], "words": _WORDS}]}]},
    },
    "cpp": {"transcription": [{"offsets": {"from": 0, "to": 900}, "text": " Who mends it?"}]},
    "cpp_tokens": {"transcription": [{**_TOKENS[0], "text": " Who mends", "tokens": _TOKENS}]},
    "aws": {
        "results": {"items": [{"start_time": "0", "end_time": "1", "alternatives": [{"content": "Who"}]}]}
    },
    "chunks": {"chunks": [{"timestamp": [0, 1], "text": " Who"}, {"timestamp": [1, None], "text": " is"}]},
}
_SRT = (
    "1\n00:00:01,000 --> 00:00:02,500\n- <i>Who</i> mends\n- I do.\n\n2\n00:00:03,000 --> 00:00:04,000\nOh\n"
)
_VTT = "WEBVTT\n\nNOTE a\n\n00:01.000 --> 00:04.000 align:left\n<v Ana>Who<00:02.000><c> mends</c> &amp; so\n"


def words() -> Iterator[Target]:
    from whowhen.synthesis.script import read_sentences
    from whowhen.transcripts import load_words, read_transcript, read_words, writers
    from whowhen.transcripts.phrases import tokens

    def read(path):
        transcript = load_words(path, "a")
        _check_times(transcript.words, transcript.duration)
        texts = {name: writers.file_content(transcript, name) for name in writers.FORMATS}
        _check_json(texts["json"])
        _check_times(read_words(path, "a"))

    for name, document in _RECOGNISERS.items():
        yield Target(f"{name}.json", json.dumps(document), read, JSON)
    yield Target("words.json", (TESTS / "transcripts" / "version-1.json").read_bytes(), read, JSON)
    yield Target("words.ctm", "a 1 0.5 0.2 Who 0.9\na 2 0.7 0.3 mends\nb 1 1 1 <unk>\n", read)
    yield Target("words.srt", _SRT, read)
    yield Target("words.vtt", _VTT, read)
    marked = "".join(
        f"0:0:{n}.0 --> 0:0:{n}.90\nA: {t}\n\n" for n, t in enumerate(["<u>a</u> b", "a <u>b</u>"])
    )
    yield Target("marked.srt", marked, read)
    yield Target("otter.txt", "Title 9:00\nAna  0:01\nWho?\n\n[Bo] 0:00:05\nI do.\n", read_transcript)
    script = "Title\n[00:01] **Ana**: Who mends [laughs] it?\nand when?\nBo: I do, at 10:30.\n"
    yield Target("script.txt", script, lambda path: [tokens(line.text) for line in read_transcript(path)])
    yield Target(
        "sentences.txt", "Who mends the fence? I do.\nYes.\n", lambda path: read_sentences(path, "en")
    )


_CONFIG = 'version = 1\npreset = "fast"\nbridge = 0.5\nsegmentation = "a.onnx"\n[neural]\nthreshold = 0.6\n'
_PLAN = '[conditions.a]\ndevelopment = "dev"\noptions.speakers = 2\n[candidates.b]\nsweep.bridge = [0, 0.5]\n'
_DATABASE = """Requirements: [other.yml]
Databases:
  Ours: "{uri}.wav"
Protocols:
  Ours:
    SpeakerDiarization:
      Calls:
        test: &a {uri: a.lst, annotation: "{uri}.rttm", annotated: a.uem}
  X:
    SpeakerDiarization:
      All:
        test:
          Ours.SpeakerDiarization.Calls: [test]
"""
_KALDI = {
    "wav.scp": "a flac -c -d a.wav |\n",
    "utt2spk": "a1 Ana\na2 Bo\n",
    "segments": "a1 a 0 2\na2 a 2 -1\n",
}


def settings() -> Iterator[Target]:
    from whowhen.corpus import database
    from whowhen.evaluation.tuning import read_plan
    from whowhen.options.config import read_config, write_config
    from whowhen.training.data.sources import read_kaldi

    def config(path):
        stored = read_config(path)
        assert "\0" not in (stored.options.segmentation or ""), "a NUL in a path"
        write_config(path.with_name("again.toml"), stored)

    def checked(corpus):
        _check_times(turn for recording in corpus for turn in recording.reference)

    yield Target("config.toml", _CONFIG + '[tuned_for]\nvoice = "ab"\n', config)
    yield Target("plan.toml", _PLAN, read_plan)
    beside = {"other.yml": "", "a.lst": "a\n", "a.rttm": _RTTM, "a.uem": "a 1 0 9\n", "a.wav": ""}
    yield Target("database.yml", _DATABASE, lambda p: checked(database.from_database(p, "All")), TEXT, beside)
    for name, sample in _KALDI.items():
        yield Target(
            name, sample, lambda path: checked(read_kaldi(path.parent)), TEXT, _KALDI | {"a.wav": ""}
        )


def answers() -> Iterator[Target]:
    from whowhen.engines.remote import client as remote
    from whowhen.engines.remote import gemini_answer as gemini

    def from_server(path):
        _check_result(remote.read_answer(path.read_bytes(), SimpleNamespace(seconds=6.5, audible_until=6)))

    def from_gemini(path):
        _check_result(gemini.read_answer(path.read_text(errors="replace"), 6.5, 6))

    turns = [{"start": "00:00.5", "end": "00:04", "speaker": "S1"}, {"start": 4, "end": 6, "speaker": "S2"}]
    yield Target("remote.json", formats.render(_RESULT, "json"), from_server, JSON, named=False)
    yield Target("gemini.json", json.dumps({"speakers": turns}), from_gemini, JSON, named=False)


def stored() -> Iterator[Target]:
    from whowhen.algorithms.ivector import Subspace, Ubm
    from whowhen.algorithms.plda import Plda, Whitening
    from whowhen.algorithms.spectra import Cepstra
    from whowhen.batch.record import is_as_written
    from whowhen.evaluation.tally import Tally
    from whowhen.evaluation.tuning.runner import Journal
    from whowhen.models.calibration import Calibration
    from whowhen.models.ivector_plda import IvectorModel, PldaModel
    from whowhen.models.voice_backend import load_backend

    vectors = np.random.default_rng(0).standard_normal((5, 80), np.float32)

    def finite(array):
        assert np.isfinite(array).all(), "a model that gives no numbers"

    def ivector(path):
        finite((model := IvectorModel.read(path)).embed([vectors]))
        finite(model.calibration.reliability(np.ones(1)) + model.calibration.threshold)

    def journal(path):
        _check_json(json.dumps(sum(Journal(path).tallies.values(), Tally()).as_dict()))

    plda = PldaModel(Whitening(np.zeros(4), np.eye(4)), Plda(np.zeros(4), np.eye(4), np.ones(4))).packed(
        _MODEL
    )
    yield Target("plda.npz", plda, lambda p: finite(PldaModel.read(p, _MODEL).scores(vectors[:, :4])), NPZ)
    subspace = Subspace(Ubm(np.ones(1), np.zeros((1, 4)), np.eye(4)[None]), np.ones((1, 4, 2)))
    extractor = IvectorModel(Cepstra(4), subspace, Calibration(0.5, 1, 10)).packed()
    yield Target("ivector.npz", extractor, ivector, NPZ)
    np.savez(backend := io.BytesIO(), version=1, voice=np.array(_MODEL), transform=np.eye(4))
    yield Target("backend.npz", backend.getvalue(), lambda path: load_backend(path, _MODEL), NPZ)
    entry = json.dumps({"version": 1, "sha256": "ab", "replaces": "", "complete": True})
    yield Target(".whowhen/a.made", entry, lambda path: is_as_written(path.parents[1] / "a"), JSON)
    heading = json.dumps({"format": "whowhen tuning journal", "version": 1})
    yield Target(
        "journal.jsonl", f"{heading}\n{json.dumps({'key': 'a', 'tally': asdict(Tally(1))})}", journal
    )


def library() -> Iterator[Target]:
    from whowhen.audio import ArrayAudio
    from whowhen.models.campplus import CamPlusPlus
    from whowhen.models.counting import CentroidJudge, shipped_counting_model
    from whowhen.voices.enrolment import VOICEPRINTS
    from whowhen.voices.library import Library
    from whowhen.voices.matching import KnownVoices

    judge = CentroidJudge(shipped_counting_model("campplus"), CamPlusPlus.calibration)
    enroller = SimpleNamespace(
        model=_MODEL,
        known=lambda prints: KnownVoices(_MODEL, 0.7, tuple(prints), judge),
        voiceprints=lambda clips: [],
        from_spans=lambda source, track, people: [None] * len(people),
    )
    turns, voices = (Turn(0, 20, "A"), Turn(20, 40, "B")), dict(zip("AB", np.eye(2, 4), strict=True))
    result = Diarization(turns, voices=voices, made_by=Provenance("neural", {"voice": _MODEL}))

    def linked(folder):
        opened = Library(folder, enroller)
        number = opened.link(result, ArrayAudio(np.zeros(1), RATE, folder.name), "settings")
        opened.track(number, {"rttm": folder / "a.rttm"}, voices=False, current=True)
        return opened

    def read(path):
        for number in (opened := linked(path.parent)).outdated():
            _check_result(opened.result(number))

    linked(folder := Path("first").absolute()).rename({"VOICE_001": "Ana"})
    yield Target(VOICEPRINTS, (folder / VOICEPRINTS).read_bytes(), read, SQLITE)


_CODECS = {
    "pcm.wav": "pcm_s16le",
    "float.wav": "pcm_f32le",
    "a.flac": "flac",
    "a.mp3": "libmp3lame",
    "a.m4a": "aac",
    "a.opus": "libopus",
    "video.mkv": "libopus",
    "video.mp4": "aac",
    "video.ts": "mp2",
}


def _media(seconds):
    from recordings import write_media

    from whowhen.cli.diarize import EXAMPLE

    sound = next(open_audio(EXAMPLE).mono_blocks())[: seconds * RATE]
    for name, codec in _CODECS.items():
        # Without "bitexact", a container holds random identifiers.
        path = write_media(Path(name), [sound], codec, RATE, "video" in name, options={"fflags": "bitexact"})
        yield name, path.read_bytes()


def decoder() -> Iterator[Target]:
    def read(path):
        audio = open_audio(path)
        _check_times((), audio.expected_duration)
        for _ in audio.blocks():
            pass
        _check_times((), audio.duration)

    for name, sample in _media(seconds=2):
        yield Target(name, sample, read, BYTES, seconds=5)


def networks() -> Iterator[Target]:
    """Slow, so it runs only when it is asked for."""
    from model_files import obtain_models

    obtain_models()
    diarizers = {}

    def diarize(path):
        # Loaded in the child, since the runtime's threads do not survive a fork.
        if not diarizers:
            diarizers["default"] = whowhen.Diarizer(threads=1)
        _check_result(diarizers["default"](path))

    def voice_model(path):
        from whowhen.models.runtime import choose_runtime
        from whowhen.models.voice_file import OnnxEmbeddingModel

        OnnxEmbeddingModel(path, choose_runtime("cpu")).embed([np.ones((100, 80), np.float32)])

    for name, sample in _media(seconds=4):
        yield Target(f"diarize-{name}", sample, diarize, BYTES, seconds=30)
    compact = Path(whowhen.__file__).parent / "models" / "compact.onnx"
    yield Target("voice.onnx", compact.read_bytes(), voice_model, BYTES, seconds=30)


QUICK = (labels, words, settings, answers, stored, library, decoder)
GROUPS = {group.__name__: group for group in (*QUICK, networks)}
