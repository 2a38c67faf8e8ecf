"""The stages that benchmarks/dku_recipe.py has trained, against trivial ones, on unseen speakers."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

EMBEDDINGS = ["ivector", "xvector", "resnet-vector"]


@pytest.fixture(scope="module")
def bench(data):
    if not (folder := os.environ.get("WHOWHEN_DKU")):
        pytest.skip("needs the recipe's models: set WHOWHEN_DKU to its folder")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
        from dku_systems import Bench

        yield Bench(data, Path(folder), 1)


@pytest.mark.parametrize("name", ["real", "mixed", "restaurant"])
def test_speech_detection_beats_always_speech(bench, name):
    found, truth = bench.detection("speech", "resnet-lstm", name)
    assert np.mean(found == truth) > truth.mean()


@pytest.mark.parametrize("name", ["real", "mixed"])
def test_overlap_detection_beats_a_guess(bench, name):
    found, truth = bench.detection("overlap", "resnet-lstm", name)
    assert truth[found].mean() > 1.5 * truth.mean()


@pytest.mark.parametrize("embedding", EMBEDDINGS)
def test_an_embedding_beats_the_mean_cepstrum(bench, embedding):
    assert bench.error_rate(embedding, "cosine", "mixed") < bench.error_rate("untrained", "cosine", "mixed")


@pytest.mark.parametrize("embedding", EMBEDDINGS)
@pytest.mark.parametrize("scoring", ["plda", "lstm"])
def test_a_back_end_beats_the_cosine(bench, embedding, scoring):
    assert bench.error_rate(embedding, scoring, "mixed") < bench.error_rate(embedding, "cosine", "mixed")


def test_eigenvoices_improve_on_the_clustering(bench):
    from dku_tables import SUBMITTED

    assert (
        bench.total(SUBMITTED, "mixed").der
        < bench.total(replace(SUBMITTED, resegmentation="none"), "mixed").der
    )
