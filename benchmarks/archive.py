"""`convert` on a million messages, with and without the merge."""

from benchmarks import feed, runs
from tests.support.running import RADSECT


def run(folder, count=1_000_000):
    path = feed.write(folder / "archive.hl7", count)
    header = ["command", "CPU seconds", "times `convert`", "peak MB"]
    runs.table(f"An archive of {count:,} messages", header, _rows(path))


def _rows(path):
    plain = runs.measure([*RADSECT, "convert", path])
    yield "`convert`", plain.cpu_seconds, 1.0, plain.peak_mb
    merged = runs.measure([*RADSECT, "convert", "--current", path])
    ratio = merged.cpu_seconds / plain.cpu_seconds
    yield "`convert --current`", merged.cpu_seconds, ratio, merged.peak_mb
