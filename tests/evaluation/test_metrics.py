import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import linear_sum_assignment

from whowhen.corpus import load_corpus
from whowhen.errors import InputError
from whowhen.evaluation import Protocol, Tally, score, score_corpus
from whowhen.evaluation.metrics import Overlay, best_matching
from whowhen.evaluation.tally import bootstrap_interval, paired_difference
from whowhen.turns import Diarization, Turn


def labels(*turns):
    return Diarization(tuple(Turn(*turn) for turn in turns))


def apart(turns):
    """pyannote.metrics counts a speaker who overlaps themself twice, so such turns are joined first."""
    spans = labels(*((start / 100, (start + length) / 100, who) for start, length, who in turns)).spans()
    return labels(*((*span, who) for who, times in spans.items() for span in times.tolist()))


turns = st.tuples(st.integers(0, 3000), st.integers(1, 800), st.sampled_from("ABCDE"))
diarizations = st.lists(turns, max_size=14).map(apart)
protocols = st.builds(Protocol, st.sampled_from([0, 0.1, 0.25]), st.booleans())
regions = st.lists(turns, min_size=1, max_size=3).map(lambda drawn: apart(drawn).speech())


def test_published_rates_are_reproduced(data):
    folder = data / "scoring"
    rows = list(csv.DictReader((folder / "EXPECTED.tsv").read_text().splitlines(), delimiter="\t"))
    jer = {}
    for row in rows:
        corpus = load_corpus(folder / row["reference"], folder / row["uem"] if row["uem"] else None)
        protocol = Protocol(float(row["collar_each_side"]), row["skip_overlap"] == "1")
        total = score_corpus(corpus, folder / row["system"], protocol).total
        assert total.der == pytest.approx(float(row["der"]), abs=0.01), row
        jer[row["reference"]] = round(total.jer, 2)
    assert (jer["dscore/ref.rttm"], jer["vbx_example/ref.rttm"]) == (33.25, 29.99)


@pytest.mark.filterwarnings("ignore:'uem' was approximated")
@given(diarizations, diarizations, protocols, st.none() | regions)
def test_agrees_with_pyannote_metrics(reference, output, protocol, uem):
    from pyannote.core import Segment, Timeline
    from pyannote.metrics.detection import DetectionErrorRate
    from pyannote.metrics.diarization import DiarizationErrorRate

    pair = reference.to_pyannote(), output.to_pyannote()
    timeline = None if uem is None else Timeline([Segment(*span) for span in uem])
    theirs = DiarizationErrorRate(2 * protocol.collar, protocol.skip_overlap)(
        *pair, uem=timeline, detailed=True
    )
    speech = DetectionErrorRate(2 * protocol.collar)(*pair, uem=timeline, detailed=True)
    ours = score(reference, output, protocol, uem)
    assert list(ours.as_dict()["seconds"].values()) == pytest.approx(
        [theirs[part] for part in ("total", "missed detection", "false alarm", "confusion")], abs=1e-5
    )
    assert (ours.speech.false_negative, ours.speech.false_positive) == pytest.approx(
        (speech["miss"], speech["false alarm"]), abs=1e-5
    )


@pytest.mark.filterwarnings("ignore:'uem' was approximated")
@given(diarizations, diarizations, protocols, st.none() | regions)
def test_purity_and_coverage_agree_with_pyannote_metrics(reference, output, protocol, uem):
    from pyannote.core import Segment, Timeline
    from pyannote.metrics.diarization import DiarizationCoverage, DiarizationPurity

    timeline = None if uem is None else Timeline([Segment(*span) for span in uem])
    # These two metrics apply no UEM, collar or skipping of their own.
    pair = DiarizationPurity().uemify(
        reference.to_pyannote(), output.to_pyannote(), timeline, 2 * protocol.collar, protocol.skip_overlap
    )
    purity, coverage = (metric()(*pair, detailed=True) for metric in (DiarizationPurity, DiarizationCoverage))
    ours = score(reference, output, protocol, uem)
    assert (
        ours.pure_seconds,
        ours.output_seconds,
        ours.covered_seconds,
        ours.scored_seconds,
    ) == pytest.approx((purity["correct"], purity["total"], coverage["correct"], coverage["total"]), abs=1e-5)


def test_pooled_purity_and_coverage_of_real_meetings_agree_with_pyannote_metrics(data):
    from pyannote.metrics.diarization import DiarizationCoverage, DiarizationPurity

    scores = score_corpus(data / "scoring/dscore/ref.rttm", data / "scoring/dscore/sys.rttm")
    for ours, metric in (
        (scores.total.purity, DiarizationPurity()),
        (scores.total.coverage, DiarizationCoverage()),
    ):
        for file in scores.files:
            metric(file.recording.reference.to_pyannote().support(), file.output.to_pyannote().support())
        assert ours == pytest.approx(100 * abs(metric), abs=1e-4)


