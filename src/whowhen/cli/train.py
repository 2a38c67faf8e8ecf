"""`whowhen train`."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from whowhen.cli.console import long_progress, new_app, printable
from whowhen.cli.flags import add_parameters
from whowhen.training.backends.ivector import train_ivector
from whowhen.training.backends.plda import train_plda
from whowhen.training.backends.scorer import train_scorer
from whowhen.training.detector import train_overlap, train_speech
from whowhen.training.embedding import STEPS, train_voice
from whowhen.training.run import keep_freed_memory

train = new_app()

Voices = Annotated[
    str,
    typer.Argument(
        metavar="VOICES",
        help="A subfolder of clips for each speaker, VoxCeleb, a Kaldi folder, or a labelled corpus.",
    ),
]
Labelled = Annotated[
    str,
    typer.Argument(metavar="CORPUS", help="Labelled recordings, a Kaldi folder, or voices to mix them from."),
]
Steps = Annotated[int | None, typer.Option(metavar="N", help="Batches to train on. Default: by size.")]
Start = Annotated[
    Path | None, typer.Option("--from", metavar="MODEL", help="Adapt this model to the corpus.")
]
Embedding = Annotated[
    str, typer.Option(metavar="NAME|FILE", help="What it is for: auto, campplus, compact, or a trained file.")
]


def _shared_flags(
    model: Annotated[Path, typer.Option("-o", "--output", metavar="MODEL", help="The file to write.")],
    size: Annotated[str, typer.Option(metavar="small|paper", help="For a CPU, or as published.")] = "small",
    noises: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Background sounds to augment with.")
    ] = None,
    rooms: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Impulse responses to augment with.")
    ] = None,
    cache: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep decoded speech here, for later runs.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Fixes every random choice.")] = 0,
    threads: Annotated[int | None, typer.Option(metavar="N", help="CPU threads.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace MODEL if it exists.")] = False,
) -> None:
    """Only its signature is used."""


def trainer(command: Callable[..., object]) -> Callable[..., None]:
    """Make a command of a function that hands `**shared` to a trainer, and print what that returns."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        with long_progress() as progress:
            trained = command(progress=progress, **arguments)
        print(f"{printable(str(arguments['model']))}: {trained}")

    return train.command()(add_parameters(run, inspect.signature(_shared_flags).parameters.values()))


@train.callback()
def _train() -> None:
    """Train a model on your own data. The same command resumes after an interruption."""
    keep_freed_memory()


@trainer
def speech(corpus: Labelled, start: Start = None, steps: Steps = None, **shared: Any) -> object:
    """Train or adapt a ResNet-LSTM speech detector, for modular.speech."""
    return train_speech(corpus, start=start, steps=steps, **shared)


@trainer
def overlap(corpus: Labelled, start: Start = None, steps: Steps = None, **shared: Any) -> object:
    """Train or adapt a ResNet-LSTM overlap detector, for modular.overlap."""
    return train_overlap(corpus, start=start, steps=steps, **shared)


@trainer
def voice(
    voices: Voices,
    architecture: Annotated[
        str, typer.Option(metavar="hybrid|tdnn|resnet|xvector|resnet-vector", help="The network.")
    ] = "hybrid",
    start: Annotated[
        str | None, typer.Option("--from", metavar="compact|MODEL", help="Go on from this model.")
    ] = None,
    steps: Annotated[int, typer.Option(metavar="N", help="Batches to train on.")] = STEPS,
    **shared: Any,
) -> object:
    """Train a speaker embedding model, for --voice-model or modular.embedding."""
    return train_voice(voices, architecture=architecture, start=start, steps=steps, **shared)


@trainer
def ivector(
    voices: Voices,
    eigenvoices: Annotated[
        bool, typer.Option("--eigenvoices", help="Train it for vb resegmentation.")
    ] = False,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="Batches in each iteration. Default: by size.")
    ] = None,
    **shared: Any,
) -> object:
    """Train an i-vector extractor, for modular.embedding or modular.eigenvoices."""
    return train_ivector(voices, eigenvoices=eigenvoices, steps=steps, **shared)


@trainer
def plda(
    voices: Voices,
    embedding: Embedding = "auto",
    domain: Annotated[
        str | None, typer.Option(metavar="CORPUS", help="Labelled recordings like yours, to whiten with.")
    ] = None,
    **shared: Any,
) -> object:
    """Train a PLDA back end, for plda scoring and vbx clustering."""
    return train_plda(voices, embedding=embedding, domain=domain, **shared)


@trainer
def scorer(corpus: Labelled, embedding: Embedding = "auto", steps: Steps = None, **shared: Any) -> object:
    """Train a Bi-LSTM scorer, for lstm scoring."""
    return train_scorer(corpus, embedding=embedding, steps=steps, **shared)
