"""How an option is declared: once, with its help text and range."""

from pathlib import Path, PurePath
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic.fields import FieldInfo


class Section(BaseModel):
    """A group of options; a table in a TOML file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return str(Path(value).absolute()) if isinstance(value, PurePath) else value


def option(
    default: Any,
    help: str,
    *,
    costly: bool = False,
    search: tuple[float, float] | None = None,
    path: bool | tuple[str, ...] = False,
    recorded: bool = True,
    **limits: Any,
) -> Any:
    """Declare an option. `limits` are pydantic's `ge`, `gt`, `le` and `lt`.

    A `costly` option changes what an engine's `analyse` computes; any other needs only a new `assign`.
    `search` is the range that tuning explores. `path` marks a file's name; given words, those are none.
    An option that is not `recorded` stays out of results: it cannot change them, or it is private.
    """
    extra: dict[str, Any] = {"costly": costly, "search": search, "path": path, "recorded": recorded}
    return Field(default, description=help, json_schema_extra=extra, **limits)


def traits(field: FieldInfo) -> dict[str, Any]:
    """The marks that `option` gave a declaration."""
    return field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}


def names_file(field: FieldInfo, value: Any) -> bool:
    words = traits(field).get("path")
    return bool(words) and isinstance(value, str) and (words is True or value not in (words or ()))
