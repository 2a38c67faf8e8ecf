"""A progress bar in the form of pyannote.audio's hooks."""

from typing import Any, Self

from rich.console import Console
from rich.progress import Progress, TaskID


class ProgressHook:
    def __init__(self, transient: bool = False, hidden: bool = False) -> None:
        self._bars = Progress(console=Console(stderr=True), transient=transient, disable=hidden)
        self._steps: dict[str, TaskID] = {}

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._bars.stop()

    def __call__(
        self,
        step_name: str,
        step_artifact: Any,
        file: Any = None,
        total: int | None = None,
        completed: int | None = None,
    ) -> None:
        if step_name not in self._steps:
            self._steps[step_name] = self._bars.add_task(step_name)
        self._bars.update(self._steps[step_name], total=total or 1, completed=completed if total else 1)
