"""Streams reports out of files, folders and standard input."""

import io
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

from pydantic import Field

from radsect import batching, hl7, limits
from radsect.errors import Reason, Rejection, SetupError
from radsect.files import archives, kinds, tables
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
            if sys.stdin is None:
                raise SetupError("standard input is closed")
            yield from stream(sys.stdin.buffer, "standard input", "", settings, charset)
        elif path.is_file() and _is_among(path, outputs):
            raise SetupError(f"{path} is both read and written; give the output another name")
        else:
            yield from _under(path, settings, charset, outputs)


def in_memory(
    content: bytes | str,
    name: str,
    settings: InputSettings,
    charset: str,
    most_unpacked: int | None = None,
) -> Iterator[Item]:
    """What a file with this content would give. `charset` applies only to bytes."""
    if not isinstance(content, str):
        yield from stream(io.BytesIO(content), name, "", settings, charset, most_unpacked)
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
    path: Path,
    settings: InputSettings,
    charset: str,
    passed_over: Sequence[os.stat_result],
    in_folder: bool = False,
) -> Iterator[Item]:
    try:
        if _is_among(path, passed_over):
            return
        if path.is_dir():
            # A link back to this folder would have its files read again and again.
            passed_over = [*passed_over, path.stat()]
            for name in sorted(os.listdir(path)):  # noqa: PTH208
                if not name.startswith("."):
                    yield from _under(path / name, settings, charset, passed_over, in_folder=True)
        elif in_folder and not path.is_file():
            # Opening a pipe would wait for ever for a writer. One that is named is meant.
            yield Item(str(path), archives.not_a_file())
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

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._parts = [io.BytesIO(head), rest]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._parts[0].read(len(buffer)) or self._parts[1].read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def stream(
    file: IO[bytes],
    name: str,
    suffix: str,
    settings: InputSettings,
    charset: str,
    most_unpacked: int | None = None,
) -> Iterator[Item]:
    """What one file holds. `most_unpacked` replaces the usual limit on inflation."""
    charset = "utf-8-sig" if charset == "utf-8" else charset
    reader = _Reader(settings, charset, archives.Allowance(most_unpacked))
    try:
        for item in reader.read(file, name, suffix, depth=0):
            if isinstance(item.content, Rejection):
                # These would keep the refused input in memory for as long as its batch.
                item.content.__traceback__ = item.content.__context__ = None
            yield item
    except archives.Overinflated as error:
        yield Item(name, error.rejection)


class _Reader:
    """Reads one file, and the files that are packed in it."""

    def __init__(
        self, settings: InputSettings, charset: str, allowance: archives.Allowance
    ) -> None:
        self._kind = settings.kind
        self._columns = tables.Columns(settings.text_column, settings.id_column)
        self._charset = charset
        self._allowance = allowance

    def read(self, file: IO[bytes], name: str, suffix: str, depth: int) -> Iterator[Item]:
        try:
            head = file.read(_HEAD)
            if not head:
                raise Rejection(Reason.EMPTY, "the input is empty")
            if not archives.is_packed(head, suffix):
                yield from self._contents(head, file, name, suffix)
            elif depth == limits.ARCHIVE_DEPTH:
                raise limits.too_large("archives inside one another", limits.ARCHIVE_DEPTH)
            elif archives.is_zip(head):
                yield from self._zip(head, file, name, depth)
            else:
                whole = _rewound(head, file)
                whole = whole if depth else archives.counted(whole, self._allowance.earn)
                yield from self._each(archives.members(head, whole, self._allowance), name, depth)
        except UnicodeError as error:
            yield Item(name, hl7.undecodable(error, self._charset, "the file"))
        except Rejection as rejection:
            yield Item(name, rejection)

    def _zip(self, head: bytes, file: IO[bytes], name: str, depth: int) -> Iterator[Item]:
        file = file if file.seekable() else archives.seekable(_rewound(head, file))
        if not depth:
            self._allowance.earn(file.seek(0, os.SEEK_END))
        archive = archives.open_zip(file)
        if not kinds.is_workbook(archive.namelist()):
            yield from self._each(archives.zip_members(archive, self._allowance), name, depth)
            return
        from radsect.files import workbooks  # openpyxl is slow to import.

        workbooks.check_sizes(archive, self._allowance)
        for place, row in workbooks.rows(file, self._columns):
            yield from _row_items(f"{name}, {place}", row)

    def _each(self, members: Iterator[archives.Member], name: str, depth: int) -> Iterator[Item]:
        is_empty = True
        for path, content in members:
            is_empty = False
            place = f"{name}: {path}" if path else name
            if isinstance(content, Rejection):
                yield Item(place, content)
            else:
                # What "a.csv.gz" holds is called "a.csv".
                suffix = PurePath(path or PurePath(name).stem).suffix.lower()
                yield from self.read(content, place, suffix, depth + 1)
        if is_empty:
            raise Rejection(Reason.EMPTY, "the archive holds no file")

    def _contents(self, head: bytes, file: IO[bytes], name: str, suffix: str) -> Iterator[Item]:
        kind = kinds.of_file(head, suffix, self._kind, self._columns.text, self._charset)
        if kind == "hl7":
            messages = envelope.stream(chain([head], iter(lambda: file.read(_CHUNK), b"")))
            for number, message in enumerate(messages, 1):
                yield Item(f"{name}, message {number}", message)
        elif kind in ("text", "html"):
            text = _text(head + file.read(limits.MESSAGE_BYTES), self._charset)
            # A fragment that is declared as HTML is made plainly a document.
            yield from _row_items(
                name, PlainText(f"<html>{text}</html>" if kind == "html" else text)
            )
        else:
            # A byte that is not in the character set rejects its own row, not the rest of the file.
            table = io.TextIOWrapper(_rewound(head, file), self._charset, "surrogateescape")
            read_rows = tables.csv_rows if kind == "csv" else tables.json_rows
            for line, rows in groupby(read_rows(table, self._columns), itemgetter(0)):
                for number, (_, row) in enumerate(rows, 1):
                    # A JSON array may be all on one line.
                    place = f"{name}, line {line}" + f", item {number}" * (number > 1)
                    yield from _row_items(place, row)


def _rewound(head: bytes, rest: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Rewound(head, rest), _CHUNK)


def _row_items(place: str, row: PlainText | Rejection) -> list[Item]:
    held = kinds.in_text(row) if isinstance(row, PlainText) else [row]
    return [Item(place, one) for one in held]


def _text(data: bytes, charset: str) -> str:
    if len(data) > limits.MESSAGE_BYTES:
        raise limits.too_large("bytes in a text file", limits.MESSAGE_BYTES)
    return hl7.decode(data, charset, "the file").rstrip("\x00\x1a")
