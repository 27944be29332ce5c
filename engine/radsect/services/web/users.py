"""The users file, and `radsect passwords`, which writes it."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import argon2
import click
from pydantic import SecretStr

from radsect.errors import SetupError

# OWASP's setting for Argon2id. The library's own takes 64 MiB for each check.
HASHER = argon2.PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)

_SHORTEST_PASSWORD = 12
_OTHER_HASHES = ("$2a$", "$2b$", "$2y$", "$apr1$", "$5$", "$6$", "{SHA}")


def is_hash(stored: str) -> bool:
    return stored.startswith("$argon2")


def parse(text: str) -> dict[str, SecretStr]:
    """Each user's hash, or password as typed. Raises a ValueError that shows neither."""
    found = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not _names_a_user(line):
            continue
        name, stored = _fields(line)
        place = f"the users file, line {number}"
        if not name or name in found or len(stored) < _SHORTEST_PASSWORD:
            raise ValueError(
                f"{place}: each user needs a name of their own, a colon, and a password of at "
                f"least {_SHORTEST_PASSWORD} characters"
            )
        if stored.startswith(_OTHER_HASHES) or (is_hash(stored) and not _is_whole(stored)):
            raise ValueError(
                f"{place}: this is a hash that radsect cannot check; delete the line, and run "
                "`radsect passwords FILE NAME`"
            )
        found[name] = SecretStr(stored)
    return found


def _names_a_user(line: str) -> bool:
    return bool(line.strip()) and not line.startswith("#")


def _fields(line: str) -> tuple[str, str]:
    name, _, stored = line.partition(":")
    return name.strip(), stored.strip()


def _is_whole(hashed: str) -> bool:
    try:
        argon2.extract_parameters(hashed)
    except argon2.exceptions.InvalidHashError:
        return False
    return hashed.isascii()


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, resolve_path=True, path_type=Path))
@click.argument("name", required=False)
def passwords(file: Path, name: str | None) -> None:
    """Hash every password that FILE holds as typed. With NAME, also set that user's password.

    It is asked for, or read from standard input.
    """
    try:
        text = file.read_text("utf-8-sig") if file.exists() or not name else ""
        parse(text)
        lines = [_hashed(line) for line in text.rstrip("\n").split("\n") if text]
        if name:
            lines = [one for one in lines if not _names_a_user(one) or _fields(one)[0] != name]
            lines.append(_new_line(name))
        _replace(file, "".join(f"{line}\n" for line in lines))
    except (OSError, UnicodeError) as error:
        raise SetupError(f"{file} cannot be read and written: {type(error).__name__}") from None
    except ValueError as error:
        raise SetupError(str(error)) from None
    click.echo(f"Every password in {file} is hashed. Restart `radsect serve` to use it.")


def _hashed(line: str) -> str:
    name, stored = _fields(line)
    is_typed = _names_a_user(line) and not is_hash(stored)
    return f"{name}:{HASHER.hash(stored)}" if is_typed else line


def _new_line(name: str) -> str:
    if ":" in name or name.startswith("#") or name != name.strip() or not name.isprintable():
        raise ValueError("a name has no colon, no # at its start, and no space at either end")
    if sys.stdin.isatty():
        password = click.prompt(f"Password for {name}", hide_input=True, confirmation_prompt=True)
    else:
        password = sys.stdin.readline().rstrip("\r\n")
    if len(password) < _SHORTEST_PASSWORD:
        raise ValueError(f"a password needs at least {_SHORTEST_PASSWORD} characters")
    return f"{name}:{HASHER.hash(password)}"


def _replace(file: Path, text: str) -> None:
    """In one step, and with the same owner and mode. A new file is private to its user."""
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        new = Path(folder, file.name)
        new.touch(0o600)
        new.write_text(text, "utf-8")
        if file.exists():
            shutil.copymode(file, new)
            os.chown(new, file.stat().st_uid, file.stat().st_gid)
        new.replace(file)
