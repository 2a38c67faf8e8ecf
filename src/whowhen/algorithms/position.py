"""Where a piece of speech came from, as evidence of who spoke it."""

import numpy as np


def with_positions(
    vectors: np.ndarray, spans: np.ndarray, delays: np.ndarray | None, delay_step: float, weight: float
) -> np.ndarray:
    """Unit rows whose cosines blend those of the (n, d) voice `vectors` with nearness in the room.

    `spans` is (n, 2) seconds; `delays` is (steps, channels - 1) samples, with `delay_step` seconds a row.
    """
    if delays is None or not delays.size or not len(vectors) or not weight:
        return vectors
    first = np.clip((spans[:, 0] / delay_step).astype(int), 0, len(delays) - 1)
    last = np.maximum(np.ceil(spans[:, 1] / delay_step).astype(int), first + 1)
    places = np.array([np.median(delays[a:b], axis=0) for a, b in zip(first, last, strict=True)])
    phases = (places[:, :, None] * np.linspace(0.1, 1.5, 8)).reshape(len(places), -1)
    position = np.hstack([np.cos(phases), np.sin(phases)]) / np.sqrt(phases.shape[1])
    return np.hstack([np.sqrt(1 - weight) * vectors, np.sqrt(weight) * position]).astype(vectors.dtype)
