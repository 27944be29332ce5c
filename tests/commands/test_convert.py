import os
import pty
import re
import signal
import subprocess
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import orjson
import pytest

from tests.support.messages import message, msh, oru
from tests.support.running import RADSECT, eventually, run

BROKEN = message(msh(), "OBX|1|TX|x||Lost its order.")


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("archive") / "archive.hl7"
    path.write_bytes(b"\r".join(oru(accession=f"A{n}") if n % 99 else BROKEN for n in range(1000)))
    return path


@contextmanager
def started(*arguments, **streams):
    """`convert` in a process group of its own, as a shell starts it."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    line = [*RADSECT, "convert", *map(str, arguments)]
    # A parent that ignores SIGINT, as a background job does, would pass that on.
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        line, start_new_session=True, preexec_fn=heed_ctrl_c, **streams
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_every_input_gets_a_line_a_count_and_a_place(tmp_path):
    (tmp_path / "a.hl7").write_bytes(b"\r".join([oru(), message(msh(f9="ADT^A01")), BROKEN]))
    (tmp_path / "b.csv").write_text("id,text\nr1,No clot.\nr2,No clot, no fluid.\nr3,\n")
    rejects = tmp_path / "rejects.hl7"
    stdin = oru(f4="1^MR head")
    done = run("convert", tmp_path, "-", "--to", "json", "--rejects", rejects, stdin=stdin)
    lines = [orjson.loads(line) for line in done.stdout.splitlines()]
    assert [line["reason"] or line["outcome"] for line in lines] == [
        *("sectioned", "message-type", "no-order"),
        *("sectioned", "bad-row", "empty"),
        "unsectioned",
    ]
    assert [line["id"] for line in lines[3:6]] == ["r1", "r2", "r3"]
    assert b"a.hl7, message 3: no-order: " in done.stderr
    assert b"b.csv, line 3: bad-row: " in done.stderr
    assert done.stderr.endswith(b"\n2 sectioned, 1 unsectioned, 1 skipped, 3 rejected\n")
    assert (done.returncode, rejects.read_bytes()) == (1, BROKEN + b"\r")


def test_wrong_usage_exits_2_and_names_the_flag():
    done = run("convert", "--rejects", "/nowhere/rejects.hl7")
    assert (done.returncode, done.stdout) == (2, b"")
    assert done.stderr.startswith(b"radsect: --rejects")


def test_jobs_change_nothing_in_the_output(archive):
    alone, shared = (run("convert", archive, "--jobs", jobs) for jobs in (1, 2))
    assert alone.stdout.count(b'{"resourceType":"DiagnosticReport"') == 989
    assert (shared.stdout, shared.stderr) == (alone.stdout, alone.stderr)


def test_closed_pipe_ends_it_quietly(archive):
    with started(archive, "--jobs", 2, env=os.environ | {"PYTHONUNBUFFERED": "1"}) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_ctrl_c_ends_it_quietly(archive):
    with started(archive, "--jobs", 2) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"", 130)


def test_jobs_end_when_their_parent_is_killed(archive):
    with started(archive, "--jobs", 2) as process:
        process.stdout.readline()
        process.kill()
        assert process.stderr.read() == b""  # Ends only when every job has let go of the pipe.


def test_killed_job_is_reported(archive):
    with started(archive, "--jobs", 2) as process:
        process.stdout.readline()
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        os.kill(int(eventually(children.read_text).split()[0]), signal.SIGKILL)
        assert b"radsect: a job was killed" in process.stderr.read()
        assert process.wait() == 2


def test_full_disk_is_reported(archive):
    with Path("/dev/full").open("wb") as full, started(archive, stdout=full) as process:
        complaint = b"radsect: the output cannot be written: No space left on device\n"
        assert (process.stderr.read(), process.wait()) == (complaint, 2)


@pytest.mark.parametrize("broken", ["2>/dev/full", "2>&-", "2> >(true)"])
def test_output_is_whole_when_standard_error_is_broken(archive, broken):
    line = ["bash", "-c", f'"$@" {broken}', "bash", *RADSECT, "convert", archive, "--to", "json"]
    done = subprocess.run(line, stdout=subprocess.PIPE)
    assert (len(list(map(orjson.loads, done.stdout.splitlines()))), done.returncode) == (1000, 1)


@pytest.mark.parametrize("broken", [">&-", ">/dev/full 2>&1"])
def test_lost_output_exits_2_even_when_it_cannot_say_so(archive, broken):
    line = ["bash", "-c", f'"$@" {broken}', "bash", *RADSECT, "convert", archive]
    assert subprocess.run(line).returncode == 2


def test_terminal_shows_progress_and_then_the_count(archive, tmp_path):
    screen, terminal = pty.openpty()
    output, shown = tmp_path / "out", b""
    streams = {"stderr": terminal, "env": os.environ | {"TERM": "xterm"}}
    with output.open("wb") as file, started(archive, "--jobs", 2, stdout=file, **streams):
        os.close(terminal)
        with suppress(OSError):
            while drawn := os.read(screen, 1 << 16):
                shown += drawn
    os.close(screen)
    assert re.search(rb" [1-9][0-9]{2} reports", shown)  # A count from before the end.
    assert shown.endswith(b"989 sectioned, 0 unsectioned, 0 skipped, 11 rejected\r\n")
    assert output.read_bytes().count(b"\n") == 989


def test_a_choice_may_be_in_capitals():
    done = run("convert", "--to", "JSON", stdin=b"No clot.")
    assert orjson.loads(done.stdout)["text"] == "No clot."
