"""Mixing channels to mono without letting them cancel."""

import numpy as np

_OPPOSED = -0.5
_IDENTICAL = 0.9999
_SILENT = 1e-9


class Downmix:
    """Averages the channels that carry sound, flipping those in opposite phase. Call it block by block."""

    def __init__(self, channels: int) -> None:
        self._products = np.zeros((channels, channels))

    def __call__(self, block: np.ndarray) -> np.ndarray:
        if len(block) == 1:
            return block[0]
        # Without its offset, or a sound card's bias could pass for opposite phase.
        centred = block - block.mean(axis=1, keepdims=True)
        self._products += centred @ centred.T
        live, correlation = self._survey()
        weights = np.where(correlation < _OPPOSED, -1, 1) * live / max(live.sum(), 1)
        return weights.astype(np.float32) @ block

    def note(self) -> str | None:
        """What was unusual about the channels."""
        live, correlation = self._survey()
        if len(live) == 1 or not live.any():
            return None
        if (correlation[live] < _OPPOSED).any():
            return "channels are in opposite phase; flipped them before mixing"
        if not live.all():
            return f"left out silent channels: {', '.join(map(str, np.flatnonzero(~live) + 1))}"
        return "channels are identical; treated as mono" if correlation.min() > _IDENTICAL else None

    def _survey(self) -> tuple[np.ndarray, np.ndarray]:
        """Which channels have sounded so far, and how each correlates with the first strong one."""
        energy = np.diag(self._products)
        reference = np.argmax(energy >= 0.5 * energy.max())
        correlation = self._products[reference] / np.maximum(np.sqrt(energy * energy[reference]), 1e-30)
        return energy > _SILENT * energy.max(), correlation
