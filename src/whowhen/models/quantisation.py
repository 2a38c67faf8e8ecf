"""Convolutions in 8-bit integers, with no calibration data.

A batch norm sets the mean and spread of each channel, and so the range that it needs (Nagel et al.,
"Data-free quantization through weight equalization and bias correction", 2019).
"""

from collections.abc import Mapping, Sequence

import numpy as np

from whowhen.models.graph import Graph

# Very short pieces reach this far. Usual values then stay low enough for AVX2, which sums in 16 bits.
_DEVIATIONS = 12


def ceilings(tensors: Mapping[str, np.ndarray], norms: Sequence[str]) -> np.ndarray:
    """The most that each channel reaches, if it is the rectified sum of these batch norms."""
    mean = sum(tensors[f"{norm}.bias"] for norm in norms)
    deviation = np.linalg.norm([tensors[f"{norm}.weight"] for norm in norms], axis=0)
    return np.maximum(mean + _DEVIATIONS * deviation, deviation) + 1e-6


def quantised(add: Graph, maps: str, ceiling: np.ndarray, kernel: np.ndarray) -> tuple[str, str]:
    """A convolution's input and kernel, in the form that a runtime multiplies as integers."""
    levels = add("QuantizeLinear", maps, ceiling / 255, np.zeros(len(ceiling), np.uint8), axis=1)
    # Integer products allow no scale for each input channel, so the kernel takes that over.
    kernel = kernel * ceiling[:, None, None]
    step = np.abs(kernel).max(axis=(1, 2, 3), keepdims=True) / 127 + 1e-20
    weights = np.rint(kernel / step).astype(np.int8), step.ravel(), np.zeros(len(step), np.int8)
    return add("DequantizeLinear", levels, 1 / 255, np.uint8(0)), add("DequantizeLinear", *weights, axis=0)
