"""`whowhen synth`."""

import json
from itertools import pairwise

import numpy as np
import pytest
from recordings import clips, talk, voice
from scipy.signal import correlate, lfilter, welch

from whowhen import Diarization, Turn, read, write
from whowhen.audio import RATE, open_audio
from whowhen.audio.encode import write_audio
from whowhen.corpus import load_corpus, load_subsets
from whowhen.errors import InputError, UsageError
from whowhen.evaluation import describe
from whowhen.intervals import covered
from whowhen.synthesis.acoustics import Variant, varied
from whowhen.synthesis.dataset import synthesise
from whowhen.synthesis.patterns import BACKCHANNEL, INTERRUPTION, SWITCH, load_patterns
from whowhen.synthesis.script import divided, read_sentences
from whowhen.synthesis.sources import talkers_from
from whowhen.synthesis.tts import espeak

CLEAN = {"noise": 0, "rooms": 0, "telephone": 0}
ONE = {"hours": 0.001, "split": (1, 0, 0), **CLEAN}


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """Four speakers, whose clips have a second of silence at each end."""
    folder = tmp_path_factory.mktemp("people")
    for name, sentences in clips().items():
        for index, clip in enumerate(sentences):
            write_audio(folder / name / f"{index}.wav", np.pad(clip.samples, RATE))
    return folder


def first(folder):
    return open_audio(next(folder.glob("audio/train-0000.*"))).samples(), read(
        folder / "rttm/train-0000.rttm"
    )


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.skipif(not espeak.available(), reason="needs the program espeak-ng")
def test_pyannote_loads_sets_that_share_no_voice_and_no_sentence(cli, tmp_path):
    from pyannote.database import FileFinder
    from pyannote.database.registry import Registry

    flags = ["--language", "id", "--voices", "espeak", "--hours", 0.03, "--seconds", 15, "--split", "2,1,1"]
    done = cli("synth", "-o", tmp_path, *flags)
    assert done.returncode == 0 and "database.yml" in done.stdout
    (registry := Registry()).load_database(tmp_path / "database.yml")
    protocol = registry.get_protocol(
        "Synthetic.SpeakerDiarization.Conversations", preprocessors={"audio": FileFinder(registry)}
    )
    voices, sentences, shipped = [], [], read_sentences(None, "id")
    for files in map(list, (protocol.train(), protocol.development(), protocol.test())):
        for file in files:
            assert file["annotated"].duration() == pytest.approx(
                open_audio(file["audio"]).expected_duration, abs=0.01
            )
            assert file["annotated"].covers(file["annotation"].get_timeline())
        transcript = "".join((tmp_path / f"transcripts/{file['uri']}.txt").read_text() for file in files)
        sentences += [line for line in shipped if f" {line}" in transcript]
        voices += {label.partition("~")[0] for file in files for label in file["annotation"].labels()}
    assert len(set(voices)) == len(voices) > 6 and len(set(sentences)) == len(sentences) > 15
    assert len(load_corpus(tmp_path)) == 8 and not load_corpus(tmp_path).problems


