import pytest

from whowhen.corpus import load_corpus
from whowhen.errors import InputError, UsageError

A = (0, 2, "A")


def rttm(*names):
    return [f"SPEAKER {name} 1 0 2 <NA> <NA> A <NA> <NA>" for name in names]


def summary(corpus, root):
    return [(r.name, r.domain, r.audio and r.audio.relative_to(root).as_posix()) for r in corpus]


def test_a_folder_with_domains_and_clutter(tmp_path, put, caplog):
    for name in ("calls/a.rttm", "calls/b.v2.TextGrid", "talks/a.txt", "talks/c.csv"):
        put(name, A)
        put(f"{name.rpartition('.')[0]}.wav", 3)
    put("calls/a.uem", "a 1 0 1")
    put("calls/a.txt", "Ana: a transcript")
    put("calls/._a.rttm", "left by macOS")
    put("README.txt", "About this corpus")
    put("unlabelled.wav", 1)
    corpus = load_corpus(tmp_path)
    assert summary(corpus, tmp_path) == [
        (name, name[:5], f"{name}.wav") for name in ("calls/a", "calls/b.v2", "talks/a", "talks/c")
    ]
    assert [r.uem is not None for r in corpus] == [True, False, False, False]
    assert all(r.reference.totals == {"A": 2} and r.duration == 3 for r in corpus)
    assert not corpus.problems
    assert "lack of labels: unlabelled" in caplog.text


def test_folders_by_kind_and_one_file_for_all(tmp_path, put):
    put("one/audio/x.wav", 1)
    put("one/rttms/x.rttm", A)
    assert summary(load_corpus(tmp_path / "one"), tmp_path) == [("x", "", "one/audio/x.wav")]
    put("two/calls/my call.wav", 1)
    put("two/talks/y.wav", 1)
    put("two/all.rttm", *rttm("my_call", "y"))
    put("two/all.uem", "my_call 1 0 1", "y 1 1 2")
    corpus = load_corpus(tmp_path / "two")
    assert [(r.name, r.domain, r.uem.tolist()) for r in corpus] == [
        ("calls/my call", "calls", [[0, 1]]),
        ("talks/y", "talks", [[1, 2]]),
    ]


def test_a_broken_reference_is_reported_and_the_rest_load(tmp_path, put):
    put("a.rttm", A)
    put("b.rttm", "SPEAKER b 1 x")
    corpus = load_corpus(tmp_path)
    assert [r.name for r in corpus] == ["a"]
    assert "b.rttm: line 1" in corpus.problems[0]
    with pytest.raises(InputError, match="no audio files"):
        corpus.with_audio()
    put("a.uem", "a 1 x y")
    with pytest.raises(InputError, match=r"a\.uem: line 1"):
        load_corpus(tmp_path)


@pytest.fixture
def database(put):
    for name in ("a", "b", "c"):
        put(f"sound/deep/{name}.wav", 3)
        put(f"uem/{name}.uem", f"{name} 1 0 1.5")
    put("all.rttm", *rttm("a", "c"))
    put("dev.lst", "a", "b")
    put("test.lst", "c")
    put("domains.map", "a calls", "b talks")
    put(
        "base.yml",
        "Databases: {Mine: ['none/{uri}.wav', 'sound/*/{uri}.wav']}",
        "Protocols:\n  Mine:\n    SpeakerDiarization:\n      Full:\n        scope: file",
        "        development:",
        "          {uri: dev.lst, annotation: all.rttm, annotated: 'uem/{uri}.uem', domain: domains.map}",
        "        test: {uri: test.lst, annotation: all.rttm}",
    )
    return put(
        "database.yml",
        "Requirements: [base.yml]",
        "Protocols:\n  X:\n    SpeakerDiarization:",
        "      Both: {train: {Mine.SpeakerDiarization.Full: [development, test]}}",
    )


@pytest.mark.filterwarnings("ignore:Existing precomputed key")
def test_a_protocol_loads_as_pyannote_loads_it(database, tmp_path):
    from pyannote.database import FileFinder
    from pyannote.database.registry import Registry

    registry = Registry()
    registry.load_database(database)
    theirs = registry.get_protocol(
        "Mine.SpeakerDiarization.Full", {"audio": FileFinder(registry)}
    ).development()
    ours = load_corpus(f"{database}:Mine.SpeakerDiarization.Full.development")
    assert [(r.name, r.audio, r.domain, r.uem.tolist(), list(r.reference.speakers)) for r in ours] == [
        (f["uri"], f["audio"], f["domain"], [list(s) for s in f["annotated"]], f["annotation"].labels())
        for f in theirs
    ]
    assert summary(load_corpus(f"{database}:test"), tmp_path) == [("c", "", "sound/deep/c.wav")]
    assert [r.domain for r in load_corpus(f"{database}:Both")] == ["calls", "talks", "Mine"]


def test_bad_databases_say_what_is_wrong(database, put):
    with pytest.raises(UsageError, match=r"name one subset.*Full\.test"):
        load_corpus(database)
    with pytest.raises(InputError, match="line 2: is not valid YAML"):
        load_corpus(put("bad.yml", "a: 1", "b: c: d"))
    with pytest.raises(InputError, match="not laid out as a pyannote database"):
        load_corpus(put("list.yml", "- a"))
    with pytest.raises(InputError, match="needs 'annotation'"):
        load_corpus(put("part.yml", "Protocols: {A: {SpeakerDiarization: {B: {test: {uri: test.lst}}}}}"))
