import pytest

from tests.support.messages import obx
from tests.support.reading import exam, report


def status(order, *lines, **site):
    return report(exam(*(obx("Text.", status=line) for line in lines), f25=order), **site).status


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        (["F", "f", " F ", "Final", "FINAL REPORT", "F^Final^HL70123"], "final"),
        (["P", "M", "Prelim", "Wet Read", "wet-read", "Preliminary result"], "preliminary"),
        (["C", "Corrected"], "corrected"),
        (["R", "A"], "partial"),
        (["X", "Canceled"], "cancelled"),
        (["O", "I", "S"], "registered"),
        (["", "Z", "Not final", "F2"], "unknown"),
    ],
)
def test_obr_25_gives_the_status(sent, meant):
    assert {status(order, "") for order in sent} == {meant}


@pytest.mark.parametrize(
    ("order", "lines", "meant"),
    [
        ("P", "F", "preliminary"),
        ("", "F", "final"),
        ("", "R", "preliminary"),
        ("", "S", "partial"),
        ("", "FPF", "preliminary"),
        ("", "FC", "corrected"),
        ("", "FD", "final"),
        ("F", "FW", "entered-in-error"),
        ("C", "DD", "entered-in-error"),
    ],
)
def test_obx_11_has_its_own_letters(order, lines, meant):
    assert status(order, *lines) == meant


@pytest.mark.parametrize("line", ["W", "D"])
@pytest.mark.parametrize("value", ["", '""'])
def test_withdrawal_needs_no_text(line, value):
    assert (
        report(exam(obx(value, status=line), "NTE|1||Wrong patient.")).status == "entered-in-error"
    )


def test_status_of_a_dose_does_not_speak_for_the_text():
    dose = obx("412", "NM", "DLP")
    assert report(exam(obx("Text.", status="D"), dose)).status == "entered-in-error"
    assert report(exam(obx("Text.", status=""), dose, f25="")).status == "unknown"


def test_site_gives_its_own_meanings():
    site = {"statuses": "a=Appended, Read back=final"}
    assert (status("A", **site), status("READ BACK", **site)) == ("appended", "final")


def test_a_sites_own_letter_is_not_taken_for_a_withdrawal_in_obx_11():
    data = exam(obx("Text.", status="D"), f25="D")
    assert report(data, statuses="D=preliminary").status == "preliminary"
