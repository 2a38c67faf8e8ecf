"""A limit on wall time that no peer can stretch."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from whowhen.engines.services import TimedOut

Result = TypeVar("Result")
_TICK = 0.1


class Deadline:
    """A socket's timeout starts again with every byte, so a trickle defeats it. This one runs on.

    `tick` is called ten times a second during any wait, and may raise to cancel.
    """

    def __init__(self, seconds: float, tick: Callable[[], object] = lambda: None) -> None:
        self.seconds, self._tick = seconds, tick
        self._end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(self._end - time.monotonic(), 0.0)

    def sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (rest := until - time.monotonic()) > 0:
            time.sleep(min(rest, self._step()))

    def run(self, work: Callable[[], Result]) -> Result:
        """Do blocking work in a thread. If this gives up on it, the caller should close its connection."""
        outcome: Future[Result] = Future()

        def report() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        step = self._step()
        threading.Thread(target=report, daemon=True).start()
        while not wait([outcome], step).done:
            step = self._step()
        return outcome.result()

    def _step(self) -> float:
        self._tick()
        if not (left := self.left):
            raise TimedOut(f"gave no answer within the deadline of {round(self.seconds, 1):g} s")
        return min(left, _TICK)
