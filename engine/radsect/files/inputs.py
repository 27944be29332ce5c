"""Streams reports out of files, folders and standard input."""

import io
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from pydantic import Field

from radsect import batching, hl7, limits
from radsect.errors import Reason, Rejection, SetupError
from radsect.files import kinds, tables
from radsect.hl7 import envelope
from radsect.process.settings import Settings
from radsect.report import DecodedMessage, Input, PlainText, size_of

_CHUNK = 1 << 18
_HEAD = 1 << 16


class InputSettings(Settings):
    kind: kinds.Kind = Field(
        "auto", alias="from", description="What the input is, if not plain to see."
    )
    text_column: str = Field("text", description="The CSV column or JSON key of the report.")
    id_column: str = Field("id", description="The CSV column or JSON key of its id.")


class Item(NamedTuple):
    #: Where it came from, such as "a.hl7, message 3".
    place: str
    content: Input


def read(
    paths: Iterable[Path],
    settings: InputSettings,
    charset: str,
    outputs: Sequence[os.stat_result] = (),
) -> Iterator[Item]:
    """Every message, row or text under the paths, in order. "-" is standard input.

    A folder may hold the files that the output goes to. They are passed over.
    """
    for path in paths:
        if str(path) == "-":
            yield from stream(sys.stdin.buffer, "standard input", "", settings, charset)
        elif path.is_file() and _is_among(path, outputs):
            raise SetupError(f"{path} is both read and written; give the output another name")
        else:
            yield from _under(path, settings, charset, outputs)


def in_memory(
    content: bytes | str, name: str, settings: InputSettings, charset: str
) -> Iterator[Item]:
    """What a file with this content would give. `charset` applies only to bytes."""
    if isinstance(content, bytes):
        yield from stream(io.BytesIO(content), name, "", settings, charset)
        return
    try:
        data = content.encode()
    except UnicodeEncodeError:
        yield Item(name, kinds.unpaired_surrogate())
        return
    for place, one in stream(io.BytesIO(data), name, "", settings, "utf-8"):
        yield Item(place, DecodedMessage(one) if isinstance(one, bytes) else one)


def batches(items: Iterable[Item], processes: int = 1) -> Iterator[list[Item]]:
    # Handing a batch to another process has a cost, which larger batches spread.
    most = batching.BATCH_BYTES * (4 if processes > 1 else 1)
    return batching.batches(items, lambda item: size_of(item.content), most)


def _under(
    path: Path, settings: InputSettings, charset: str, passed_over: Sequence[os.stat_result]
) -> Iterator[Item]:
    try:
        if _is_among(path, passed_over):
            return
        if path.is_dir():
            # A link back to this folder would have its files read again and again.
            passed_over = [*passed_over, path.stat()]
            for name in sorted(os.listdir(path)):  # noqa: PTH208
                if not name.startswith("."):
                    yield from _under(path / name, settings, charset, passed_over)
        else:
            with path.open("rb") as file:
                yield from stream(file, str(path), path.suffix.lower(), settings, charset)
    except OSError as error:
        yield Item(str(path), Rejection(Reason.UNREADABLE_FILE, error.strerror or "unreadable"))


def _is_among(path: Path, files: Sequence[os.stat_result]) -> bool:
    status = path.stat()
    return any(os.path.samestat(status, file) for file in files)


class _Rewound(io.RawIOBase):
    """A stream with its head put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._parts = [io.BytesIO(head), rest]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._parts[0].read(len(buffer)) or self._parts[1].read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def stream(
    file: BinaryIO, name: str, suffix: str, settings: InputSettings, charset: str
) -> Iterator[Item]:
    head = file.read(_HEAD)
    charset = "utf-8-sig" if charset == "utf-8" else charset
    try:
        if not head:
            raise Rejection(Reason.EMPTY, "the input is empty")
        kind = settings.kind
        if kind == "auto":
            kind = kinds.of_file(head, suffix, settings.text_column, charset)
        if kind == "hl7":
            messages = envelope.stream(chain([head], iter(lambda: file.read(_CHUNK), b"")))
            for number, message in enumerate(messages, 1):
                yield Item(f"{name}, message {number}", message)
        elif kind == "text":
            plain = PlainText(_text(head + file.read(limits.MESSAGE_BYTES), charset))
            yield from (Item(name, one) for one in kinds.in_text(plain))
        else:
            # A byte that is not in the character set rejects its own row, not the rest of the file.
            rewound = io.BufferedReader(_Rewound(head, file), _CHUNK)
            text = io.TextIOWrapper(rewound, charset, "surrogateescape")
            columns = tables.Columns(settings.text_column, settings.id_column)
            read_rows = tables.csv_rows if kind == "csv" else tables.json_rows
            for line, row in read_rows(text, columns):
                held = kinds.in_text(row) if isinstance(row, PlainText) else [row]
                yield from (Item(f"{name}, line {line}", one) for one in held)
    except UnicodeError as error:
        yield Item(name, hl7.undecodable(error, charset, "the file"))
    except Rejection as rejection:
        yield Item(name, rejection)


def _text(data: bytes, charset: str) -> str:
    if len(data) > limits.MESSAGE_BYTES:
        raise limits.too_large("bytes in a text file", limits.MESSAGE_BYTES)
    text = hl7.decode(data, charset, "the file").rstrip("\x00\x1a")
    if "\x00" in text:
        raise Rejection(Reason.BAD_CHARSET, "the file holds NUL bytes; is --charset utf-16 needed?")
    return text
