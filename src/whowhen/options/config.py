"""Options in a TOML file."""

import io
import logging
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from whowhen.errors import UsageError
from whowhen.files import write_atomically
from whowhen.options import Options, declarations, flatten
from whowhen.options.declare import names_file
from whowhen.version import EARLIER_COMPACTS

CONFIG_VERSION = 1
MAX_CONFIG_BYTES = 1 << 20
SHIPPED = Path(__file__).with_name("shipped")
# tomllib takes time and memory by the square of a key's parts.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")
_NUL = re.compile(r"\\(?:u0000|U00000000)")
# The options, and the models by role, that suit only the embeddings that they were fitted to.
_FITTED_OPTIONS = re.compile(r"neural\.(threshold|backend|counting)|modular\.(threshold|eigenvalue|vbx_\w+)")
_FITTED_ROLES = ("backend", "counting", "plda", "scorer")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Config:
    options: Options = field(default_factory=Options)
    tuned_for: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each model, by role, that the values were tuned with."""


def read_config(path: Path) -> Config:
    """Read a config. Model paths in it start from its own folder.

    A bare name that no file here has may be one of the configs that come with whowhen.
    """
    if path.parent == Path() and not os.path.exists(path) and os.path.exists(SHIPPED / path):
        path = SHIPPED / path
    values = toml_values(path)
    try:
        if (version := values.pop("version", CONFIG_VERSION)) != CONFIG_VERSION:
            raise UsageError(f"has version {version!r}, and this whowhen reads version {CONFIG_VERSION}")
        tuned_for = values.pop("tuned_for", {})
        if not isinstance(tuned_for, dict) or not all(isinstance(sha, str) for sha in tuned_for.values()):
            raise UsageError("tuned_for must be a table of checksums")
        _move_paths(values, path.parent.joinpath)
        return _without_outdated(Config(Options().changed(values), tuned_for), path)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: {error}") from None


def _without_outdated(config: Config, path: Path) -> Config:
    """Leave out what was tuned for an earlier compact, unless the config names a copy of that as a file."""
    options, modular = config.options, config.options.modular
    chosen = options.voice_model if options.engine != "modular" or modular.embedding == "auto" else None
    embeddings = {chosen or modular.embedding, *dict(modular.fused)}
    if EARLIER_COMPACTS.isdisjoint(config.tuned_for.values()) or not embeddings & {"auto", "compact"}:
        return config
    values = flatten(options.model_dump(exclude_defaults=True))
    if outdated := list(filter(_FITTED_OPTIONS.fullmatch, values)):
        _log.warning(
            "%s: was tuned for an earlier compact voice model, which has been replaced, so it runs "
            "without its %s; the rest still applies. Tune or adapt again for the new model",
            path,
            ", ".join(outdated),
        )
    tuned_for = {role: sha for role, sha in config.tuned_for.items() if not role.startswith(_FITTED_ROLES)}
    return Config(options.changed(dict.fromkeys(outdated)), tuned_for)


def toml_values(path: Path) -> dict[str, Any]:
    """What any of our TOML files holds."""
    try:
        with path.open("rb") as file:
            if len(content := file.read(MAX_CONFIG_BYTES + 1)) > MAX_CONFIG_BYTES:
                raise UsageError("is larger than 1 MB, which no config is")
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
        if _DEEP_KEY.search(text):
            raise UsageError("has a key of over 32 parts")
        if _NUL.search(text):
            raise UsageError("holds the character NUL, which no name or path can")
        return tomllib.loads(text)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: {error}") from None


def write_config(path: Path, config: Config) -> None:
    """Write the values that differ from the defaults."""
    import tomli_w

    values: dict[str, Any] = config.options.model_dump(exclude_defaults=True, exclude_none=True)
    _move_paths(values, lambda file: os.path.relpath(file, path.parent))
    if config.tuned_for:
        values["tuned_for"] = dict(config.tuned_for)
    write_atomically(path, tomli_w.dumps({"version": CONFIG_VERSION, **values}))


def _move_paths(values: dict[str, Any], moved: Callable[[str], Any]) -> None:
    for key, declared in declarations():
        section, _, name = key.rpartition(".")
        table = values.get(section) if section else values
        if isinstance(table, dict) and names_file(declared, table.get(name)):
            table[name] = moved(table[name])
