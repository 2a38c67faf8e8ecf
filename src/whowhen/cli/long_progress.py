"""Progress of work that takes minutes or hours."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from whowhen.cli.console import notice, progress_bar

_LOG_SECONDS = 60


@contextmanager
def long_progress() -> Iterator[Callable[[float, str], None]]:
    """A bar on a terminal, and elsewhere a line a minute."""
    logged = time.monotonic()
    with progress_bar() as draw:

        def progress(share: float, caption: str) -> None:
            nonlocal logged
            draw(share, caption)
            if not sys.stderr.isatty() and time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                notice(caption)

        yield progress
