"""The command line, start-up included."""

import csv
import itertools
import statistics
from typing import get_args

from benchmarks import feed, runs
from radsect.formats import FormatName
from radsect.sections import SECTIONS
from radsect_training.data import voices
from tests.support.running import RADSECT


def run(folder):
    runs.table("Commands", ["command", "reports", "seconds", "reports/s", "peak MB"], _rows(folder))
    runs.table(
        "Two jobs", ["one job, seconds", "two jobs, seconds", "gain"], _jobs(folder / "30000.hl7")
    )


def _jobs(path):
    """In turns, because a shared machine's speed drifts."""
    for _ in range(3):
        one, two = (runs.measure([*RADSECT, "convert", "--jobs", n, path]).seconds for n in (1, 2))
        yield one, two, one / two


def _rows(folder):
    one, thousand, many = (feed.write(folder / f"{n}.hl7", n) for n in (1, 1000, 30_000))
    long = feed.write(folder / "long.hl7", 3000, length=10)
    yield _row("`--help`", 0, "--help", repeats=7)
    yield _row("`convert`", 1, "convert", one, repeats=5)
    yield _row("`convert`", 1000, "convert", thousand, repeats=3)
    for form in get_args(FormatName):
        yield _row(f"`convert --to {form}`", 30_000, "convert", "--to", form, many)
    yield _row("`convert`, ten times as long", 3000, "convert", long)
    yield _row("`convert`, CSV", 30_000, "convert", _csv(folder / "a.csv", feed.texts(30_000)))
    headed = _csv(folder / "headed.csv", itertools.islice(_headed_texts(), 500))
    yield _row("`train`", 500, "train", headed, "--out", folder / "candidate")


def _row(name, count, *arguments, repeats=1):
    done = [runs.measure([*RADSECT, *arguments]) for _ in range(repeats)]
    seconds = statistics.median(one.seconds for one in done)
    # A child's peak starts from this process's own, which `--help` never reaches.
    peak = done[0].peak_mb if count else ""
    return name, f"{count:,}", seconds, count / seconds if count > 1 else "", peak


def _csv(path, texts):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(itertools.chain([("id", "text")], enumerate(texts)))
    return path


def _headed_texts():
    for report in voices.held_out_reports():
        if lines := [
            f"{SECTIONS[x.sections[0]]}: {x.text}" for x in report.sentences if x.sections
        ]:
            yield "\n".join(["FINDINGS:", *lines])
