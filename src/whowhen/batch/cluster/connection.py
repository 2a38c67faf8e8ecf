"""Joining a Ray cluster, with its usage reports off."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from whowhen.errors import ModelError, UsageError, require_extra

_KNOCK_SECONDS = 5


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yield the `ray` module. A connection that the program has already is used, and stays."""
    require_extra("ray", "ray")
    if address not in ("auto", "local"):
        _knock(address)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    if ray.is_initialized():
        yield ray
        return
    try:
        own = {"include_dashboard": False} if address == "local" else {}
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **own)
    except (OSError, RuntimeError, ValueError, ImportError, ray.exceptions.RayError) as error:
        raise ModelError(f"{address}: cannot join a Ray cluster: {' '.join(str(error).split())}") from None
    try:
        yield ray
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Ray would try a wrong address for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port or parts.scheme not in ("", "ray"):
        raise UsageError(f"{address!r} is no Ray address: give the head's HOST:PORT, auto, or local")
    try:
        socket.create_connection((host, port), _KNOCK_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise ModelError(
            f"{address}: no Ray cluster answers: {getattr(error, 'strerror', 0) or error}"
        ) from None
