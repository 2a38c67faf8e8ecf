"""Failures that users can expect. Each message is one line that names the file and the cause."""

import importlib.util


class WhowhenError(Exception):
    """Base of every expected failure."""


class InputError(WhowhenError):
    """A file or array cannot be used. The command line exits with status 1."""


class ModelError(WhowhenError):
    """A model or device is missing or damaged. The command line exits with status 1."""


class UsageError(WhowhenError, ValueError):
    """The request itself is wrong. The command line exits with status 2."""


def require_extra(extra: str, *packages: str) -> None:
    """Name the install command when a top-level package of an optional extra is missing."""
    for package in packages:
        if importlib.util.find_spec(package) is None:
            raise UsageError(
                f"this needs {package}: in a copy of whowhen's source, run: pip install '.[{extra}]'"
            )
