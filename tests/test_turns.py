import dataclasses
import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whowhen import Diarization, Turn
from whowhen.intervals import covered, intersection, union

spans = st.tuples(st.integers(0, 40), st.integers(1, 10)).map(lambda pair: (pair[0], sum(pair)))
results = st.lists(st.builds(lambda span, who: Turn(*span, who), spans, st.sampled_from("abc"))).map(
    Diarization
)
TIMES = np.arange(51) + 0.5


def test_a_result_cannot_be_changed_but_can_be_pickled():
    result = Diarization([Turn(0, 1, "a")], voices={"a": np.ones(2)})
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.name = "other"
    with pytest.raises(TypeError):
        result.voices["b"] = np.ones(2)
    with pytest.raises(ValueError, match="read-only"):
        result.voices["a"][0] = 0
    assert pickle.loads(pickle.dumps(result)) == result


def test_totals_numbering_and_pyannote():
    result = Diarization([Turn(5, 9, "x"), Turn(0, 2, "y"), Turn(1, 3, "y")], "call").numbered()
    assert result.totals == {"SPEAKER_00": 3, "SPEAKER_01": 4}
    annotation = result.to_pyannote()
    assert annotation.uri == "call" and dict(annotation.chart()) == result.totals


def test_a_long_turn_swallows_no_short_one():
    result = Diarization([Turn(2, 40, "a"), Turn(10, 12, "b")]).exclusive()
    assert [turn[:3] for turn in result] == [(2, 10, "a"), (10, 12, "b"), (12, 40, "a")]


def test_bridging_stops_where_somebody_else_starts():
    turns = [Turn(0, 1, "a", 1.0), Turn(1.5, 2.5, "a", 0.5), Turn(2.6, 2.8, "b"), Turn(3, 4, "a", 1.0)]
    assert Diarization(turns).bridged(0.5).turns == (Turn(0, 2.5, "a", 0.75), *turns[2:])


def test_the_notebook_picture_keeps_names_as_text():
    picture = ElementTree.fromstring(Diarization([Turn(0, 70, "<script>&")])._repr_svg_())
    assert "<script>&" in picture.itertext()


@given(results)
def test_the_exclusive_view_covers_the_same_speech_once(result):
    alone = result.exclusive()
    assert alone.speech().tolist() == result.speech().tolist()
    assert sum(turn.duration for turn in alone) == np.diff(result.speech()).sum()


@given(st.lists(spans), st.lists(spans))
def test_union_and_intersection_agree_with_sets(ours, theirs):
    def inside(spans):
        return np.array([any(start < time < end for start, end in spans) for time in TIMES])

    assert (covered(union(ours), TIMES) == inside(ours)).all()
    assert (inside(intersection(union(ours), union(theirs))[0]) == inside(ours) & inside(theirs)).all()
