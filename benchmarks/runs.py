"""Runs a command, and measures it from outside."""

import os
import subprocess
import tempfile
import time
from typing import NamedTuple


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: bytes


def measure(line, keep_output=False):
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        stdout = output if keep_output else subprocess.DEVNULL
        process = subprocess.Popen(list(map(str, line)), stdout=stdout, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = status
        output.seek(0)
        errors.seek(0)
        if status:
            raise RuntimeError(f"{line[:4]} failed:\n{errors.read().decode()[-2000:]}")
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Run(seconds, cpu_seconds, usage.ru_maxrss * 1024 / 1e6, output.read())


def table(title, header, rows):
    """Prints Markdown, a row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return str(value)
