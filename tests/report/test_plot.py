from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread

from whowhen import Diarization, Turn
from whowhen.errors import UsageError
from whowhen.report.plot import plot, render_plot
from whowhen.timeline import SPEAKER_COLOURS


def test_a_png_is_drawn_to_scale(tmp_path, caplog):
    plot(Diarization([Turn(0, 30, "$x^$"), Turn(30, 40, "日本")], duration=60), tmp_path / "a.PNG")
    pixels = imread(tmp_path / "a.PNG")[..., :3]
    first, second = (
        np.flatnonzero((np.abs(pixels - to_rgb(colour)).max(axis=2) < 0.01).any(axis=0))
        for colour in SPEAKER_COLOURS[:2]
    )
    assert (len(first) / len(second), second[0]) == pytest.approx((3, first[-1]), rel=0.01)
    assert "an SVG shows them" in caplog.text


def test_an_svg_keeps_names_as_text():
    result = Diarization([Turn(0, 90, "<b>&\x00"), Turn(90, 120, "Bo")], "</svg>")
    assert {"<b>& ", "</svg>", "1:30", "75%"} <= set(
        ElementTree.fromstring(render_plot(result, "svg")).itertext()
    )


def test_an_empty_result_is_drawn():
    assert b"no speech" in render_plot(Diarization(), "svg")
    assert render_plot(Diarization(), "png").startswith(b"\x89PNG")


def test_other_formats_are_refused(tmp_path):
    with pytest.raises(UsageError, match="png or svg"):
        plot(Diarization(), tmp_path / "a.jpg")