def test_merging_costs_purity_and_splitting_costs_coverage():
    two, one = labels((0, 6, "A"), (6, 10, "B")), labels((0, 10, "A"))
    assert (score(two, one).purity, score(two, one).coverage) == (60, 100)
    assert (score(one, two).purity, score(one, two).coverage) == (100, 60)


@given(diarizations, protocols)
def test_renaming_costs_nothing(reference, protocol):
    tally = score(reference, reference.numbered(), protocol)
    assert (tally.error_seconds, tally.jaccard_errors, tally.counted_right) == (0, 0, 1)


@given(
    arrays(
        float, st.tuples(st.integers(0, 9), st.integers(0, 9)), elements=st.integers(0, 6), fill=st.nothing()
    )
)
def test_matching_is_optimal(gain):
    rows, columns = best_matching(gain)
    assert len(set(rows)) == len(set(columns)) == min(gain.shape)
    assert gain[rows, columns].sum() == gain[linear_sum_assignment(-gain)].sum()


def test_large_matching_is_optimal():
    generator = np.random.default_rng(0)
    gain = generator.random((60, 1)) * generator.random(70) + 0.1 * generator.random((60, 70))
    assert gain[best_matching(gain)].sum() == pytest.approx(gain[linear_sum_assignment(-gain)].sum())


def test_conventions():
    assert score(labels((10, 20, "A")), labels((0, 20, "x"))).false_alarm_seconds == 10
    assert score(labels((0, 10, "A")), labels(), Protocol(collar=0.25)).scored_seconds == 9.5
    twice = score(labels((0, 6, "A"), (4, 10, "A")), labels((0, 10, "x"), (2, 3, "x")))
    assert (twice.scored_seconds, twice.der) == (10, 0)
    silent = score(labels(), labels((0, 1, "x")))
    assert (silent.der, silent.jer, silent.false_alarm_seconds) == (None, None, 1)


def test_rates_pool_over_seconds():
    short, long = labels((0, 10, "A")), labels((0, 990, "A"))
    assert (score(short, labels()) + score(long, long)).der == 1


def test_every_figure_of_a_worked_example():
    reference = labels((0, 10, "A"), (8, 12, "B"))
    output = labels((1, 6, "x"), (6, 7, "z"), (7, 9, "x"), (7, 13, "y"))
    found = score(reference, output, duration=20).as_dict()
    assert found["seconds"] == {"scored": 14, "miss": 2, "false_alarm": 2, "confusion": 1}
    assert found["der"] == pytest.approx(found["miss"] + found["false_alarm"] + found["confusion"])
    assert found["jer"] == pytest.approx(100 * (3 / 10 + 2 / 6) / 2)
    assert (found["speaker_count_error"], found["segments_per_turn"]) == (1, 2)
    assert list(found["speech"]["seconds"].values()) == [11, 1, 1, 7]
    assert [found["overlap"][key] for key in ("precision", "recall", "f1", "accuracy")] == [50, 50, 50, 90]
    overlay = Overlay(reference, output, uem=[(0, 12.5)])
    assert overlay.mapping() == {"x": "A", "y": "B"}
    assert {kind: spans.tolist() for kind, spans in overlay.spans().items()} == {
        "miss": [[0, 1], [9, 10]],
        "false_alarm": [[7, 8], [12, 12.5]],
        "confusion": [[6, 7]],
        "unscored": [[12.5, 13]],
    }


def test_too_many_speakers_are_refused():
    crowd = labels(*((n, n + 1, str(n)) for n in range(5000)))
    with pytest.raises(InputError, match="pairs of speakers"):
        score(crowd, crowd)


def test_the_interval_covers_the_true_rate():
    generator = np.random.default_rng(1)
    intervals = [bootstrap_interval(generator.normal(20, 5, 40), [100] * 40) for _ in range(100)]
    assert 88 <= sum(low < 20 < high for low, high in intervals) <= 99
    assert bootstrap_interval([1], [10]) is None


def test_a_difference_needs_enough_recordings_that_agree():
    def gap(*errors):
        ours = [Tally(scored_seconds=100, miss_seconds=10 + error) for error in errors]
        return paired_difference(ours, [Tally(scored_seconds=100, miss_seconds=10)] * len(errors))

    assert gap(*[-2] * 8).exceeds_noise
    assert gap(*[-2] * 8).points == -2
    assert not gap(*[-9] * 5).exceeds_noise
    assert not gap(*[-3, 2] * 8).exceeds_noise
    assert gap(0, 0).p_value == 1
