"""The permutation-invariant powerset loss (Plaquet and Bredin 2023)."""

from itertools import permutations

import torch

from whowhen.models.segmentation import SPEAKERS_OF_CLASS

_ORDERS = list(permutations(range(SPEAKERS_OF_CLASS.shape[1])))


def powerset_loss(scores: torch.Tensor, activity: torch.Tensor, counted: torch.Tensor) -> torch.Tensor:
    """The mean negative log-likelihood, with each chunk's speakers in the order nearest to the prediction.

    `scores` is (batch, frames, 7) log-probabilities, `activity` (batch, frames, 3) zeros and ones, and
    `counted` (batch, frames) weights. Where three people talk, any two of them are right.
    """
    members = torch.from_numpy(SPEAKERS_OF_CLASS).to(scores.device)
    targets = activity[:, :, _ORDERS].movedim(2, 1)
    distances = (targets[:, :, :, None] - members).abs().sum(dim=4)
    right = distances == distances.amin(dim=3, keepdim=True)
    surprise = -scores[:, None].masked_fill(~right, -torch.inf).logsumexp(dim=3)
    losses = (surprise * counted[:, None]).sum(dim=2)
    errors = ((targets - members[scores.argmax(dim=2)][:, None]).square().sum(dim=3) * counted[:, None]).sum(
        2
    )
    # Of orders that tie, the likeliest, so that the order of the labels never matters.
    nearest = losses.masked_fill(errors > errors.amin(dim=1, keepdim=True), torch.inf)
    return nearest.amin(dim=1).sum() / counted.sum().clamp(min=1)
