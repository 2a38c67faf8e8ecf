"""The parts of `whowhen adapt`: the network, its loss and examples, the sets, and the back end."""

import io
import tracemalloc
from itertools import permutations

import numpy as np
import pytest
import torch
from recordings import talk, voice

from whowhen import Diarization, Options, Turn
from whowhen.algorithms.clustering import l2_normalise
from whowhen.audio import RATE
from whowhen.corpus import Recording, load_corpus
from whowhen.errors import ModelError
from whowhen.intervals import covered, intersection
from whowhen.models import store
from whowhen.models.runtime import OnnxRuntime, choose_runtime
from whowhen.models.segmentation import SPEAKERS_OF_CLASS, Segmenter
from whowhen.models.voice_backend import load_backend, save_backend
from whowhen.training.adapt.examples import Chunks, Examples, Remixer, labelled_chunk
from whowhen.training.adapt.fine_tuning import SegmentationNetwork
from whowhen.training.adapt.losses import powerset_loss
from whowhen.training.adapt.parts import DecodedAudio, Inspector, Part, joined, seconds_in
from whowhen.training.adapt.rounds import plan_rounds
from whowhen.training.adapt.settings import AdaptSettings
from whowhen.turns import ModelId


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    talk(seconds=40, pause=1).save(folder / "a.wav")
    return Inspector(Options(), None, folder / "sound").sets("a", {"train": load_corpus(folder)})["train"]


def test_the_network_is_segmentation_3_and_its_export_matches(models, tmp_path):
    # With a thread for each core, torch spends most of its time waiting on a busy machine.
    torch.set_num_threads(1)
    network, runtime = SegmentationNetwork(store.obtain(store.SEGMENTATION)), choose_runtime("cpu", "fp32")
    sound = talk().samples()[None, : 10 * RATE]

    def in_torch(samples):
        with torch.no_grad():
            return network(torch.from_numpy(samples)).exp().numpy()

    original = in_torch(sound)
    assert original.shape == (1, 589, 7) and in_torch(sound[:, : 2 * RATE]).shape == (1, 115, 7)
    np.testing.assert_allclose(Segmenter(None, runtime)(sound), original, atol=1e-4)
    torch.manual_seed(0)
    for weight in network.parameters():
        weight.data += 0.01 * torch.randn_like(weight)
    (path := tmp_path / "new.onnx").write_bytes(network.exported())
    changed = in_torch(sound)
    assert np.abs(changed - original).max() > 0.01
    np.testing.assert_allclose(Segmenter(path, runtime)(sound), changed, atol=1e-4)
    [scores] = OnnxRuntime("cpu", "fp32")._session(path.read_bytes()).run(None, {"input_values": sound[None]})
    np.testing.assert_allclose(np.exp(scores), changed, atol=1e-4)
    assert path.stat().st_size == pytest.approx(store.SEGMENTATION.size, abs=100)
    with pytest.raises(ModelError, match="is not segmentation-3"):
        SegmentationNetwork(store.COMPACT)


def test_the_loss_ignores_the_order_of_speakers():
    torch.manual_seed(0)
    scores, activity = torch.randn(4, 50, 7).log_softmax(2), (torch.rand(4, 50, 3) < 0.4).float()
    losses = [
        powerset_loss(scores, activity[:, :, order], torch.ones(4, 50)) for order in permutations(range(3))
    ]
    assert torch.allclose(torch.stack(losses), losses[0]) and losses[0].isfinite()


def test_the_loss_is_the_likelihood_of_the_nearest_order():
    predicted = torch.tensor([[0, 1, 1, 4, 2, 2]])
    scores = torch.full((1, 6, 7), 0.05).scatter(2, predicted[..., None], 0.7).log()
    truth = torch.from_numpy(SPEAKERS_OF_CLASS)[torch.tensor([[0, 3, 3, 5, 1, 3]])]
    assert powerset_loss(scores, truth, torch.ones(1, 6)) == pytest.approx(
        -(5 * np.log(0.7) + np.log(0.05)) / 6
    )
    assert powerset_loss(scores, truth, torch.tensor([[1.0, 1, 1, 1, 1, 0]])) == pytest.approx(-np.log(0.7))


@pytest.mark.parametrize(("seconds", "frames"), [(10, 589), (2, 115), (3.3, 192), (1.0001, 56)])
def test_a_chunk_has_the_networks_frames(seconds, frames):
    chunk = labelled_chunk(voice("john", 1) / 1000, [np.array([[0.0, 20.0]])], round(seconds * RATE))
    assert chunk.activity.shape == (frames, 3) and chunk.activity.sum() == min(58, frames)
    assert np.abs(chunk.sound).max() == pytest.approx(0.1)


def test_the_three_most_talkative_are_kept():
    spans = [np.array([span], float) for span in ((0, 0.5), (1, 5), (5, 8), (8, 10))]
    chunk = labelled_chunk(voice("john", 10), spans, 10 * RATE)
    assert chunk.activity.sum(axis=0) * 270 / RATE == pytest.approx([4, 3, 2], abs=0.06)
    assert not chunk.counted[:27].any() and chunk.counted[30:].all()


