"""Fitting the counting model to labelled recordings, for any voice model.

The merges are replayed with the reference as a guide, and each decision on the way is one example of a
multinomial choice: a cluster joins one of the larger ones, or is somebody new. The weights for labelling are
a second such choice, of a slot among the speakers.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whowhen.algorithms.clustering import group_sums
from whowhen.engines.neural.clustering import Slots, group_anchors, group_stats, label_evidence, label_slots
from whowhen.models.counting import EVIDENCE, LABEL_EVIDENCE, Agglomeration, CountingModel, Judge
from whowhen.turns import Diarization

# A new model is the mean of a few small networks, which depends less on the seed than one large one does.
_MEMBERS, _HIDDEN_UNITS = 4, 12
_ITERATIONS = 250
# The precision of the Gaussian prior on the weights, for a model from nothing and for one that is refitted.
_NEW_PRIOR, _REFIT_PRIOR = 3.0, 30.0
# The least linear weights of the two similarities. The hidden units level off far from the examples, so
# without these, voices that are less alike than any in the examples could be taken for one.
_LEAST_SLOPES = (1.0, 0.0)
# A cluster with less of its speech in the reference is a noise or a filler, which may go to anybody.
_LEAST_LABELLED_SHARE = 0.4


class Example(NamedTuple):
    slots: Slots
    truth: np.ndarray
    """(slots, people): the seconds for which each person talks in each slot."""
    weight: float = 1.0

    @classmethod
    def of(cls, slots: Slots, reference: Diarization, weight: float = 1.0) -> "Example":
        truth = np.zeros((len(slots.times), max(len(reference.speakers), 1)))
        for person, spans in enumerate(reference.spans().values()):
            lengths = spans[:, 1] - spans[:, 0]
            elapsed = np.column_stack([lengths.cumsum() - lengths, lengths.cumsum()])
            truth[:, person] = np.diff(np.interp(slots.times, spans.ravel(), elapsed.ravel()))[:, 0]
        return cls(slots, truth, weight)


class _Decision(NamedTuple):
    evidence: np.ndarray
    """(larger clusters, EVIDENCE)"""
    right: np.ndarray
    """(larger clusters,): which are the same person. If none is, the cluster is somebody new."""
    weight: float


def fit_counting_model(
    examples: Sequence[Example], threshold: float, start: CountingModel | None = None
) -> CountingModel:
    """Fit a model for a voice model with this calibrated `threshold`.

    With a `start`, the weights stay near it, so a few recordings are enough. A new model needs hundreds.
    """
    examples = [example for example in examples if example.slots.voice.seconds.any()]
    starts = [start] if start else [_first_guess(seed) for seed in range(_MEMBERS)]
    centre, prior = (
        (start, _REFIT_PRIOR) if start else (replace(starts[0], hidden=0 * starts[0].hidden), _NEW_PRIOR)
    )
    model = starts[0]
    # The second round meets the decisions that the first round's model would face.
    for members in (starts[:1], starts):
        decisions = [found for example in examples for found in _decisions(example, Judge(model, threshold))]
        if decisions:
            model = _mean([_fit_merging(decisions, member, centre, prior) for member in members])
    return replace(
        model, labelling=_fit_labelling(examples, Judge(model, threshold), centre.labelling, prior)
    )


def _mean(models: Sequence[CountingModel]) -> CountingModel:
    """Return one model whose log-odds are the mean of theirs."""
    return replace(
        models[0],
        linear=np.mean([model.linear for model in models], axis=0),
        hidden=np.hstack([model.hidden for model in models]),
        output=np.concatenate([model.output for model in models]) / len(models),
    )


def _first_guess(seed: int) -> CountingModel:
    """Similarity alone, and hidden units that have no say yet."""
    hidden = np.random.default_rng(seed).normal(0, 0.2, (len(EVIDENCE), _HIDDEN_UNITS))
    labelling = np.zeros(LABEL_EVIDENCE)
    labelling[:3] = 2
    return CountingModel(2 * np.eye(len(EVIDENCE))[0], hidden, np.zeros(_HIDDEN_UNITS), labelling)


# ---- Merging ----


def _decisions(example: Example, judge: Judge) -> Iterator[_Decision]:
    """Make only right merges, in the model's order. Yield each, and the wrong ones that the model wanted."""
    groups = group_anchors(example.slots, judge)
    stats = group_stats(example.slots, groups)
    truth = group_sums(example.truth[groups >= 0], groups[groups >= 0])
    agglomeration, seconds = Agglomeration(stats, judge), stats.moments.seconds
    refused: set[int] = set()

    def decision(small: int, right: np.ndarray) -> _Decision:
        larger = np.flatnonzero(agglomeration.odds[small])
        evidence = stats.evidence(np.array(small), larger, judge.threshold)
        return _Decision(evidence, right[small, larger], example.weight * np.sqrt(min(seconds[small], 100)))

    while True:
        person, unlabelled = truth.argmax(axis=1), truth.sum(axis=1) < _LEAST_LABELLED_SHARE * seconds
        right = (person[:, None] == person) | unlabelled[:, None] | unlabelled
        right_odds = agglomeration.odds * right
        if not right_odds.any():
            break
        if (wanted := agglomeration.likeliest_merge()) and not right[wanted] and wanted[0] not in refused:
            refused.add(wanted[0])
            yield decision(wanted[0], right)
        small, large = divmod(int(right_odds.argmax()), len(right))
        yield decision(small, right)
        agglomeration.merge(small, large)
        truth[large] += truth[small]
    for small in np.flatnonzero(agglomeration.odds.any(axis=1)).tolist():
        yield decision(small, right)


