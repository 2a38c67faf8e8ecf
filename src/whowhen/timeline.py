"""A small SVG picture with one lane per speaker, which notebooks show for a result."""

from collections.abc import Mapping
from html import escape

import numpy as np

from whowhen.intervals import union

SPEAKER_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a5195", "#8c8c3a")
_LABELS, _PLOT, _LANE = 120, 660, 24
_TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400)


def clock(seconds: float, decimals: int = 0) -> str:
    """A time as players show it: 1:05 or 1:02:05."""
    minutes, rest = divmod(round(seconds, decimals), 60)
    hours, minutes = divmod(int(minutes), 60)
    tail = f"{rest:0{3 + decimals if decimals else 2}.{decimals}f}"
    return f"{hours}:{minutes:02d}:{tail}" if hours else f"{minutes}:{tail}"


def timeline_svg(lanes: Mapping[str, np.ndarray], duration: float) -> str:
    scale = _PLOT / max(duration, 1.0)
    bottom = _LANE * len(lanes) + 4
    shapes = []
    step = next((step for step in _TICK_SECONDS if duration / step <= 10), duration / 10)
    for tick in np.arange(0, duration + 1e-6, step):
        x = _LABELS + tick * scale
        shapes.append(f'<path d="M{x:.1f} 0V{bottom}" stroke="#ddd"/>')
        shapes.append(f'<text x="{x:.1f}" y="{bottom + 14}" text-anchor="middle">{clock(tick)}</text>')
    for row, (speaker, spans) in enumerate(lanes.items()):
        top = row * _LANE + 4
        shapes.append(f'<text x="{_LABELS - 8}" y="{top + 13}" text-anchor="end">{escape(speaker)}</text>')
        bars = "".join(
            f"M{_LABELS + start:.1f} {top}h{max(end - start, 0.5):.1f}v18H{_LABELS + start:.1f}z"
            for start, end in union(spans * scale, gap=0.3)
        )
        shapes.append(f'<path d="{bars}" fill="{SPEAKER_COLOURS[row % len(SPEAKER_COLOURS)]}"/>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_LABELS + _PLOT + 30}" height="{bottom + 22}" '
        f'font-family="sans-serif" font-size="12" style="background:#fff">{"".join(shapes)}</svg>'
    )