def test_labels_follow_the_audible_speech(people, tmp_path):
    synthesise(tmp_path, people, **ONE, pause=1, variants=3)
    (samples,), reference = first(tmp_path)
    levels = samples[: len(samples) // 800 * 800].reshape(-1, 800).std(axis=1)
    labelled = covered(reference.speech(), (np.arange(len(levels)) + 0.5) / 20)
    assert labelled[levels > 0.01].mean() > 0.99 and (levels[labelled] > 1e-4).mean() > 0.97


@pytest.mark.parametrize("overlap", [0, 0.1, 0.3])
def test_hours_speakers_and_overlap_are_as_asked(people, tmp_path, overlap):
    [made] = synthesise(tmp_path, people, **ONE | {"hours": 0.1}, speakers=3, overlap=overlap).subsets
    total = describe(tmp_path)["total"]
    assert made.overlap == pytest.approx(100 * overlap, abs=2) and total["duration"] == pytest.approx(
        360, rel=0.06
    )
    assert total["fewest_speakers"] == total["most_speakers"] == 3


def test_turns_pauses_replies_and_levels_are_as_asked(people, tmp_path):
    def made(name, **settings):
        synthesise(tmp_path / name, people, **ONE | {"overlap": 0, "replies": 0, "seconds": 120} | settings)
        (samples,), reference = first(tmp_path / name)
        turns = reference.bridged(5)
        spans = reference.spans().values()
        levels = [samples[covered(times, np.arange(len(samples)) / RATE)].std() for times in spans]
        return np.array([turn.duration for turn in turns]), np.diff(reference.speech().ravel())[1::2], levels

    short, gaps, even = made("short", turn="1-2", pause=0.2, levels=0, speakers=4)
    long, pauses, uneven = made("long", turn="8-12", pause=1, levels=15, speakers=4)
    assert short.max() < 2.1 and 7 < np.median(long) < 13 and pauses.mean() > 2 * gaps.mean()
    assert max(even) / min(even) < 1.3 and max(uneven) / min(uneven) > 2
    assert (made("replies", turn="8-12", replies=1, speakers=4)[0] < 1.1).sum() >= 3 > (long < 1.1).sum()


def test_noise_rooms_and_telephones_change_the_sound_and_not_the_labels(people, tmp_path):
    def made(name, **settings):
        synthesise(tmp_path / name, people, **ONE | settings, seconds=20, pause=1, levels=0)
        return first(tmp_path / name)[0][0], first(tmp_path / name)[1]

    clean, reference = made("clean")
    sounds = {name: made(name, **{name: 1}, snr=20, rt60=0.7) for name in CLEAN}
    assert all(labels == reference for _, labels in sounds.values())
    noisy, room, phone = (sound for sound, _ in sounds.values())
    speech = covered(reference.speech(), np.arange(len(clean)) / RATE)
    assert 20 * np.log10(clean[speech].std() / (noisy - clean).std()) == pytest.approx(20, abs=2)
    assert room[~speech].std() > 2 * clean[~speech].std()
    hertz, power = welch(phone, RATE)
    assert power[hertz > 4200].sum() < 1e-4 * power.sum() and np.corrcoef(clean, phone)[0, 1] > 0.7


def test_an_array_has_a_channel_for_each_microphone(people, tmp_path):
    synthesise(tmp_path, people, **ONE, seconds=5, array="circle", microphones=3, rt60=0.2, speakers=2)
    samples = first(tmp_path)[0]
    assert len(samples) == 3 and 0.2 < np.corrcoef(samples)[0, 1] < 0.999


def test_the_seed_fixes_every_byte_whatever_the_threads_and_interruptions(people, tmp_path):
    settings = {"seconds": 10, "split": (1, 0, 1), "variants": 2, "hours": 0.02}
    synthesise(tmp_path / "whole", people, threads=2, **settings)

    def interrupt(share, caption):
        if share > 0.3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        synthesise(tmp_path / "broken", people, threads=1, progress=interrupt, **settings | {"hours": 0.01})
    written = (done := tmp_path / "broken/audio/train-0000.flac").stat().st_mtime_ns
    synthesise(tmp_path / "broken", people, threads=1, **settings)
    assert (
        contents(tmp_path / "broken") == contents(tmp_path / "whole") and done.stat().st_mtime_ns == written
    )
    with pytest.raises(UsageError, match="other settings"):
        synthesise(tmp_path / "broken", people, seed=1, **settings)
    (tmp_path / "broken/audio/mine.wav").touch()
    synthesise(tmp_path / "broken", people, seed=1, force=True, **settings)
    assert done.read_bytes() != contents(tmp_path / "whole")[done.relative_to(tmp_path / "broken")]
    assert (tmp_path / "broken/audio/mine.wav").exists()


def test_a_labelled_corpus_lends_only_speech_without_overlap(tmp_path):
    for seed, names in enumerate([("john", "kristin"), ("john", "norman", "ljspeech")]):
        talk(names, seed=seed, overlap=0.8).save(tmp_path / "corpus" / f"{seed}.wav")
    talkers = talkers_from(tmp_path / "corpus", "en")
    assert len(talkers) == 5 and {talker.family for talker in talkers} == set(clips())
    for talker in talkers:
        for path, start, end in talker.stretches:
            inside = [
                t for t in read(path.with_suffix(".rttm")) if t.start < end - 1e-6 and t.end > start + 1e-6
            ]
            assert {turn.speaker for turn in inside} == {talker.family}
    synthesise(tmp_path / "out", tmp_path / "corpus", hours=0.02, seconds=15, split=(1, 0, 1), speakers=2)
    train, test = (
        {label.rpartition("/")[2] for recording in corpus for label in recording.reference.speakers}
        for corpus in load_subsets(tmp_path / "out").values()
    )
    assert train and test and not train & test


def test_named_voices_stay_in_their_set_and_bad_clips_are_left_out(people, cli, tmp_path):
    write_audio(tmp_path / "named/ana/good.wav", voice("john", 3))
    write_audio(tmp_path / "named/mute/silent.wav", np.zeros(RATE))
    write_audio(tmp_path / "named/bo.wav", voice("kristin", 40))
    (tmp_path / "named/ana/broken.wav").write_text("not audio")
    flags = ["--hours", 0.02, "--seconds", 15, "--split", "1,0,1", "--speakers", "2-3"]
    done = cli(
        "synth", "-o", tmp_path / "out", "--voices", people, "--test-voices", tmp_path / "named", *flags
    )
    assert done.returncode == 0 and done.stderr.count("broken.wav") == 1
    assert {name for item in load_subsets(tmp_path / "out")["test"] for name in item.reference.speakers} == {
        "ana",
        "bo",
    }
    assert len(json.loads((tmp_path / "out/.synth.json").read_text())["speakers"]["train"]) == 4


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--speakers", "4-2"], 2, "rising range"),
        (["--overlap", "10"], 2, "overlap"),
        (["--split", "80,20"], 2, "three shares"),
        (["--microphones", "4"], 2, "needs an array"),
        (["--voices", "nowhere"], 2, "no folder or corpus"),
        ([], 1, "needs 2 voices"),
    ],
)
def test_a_wrong_request_gets_one_line_and_writes_nothing(people, cli, tmp_path, flags, status, words):
    done = cli("synth", "-o", tmp_path / "out", "--voices", people, *flags)
    assert (
        done.returncode == status and words in done.stderr.splitlines()[-1] and not list(tmp_path.iterdir())
    )


