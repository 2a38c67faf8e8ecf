"""`--plot`, which may stand alone or name a format or a file."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from whowhen.batch.rendering import plot_format
from whowhen.turns import Diarization

PlotFlag = Annotated[
    str | None,
    typer.Option(
        metavar="[png|svg|FILE]", help="Draw a timeline too, as <name>.png unless you say otherwise."
    ),
]
# With those that people may try, so that they get a message and are not taken for audio.
_PICTURES = ("png", "svg", "pdf", "jpg", "jpeg", "gif", "webp", "eps")


class CommandWithPlot(TyperCommand):
    """Typer has no flag whose value is optional."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        filled = [
            "--plot=png" if word == "--plot" and plot_format(following) not in _PICTURES else word
            for word, following in zip(args, [*args[1:], ""], strict=False)
        ]
        return super().parse_args(ctx, filled)


def draw(result: Diarization, format_name: str) -> bytes:
    from whowhen.report.plot import render_plot

    return render_plot(result, format_name)
