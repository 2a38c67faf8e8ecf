"""Keeping BLAS from starting threads of its own.

The work is already spread over the requested threads, and BLAS sums differ with its thread count.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@lru_cache(maxsize=1)
def _libraries(scipy_loaded: bool) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so look again only once SciPy has brought its own."""
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is process-wide, so it lasts from the first caller's entry to the last one's exit."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_libraries("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
