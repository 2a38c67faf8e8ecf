"""`whowhen serve` as a process of its own, for benchmarks."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from measuring import WHOWHEN


@contextmanager
def server_process(*flags: str) -> Iterator[tuple[str, int]]:
    """The URL and process id of a server whose models are loaded."""
    with subprocess.Popen(
        [*WHOWHEN, "serve", "--port", "0", *flags], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            announcement = next(line for line in server.stderr or () if " serving " in line)
            yield announcement.split()[-1], server.pid
        finally:
            server.terminate()