def test_a_folder_with_other_files_is_not_written_to(people):
    with pytest.raises(UsageError, match="not empty"):
        synthesise(people, people)


def test_text_as_people_save_it(tmp_path):
    paragraph = (
        "Dr. Ana came home very late that night. " * 2
        + "Nobody had waited up for her! Was she sorry? Not at all."
    )
    (tmp_path / "a.txt").write_bytes(
        f"\ufeffGood morning.\r\n\r\n  good  MORNING\r\n---\r\n{paragraph}".encode()
    )
    assert read_sentences(tmp_path / "a.txt", "en") == [
        "Good morning.",
        "Dr. Ana came home very late that night.",
        "Nobody had waited up for her!",
        "Was she sorry? Not at all.",
    ]
    (tmp_path / "a.txt").write_bytes("Grüße".encode("latin-1"))
    with pytest.raises(InputError, match="line 1: is not UTF-8"):
        read_sentences(tmp_path / "a.txt", "de")
    with pytest.raises(UsageError, match="--text"):
        read_sentences(None, "de")


@pytest.mark.parametrize("language", ["id", "en-GB"])
def test_each_set_gets_sentences_and_replies_of_its_own(language):
    sentences = read_sentences(None, language)
    texts = divided(sentences, [0.8, 0.2, 0.2], np.random.default_rng(0))
    assert sorted(line for text in texts for lines in text for line in lines) == sorted(sentences)
    assert all(len(text.sentences) >= 20 and len(text.replies) >= 5 for text in texts)


@pytest.mark.parametrize("variant", [Variant(pitch=1.25), Variant(formants=1.2), Variant(0.8, 0.9, 1.2)])
def test_pitch_formants_and_rate_change_apart(variant):
    pulses = (np.arange(RATE) % 160 == 0).astype(float)
    vowel = lfilter([1], [1, -2 * 0.95 * np.cos(2 * np.pi * 2000 / RATE), 0.95**2], pulses).astype(np.float32)
    changed = varied(vowel, variant)
    likeness = np.correlate(changed[4000:8000], changed[4000:7750])
    hertz, power = welch(changed, RATE, nperseg=64, nfft=1024)
    assert 160 / (100 + likeness[100:].argmax()) == pytest.approx(variant.pitch, rel=0.02)
    assert hertz[power.argmax()] / 2000 == pytest.approx(variant.formants, rel=0.05)
    assert RATE / len(changed) == pytest.approx(variant.rate, rel=0.01)


def interview(path, gap):
    """Turns of 3 s, by two people in turn."""
    turns = [Turn(n * (3 + gap), n * (3 + gap) + 3, "AB"[n % 2]) for n in range(30)]
    write(Diarization(tuple(turns), "interview"), path)
    return path


