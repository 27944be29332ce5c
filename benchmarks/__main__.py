"""Prints the tables of docs/benchmarks.md. Arguments choose among the parts."""

import os
import platform
import sys
import tempfile
from importlib import import_module
from pathlib import Path

PARTS = ("peers", "commands", "streaming", "archive", "state", "sink", "forwarding", "pages")

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"There is no part {', '.join(unknown)}; choose from {', '.join(PARTS)}.")
print(f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}")
for part in sys.argv[1:] or PARTS:
    with tempfile.TemporaryDirectory() as folder:
        import_module(f"benchmarks.{part}").run(Path(folder))
