"""`whowhen train`."""

import ctypes
import platform
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from whowhen.cli.console import new_app, notice, printable, progress_bar
from whowhen.training.voice import STEPS, train_voice

app = new_app()
_LOG_SECONDS = 60
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@app.callback()
def train() -> None:
    """Train a model on your own data. The same command resumes after an interruption."""
    if platform.libc_ver()[0] == "glibc":
        # By default each large tensor is fetched from the system and handed back, which slows every step.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@app.command()
def voice(
    voices: Annotated[Path, typer.Argument(metavar="VOICES", help="A subfolder of clips for each speaker.")],
    model: Annotated[Path, typer.Option("-o", "--output", metavar="MODEL", help="The ONNX file to write.")],
    architecture: Annotated[str, typer.Option(metavar="hybrid|tdnn|resnet", help="The network.")] = "hybrid",
    steps: Annotated[int, typer.Option(metavar="N", help="Batches to train on.")] = STEPS,
    seed: Annotated[int, typer.Option(metavar="N", help="Fixes every random choice.")] = 0,
    threads: Annotated[int | None, typer.Option(metavar="N", help="CPU threads.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace MODEL if it exists.")] = False,
) -> None:
    """Train a voice model for --voice-model."""
    logged = time.monotonic()
    with progress_bar() as draw:

        def progress(share: float, caption: str) -> None:
            nonlocal logged
            draw(share, caption)
            if not sys.stderr.isatty() and time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                notice(caption)

        trained = train_voice(
            voices,
            model,
            architecture=architecture,
            steps=steps,
            seed=seed,
            threads=threads,
            force=force,
            progress=progress,
        )
    print(
        f"{printable(str(model))}: trained on {trained.speakers} speakers ({trained.hours:.1f} h); "
        f"equal error rate {trained.equal_error_rate:.1f}% on {trained.held_out} others; "
        f"threshold {trained.calibration.threshold:.2f}"
    )
