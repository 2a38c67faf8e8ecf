"""Options in a TOML file."""

import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from whowhen.errors import UsageError
from whowhen.files import write_atomically
from whowhen.options import Options, declarations
from whowhen.options.declare import names_file

CONFIG_VERSION = 1
MAX_CONFIG_BYTES = 1 << 20
SHIPPED = Path(__file__).with_name("shipped")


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
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise UsageError("is larger than 1 MB, which no config is")
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if (version := values.pop("version", CONFIG_VERSION)) != CONFIG_VERSION:
            raise UsageError(f"has version {version!r}, and this whowhen reads version {CONFIG_VERSION}")
        if not isinstance(tuned_for := values.pop("tuned_for", {}), dict):
            raise UsageError("tuned_for must be a table of checksums")
        _move_paths(values, path.parent.joinpath)
        return Config(Options().changed(values), tuned_for)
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
