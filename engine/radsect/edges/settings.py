"""Settings come from flags, then RADSECT_* variables, then a TOML file.

A command declares one class, built from the groups here. Each field of it is a flag, a variable
and a TOML key, so none of the three can drift.
"""

import os
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args, get_origin
from zoneinfo import ZoneInfo

import click
import tzlocal
from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError
from pydantic.fields import FieldInfo

from radsect.errors import SetupError
from radsect.site import Site

if TYPE_CHECKING:
    from radsect.pipeline import Pipeline


class Settings(BaseModel):
    # A refused value may be a secret, so errors leave it out.
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)


class ModelSettings(Settings, Site):
    """The site's feed, and the model that sections it."""

    model: Path | None = Field(None, description="A model bundle, in place of the shipped one.")

    def pipeline(self) -> "Pipeline":
        # These take most of a second to import, which a refused setting should not wait for.
        from radsect import bundle
        from radsect.model import Model
        from radsect.pipeline import Pipeline

        return Pipeline(Model(bundle.load(self.model)), self)


def _local_zone() -> ZoneInfo:
    try:
        return tzlocal.get_localzone()
    except (LookupError, ValueError, OSError):
        raise SetupError("this machine's time zone is not known; set --timezone") from None


class LocalZone(Settings):
    """For commands that people run at their own desk. Put it first among the bases."""

    timezone: ZoneInfo = Field(
        default_factory=_local_zone,
        description="Zone of times sent without one. The default is this machine's.",
    )


class Validating(Settings):
    validate_fhir: bool = Field(
        False, alias="validate", description="Check each report with fhir.resources. Slow."
    )


class ServiceSettings(Settings):
    """For commands that run unattended."""

    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="The least severe events to log."
    )
    metrics_port: int | None = Field(
        None, ge=0, le=65535, description="Serve /metrics, /livez and /readyz on this port."
    )
    metrics_host: str = Field("127.0.0.1", description="The address to serve them on.")
    stall_seconds: float = Field(
        120, gt=0, description="Count as dead after this long without progress."
    )


S = TypeVar("S", bound=Settings)


class SettingsCommand(click.Command):
    """A command that remembers which settings it takes."""

    settings: frozenset[str]


def command(settings_class: type[S]) -> Callable[[Callable[..., None]], click.Command]:
    """Makes a command of a function whose first parameter is its settings.

    Click arguments and options declared below this decorator are passed on by name.
    """
    fields = {info.alias or name: info for name, info in settings_class.model_fields.items()}

    def decorate(function: Callable[..., None]) -> click.Command:
        made = click.command(cls=SettingsCommand)(function)
        secret_files = (f"{name}_file" for name, info in fields.items() if _secret(info))
        made.settings = frozenset((*fields, *secret_files))
        made.params += [_option(name, info) for name, info in fields.items() if not _secret(info)]
        made.params += [_secret_option(name) for name, info in fields.items() if _secret(info)]
        made.params.append(_CONFIG_OPTION)

        def run(config: Path | None, **given: Any) -> None:
            values = _from_file(config, made.settings) if config else {}
            for name, info in fields.items():
                if _secret(info):
                    value = _secret_value(name, given.pop(f"{name}_file"), values)
                else:
                    value = given.pop(name)
                if value is not None:
                    values[name] = value
            function(_checked(settings_class, values), **given)

        made.callback = run
        return made

    return decorate


_CONFIG_OPTION = click.Option(
    ["--config"],
    envvar="RADSECT_CONFIG",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A TOML file of settings. Flags come first, then RADSECT_* variables.",
)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _variable(name: str) -> str:
    return f"RADSECT_{name.upper()}"


def _secret(info: FieldInfo) -> bool:
    return SecretStr in (info.annotation, *get_args(info.annotation))


def _option(name: str, info: FieldInfo) -> click.Option:
    flag, default = _flag(name), info.default
    shown = ",".join(default) if isinstance(default, tuple) else default
    has_default = isinstance(shown, str | int | float) and shown not in ("", False)
    note = "[required]" if info.is_required() else f"[default: {shown}]" if has_default else ""
    choices = get_args(info.annotation) if get_origin(info.annotation) is Literal else ()
    return click.Option(
        [f"{flag}/--no-{flag[2:]}" if info.annotation is bool else flag, name],
        default=None,
        envvar=_variable(name),
        metavar="|".join(choices) or name.rpartition("_")[2].upper(),
        help=f"{info.description} {note}".strip(),
    )


def _secret_option(name: str) -> click.Option:
    # A secret has no flag of its own, because any user of the machine can list a command line.
    return click.Option(
        [_flag(f"{name}_file")],
        envvar=_variable(f"{name}_file"),
        metavar="FILE",
        help=f"A file that holds the {name.replace('_', ' ')}. Or set {_variable(name)}.",
    )


def _secret_value(name: str, path: str | None, from_file: dict[str, Any]) -> str | None:
    if not path and (value := os.environ.get(_variable(name))):
        return value
    path = path or from_file.get(f"{name}_file")
    try:
        return Path(str(path)).read_text("utf-8-sig").rstrip("\r\n") if path else None
    except (OSError, UnicodeError) as error:
        raise SetupError(f"{_flag(name)}-file cannot be read: {type(error).__name__}") from None


def _from_file(path: Path, known: frozenset[str]) -> dict[str, Any]:
    """The file's top-level keys, overridden by its table for this command, such as [mllp]."""
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise SetupError(f"{path} is not TOML: {error}") from None
    root = click.get_current_context().find_root()
    assert isinstance(root.command, click.Group)
    commands, invoked = root.command.list_commands(root), root.invoked_subcommand or ""
    for name in document.keys() & commands:
        if not isinstance(document[name], dict):
            raise SetupError(f"{path}: {name} is a command, so it must be a table: [{name}]")
    own = _spelled_alike(document.get(invoked, {}))
    shared = _spelled_alike({key: value for key, value in document.items() if key not in commands})
    if unknown := _unknown(own, _settings_of(root.command.get_command(root, invoked))):
        raise SetupError(f"{path}: [{invoked}] has no setting named {', '.join(unknown)}")
    unknown = _unknown(shared, known)
    for name in commands:
        if unknown:
            unknown = _unknown(unknown, _settings_of(root.command.get_command(root, name)))
    if unknown:
        raise SetupError(f"{path}: there is no setting named {', '.join(unknown)}")
    return shared | own


def _spelled_alike(table: dict[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_").lower(): value for key, value in table.items()}


def _unknown(keys: Iterable[str], known: frozenset[str]) -> list[str]:
    return sorted(set(keys) - known)


def _settings_of(found: click.Command | None) -> frozenset[str]:
    if isinstance(found, click.Group):
        return frozenset().union(*map(_settings_of, found.commands.values()))
    return found.settings if isinstance(found, SettingsCommand) else frozenset()


def _checked(settings_class: type[S], values: dict[str, Any]) -> S:
    try:
        return settings_class.model_validate(values)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            message = problem["msg"].removeprefix("Value error, ")
            name = str(problem["loc"][0]) if problem["loc"] else ""
            problems.append(f"{_flag(name)} ({_variable(name)}): {message}" if name else message)
        raise SetupError("\n".join(problems)) from None
