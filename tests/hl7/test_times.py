import pytest

from tests.support.messages import message, msh, obr, pid
from tests.support.reading import exam, report


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ("20260104091500", "2026-01-04T09:15:00-05:00"),
        ("202607040915", "2026-07-04T09:15:00-04:00"),
        ("2026070409", "2026-07-04T09:00:00-04:00"),
        ("20261101013000", "2026-11-01T01:30:00-04:00"),
        ("20260304091500.25+0530", "2026-03-04T09:15:00.25+05:30"),
        ("20260304091500-0330^S", "2026-03-04T09:15:00-03:30"),
        ("2026-03-04T09:15:00Z", "2026-03-04T09:15:00+00:00"),
        ("20260304", "2026-03-04"),
        ("20260304-0500", "2026-03-04"),
        ("202603-0500", "2026-03"),
        ("", ""),
    ],
)
def test_time_keeps_its_precision_and_gets_the_sites_zone(sent, meant):
    found = report(exam(f7=sent))
    assert (found.effective, found.review) == (meant, ())


def test_zone_of_msh_7_comes_before_the_sites():
    found = report(message(msh(f7="202603041015+0100"), pid(), obr(f22="202603041000")))
    assert found.effective == "2026-03-04T09:15:00+01:00"
    assert found.issued == found.version_time == "2026-03-04T10:00:00+01:00"


def test_issued_is_left_out_without_a_time():
    found = report(exam(f22="20260304"))
    assert (found.issued, found.version_time) == ("", "2026-03-04T10:15:00-05:00")


@pytest.mark.parametrize("sent", ["20260230", "04032026", "03/04/2026", "00000000", "202603042515"])
def test_unreadable_time_is_left_out_and_marked(sent):
    found = report(exam(f7=sent))
    assert (found.effective, found.review) == ("", ("unreadable-time",))
