"""How much of each piece the voice model hears, and how loudness sharpens the edges of speech."""

import numpy as np
import pytest

from whowhen.audio import RATE
from whowhen.engines.neural.attention import Attention, Heard
from whowhen.engines.neural.cutting import Piece
from whowhen.engines.neural.loudness import sharpened
from whowhen.engines.neural.pace import PRESETS
from whowhen.models.campplus import CamPlusPlus


def listened(preset, speakers, continues=True):
    """For pieces of 3 s whose samples hold their speaker's number: the seconds heard, and who they seem."""
    pieces = [Piece(n, np.full(3 * RATE, who, "f"), True, continues) for n, who in enumerate(speakers)]
    attention = Attention(PRESETS[preset], CamPlusPlus)

    def embedded(looks):
        for look in looks:
            yield Heard(look, len(look.samples) / RATE, np.eye(192, dtype="f")[int(look.samples[0])])

    for again in embedded(attention.second_looks(embedded(attention.first_looks(pieces)))):
        attention.keep(again)
    seconds, vectors = attention.found(len(pieces))
    return seconds.round(1).astype(float).round(1), vectors.argmax(axis=1).tolist()


def test_a_familiar_voice_gets_a_glance_and_a_newcomer_a_second_look():
    seconds, found = listened("balanced", speakers := [0, 1] * 15 + [2] * 10)
    assert found == speakers
    assert seconds[[0, 29, 30, 39]].tolist() == [2, 1, 2, 1]
    assert (listened("accurate", speakers)[0] == 3).all()


def test_fast_passes_over_the_middle_of_a_turn_but_not_over_a_change():
    seconds, found = listened("fast", speakers := [0] * 41 + [1] * 20)
    assert found == speakers
    assert (seconds[20:38] < 0.5).mean() > 0.7 and (seconds[40:42] >= 0.8).all()
    assert (listened("fast", speakers, continues=False)[0] >= 0.8).all()


@pytest.mark.parametrize("seed", range(5))
def test_every_piece_ends_with_a_vector(seed):
    speakers = np.random.default_rng(seed).integers(1, 4, 20).repeat(5).tolist()
    seconds, found = listened("fast", speakers)
    assert found == speakers and seconds.min() > 0


def test_loudness_decides_only_what_the_segmenter_doubts():
    power = np.tile(np.repeat([1, 1e-5], 50), 3)
    chances = sharpened(np.repeat([0.999, 0.5, 0.001], 100), power)[25::50]
    assert (chances > 0.5).tolist() == [True, True, True, False, False, False]
    np.testing.assert_allclose(
        sharpened(np.full(300, 0.5), power * 1e-6), sharpened(np.full(300, 0.5), power)
    )