def _fit_merging(
    decisions: Sequence[_Decision], model: CountingModel, centre: CountingModel, prior: float
) -> CountingModel:
    evidence = np.concatenate([decision.evidence for decision in decisions])
    right = np.concatenate([decision.right for decision in decisions])
    weights = np.array([decision.weight for decision in decisions])
    decision_of = np.repeat(np.arange(len(decisions)), [len(decision.right) for decision in decisions])
    is_new = np.bincount(decision_of, right) == 0

    def packed(model: CountingModel) -> np.ndarray:
        return np.concatenate([model.linear, model.hidden.ravel(), model.output])

    def unpacked(values: np.ndarray) -> CountingModel:
        linear, hidden, output = np.split(values.astype(np.float32), [len(EVIDENCE), -len(model.output)])
        return replace(model, linear=linear, hidden=hidden.reshape(len(EVIDENCE), -1), output=output)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        trial = unpacked(values)
        units = np.tanh(evidence @ trial.hidden)
        odds = np.exp(np.clip(evidence @ trial.linear + units @ trial.output, -60, 60), dtype=float)
        all_odds, right_odds = (
            np.bincount(decision_of, odds) + 1,
            np.bincount(decision_of, odds * right) + is_new,
        )
        slope = odds * ((weights / all_odds)[decision_of] - right * (weights / right_odds)[decision_of])
        slope = slope.astype(np.float32)
        hidden_slope = evidence.T @ (slope[:, None] * (1 - units**2)) * trial.output
        gradient = np.concatenate([slope @ evidence, hidden_slope.ravel(), slope @ units])
        return weights @ np.log(all_odds / right_odds), gradient

    return unpacked(_minimise(loss, packed(model), packed(centre), prior, _LEAST_SLOPES))


# ---- Labelling ----


def _fit_labelling(examples: Sequence[Example], judge: Judge, centre: np.ndarray, prior: float) -> np.ndarray:
    """Softmax regression towards each person's share of a slot, starting from the right speakers."""
    rows, seconds, sizes = [], [], []
    for slots, truth, weight in examples:
        groups = group_anchors(slots, judge)
        members = groups >= 0
        person_of_group = group_sums(truth[members], groups[members]).argmax(axis=1)
        people, speaker_of_group = np.unique(person_of_group, return_inverse=True)
        if len(people) < 2:
            continue
        labels, posterior = label_slots(
            slots, np.where(members, speaker_of_group[groups], -1), judge.model.labelling
        )
        evidence = np.stack(list(label_evidence(slots, labels, posterior, len(people))), axis=-1)
        rows.append(evidence.reshape(-1, LABEL_EVIDENCE))
        seconds.append((weight * truth[:, people] / np.where(slots.single_speaker, 1, 2)[:, None]).ravel())
        sizes += [len(people)] * len(labels)
    if not rows:
        return judge.model.labelling
    evidence, target = np.concatenate(rows).astype(float), np.concatenate(seconds)
    slot_of, firsts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes) - sizes
    slot_seconds = np.bincount(slot_of, target)[slot_of]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = evidence @ weights
        log_posterior = scores - np.logaddexp.reduceat(scores, firsts)[slot_of]
        return -target @ log_posterior, (slot_seconds * np.exp(log_posterior) - target) @ evidence

    return _minimise(loss, judge.model.labelling, centre, prior).astype(np.float32)


def _minimise(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    centre: np.ndarray,
    prior: float,
    least: Sequence[float] = (),
) -> np.ndarray:
    """Minimise a loss, given with its gradient, under a Gaussian prior around `centre`.

    `least` bounds the first values from below.
    """
    from scipy.optimize import Bounds, minimize

    def penalised(values: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(values)
        return value + prior / 2 * np.square(values - centre).sum(), gradient + prior * (values - centre)

    bounds = Bounds(np.r_[least, np.full(len(start) - len(least), -np.inf)], np.inf)
    return minimize(
        penalised,
        start.astype(float),
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"maxiter": _ITERATIONS},
    ).x
