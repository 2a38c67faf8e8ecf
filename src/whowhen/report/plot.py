"""A result's timeline as a PNG or SVG file."""

import io
import logging
import os
import threading
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from whowhen.errors import InputError, UsageError, require_extra
from whowhen.files import write_atomically
from whowhen.timeline import FONT_PIXELS, Picture, as_svg, timeline
from whowhen.turns import Diarization

PLOT_FORMATS = ("png", "svg")
MAX_PNG_SPEAKERS = 1000
_WIDTH = 1100
# A point is then a pixel of the layout. Twice as many are saved, for dense screens.
_POINTS_PER_INCH = 72
_ALIGNMENTS = {"start": "left", "middle": "center", "end": "right"}
# Matplotlib is not made for threads, and a batch runs several recordings at once.
_drawing = threading.Lock()
_log = logging.getLogger(__name__)


def check_plot(format_name: str) -> None:
    """Raise an error unless a timeline can be drawn in this format with what is installed."""
    if format_name not in PLOT_FORMATS:
        raise UsageError(f"a picture is drawn as {' or '.join(PLOT_FORMATS)}, not as {format_name!r}")
    if format_name == "png":
        require_extra("report", "matplotlib")


def render_plot(result: Diarization, format_name: str) -> bytes:
    """Return a result's timeline as the content of a `png` or `svg` file."""
    duration = max([result.duration or 0.0, *(turn.end for turn in result)])
    return render_lanes(result.spans(), duration, result.name, format_name)


def render_lanes(lanes: Mapping[str, np.ndarray], duration: float, title: str, format_name: str) -> bytes:
    """Do as `render_plot` for any (n, 2) spans by speaker."""
    check_plot(format_name)
    if format_name == "png" and len(lanes) > MAX_PNG_SPEAKERS:
        raise InputError(f"{title}: has over {MAX_PNG_SPEAKERS:,} speakers, too many for a PNG")
    picture = timeline(lanes, duration, title, _WIDTH)
    if format_name == "svg":
        return as_svg(picture).encode()
    with _drawing, warnings.catch_warnings(record=True) as complaints:
        warnings.filterwarnings("always", "Glyph")
        png = _as_png(picture)
    if any(str(complaint.message).startswith("Glyph") for complaint in complaints):
        _log.warning("%s: the PNG's font lacks some letters of the names; an SVG shows them", title)
    return png


def plot(result: Diarization, path: str | os.PathLike[str]) -> None:
    """Draw a lane for each speaker, in the format that the suffix names."""
    path = Path(path)
    write_atomically(path, render_plot(result, path.suffix[1:].lower()))


def _as_png(picture: Picture) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure((picture.width / _POINTS_PER_INCH, picture.height / _POINTS_PER_INCH))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, picture.width), ylim=(picture.height, 0))
    axes.set_axis_off()
    for spans, top, height, colour in picture.bars:
        widths = [(start, end - start) for start, end in spans]
        axes.broken_barh(widths, (top, height), facecolor=colour, linewidth=0, snap=False)
    for x, baseline, text, anchor, colour in picture.labels:
        style = {"ha": _ALIGNMENTS[anchor], "color": colour, "size": FONT_PIXELS}
        # Or a name between dollar signs would be read as a formula.
        axes.text(x, baseline, text, style, parse_math=False, usetex=False)
    figure.savefig(png := io.BytesIO(), format="png", dpi=2 * _POINTS_PER_INCH, facecolor="white")
    return png.getvalue()
