"""A cache for what is slow to derive from a model file."""

import hashlib
import zlib
from collections.abc import Callable
from contextlib import suppress

from whowhen.errors import InputError
from whowhen.files import write_atomically
from whowhen.models.store import cache_folder


def cached(name: str, key: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, kept on disk behind its own checksum, since runtimes crash on damaged files."""
    path = cache_folder() / "prepared" / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    with suppress(OSError), path.open("rb") as file:
        checksum, content = file.read(4), file.read()
        if content and checksum == zlib.crc32(content).to_bytes(4):
            return content
    content = make()
    # With a read-only cache, each start just takes a second longer.
    with suppress(InputError):
        write_atomically(path, zlib.crc32(content).to_bytes(4) + content)
    return content
