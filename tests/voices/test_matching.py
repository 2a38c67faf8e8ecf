"""Matching and labelling, on made-up vectors whose similarities can be read off."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whowhen import Diarization, Turn
from whowhen.algorithms.clustering import l2_normalise
from whowhen.errors import UsageError
from whowhen.models.campplus import CamPlusPlus
from whowhen.models.counting import CentroidJudge, shipped_counting_model
from whowhen.turns import CLOSE_CALL, ModelId, Provenance
from whowhen.voices import KnownVoices, Voiceprint
from whowhen.voices.matching import with_names_from

MODEL = ModelId("model", "1")
JUDGE = CentroidJudge(shipped_counting_model("campplus"), CamPlusPlus.calibration)
AXES = np.eye(16, dtype=np.float32)


def known(*names, vectors=AXES):
    return KnownVoices(MODEL, 0.68, tuple(map(Voiceprint, names, vectors, [10.0] * len(names))), JUDGE)


def near(axis, similarity, other=15):
    return similarity * AXES[axis] + (1 - similarity**2) ** 0.5 * AXES[other]


def result_of(*voices, seconds=20, model=MODEL):
    labels = [f"SPEAKER_{n:02d}" for n in range(len(voices))]
    turns = tuple(Turn(n * seconds, (n + 1) * seconds, label) for n, label in enumerate(labels))
    made_by = Provenance("neural", {"voice": model})
    return Diarization(turns, voices=dict(zip(labels, voices, strict=True)), made_by=made_by)


def test_the_present_are_named_and_a_second_choice_is_never_taken():
    between = l2_normalise(0.72 * AXES[0] + 0.69 * AXES[1])
    named = known("Ana", "Ben", "Cy").named(result_of(AXES[0], between, near(2, 0.5)))
    assert named.speakers == ("Ana", "SPEAKER_01", "SPEAKER_02")


def test_a_split_speaker_becomes_one_with_a_mean_voice_unless_a_hint_forbids():
    result = result_of(near(0, 0.95), near(0, 0.95, other=14))
    named = known("Ana").named(result)
    assert named.turns == (Turn(0, 40, "Ana"),)
    np.testing.assert_allclose(named.voices["Ana"], l2_normalise(sum(result.voices.values())), atol=1e-6)
    assert len(known("Ana").named(result, least=2).speakers) == 2


def test_a_close_call_is_dropped_once_names_change_the_count():
    notes = ("resampled", f"{CLOSE_CALL}: 2, or else 1")
    result = replace(result_of(near(0, 0.95), near(0, 0.95, other=14)), runner_up=1, notes=notes)
    merged, kept = known("Ana").named(result), known("Ana").named(result, least=2)
    assert (merged.runner_up, merged.notes) == (None, notes[:1])
    assert (kept.runner_up, kept.notes) == (1, notes)


def test_names_settle_a_close_call_only_if_they_tell_everybody_apart():
    result = replace(result_of(*AXES[:3]), runner_up=2)
    assert known("Ana", "Ben").named(result).runner_up is None
    assert known("Ana").named(result).runner_up == 2
    assert known("Ana", "Ben").named(replace(result, runner_up=4)).runner_up == 4


def test_the_judge_asks_more_for_higher_odds_and_follows_the_voice_models_scale():
    limits = [JUDGE.similarity_at(odds) for odds in (JUDGE.PLAINLY_TWO, 1, 20)]
    assert 0.3 < limits[0] < limits[1] < limits[2]
    # A refit must not move the meaning of a stored `known_threshold`.
    assert limits[1] == pytest.approx(0.68, abs=0.035)
    closer = replace(CamPlusPlus.calibration, threshold=0.85)
    assert CentroidJudge(shipped_counting_model("campplus"), closer).similarity_at(1) > limits[1] + 0.03


def test_a_shared_channel_is_no_likeness():
    """On one telephone line, everybody is rather like everybody."""
    on_the_line = l2_normalise(0.72**0.5 * AXES[15] + 0.28**0.5 * AXES[:5])
    callers = known("Ana", "Ben", "Cy", "Di", vectors=on_the_line)
    assert callers.named(result_of(on_the_line[4], on_the_line[1])).speakers == ("SPEAKER_00", "Ben")


def test_a_word_or_two_gets_no_name():
    assert known("Ana").named(result_of(AXES[0], seconds=0.5)).speakers == ("SPEAKER_00",)


def test_a_stranger_never_gets_the_label_that_a_clip_is_named_after():
    named = known("SPEAKER_01", "SPEAKER_02").named(result_of(AXES[0], AXES[5], AXES[6]))
    assert named.speakers == ("SPEAKER_01", "SPEAKER_03", "SPEAKER_04")


def test_a_result_of_another_model_or_without_vectors_is_refused():
    with pytest.raises(UsageError, match="voice model model"):
        known("Ana").named(result_of(AXES[0], model=ModelId("other", "2")))
    with pytest.raises(UsageError, match="no speaker embeddings"):
        known("Ana").named(Diarization((Turn(0, 5, "x"),)))


def test_two_known_voices_that_the_engine_merged_are_told_apart():
    merged, apart = result_of(l2_normalise(AXES[0] + AXES[1])), result_of(AXES[0], AXES[1])
    assert known("Ana", "Ben").told_apart(merged, 9, lambda count: apart) is apart
    assert known("Ana", "Ben").told_apart(merged, 1, lambda count: apart) is merged
    halves = result_of(near(0, 0.9), near(0, 0.8))
    assert known("Ana", "Ben").told_apart(merged, 9, lambda count: halves) is merged


def test_a_close_call_is_settled_where_it_parts_a_stranger_from_a_known_voice():
    merged = Diarization((Turn(0, 40, "both"),), voices={"both": near(0, 0.85)}, runner_up=2)
    apart, halves = result_of(AXES[0], near(0, 0.3)), result_of(near(0, 0.9), near(0, 0.7))
    assert known("Ana").told_apart(merged, 9, lambda count: apart) is apart
    assert known("Ana").told_apart(merged, 9, lambda count: halves) is merged
    assert known("Ana").told_apart(merged, 1, lambda count: apart) is merged
    assert known("Ana").told_apart(sure := replace(merged, runner_up=None), 9, lambda count: apart) is sure


def test_a_correction_keeps_its_turns_its_names_and_its_speakers():
    corrected = Diarization((Turn(0, 6, "SPEAKER_00"), Turn(6, 9, "SPEAKER_01"), Turn(9, 20, "host")))
    named = Diarization((Turn(0, 9, "Ana"), Turn(9, 20, "Ben")))
    assert with_names_from(corrected, named, ["Ana", "Ben"]).speakers == ("Ana", "SPEAKER_01", "host")


@given(st.integers(0, 1000), st.integers(0, 6), st.integers(0, 6))
def test_naming_keeps_the_speech_and_gives_each_label_a_unit_voice(seed, speakers, people):
    vectors = l2_normalise(np.random.default_rng(seed).normal(size=(12, 3)).astype(np.float32))
    result = result_of(*vectors[:speakers])
    named = known(*"abcdef"[:people], vectors=vectors[6:]).named(result)
    assert named.speech().tolist() == result.speech().tolist() and set(named.voices) == set(named.speakers)
    assert all(np.linalg.norm(voice) == pytest.approx(1, abs=1e-5) for voice in named.voices.values())
