import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import radsect
from tests.support.messages import REPORT, oru


@pytest.mark.parametrize("sent", [REPORT, REPORT.encode(), oru(), oru().decode()])
def test_text_and_hl7_may_be_str_or_bytes(engine, sent):
    (result,) = engine.convert(sent)
    assert (result.outcome, result.report.text) == ("sectioned", REPORT)


def test_many_inputs_keep_their_order(engine):
    results = engine.convert_many([oru("One.") + b"\r" + oru("Two."), b"\xff", "Three."])
    assert [r.reason or r.report.text for r in results] == ["One.", "Two.", "bad-charset", "Three."]


def test_one_report_is_not_taken_for_many(engine):
    with pytest.raises(TypeError, match="use convert"):
        list(engine.convert_many(REPORT))


def test_threads_may_share_an_engine(engine):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(engine.convert, [oru()] * 20)) == [engine.convert(oru())] * 20


def test_unknown_setting_is_refused():
    with pytest.raises(ValueError, match="time_zone"):
        radsect.Engine(time_zone="UTC")


@pytest.mark.parametrize("switch", [gc.disable, gc.enable])
def test_the_callers_garbage_collector_is_left_as_it_was(engine, switch):
    switch()
    engine.convert("No embolus.")
    assert gc.isenabled() == (switch is gc.enable)


@pytest.mark.slow
def test_a_host_program_keeps_torch():
    program = "import radsect; radsect.convert('Clear lungs.'); import thinc.compat as c; "
    subprocess.run([sys.executable, "-c", program + "assert c.has_torch"], check=True)
