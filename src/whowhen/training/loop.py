"""The one training loop: seeded, resumable, on a GPU if there is one."""

import json
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from whowhen.errors import UsageError
from whowhen.files import write_atomically
from whowhen.training.optimiser import OrthogonalMomentum

MakeBatch = Callable[[np.random.Generator], tuple[np.ndarray, ...]]
OnStep = Callable[[int, float], object]
"""Told the number of steps done, and the recent loss."""

_WARM_UP, _DECAY = 0.03, 0.7
_CHECKPOINTS = 50


@dataclass(frozen=True)
class Schedule:
    steps: int
    seed: int = 0
    learning_rate: float = 4e-3
    weight_decay: float = 0.2


class Task(torch.nn.Module):
    """What is trained. `forward(done, *batch)` gives the loss, where `done` rises from 0 to 1."""


def fit(
    make_task: Callable[[], Task],
    make_batch: MakeBatch,
    schedule: Schedule,
    folder: Path,
    recipe: Mapping[str, Any],
    threads: int,
    on_step: OnStep | None = None,
) -> Any:
    """Train a new task, or go on from the checkpoint in `folder` if `recipe` is what it was made with."""
    _claim(folder, {**recipe, **asdict(schedule)})
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    gpu = torch.cuda.is_available()
    # A GPU needs every core to feed it; a CPU needs them for the network.
    loaders = threads - 1 if gpu else 0
    torch.set_num_threads(threads - loaders)
    torch.manual_seed(schedule.seed)
    trainee = _Trainee(make_task(), make_batch, schedule, loaders, on_step)
    trainer = lightning.Trainer(
        max_steps=schedule.steps,
        accelerator="cuda" if gpu else "cpu",
        devices=1,
        precision="bf16-mixed" if _bf16_is_fast(gpu) else "32-true",
        callbacks=[
            ModelCheckpoint(
                folder,
                "latest",
                every_n_train_steps=min(max(schedule.steps // _CHECKPOINTS, 1), 200),
                enable_version_counter=False,
            )
        ],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    checkpoint = folder / "latest.ckpt"
    with warnings.catch_warnings():
        # Lightning's advice is about choices that are made above, not by the user.
        warnings.filterwarnings("ignore", module="lightning")
        try:
            trainer.fit(trainee, ckpt_path=checkpoint if checkpoint.exists() else None, weights_only=True)
        except SystemExit:
            # Lightning ends the process on Ctrl-C.
            raise KeyboardInterrupt from None
    return trainee.task.cpu().eval()


def _claim(folder: Path, recipe: Mapping[str, Any]) -> None:
    path, text = folder / "recipe.json", json.dumps(recipe, indent=1, sort_keys=True)
    if (folder / "latest.ckpt").exists() and path.exists() and path.read_text() != text:
        raise UsageError(f"{folder}: holds an unfinished run with other settings; repeat them, or delete it")
    write_atomically(path, text)


def _bf16_is_fast(gpu: bool) -> bool:
    return torch.cuda.is_bf16_supported(False) if gpu else torch.cpu._is_avx512_bf16_supported()


class _Batches(torch.utils.data.Dataset):
    """Each step's batch follows from the seed alone, so a resumed run sees what an unbroken one would."""

    def __init__(self, make_batch: MakeBatch, seed: int) -> None:
        self._make_batch, self._seed = make_batch, seed

    def __getitem__(self, step: int) -> tuple[np.ndarray, ...]:
        return self._make_batch(np.random.default_rng([self._seed, step]))


class _Trainee(lightning.LightningModule):
    def __init__(
        self, task: Task, make_batch: MakeBatch, schedule: Schedule, loaders: int, on_step: OnStep | None
    ) -> None:
        super().__init__()
        self.task = task
        self._batches = _Batches(make_batch, schedule.seed)
        self._schedule, self._loaders, self._on_step = schedule, loaders, on_step
        self._recent_loss: float | None = None

    def train_dataloader(self) -> torch.utils.data.DataLoader:
        def remaining() -> Iterator[int]:
            yield from range(self.global_step, self._schedule.steps)

        return torch.utils.data.DataLoader(
            self._batches, None, sampler=remaining(), num_workers=self._loaders
        )

    def training_step(self, batch: list[torch.Tensor], index: int) -> torch.Tensor:
        loss = self.task(self.global_step / self._schedule.steps, *batch)
        self._recent_loss = 0.95 * (self._recent_loss or loss.item()) + 0.05 * loss.item()
        if self._on_step:
            self._on_step(self.global_step + 1, self._recent_loss)
        return loss

    def configure_optimizers(self) -> Any:
        steps = self._schedule.steps
        optimiser = OrthogonalMomentum(self.task, self._schedule.learning_rate, self._schedule.weight_decay)
        rate = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: min((step + 1) / (_WARM_UP * steps), 1, (1 - step / steps) / _DECAY)
        )
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": rate, "interval": "step"}}
