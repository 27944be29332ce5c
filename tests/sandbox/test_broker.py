import socket

from radsect.sandbox import broker
from tests.support import running


def test_a_port_in_use_is_refused_by_name():
    with socket.create_server((broker.HOST, 0)) as taken:
        done = running.run("broker", "--port", taken.getsockname()[1])
    assert done.returncode == 2
    assert b"--port" in done.stderr


def test_without_java_the_way_out_is_named(tmp_path):
    done = running.run("broker", "--port", broker.free_port(), env={"PATH": str(tmp_path)})
    assert done.returncode == 2
    assert b"Java 17" in done.stderr
    assert b"radsect convert" in done.stderr
