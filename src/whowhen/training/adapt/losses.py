"""What the segmenter is trained on: recorded labels, the labels of mixed conversations, and held audio.

`scores` and `original` are (batch, frames, 7) log-probabilities, from the network in training and from its
start. `activity` is (batch, frames, 3) zeros and ones, and `counted` is (batch, frames) weights.
"""

from itertools import permutations

import torch
from torch.nn import functional

from whowhen.engines.neural.params import LINGER_FRAMES
from whowhen.models.segmentation import FIRST_EDGE, HOP, SPEAKERS_OF_CLASS

_ORDERS = list(permutations(range(SPEAKERS_OF_CLASS.shape[1])))
# The engine averages the probability of speech over the last few frames, which delays it by this many.
ENGINE_LAG = LINGER_FRAMES // 2
# So near its edges, whether a clip is labelled as speech is only our mixer's convention.
_EDGE_FRAMES = 4


def powerset_loss(scores: torch.Tensor, activity: torch.Tensor, counted: torch.Tensor) -> torch.Tensor:
    """The mean negative log-likelihood, with each chunk's speakers in the order nearest to the prediction.

    Where three people talk, any two of them are right.
    """
    members = torch.from_numpy(SPEAKERS_OF_CLASS).to(scores.device)
    targets = activity[:, :, _ORDERS].movedim(2, 1)
    distances = (targets[:, :, :, None] - members).abs().sum(dim=4)
    right = distances == distances.amin(dim=3, keepdim=True)
    frame_losses = -scores[:, None].masked_fill(~right, -torch.inf).logsumexp(dim=3)
    losses = (frame_losses * counted[:, None]).sum(dim=2)
    predicted = members[scores.argmax(dim=2)][:, None]
    errors = ((targets - predicted).square().sum(dim=3) * counted[:, None]).sum(dim=2)
    # Of orders that tie, the likeliest, so that the order of the labels never matters.
    nearest = losses.masked_fill(errors > errors.amin(dim=1, keepdim=True), torch.inf)
    return nearest.amin(dim=1).sum() / counted.sum().clamp(min=1)


def mixed_loss(
    scores: torch.Tensor,
    original: torch.Tensor,
    sound: torch.Tensor,
    activity: torch.Tensor,
    counted: torch.Tensor,
) -> torch.Tensor:
    """The powerset loss in two parts: whether there is speech and, given that there is, whose it is.

    A mixer knows who talks, but it labels speech by loudness, unlike the people who label real corpora. So
    all that is taught is that the inside of a clip is speech, and that a pause of digital silence is not.
    In other pauses and at the edges, the original is the target. `sound` is the (batch, samples) input.
    """
    labelled = activity.amax(dim=2)
    inside = -functional.max_pool1d(-labelled, 2 * _EDGE_FRAMES + 1, 1, _EDGE_FRAMES)
    speech = torch.maximum(1 - original[..., 0].exp(), inside)
    peaks = functional.max_pool1d(sound[:, FIRST_EDGE:].abs(), HOP)[:, : labelled.shape[1]]
    speech = speech * ((labelled > 0) | (peaks > 0))
    log_silence, log_speech = scores[..., :1], scores[..., 1:].logsumexp(dim=2, keepdim=True)
    target = _earlier(speech, ENGINE_LAG)
    detection = -(target * log_speech[..., 0] + (1 - target) * log_silence[..., 0]).mean()
    weights = counted * labelled * speech
    given_speech = torch.cat([log_silence, scores[..., 1:] - log_speech], dim=2)
    return detection + powerset_loss(given_speech, activity, weights) * weights.mean()


def holding_loss(scores: torch.Tensor, original: torch.Tensor, lead: int = 0) -> torch.Tensor:
    """The mean Kullback-Leibler divergence from the original, whose speech is taken `lead` frames early."""
    silence = _earlier(original[..., 0].exp(), lead)[..., None]
    target = torch.cat([silence, (1 - silence) * original[..., 1:].softmax(dim=2)], dim=2)
    return functional.kl_div(scores, target, reduction="none").sum(dim=2).mean()


def _earlier(values: torch.Tensor, frames: int) -> torch.Tensor:
    return functional.pad(values[:, frames:], (0, frames), "replicate")
