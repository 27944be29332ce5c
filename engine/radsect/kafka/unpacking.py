"""Takes records out of a fetched batch one at a time, so that no batch can stop a partition.

kafka-python inflates a whole batch at once, and raises for ever on a record that it cannot parse.
The layout is under "Record Batch" in https://kafka.apache.org/documentation/#messageformat.
"""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import cramjam
import lz4.frame
import zstandard
from kafka.record.default_records import DefaultRecord
from kafka.record.util import decode_varint

#: A larger record is passed over without being held, so its dead letter has only its position.
LARGEST_RECORD_BYTES = 48 << 20
# Passing over costs time too, and is done again by whoever starts in the middle of the batch.
_LARGEST_BATCH_BYTES = 4 << 30
_MOST_HEADERS = 1000
_SKIP_BYTES = 1 << 20
_XERIAL_MAGIC = b"\x82SNAPPY\x00"
_XERIAL_HEADER_BYTES = 16
_DAMAGE = (
    ValueError,
    LookupError,
    EOFError,
    OSError,
    RuntimeError,
    zlib.error,
    zstandard.ZstdError,
    cramjam.DecompressionError,
)


class Unreadable(bytes):
    """Stands in for a value that cannot be had. It is empty."""

    fault: str

    @classmethod
    def because(cls, fault: str) -> "Unreadable":
        value = cls()
        value.fault = fault
        return value


class _TooLarge(Exception):
    pass


class Batch:
    """One of kafka-python's batches, with another way to iterate over it."""

    def __init__(self, batch: Any) -> None:
        self._batch = batch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def validate_crc(self) -> bool:
        """The checksum is checked while iterating, where a mismatch costs only this batch."""
        return True

    def __iter__(self) -> Iterator[DefaultRecord]:
        batch = self._batch
        offset, left = batch.base_offset, batch.records_count
        try:
            if not batch.validate_crc():
                raise ValueError
            for record in self._records():
                yield record
                offset, left = record.offset + 1, left - 1
            return
        except _TooLarge:
            fault = "the record's batch inflates past the limit"
        except _DAMAGE:
            fault = "the record's batch is damaged"
        # Either number may be the damaged one.
        for lost in range(offset, min(offset + left, batch.next_offset)):
            yield self._unreadable(lost, fault, 0)

    def _records(self) -> Iterator[DefaultRecord]:
        batch = self._batch
        packed = io.BytesIO(batch._buffer[batch._pos :])
        stream = io.BufferedReader(_OPENERS[batch.compression_type](packed))
        inflated = 0
        for number in range(1, batch.records_count + 1):
            size = _read_size(stream)
            inflated += size
            if inflated > _LARGEST_BATCH_BYTES:
                raise _TooLarge
            if size <= LARGEST_RECORD_BYTES:
                yield self._parse(stream.read(size), size)
                continue
            head = stream.read(_SKIP_BYTES)
            offset, _, _ = self._place(head)
            fault = f"the record has {size:,} bytes, past the limit of {LARGEST_RECORD_BYTES:,}"
            yield self._unreadable(offset, fault, size)
            if number < batch.records_count:
                _skip(stream, size - len(head))

    def _place(self, data: bytes) -> tuple[int, int, int]:
        """A record's offset and timestamp, and where its key starts."""
        batch = self._batch
        time_delta, at = decode_varint(data, 1)
        offset_delta, at = decode_varint(data, at)
        is_stamped = batch.timestamp_type == batch.LOG_APPEND_TIME
        timestamp = batch.max_timestamp if is_stamped else batch.first_timestamp + time_delta
        return batch.base_offset + offset_delta, timestamp, at

    def _parse(self, data: bytes, size: int) -> DefaultRecord:
        if len(data) < size:
            raise EOFError
        offset, timestamp, at = self._place(data)
        key, at = _field(data, at)
        value, at = _field(data, at)
        count, at = decode_varint(data, at)
        headers = []
        for _ in range(min(count, _MOST_HEADERS)):
            name, at = _field(data, at)
            content, at = _field(data, at)
            headers.append(((name or b"").decode(errors="replace"), content))
        return DefaultRecord(size, offset, timestamp, 0, key, value, headers)

    def _unreadable(self, offset: int, fault: str, size: int) -> DefaultRecord:
        return DefaultRecord(size, offset, -1, 0, None, Unreadable.because(fault), [])


def _field(data: bytes, at: int) -> tuple[bytes | None, int]:
    size, at = decode_varint(data, at)
    return (None, at) if size < 0 else (data[at : at + size], at + size)


def _read_size(stream: IO[bytes]) -> int:
    digits = stream.read(1)
    while digits[-1] & 0x80 and len(digits) < 5:
        digits += stream.read(1) or b"\x00"
    size: int = decode_varint(digits, 0)[0]
    if size < 0:
        raise ValueError
    return size


def _skip(stream: IO[bytes], size: int) -> None:
    while size > 0 and (data := stream.read(min(size, _SKIP_BYTES))):
        size -= len(data)


class _Snappy(io.RawIOBase):
    """Java's clients write a header and blocks, each after its size. Others write one block."""

    def __init__(self, packed: IO[bytes]) -> None:
        self._packed = packed
        self._has_blocks = packed.read(_XERIAL_HEADER_BYTES).startswith(_XERIAL_MAGIC)
        if not self._has_blocks:
            packed.seek(0)
        self._block = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._block.readinto(buffer)):
            size = int.from_bytes(self._packed.read(4)) if self._has_blocks else -1
            if not (block := self._packed.read(size)):
                break
            if cramjam.snappy.decompress_raw_len(block) > LARGEST_RECORD_BYTES:
                raise _TooLarge
            self._block = io.BytesIO(cramjam.snappy.decompress_raw(block))
        return count


def _zstd(packed: IO[bytes]) -> Any:
    return zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)


#: By the code in a batch's attributes.
_OPENERS: dict[int, Callable[[IO[bytes]], Any]] = {
    0: lambda packed: packed,
    1: gzip.open,
    2: _Snappy,
    3: lz4.frame.open,
    4: _zstd,
}
