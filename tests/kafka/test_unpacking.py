import subprocess
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from kafka.record.util import calc_crc32c

from radsect.kafka import scans, unpacking
from tests.support import mishaps, running

CODECS = ("gzip", "snappy", "lz4", "zstd")
FIELD = st.none() | st.binary(max_size=300)
RECORDS = st.lists(
    st.tuples(FIELD, FIELD, st.lists(st.tuples(st.text(max_size=5), FIELD), max_size=3)),
    min_size=1,
    max_size=5,
)


def packed(records, codec):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 1 << 30)
    for offset, record in enumerate(records):
        builder.append(offset, 1000 - offset, *record)
    return builder.build()


def unpacked(data):
    return list(unpacking.Batch(DefaultRecordBatch(data)))


@given(RECORDS, st.integers(0, len(CODECS)))
def test_a_sound_batch_reads_as_the_library_reads_it(records, codec):
    # The builder leaves a batch as it is unless compression shrinks it.
    data = packed([*records, (None, b"a" * 70_000, [])], codec)
    assert list(map(repr, unpacked(data))) == list(map(repr, DefaultRecordBatch(data)))


@given(st.integers(0, len(CODECS)), st.integers(0, 10_000), st.integers(1, 255), st.booleans())
def test_a_damaged_batch_never_raises(codec, place, flipped, keeps_checksum):
    data = packed([(b"key", b"value %d" % number * 20, []) for number in range(3)], codec)
    body = DefaultRecordBatch.HEADER_STRUCT.size
    data[body + place % (len(data) - body)] ^= flipped
    if not keeps_checksum:
        start = DefaultRecordBatch.ATTRIBUTES_OFFSET
        data[start - 4 : start] = calc_crc32c(data[start:]).to_bytes(4)
    found = unpacked(data)
    assert found
    if keeps_checksum:
        faults = [(record.offset, record.value.fault) for record in found]
        assert faults == [(offset, "the record's batch is damaged") for offset in range(3)]


def test_a_record_that_inflates_hugely_costs_only_itself_and_is_never_held(kafka):
    topics = running.Topics(kafka.address, partitions=1)
    huge = bytes(unpacking.LARGEST_RECORD_BYTES + 1)
    for codec in CODECS:
        mishaps.send_as_one_batch(topics, [b"before", huge, b"after"], codec)

    tracemalloc.start()
    found = list(scans.scan(topics.settings, [topics.settings.input_topic]))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert [record.value for record in found] == [b"before", b"", b"after"] * len(CODECS)
    assert [record.position.offset for record in found if record.fault] == [1, 4, 7, 10]
    assert peak < len(huge) / 2


@pytest.mark.parametrize("codec", CODECS)
def test_librdkafkas_batches_are_read(topics, codec):
    values = [b"report %d" % number * 50 for number in range(20)]
    line = ["kcat", "-P", "-p", "0", "-z", codec, "-t", topics.settings.input_topic]
    line += ["-b", topics.settings.brokers[0]]
    subprocess.run(line, input=b"\n".join(values), check=True)
    found = scans.scan(topics.settings, [topics.settings.input_topic])
    assert [record.value for record in found] == values
