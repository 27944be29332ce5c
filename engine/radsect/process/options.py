"""Settings come from flags, then RADSECT_* variables, then a TOML file.

A command declares one class of settings. Each field of it is a flag, a variable and a TOML key, so
none of the three can drift.
"""

import tomllib
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import click
from pydantic import SecretStr, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, EnvSettingsSource, TomlConfigSettingsSource

from radsect.errors import SetupError
from radsect.process.settings import Settings

S = TypeVar("S", bound=Settings)
Values = dict[str, Any]

_PREFIX = "RADSECT_"
_CONFIG_OPTION = click.Option(
    ["--config"],
    envvar=f"{_PREFIX}CONFIG",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A TOML file of settings. Flags come first, then RADSECT_* variables.",
)


class SettingsCommand(click.Command):
    """A command that remembers which settings it takes."""

    settings: type[Settings]


def command(settings_class: type[S]) -> Callable[[Callable[..., None]], click.Command]:
    """Makes a command of a function whose first parameter is its settings.

    Click arguments and options declared below this decorator are passed on by name.
    """
    flagged = [_option(name, info) for name, info in _fields(settings_class).items()]
    # A secret's file may be a field too, for a command that reads it again.
    options = list({option.name: option for option in flagged}.values())

    def decorate(function: Callable[..., None]) -> click.Command:
        def run(config: Path | None, **given: Any) -> None:
            flags = {str(option.name): given.pop(str(option.name)) for option in options}
            function(_load(settings_class, flags, config), **given)

        made = click.command(cls=SettingsCommand)(function)
        made.settings = settings_class
        made.params += [*options, _CONFIG_OPTION]
        made.callback = run
        return made

    return decorate


def _fields(settings_class: type[Settings]) -> dict[str, FieldInfo]:
    return {info.alias or name: info for name, info in settings_class.model_fields.items()}


def _secrets(settings_class: type[Settings]) -> list[str]:
    return [name for name, info in _fields(settings_class).items() if _is_secret(info)]


def _names(settings_class: type[Settings]) -> set[str]:
    """What may be set: each field, and for a secret, the file that holds it."""
    return {*_fields(settings_class), *(f"{name}_file" for name in _secrets(settings_class))}


def _is_secret(info: FieldInfo) -> bool:
    return SecretStr in (info.annotation, *get_args(info.annotation))


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _option(name: str, info: FieldInfo) -> click.Option:
    flag, default = _flag(name), info.default
    if _is_secret(info):
        # A secret has no flag of its own, because any user of the machine can list a command line.
        explained = f"A file that holds the {name.replace('_', ' ')}. Or set {_variable(name)}."
        return click.Option([f"{flag}-file"], default=None, metavar="FILE", help=explained)
    shown = ",".join(default) if isinstance(default, tuple) else default
    has_default = isinstance(shown, str | int | float) and shown not in ("", False)
    note = "[required]" if info.is_required() else f"[default: {shown}]" if has_default else ""
    choices = get_args(info.annotation) if get_origin(info.annotation) is Literal else ()
    return click.Option(
        [f"{flag}/--no-{flag[2:]}" if info.annotation is bool else flag, name],
        default=None,
        metavar="|".join(choices) or name.rpartition("_")[2].upper(),
        help=f"{info.description} {note}".strip(),
    )


def _variable(name: str) -> str:
    return f"{_PREFIX}{name.upper()}"


def _load(settings_class: type[S], flags: Values, config: Path | None) -> S:
    sources = (
        _from_file(config, settings_class) if config else {},
        _from_variables(settings_class),
        {name: value for name, value in flags.items() if value is not None},
    )
    values: Values = {}
    for source in sources:
        values |= source
        for name in _secrets(settings_class):
            if name in source and f"{name}_file" not in source:
                values.pop(f"{name}_file", None)
    for name in _secrets(settings_class):
        if path := values.get(f"{name}_file"):
            values[name] = _secret_in(path, name)
    for name, info in _fields(settings_class).items():
        if get_origin(info.annotation) is Literal and name in values:
            choices = {str(choice).lower(): choice for choice in get_args(info.annotation)}
            values[name] = choices.get(str(values[name]).lower(), values[name])
    return _checked(settings_class, values)


def _from_variables(settings_class: type[Settings]) -> Values:
    # Each is read as text, as a flag is, so that both spell a list "a,b". The leading "x_" keeps
    # names such as "json" and "validate" clear of pydantic's own.
    as_text: dict[str, Any] = {
        f"x_{name}": (str, FieldInfo(validation_alias=name)) for name in _names(settings_class)
    }
    variables = create_model("Variables", __base__=BaseSettings, **as_text)
    return EnvSettingsSource(
        variables, env_prefix=_PREFIX, env_prefix_target="all", env_ignore_empty=True
    )()


class _TomlSource(TomlConfigSettingsSource):
    def _read_file(self, file_path: Any) -> Values:
        # Windows editors begin a file with a byte-order mark, which tomllib refuses.
        return tomllib.loads(file_path.read_text("utf-8-sig"))


def _from_file(path: Path, settings_class: type[Settings]) -> Values:
    """The file's top-level keys, overridden by its table for this command, such as [mllp]."""
    try:
        document = _TomlSource(BaseSettings, path)()
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise SetupError(f"{path} is not TOML: {error}") from None
    root = click.get_current_context().find_root()
    assert isinstance(root.command, click.Group)
    commands, invoked = root.command.list_commands(root), root.invoked_subcommand or ""
    for name in document.keys() & commands:
        if not isinstance(document[name], dict):
            raise SetupError(f"{path}: {name} is a command, so it must be a table: [{name}]")
    table = _spelled_alike(document.get(invoked, {}))
    shared = _spelled_alike({key: value for key, value in document.items() if key not in commands})
    if unknown := table.keys() - _names_of_command(root.command.get_command(root, invoked)):
        raise SetupError(f"{path}: [{invoked}] has no setting named {', '.join(sorted(unknown))}")
    if unknown := shared.keys() - _names(settings_class):
        for module in getattr(root.command, "settings_modules", ()):
            import_module(module)
        if unknown := unknown - _names_below(Settings):
            raise SetupError(f"{path}: there is no setting named {', '.join(sorted(unknown))}")
    return shared | table


def _spelled_alike(table: Values) -> Values:
    return {key.replace("-", "_").lower(): value for key, value in table.items()}


def _names_of_command(found: click.Command | None) -> set[str]:
    if isinstance(found, click.Group):
        return set().union(*map(_names_of_command, found.commands.values()))
    return _names(found.settings) if isinstance(found, SettingsCommand) else set()


def _names_below(settings_class: type[Settings]) -> set[str]:
    return _names(settings_class).union(*map(_names_below, settings_class.__subclasses__()))


def _secret_in(path: object, name: str) -> str:
    try:
        return Path(str(path)).read_text("utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        raise SetupError(f"{_flag(name)}-file cannot be read: {type(error).__name__}") from None


def _checked(settings_class: type[S], values: Values) -> S:
    try:
        return settings_class.model_validate(values)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            if problem["type"] == "default_factory_not_called":
                continue  # A default that rests on another setting, whose problem is listed.
            message = problem["msg"].removeprefix("Value error, ")
            name, *inside = map(str, problem["loc"] or [""])
            if name == "facilities" and inside:
                message = f"{'.'.join(inside)}: {message}"
            problems.append(f"{_flag(name)} ({_variable(name)}): {message}" if name else message)
        raise SetupError("\n".join(problems)) from None
