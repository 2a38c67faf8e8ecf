"""Checking on held-out data while training: when to stop, and which weights to keep."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import lightning
import torch


@dataclass(frozen=True)
class Validation:
    """A check before the first step, every so many steps, and after the last."""

    loss: Callable[[Any], float]
    """Gets the task, in eval mode and without gradients. Lower is better."""
    every: int
    patience: int | None = None
    """Stop after this many checks in a row that are no better than the best."""
    keep_best: bool = True
    """End with the weights of the best check, not those of the last step."""
    on_result: Callable[[int, float], object] | None = None
    """Told the steps done and the loss. A resumed run is first told the earlier results again."""


class EarlyStopping(lightning.Callback):
    """Lightning's own keeps the best weights in a second file, which a kill can leave out of step."""

    def __init__(self, validation: Validation) -> None:
        self._validation = validation
        self._results: list[tuple[int, float]] = []
        self._best: dict[str, torch.Tensor] = {}

    def state_dict(self) -> dict[str, Any]:
        return {"results": self._results, "best": self._best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._results, self._best = state["results"], state["best"]

    def on_train_start(self, trainer: Any, trainee: Any) -> None:
        for result in self._results:
            self._tell(*result)
        if not self._results:
            self._check(0, trainee.task)
        trainer.should_stop = self._out_of_patience()

    def on_train_batch_end(self, trainer: Any, trainee: Any, *_: Any) -> None:
        if trainer.global_step % self._validation.every == 0 or trainer.global_step == trainer.max_steps:
            self._check(trainer.global_step, trainee.task)
            trainer.should_stop = self._out_of_patience()

    def restore_best(self, task: torch.nn.Module) -> None:
        if self._best:
            task.load_state_dict(self._best)

    def _check(self, step: int, task: torch.nn.Module) -> None:
        modes = [(module, module.training) for module in task.modules()]
        with torch.no_grad():
            loss = float(self._validation.loss(task.eval()))
        for module, training in modes:
            module.training = training
        self._results.append((step, math.inf if math.isnan(loss) else loss))
        if self._validation.keep_best and not self._checks_since_best():
            self._best = {name: value.cpu().clone() for name, value in task.state_dict().items()}
        self._tell(*self._results[-1])

    def _tell(self, step: int, loss: float) -> None:
        if self._validation.on_result:
            self._validation.on_result(step, loss)

    def _checks_since_best(self) -> int:
        losses = [loss for _, loss in self._results]
        return len(losses) - 1 - losses.index(min(losses))

    def _out_of_patience(self) -> bool:
        return self._checks_since_best() >= (self._validation.patience or math.inf)
