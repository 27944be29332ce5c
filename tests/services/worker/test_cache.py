import os
import time

import pytest

from radsect.errors import SetupError
from radsect.kafka import versions
from radsect.kafka.record import Partition, Position, Record
from radsect.services.worker.cache import SPARE_SECONDS, Caches

PARTITION = Partition("versions", 0)
# The index knows both by the same number.
ONE, OTHER = (f"rs-{'a' * 31}{last}" for last in "01")


def records(*pairs, start=0):
    return [
        Record(Position(*PARTITION, offset), 1234, key.encode(), value, [("name", b"\xe9")])
        for offset, (key, value) in enumerate(pairs, start)
    ]


def values(found):
    return [record.value for record in found]


def test_a_cache_holds_what_compaction_would_leave_and_outlasts_its_worker(tmp_path):
    caches = Caches(tmp_path)
    caches.get(PARTITION, "id").add(
        records(
            (f"{ONE}:version:1", b"first"),
            (f"{OTHER}:version:2", b"another family's"),
            (f"{ONE}:version:3", b"a repeat"),
            (f"{ONE}:summary:", b"old"),
            ("someone else's", b"?"),
            (f"{ONE}:version:4", b"waiting"),
            (f"{ONE}:version:3", None),
            (f"{ONE}:summary:", b"new"),
            ("merged", versions.merged_value(3, "id")),
        )
    )
    caches.close()

    cache = Caches(tmp_path).get(PARTITION, "id")
    assert (cache.read_to, cache.merged_to) == (9, 3)
    assert values(cache.family(ONE, before=3)) == [b"first", b"new"]
    (waiting,) = cache.arrivals(3, 10)
    assert [waiting] == records((f"{ONE}:version:4", b"waiting"), start=5)


def test_in_a_topic_from_another_cluster_all_before_the_note_counts_as_merged():
    cache = Caches(None).get(PARTITION, "id")
    cache.add(records(("merged", versions.merged_value(9000, "the original's")), start=7))
    assert cache.merged_to == 7


def test_a_deleted_record_leaves_no_bytes_on_the_disk(tmp_path):
    secret = os.urandom(9000)
    cache = Caches(tmp_path).get(PARTITION, "id")

    def is_on_disk():
        return any(secret[4500:4520] in path.read_bytes() for path in tmp_path.iterdir())

    cache.add(records((f"{ONE}:version:1", secret)))
    cache.tidy()
    assert is_on_disk()
    cache.add(records((f"{ONE}:version:1", None), start=1))
    cache.tidy()
    assert not is_on_disk()


def test_only_spare_caches_are_deleted_and_only_after_a_while(tmp_path, monkeypatch):
    earlier = Caches(tmp_path)
    earlier.get(PARTITION, "a topic that has been made again")
    earlier.close()
    (tmp_path / "notes.txt").touch()
    caches = Caches(tmp_path)
    for number in range(2):
        caches.get(Partition("versions", number), "id")

    caches.drop_spares([PARTITION], "id")
    assert len(list(tmp_path.glob("*.sqlite"))) == 3
    later = time.time() + SPARE_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    caches.drop_spares([PARTITION], "id")
    (kept,) = tmp_path.glob("*.sqlite")
    assert (kept.name[:4], kept.stat().st_mode & 0o077) == ("id-0", 0)
    assert (tmp_path / "notes.txt").exists()


def test_a_folder_in_use_or_not_writable_is_refused_by_name(tmp_path):
    first = Caches(tmp_path)
    (tmp_path / "file").touch()
    for folder in (tmp_path, tmp_path / "file/below"):
        with pytest.raises(SetupError, match="--cache-dir"):
            Caches(folder)
    first.close()
