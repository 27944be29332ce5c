"""The forms that `convert --to` and `POST /convert` write."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Literal, NamedTuple

from radsect.report import Result

FormatName = Literal["fhir", "json", "text", "html", "hl7"]


class Format(NamedTuple):
    #: One result's bytes, which are empty where the form has nothing to say about it.
    render: Callable[[Result], bytes]
    media_type: str
    #: What stands before the first result, and after the last.
    head: bytes = b""
    tail: bytes = b""


@cache
def by_name(name: FormatName) -> Format:
    form: Format = import_module(f"radsect.formats.as_{name}").FORMAT
    return form
