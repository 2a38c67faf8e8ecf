"""Command-line flags made from a command's declared settings."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo


def with_flags_of(settings: type[BaseModel]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Give a command a flag for each setting, in place of its `**settings`. Each arrives as text or None."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        *own, _ = inspect.signature(command).parameters.values()
        parameters = [*own, *(_flag(*field) for field in settings.model_fields.items())]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    default, metavar = field.default, "CODE" if field.annotation is str else "N"
    if isinstance(default, tuple):
        mark = "-" if len(default) == 2 else ","
        default, metavar = mark.join(map(str, default)), mark.join("N" * len(default))
    for kind in (field.annotation, *get_args(field.annotation)):
        if get_origin(kind) is Literal:
            metavar = "|".join(get_args(kind))
    help = (field.description or "") + ("" if default is None else f"  [default: {default}]")
    annotation: Any = Annotated[
        str | None, typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=help)
    ]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