def test_chunks_come_from_labelled_regions_in_proportion(tmp_path):
    (np.arange(100 * RATE) // RATE).astype(np.float16).tofile(tmp_path / "clock")
    part = Part(
        Recording("a", Diarization()),
        DecodedAudio(tmp_path / "clock", 100 * RATE, ""),
        np.array([[10, 20], [50, 80]]),
        "",
    )
    random, chunks = np.random.default_rng(0), Chunks([part], 2 * RATE)
    times = np.array([chunks.draw(random).sound[[0, -1]] for _ in range(400)])
    assert covered(part.regions, times).all() and (times < 20).mean() == pytest.approx(0.25, abs=0.06)
    assert [chunk.sound[0] for chunk in chunks.consecutive(100)] == [*range(10, 20, 2), *range(50, 80, 2)]


def test_a_remix_is_new_and_rightly_labelled(parts):
    random, remixer = np.random.default_rng(0), Remixer(parts, 10 * RATE)
    chunks = [remixer.draw(random) for _ in range(20)]
    talking = np.concatenate([chunk.activity.sum(axis=1) for chunk in chunks])
    levels = np.concatenate([chunk.sound[360:][: 589 * 270].reshape(-1, 270).std(axis=1) for chunk in chunks])
    assert (talking == 2).mean() > 0.02 and (talking[levels > 0.01] > 0).mean() > 0.98
    assert (levels[talking > 0] > 1e-4).mean() > 0.9


def test_loading_holds_no_more_of_a_large_corpus_than_of_a_small(parts):
    def peak(count):
        tracemalloc.start()
        examples = Examples(parts * count, AdaptSettings(remix=0))
        for step in range(5):
            examples(np.random.default_rng(step))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(2000) < 1.1 * peak(1)


def made_up(name, seconds, speakers, corpus="real"):
    turns = [Turn(start, start + 4, speakers[start // 5 % len(speakers)]) for start in range(0, seconds, 5)]
    return Part(Recording(name, Diarization(tuple(turns))), None, np.array([[0.0, seconds]]), corpus)


def planned(*corpora, folds=None, given=None):
    notes = []
    return plan_rounds(corpora, given or {}, folds, 0, notes.append), notes


def test_folds_hold_out_each_recording_once_and_keep_speakers_apart():
    parts = [made_up(str(n), 60, [f"person {n // 2} of ten", "SPEAKER_01", "host"]) for n in range(20)]
    (*folds, last), notes = planned({"train": parts})
    assert len(folds) == 4 and not last.test and not notes
    assert sorted(part.recording.name for fold in folds for part in fold.test) == sorted(map(str, range(20)))
    for fold in (*folds, last):
        people = [
            person for subset in fold for person in {part.recording.reference.speakers[0] for part in subset}
        ]
        assert len(people) == len(set(people)) == 10


def test_one_long_recording_is_divided_in_time():
    (*folds, _), [note] = planned({"train": [made_up("a", 1200, "AB")]})
    assert "too few recordings" in note and sum(seconds_in(fold.test) for fold in folds) == pytest.approx(
        1200
    )
    for fold in folds:
        train, development, test = (joined(subset)[0].regions for subset in fold)
        assert np.diff(intersection(np.vstack([train, development]), test)[0]).sum() == 0
        assert sum(map(seconds_in, fold)) == pytest.approx(1200)


def test_synthetic_data_trains_in_every_fold_and_a_given_test_set_needs_none():
    real = {"train": [made_up(str(n), 60, "AB") for n in range(20)]}
    synthetic = {role: [made_up(role, 600, "AB", "synthetic")] for role in ("train", "development", "test")}
    rounds, _ = planned(real, synthetic)
    assert all(synthetic["train"][0] in split.train for split in rounds)
    assert [synthetic["test"][0] in split.test for split in rounds] == [False] * 4 + [True]
    [only], _ = planned(real, given={"test": synthetic["test"]})
    assert only.test == synthetic["test"] and (len(only.train), len(only.development)) == (16, 4)
    [only], _ = planned(real, folds=1)
    assert list(map(len, only)) == [12, 4, 4]


def test_a_back_end_keeps_lengths_and_refuses_what_is_not_its_own(tmp_path):
    random, model, path = np.random.default_rng(0), ModelId("mine", "1" * 64), tmp_path / "backend.npz"
    save_backend(path, random.random((8, 8)), model)
    embeddings = l2_normalise(random.standard_normal((3, 8))).astype(np.float32) * np.float32([[1], [0], [1]])
    assert np.linalg.norm(load_backend(path, model)(embeddings), axis=1) == pytest.approx([1, 0, 1])
    with pytest.raises(ModelError, match="fitted to the voice model mine"):
        load_backend(path, ModelId("other", "2" * 64))
    stored = dict(np.load(path))
    for changes, words in (
        ({"version": 2}, "version 2"),
        ({"transform": np.array([{}])}, "damaged"),
        ({"transform": np.full((8, 8), np.nan)}, "damaged"),
        ({"transform": np.ones(8)}, "damaged"),
    ):
        np.savez(file := io.BytesIO(), **stored | changes)
        path.write_bytes(file.getvalue())
        with pytest.raises(ModelError, match=words):
            load_backend(path, model)
