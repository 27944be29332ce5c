"""Streams the files out of an archive or a compressed file. Nothing is written to disk."""

import bz2
import copy
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple

from radsect import limits, terminal
from radsect.errors import Reason, Rejection

_CHUNK = 1 << 18
_COMPRESSIONS: dict[re.Pattern[bytes], Callable[[Any], Any]] = {
    re.compile(rb"\x1f\x8b"): gzip.open,
    re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P)"): bz2.open,
    re.compile(rb"\xfd7zXZ\x00"): lzma.open,
}
_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")
_TAR_MARKS = (b"ustar\x0000", b"ustar  \x00")
_DAMAGE = (EOFError, OSError, ValueError, NotImplementedError, zlib.error, lzma.LZMAError)
_DAMAGE_TO_ARCHIVE = (*_DAMAGE, zipfile.BadZipFile, tarfile.TarError)
# Python inflates zip's other methods with no bound on memory.
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED = 0x1


class Overinflated(Exception):
    """It ends the reading of a whole file, where a rejection would end only one member's."""

    def __init__(self, allowed: int) -> None:
        self.rejection = limits.too_large("bytes when unpacked; the rest was not read", allowed)


class Allowance:
    """How many bytes one file may unpack to, in all its layers together."""

    def __init__(self, fixed: int | None = None) -> None:
        self._allowed = limits.INFLATED_BYTES if fixed is None else fixed
        self._ratio = limits.INFLATION_RATIO if fixed is None else 0
        self._spent = 0

    def earn(self, packed_bytes: int) -> None:
        self._allowed += self._ratio * packed_bytes

    def spend(self, unpacked_bytes: int) -> None:
        self._spent += unpacked_bytes
        if self._spent > self._allowed:
            raise Overinflated(self._allowed)


class Member(NamedTuple):
    #: Its path in the archive. A compressed file's one member has none.
    name: str
    content: IO[bytes] | Rejection


class _Counted(io.RawIOBase):
    def __init__(self, file: IO[bytes], count: Callable[[int], None]) -> None:
        self._file = file
        self._count = count

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _damage_named():
            data = self._file.read(min(len(buffer), _CHUNK))
        self._count(len(data))
        buffer[: len(data)] = data
        return len(data)


def counted(file: IO[bytes], count: Callable[[int], None]) -> IO[bytes]:
    """The same stream, which tells `count` of each read, and raises a rejection if damaged."""
    return io.BufferedReader(_Counted(file, count))


@contextmanager
def _damage_named() -> Iterator[None]:
    try:
        yield
    except _DAMAGE_TO_ARCHIVE:
        raise _damaged() from None


def _damaged() -> Rejection:
    detail = "the archive is damaged or cut short, so its rest was not read; fetch it again"
    return Rejection(Reason.UNREADABLE_FILE, detail)


def is_zip(head: bytes) -> bool:
    return head.startswith(_ZIP_STARTS)


def is_packed(head: bytes, suffix: str) -> bool:
    is_tar = head[257:265] in _TAR_MARKS or (suffix == ".tar" and b"\x00" in head[:512])
    return is_tar or is_zip(head) or any(start.match(head) for start in _COMPRESSIONS)


def members(head: bytes, file: IO[bytes], allowance: Allowance) -> Iterator[Member]:
    """What a compressed file or a tar archive holds. Read each member before asking for more."""
    for start, decompress in _COMPRESSIONS.items():
        if start.match(head):
            yield Member("", counted(decompress(file), allowance.spend))
            return
    with _damage_named(), tarfile.open(fileobj=file, mode="r|", tarinfo=_CheckedHeader) as tar:
        while entry := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]  # It would keep every header.
            if entry.isdir() or _is_hidden(entry.name):
                continue
            content = tar.extractfile(entry) if entry.isfile() else None
            if content is None:
                yield Member(_shown(entry.name), not_a_file())
            else:
                yield Member(_shown(entry.name), counted(content, allowance.spend))
        # Only zeros follow an archive's end. Reading them also checks a compressed one's sum.
        while rest := tar.fileobj.read(_CHUNK):
            if rest.strip(b"\x00"):
                raise _damaged()


class _CheckedHeader(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Any:
        """tarfile takes a damaged or missing header for the end of the archive."""
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise _damaged() from None


def not_a_file() -> Rejection:
    return Rejection(Reason.UNREADABLE_FILE, "it is a pipe, a device or a link, and not a file")


def seekable(file: IO[bytes]) -> IO[bytes]:
    """A zip's list of files is at its end, so one that comes as a stream is held in memory."""
    held = io.BytesIO()
    while chunk := file.read(_CHUNK):
        if held.tell() + len(chunk) > limits.STREAMED_ZIP_BYTES:
            what = "bytes of a zip in a pipe or an archive; save it as a file"
            raise limits.too_large(what, limits.STREAMED_ZIP_BYTES)
        held.write(chunk)
    return held


def open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    with _damage_named():
        return zipfile.ZipFile(file)


def zip_members(archive: zipfile.ZipFile, allowance: Allowance) -> Iterator[Member]:
    """Its files by name, as they would be read from a folder."""
    for entry in sorted(archive.infolist(), key=lambda entry: entry.filename.split("/")):
        if not (entry.filename.endswith("/") or _is_hidden(entry.filename)):
            try:
                content: IO[bytes] | Rejection = zip_content(archive, entry, allowance)
            except Rejection as rejection:
                content = rejection
            yield Member(_shown(entry.filename), content)


def zip_content(
    archive: zipfile.ZipFile, entry: zipfile.ZipInfo, allowance: Allowance
) -> IO[bytes]:
    if entry.flag_bits & _ENCRYPTED or entry.compress_type not in _ZIP_METHODS:
        detail = "it is encrypted, or packed by a method other than Deflate; unpack it first"
        raise Rejection(Reason.UNREADABLE_FILE, detail)
    # zipfile stops at the declared size. With one byte more, a false size fails the checksum.
    entry = copy.copy(entry)
    entry.file_size += 1
    with _damage_named():
        return counted(archive.open(entry), allowance.spend)


def _is_hidden(name: str) -> bool:
    parts = PurePosixPath(name).parts
    return any(part == "__MACOSX" or (part[0] == "." and part != "..") for part in parts)


def _shown(name: str) -> str:
    return terminal.printable(name[-200:])
