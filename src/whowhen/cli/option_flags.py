"""Command-line flags made from the declared options."""

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from whowhen.errors import UsageError
from whowhen.options import Options
from whowhen.options.config import Config, read_config


def with_option_flags(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Give a command `--config`, `--set` and a flag for each named option, in place of its `config: Config`.

    With no names, every option outside a section gets a flag. `--set` beats flags, which beat the file.
    """
    names = names or tuple(name for name, field in Options.model_fields.items() if field.description)

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def with_config(config: Path | None, settings: list[str] | None, **arguments: Any) -> Any:
            flags = {name: value for name in names if (value := arguments.pop(name)) is not None}
            stored = read_config(config) if config else Config()
            options = stored.options.changed(flags | parse_settings(settings or ()))
            return command(config=Config(options, stored.tuned_for), **arguments)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "config"]
        added = [
            *map(_flag, names),
            _parameter("config", Path, typer.Option(metavar="FILE.toml", help="Read options from a file.")),
            _parameter("settings", list[str], typer.Option("--set", metavar="KEY=VALUE", help=_SET_HELP)),
        ]
        with_config.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        with_config.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
        return with_config

    return decorate


def parse_settings(settings: Iterable[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise UsageError(f"--set takes KEY=VALUE, not {setting!r}")
        values[key.strip().replace("-", "_")] = value.strip() or None
    return values


_METAVARS: dict[Any, str] = {int: "N", float: "SECONDS", str: "MODEL"}
_SET_HELP = "Set any option, such as neural.threshold=0.6. An empty value restores its default."


def _flag(name: str) -> inspect.Parameter:
    field = Options.model_fields[name]
    flag, kind, help = f"--{name.replace('_', '-')}", field.annotation, field.description or ""
    if kind is bool:
        return _parameter(name, bool, typer.Option(flag, help=help))
    if get_origin(kind) is Literal:
        metavar = "|".join(get_args(kind))
    else:
        metavar = _METAVARS[(get_args(kind) or [kind])[0]]
    default = f"  [default: {field.default}]" if field.default else ""
    # Taken as text: the declaration converts and checks it, with the same message everywhere.
    return _parameter(name, str, typer.Option(flag, metavar=metavar, help=help + default))


def _parameter(name: str, kind: Any, flag: Any) -> inspect.Parameter:
    annotation: Any = Annotated[kind | None, flag]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