@pytest.mark.parametrize(("gap", "kind"), [(1.5, SWITCH), (-0.5, INTERRUPTION)])
def test_turns_follow_the_patterns_of_a_label_file(people, cli, tmp_path, gap, kind):
    labels = interview(tmp_path / "interview.rttm", gap)
    assert load_patterns(labels).transitions[kind, kind] == 1
    flags = ["--hours", 0.03, "--seconds", 120, "--split", "1,0,0", "--speakers", 2]
    assert (
        cli("synth", "-o", tmp_path / "out", "--voices", people, "--patterns", labels, *flags).returncode == 0
    )
    turns = first(tmp_path / "out")[1].bridged(1).turns
    assert np.median([b.start - a.end for a, b in pairwise(turns)]) == pytest.approx(gap, abs=0.05)
    assert 2 < np.median([turn.duration for turn in turns]) <= 3.01


def test_by_default_turns_are_like_those_of_meetings(people, tmp_path):
    [made] = synthesise(tmp_path, people, **ONE | {"hours": 0.2}, speakers=3).subsets
    wanted, found = load_patterns("meetings"), load_patterns(tmp_path)
    assert made.hours == pytest.approx(0.2, rel=0.05) and 5 < made.overlap < 20
    assert describe(tmp_path)["total"]["fewest_speakers"] == 3
    assert np.median(found.gaps[SWITCH]) == pytest.approx(np.median(wanted.gaps[SWITCH]), abs=0.3)
    assert found.transitions[:, BACKCHANNEL].mean() > 0.1


def test_one_speaker_follows_patterns_alone(people, tmp_path):
    [made] = synthesise(tmp_path, people, **ONE, speakers=1).subsets
    assert made.overlap == 0 and len(first(tmp_path)[1].speakers) == 1


def test_recorded_noise_and_rooms_are_heard(people, tmp_path, caplog):
    write_audio(tmp_path / "noise/whistle.wav", 0.5 * np.sin(2 * np.pi * 7000 * np.arange(RATE) / RATE))
    (tmp_path / "noise/broken.wav").write_text("not audio")
    response = np.zeros(RATE)
    response[[100, 100 + RATE // 2]] = 0.9, 0.3
    write_audio(tmp_path / "echo.wav", response)

    def made(name, **settings):
        synthesise(tmp_path / name, people, **ONE | settings, seconds=20, speakers=1, levels=0, snr=20)
        return first(tmp_path / name)[0][0]

    clean, noisy = made("clean"), made("noisy", noise=1, noise_files=tmp_path / "noise")
    hertz, power = welch(noisy - clean, RATE)
    assert hertz[power.argmax()] == 7000 and (noisy - clean).std() == pytest.approx(0.005, rel=0.2)
    assert caplog.text.count("broken.wav") == 1
    likeness = correlate(made("room", rooms=1, room_files=tmp_path / "echo.wav"), clean)[len(clean) - 1 :]
    assert likeness.argmax() == 0 and 1000 + likeness[1000:RATE].argmax() == RATE // 2
    with pytest.raises(UsageError, match="other settings"):
        made("noisy", noise=1)


def test_a_corpus_of_version_1_goes_on_with_regular_turns(people, tmp_path):
    settings = {"seconds": 10, "split": (1, 0, 0)}
    synthesise(tmp_path / "whole", people, hours=0.01, patterns="regular", **settings)
    synthesise(tmp_path / "old", people, hours=0.005, patterns="regular", **settings)
    record = json.loads((path := tmp_path / "old/.synth.json").read_text())
    path.write_text(
        json.dumps({key: record[key] for key in ("settings", "speakers", "material")} | {"version": 1})
    )
    synthesise(tmp_path / "old", people, hours=0.01, **settings)
    assert contents(tmp_path / "old/audio") == contents(tmp_path / "whole/audio")
    with pytest.raises(UsageError, match="other settings"):
        synthesise(tmp_path / "old", people, hours=0.01, patterns="meetings", **settings)


def test_patterns_and_sounds_that_cannot_serve_are_refused(people, tmp_path):
    write(Diarization((Turn(0, 5, "A"), Turn(6, 9, "B"))), tmp_path / "short.rttm")
    write_audio(tmp_path / "silent.wav", np.zeros(RATE))
    for words, request in (
        ("short.rttm: turn patterns need 20", {"patterns": tmp_path / "short.rttm"}),
        ("silent.wav: holds only silence", {"room_files": tmp_path / "silent.wav"}),
        ("nowhere: no such", {"noise_files": tmp_path / "nowhere"}),
        ("pause describes regular turns", {"patterns": "meetings", "pause": 1}),
        ("takes no recorded ones", {"array": "circle", "room_files": people}),
    ):
        with pytest.raises((InputError, UsageError), match=words):
            synthesise(tmp_path / "out", people, **ONE, **request)
    assert not (tmp_path / "out").exists()
