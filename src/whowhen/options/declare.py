"""How an option is declared: once, with its help text and range."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Section(BaseModel):
    """A group of options; a table in a TOML file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def option(
    default: Any,
    help: str,
    *,
    costly: bool = False,
    search: tuple[float, float] | None = None,
    **limits: Any,
) -> Any:
    """Declare an option. `limits` are pydantic's `ge`, `gt`, `le` and `lt`.

    A `costly` option changes what an engine's `analyse` computes; any other needs only a new `assign`.
    `search` is the range that tuning explores.
    """
    extra: dict[str, Any] = {"costly": costly, "search": search}
    return Field(default, description=help, json_schema_extra=extra, **limits)
