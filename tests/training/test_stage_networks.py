"""The networks of the modular engine's stages, and their files."""

import io

import numpy as np
import onnx
import pytest
import torch

from whowhen.algorithms.clustering import l2_normalise
from whowhen.algorithms.plda import Plda, Whitening
from whowhen.audio import RATE, open_audio
from whowhen.engines.modular.detectors import ResNetLstm
from whowhen.engines.modular.embeddings import BiLstm, paired
from whowhen.engines.modular.stages import extract_features
from whowhen.errors import ModelError
from whowhen.intervals import runs
from whowhen.models.ivector_plda import PldaModel
from whowhen.models.model_file import packed_arrays
from whowhen.models.runtime import OnnxRuntime, choose_runtime
from whowhen.training.backends.scorer_network import ScorerNetwork
from whowhen.training.detector.network import DetectorNetwork
from whowhen.training.embedding.networks import PAPER_NETWORKS, MarginSoftmax
from whowhen.training.layers import load_weights
from whowhen.training.loop import OrthogonalMomentum
from whowhen.turns import ModelId

EMBEDDING = ModelId("mine.onnx", "1" * 64)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


def bursts(spans, seconds):
    sound = np.random.default_rng(0).normal(0, 1e-3, int(seconds * RATE))
    for start, end in spans:
        sound[int(start * RATE) : int(end * RATE)] *= 100
    return extract_features(open_audio(sound, RATE))


def test_the_detector_overfits_a_batch_and_finds_planted_boundaries_despite_its_stride(tmp_path):
    edges = np.random.default_rng(0).integers(30, 60, (4, 6)).cumsum(axis=1)
    features = np.stack([bursts(row.reshape(-1, 2) / 100, 4).features for row in edges]).astype(np.float32)
    features -= features.max(axis=(1, 2), keepdims=True)
    labels = np.stack([row.searchsorted(np.arange(400), "right") % 2 for row in edges]).astype(np.float32)
    network = DetectorNetwork("small")
    optimiser = OrthogonalMomentum(network, 0.01, 0)
    for _ in range(50):
        optimiser.zero_grad()
        (loss := network(0, torch.from_numpy(features), torch.from_numpy(labels))).backward()
        optimiser.step()
    assert loss < 0.06
    (tmp_path / "a.onnx").write_bytes(network.eval().exported("speech"))
    planted = np.array([[0.53, 1.1], [3.71, 4.25], [6.02, 6.66], [8.5, 9.01]])
    probabilities = ResNetLstm(tmp_path / "a.onnx", "speech", choose_runtime("cpu", "fp32"))(
        bursts(planted, 9.37)
    )
    np.testing.assert_allclose(runs(probabilities > 0.5) / 100, planted, atol=0.021)
    # A pause that fills whole chunks is judged against the speech around it, not against its own peak.
    planted = np.array([[0.53, 1.1], [14.5, 15.01]])
    probabilities = ResNetLstm(tmp_path / "a.onnx", "speech", choose_runtime("cpu", "fp32"))(
        bursts(planted, 16)
    )
    np.testing.assert_allclose(runs(probabilities > 0.5) / 100, planted, atol=0.021)


@pytest.mark.parametrize("size", ["small", "paper"])
def test_a_detectors_file_computes_what_it_does_and_gives_its_weights_back(size):
    network, features = DetectorNetwork(size), 3 * torch.randn(1, 400, 80)
    network.log_odds(features)
    content = network.eval().exported("speech")
    load_weights(again := DetectorNetwork(size).eval(), onnx.load_from_string(content))
    found = OnnxRuntime("cpu", "fp32")._session(content).run(None, {"features": features.numpy()})[0]
    np.testing.assert_allclose(found, again.log_odds(features).sigmoid().detach(), atol=1e-5)
    assert torch.equal(again.log_odds(features), network.log_odds(features))


@pytest.mark.parametrize("size", ["small", "paper"])
def test_the_scorer_agrees_by_row_and_as_a_whole_and_tiles_long_sequences(size, tmp_path):
    network = ScorerNetwork(size, 16).eval()
    embeddings = l2_normalise(np.random.default_rng(0).standard_normal((24, 16), np.float32))
    (tmp_path / "a.onnx").write_bytes(network.exported(EMBEDDING, longest=12))
    scorer = BiLstm(tmp_path / "a.onnx", EMBEDDING, choose_runtime("cpu", "fp32"))
    whole = np.hstack([network.scores(paired(embeddings, half)) for half in np.split(embeddings, 2)])
    for pairs_at_once in (1, 1000):
        np.testing.assert_allclose(scorer(embeddings, pairs_at_once), whole, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "dimensions", "millions"), [("xvector", 512, 4.2), ("resnet-vector", 128, 1.4)]
)
def test_the_embedding_networks_have_their_papers_sizes(name, dimensions, millions):
    network = PAPER_NETWORKS[name]("paper")
    assert sum(weight.numel() for weight in network.parameters()) / 1e6 == pytest.approx(millions, abs=0.1)
    assert MarginSoftmax(network, 5)(0, torch.randn(2, 40, 80), torch.tensor([0, 1])).isfinite()
    assert network.eval().embed(np.zeros((1, 30, 80), np.float32)).shape == (1, dimensions)


def test_a_wrong_file_is_refused_with_the_reason(tmp_path):
    model = PldaModel(Whitening(np.zeros(2), np.eye(2)), Plda.of(np.zeros(2), np.eye(2), np.eye(2)))
    np.savez(pickled := io.BytesIO(), **{"whowhen.stage": np.array([print])})
    files = {
        model.packed(
            ModelId("other.onnx", "2" * 64)
        ): "trained for the embedding other.onnx .22222222., not mine",
        model.packed(EMBEDDING)[:300]: "is damaged",
        pickled.getvalue(): "is damaged",
        packed_arrays('{"version": 2}', {}): "format version 2",
        packed_arrays('{"version": 1, "kind": "ivector"}', {}): "is from 'whowhen train ivector'",
    }
    for content, cause in files.items():
        (tmp_path / "a.npz").write_bytes(content)
        with pytest.raises(ModelError, match=f"a.npz: .*{cause}"):
            PldaModel.read(tmp_path / "a.npz", EMBEDDING)
