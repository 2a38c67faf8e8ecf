"""The flags that several commands share, and those generated from declared options and settings.

A command takes the generated ones as `**flags`. Each arrives as text or None, and its declaration converts
and checks it, so that the message is the same as in Python and in a config file.
"""

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from whowhen.errors import UsageError
from whowhen.options import Options
from whowhen.options.config import Config, read_config

Command = Callable[..., Any]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Recordings = Annotated[
    list[Path], typer.Argument(metavar="AUDIO_OR_DIR...", help="Audio or video files, or folders of them.")
]
GivenResult = Annotated[
    Path | None,
    typer.Option("--result", metavar="FILE_OR_DIR", help="Take the speakers from these label files."),
]
Redo = Annotated[
    bool, typer.Option("--redo", help="Ignore earlier results and corrections, and run the networks again.")
]
Mics = Annotated[
    bool, typer.Option("--mics", help="The files, or those in the folder, are one recording's microphones.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace outputs that you wrote or edited.")]
Rename = Annotated[
    list[str] | None,
    typer.Option("--rename", metavar="OLD=NEW", help="Rename a speaker, such as SPEAKER_00=Ana."),
]
_KNOWN_HELP = "Name the speakers who have a clip here, such as Ana.wav or Ana/1.mp3."
_LINK_HELP = "Add new speakers to --known DIR, so that each has one label everywhere."
_THRESHOLD_HELP = "The score that a name needs.  [default: by the voice model]"
_SET_HELP = "Set any option, such as neural.threshold=0.6. An empty value restores its default."
# By the last word of a flag's name. Any other flag takes a number, or one of its choices.
_METAVARS = {
    **dict.fromkeys(("bridge", "turn", "seconds"), "SECONDS"),
    **dict.fromkeys(("model", "segmentation"), "MODEL"),
    "host": "HOST",
    "name": "NAME",
    "origin": "URL",
    "language": "CODE",
    "megabytes": "MB",
    "hours": "HOURS",
}


def with_flags_of(settings: type[BaseModel], *names: str) -> Callable[[Command], Command]:
    """Give a command a flag for each named field or, with no names, for each that has a help text."""
    fields = settings.model_fields
    names = names or tuple(name for name, field in fields.items() if field.description)
    return lambda command: add_parameters(command, [_flag(name, fields[name]) for name in names])


def with_option_flags(*names: str) -> Callable[[Command], Command]:
    """Give a command `--config`, `--set` and flags for the options, all of which `pop_config` reads."""
    sources = [
        _parameter("config", Path, typer.Option(metavar="FILE.toml", help="Read options from a file.")),
        _parameter("settings", list[str], typer.Option("--set", metavar="KEY=VALUE", help=_SET_HELP)),
    ]
    return lambda command: add_parameters(with_flags_of(Options, *names)(command), sources)


def with_diarizer_flags(command: Command) -> Command:
    """Give a command every option. The flags that `pop_config` leaves are the keywords of `Diarizer`."""
    known_voices = [
        _parameter("known", Path, typer.Option(metavar="DIR", help=_KNOWN_HELP)),
        _parameter("link", bool, typer.Option("--link", help=_LINK_HELP)).replace(default=False),
        _parameter("known_threshold", float, typer.Option(metavar="0..1", help=_THRESHOLD_HELP)),
    ]
    return with_option_flags()(add_parameters(command, known_voices))


def pop_config(flags: dict[str, Any]) -> Config:
    """Take the options out of a command's flags. `--set` beats the other flags, which beat `--config`."""
    path, settings = flags.pop("config"), parse_settings(flags.pop("settings") or ())
    values = {name: flags.pop(name, None) for name in Options.model_fields}
    given = {name: value for name, value in values.items() if value is not None}
    stored = read_config(path) if path else Config()
    return Config(stored.options.changed(given | settings), stored.tuned_for)


def parse_settings(settings: Iterable[str]) -> dict[str, Any]:
    pairs = (_pair(setting, "--set takes KEY=VALUE") for setting in settings)
    return {key.replace("-", "_"): value or None for key, value in pairs}


def parse_renames(renames: Iterable[str] | None) -> dict[str, str]:
    names: dict[str, str] = {}
    for old, new in (_pair(rename, "--rename takes OLD=NEW") for rename in renames or ()):
        if names.setdefault(old, new) != new:
            raise UsageError(f"--rename gives {old!r} two names, {names[old]!r} and {new!r}")
    return names


def _pair(text: str, usage: str) -> tuple[str, str]:
    left, equals, right = text.partition("=")
    if not equals:
        raise UsageError(f"{usage}, not {text!r}")
    return left.strip(), right.strip()


def add_parameters(command: Command, added: Iterable[inspect.Parameter]) -> Command:
    """Put the parameters in place of `**flags` in the signature that Typer reads."""
    declared = inspect.signature(command).parameters.values()
    parameters = [parameter for parameter in declared if parameter.kind != parameter.VAR_KEYWORD]
    parameters += [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in added]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    flag, default, help = f"--{name.replace('_', '-')}", field.default, field.description or ""
    if field.annotation is bool:
        return _parameter(name, bool, typer.Option(flag, help=help))
    metavar = _METAVARS.get(name.rpartition("_")[2], "N")
    if default == ():
        return _parameter(name, list[str], typer.Option(flag, metavar=metavar, help=help))
    if isinstance(default, tuple):
        mark = "-" if len(default) == 2 else ","
        default, metavar = mark.join(map(str, default)), mark.join("N" * len(default))
    for kind in (field.annotation, *get_args(field.annotation)):
        if get_origin(kind) is Literal:
            metavar = "|".join(get_args(kind))
    help += "" if default is None else f"  [default: {default}]"
    return _parameter(name, str, typer.Option(flag, metavar=metavar, help=help))


def _parameter(name: str, kind: Any, flag: Any) -> inspect.Parameter:
    annotation: Any = Annotated[kind | None, flag]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
