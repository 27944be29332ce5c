import subprocess
import sys

import orjson

PROGRAM = """
import logging, threading, warnings
from radsect.process import logs

logs.configure("debug")
secret = "Quill" + "feather"
library = logging.getLogger("kafka.protocol.parser")
library.debug("payload %s", secret)
for _ in range(100):
    library.error("cannot parse %s: %s", secret, ValueError(secret))
library.error(f"cannot parse {secret}")
warnings.warn(secret)

def fail(*_):
    raise KeyError(secret)

type("Dying", (), {"__del__": fail})()
thread = threading.Thread(target=fail)
thread.start()
thread.join()
fail()
"""


def test_libraries_and_crashes_give_wording_and_types_but_no_values():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True)

    events = [orjson.loads(line) for line in done.stderr.splitlines()]
    names = ["library_warning"] * 3 + ["cleanup_failed", "crashed", "crashed"]
    assert [event["event"] for event in events] == names
    assert (events[0]["wording"], events[0]["errors"]) == ("cannot parse %s: %s", ["ValueError"])
    assert events[-1]["error"] == "KeyError"
    assert b"Quillfeather" not in done.stdout + done.stderr
