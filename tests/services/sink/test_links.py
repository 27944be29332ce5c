"""A report is found in its patient's chart on HAPI, and in no other."""

import pytest

from radsect.formats import fhir_reader
from radsect.services.sink import server as server_module
from radsect.services.sink.relinking import Relinker
from tests.services.sink.hospital import Hospital
from tests.support.histories import CLOT, NEGATIVE, POSITIVE
from tests.support.messages import obx, segment
from tests.support.resources import tags

ABSENT_REASON = "http://hl7.org/fhir/StructureDefinition/data-absent-reason"


def ids(reports):
    return sorted(report["id"] for report in reports)


def keys(*records):
    return sorted(record.key.decode() for record in records)


def detailed(hospital, hour=1, status="F", text=NEGATIVE, **fields):
    """With a visit, an order and a study."""
    authority = f"{hospital.name}&{hospital.oid}&ISO"
    visit = segment("PV1", f2="E", f19=f"V7^^^{authority}")
    order = f"O9^EHR^{hospital.oid}^ISO"
    message = hospital.sent(hour, status, text, visit=visit, f2=order, **fields)
    return message + b"\r" + obx(hospital.oid, "ST", "113014^DICOM Study^DCM").encode()


def add_details(hospital, patient):
    subject = {"subject": {"reference": patient}}
    return [
        hospital.add("Encounter", "V7", **subject),
        hospital.add("ServiceRequest", "O9", **subject),
        hospital.add("ImagingStudy", hospital.system, "urn:dicom:uid", **subject),
    ]


def details(report):
    references = [report["encounter"], *report["basedOn"], *report["imagingStudy"]]
    return [one.get("reference") for one in references]


def test_the_patient_visit_order_and_study_are_linked(hapi, hospital, deliver):
    patient = hospital.add()
    expected = add_details(hospital, patient)
    (record,) = hospital.records(detailed(hospital))
    assert deliver(hapi, record, record) == ["created", "unchanged"]
    (report,) = hospital.chart(patient)
    assert details(report) == expected
    assert report["subject"]["identifier"]["value"] == "P100"


def test_a_linked_report_says_if_the_exams_time_is_not_known(hapi, hospital, deliver):
    patient, reasons = hospital.add(), []
    for record in hospital.records(
        hospital.sent(1, "F", NEGATIVE, f7=""), hospital.sent(2, "C", POSITIVE)
    ):
        deliver(hapi, record)
        (report,) = hospital.chart(patient)
        reasons.append(fhir_reader.values(report.get("_effectiveDateTime", {}), ABSENT_REASON))
    assert reasons == [["unknown"], []]


def test_another_patients_visit_is_not_linked(hapi, hospital, deliver):
    patient = hospital.add()
    add_details(hospital, hospital.add(value="P2"))
    deliver(hapi, *hospital.records(detailed(hospital)))
    assert details(*hospital.chart(patient)) == [None] * 3


def test_only_one_match_of_both_system_and_value_links(engine, client, front, deliver, stored):
    own, other = Hospital(engine, client), Hospital(engine, client)
    other.add(value="ELSEWHERE"), own.add(value="case"), own.add(value="TWO"), own.add(value="TWO")
    survivor = own.add(value="MERGED")
    own.add(value="MERGED", link=[{"type": "replaced-by", "other": {"reference": survivor}}])
    names = ("ELSEWHERE", "CASE", "TWO", "MERGED")
    *unlinked, merged = [own.records(own.sent(1, "F", NEGATIVE, mrn=mrn))[0] for mrn in names]
    deliver(front.url, *unlinked, merged)
    assert len(front.sent("POST")) == 1
    assert ids(own.chart(survivor)) == keys(merged)
    for report in map(stored, unlinked):
        assert ("reference" in report["subject"], "unlinked" in tags(report)) == (False, True)


def test_a_number_with_no_system_is_never_looked_up(front, version, deliver, stored):
    deliver(front.url, version())
    assert [request.method for request in front.requests] == ["GET", "PUT"]
    assert "unlinked" not in tags(stored(version()))


def test_identifiers_stay_text_and_out_of_urls(front, hospital, deliver):
    numbers = ["A,B", "A", "B", "A|B", "A$B", "A\\B", "A&_id=1", "A B+%20#?", "Å"]
    patients = [hospital.add(value=number) for number in numbers]
    records = [hospital.records(hospital.sent(1, "F", NEGATIVE, mrn=x))[0] for x in numbers]
    deliver(front.url, *records)
    assert [ids(hospital.chart(patient)) for patient in patients] == [keys(x) for x in records]
    assert not any("?" in request.path for request in front.requests)


def test_a_search_that_is_refused_is_halved_until_the_rest_are_linked(front, hospital, deliver):
    front.intercept = lambda r: r.method == "POST" and b"ODD" in r.body and (400, {}, b"")
    numbers = ["P1", "ODD", "P2", "P3"]
    patients = [hospital.add(value=number) for number in numbers]
    records = [hospital.records(hospital.sent(1, "F", NEGATIVE, mrn=x))[0] for x in numbers]
    assert deliver(front.url, *records) == ["created"] * 4
    assert [len(hospital.chart(patient)) for patient in patients] == [1, 0, 1, 1]


@pytest.mark.parametrize("answer", [(403, {}, b""), (500, {}, b""), (200, {}, b"<html>")])
def test_a_failed_search_holds_up_no_report(front, hospital, deliver, stored, answer):
    front.intercept = lambda request: request.method == "POST" and answer
    (record,) = hospital.records(hospital.sent(1, "F", NEGATIVE))
    assert deliver(front.url, record) == ["created"]
    assert "unlinked" in tags(stored(record))


def test_reports_are_linked_once_their_patients_exist(
    front, hospital, deliver, connect, stored, monkeypatch
):
    numbers = [f"P{number}" for number in range(5)]
    records = [hospital.records(detailed(hospital, mrn=number))[0] for number in numbers]
    deliver(front.url, *records)
    oldest, newest = hospital.add(value="P0"), hospital.add(value="P4")
    expected = add_details(hospital, newest)

    monkeypatch.setattr(server_module, "_PAGE_REPORTS", 2)
    relinker = Relinker(connect(front.url)[0], seconds=1)
    relinker.take_turn()
    assert (details(*hospital.chart(newest)), hospital.chart(oldest)) == (expected, [])
    relinker.take_turn()
    assert ids(hospital.chart(oldest)) == keys(records[0])
    assert ["unlinked" in tags(stored(one)) for one in records] == [False, True, True, True, False]
    assert deliver(front.url, *records) == ["unchanged"] * 5


@pytest.mark.parametrize("is_known", [True, False])
def test_a_report_that_moves_leaves_the_former_chart(hapi, hospital, deliver, stored, is_known):
    former = hospital.add()
    add_details(hospital, former)
    right = hospital.add(value="P2" if is_known else "P3")
    first, added, moved = hospital.records(
        detailed(hospital),
        detailed(hospital, 2, "C", f"ADDENDUM: {CLOT}"),
        detailed(hospital, 3, "C", NEGATIVE, mrn="P2"),
    )
    deliver(hapi, first, added)
    assert ids(hospital.chart(former)) == keys(first)
    assert deliver(hapi, moved, first, added) == ["updated", "unchanged", "unchanged"]
    assert (hospital.chart(former), len(hospital.chart(right))) == ([], is_known)
    assert details(stored(moved)) == [None] * 3
    assert "embolus" not in stored(moved)["conclusion"]


def test_what_others_have_added_survives_the_next_version(hapi, hospital, deliver, stored):
    first, second = hospital.records(
        hospital.sent(1, "P", "FINDINGS: The lungs are clear.", f32="1&RESIDENT"),
        hospital.sent(2, "F", POSITIVE, f32="2&ATTENDING"),
    )
    deliver(hapi, first)
    report, patient = stored(first), hospital.add(value="BY-HAND")
    score = {"resourceType": "Observation", "id": "score", "status": "final", "code": {"text": "S"}}
    added = {
        "extension": {"url": "https://ehr.test/seen", "valueBoolean": True},
        "identifier": {"system": "https://ehr.test/reports", "value": "R1"},
        "category": {"text": "Emergency"},
        "contained": score | {"component": [{"code": {"text": "Part"}, "valueInteger": 4}]},
        "result": {"reference": "#score"},
        "presentedForm": {"contentType": "application/pdf", "url": "https://ehr.test/1.pdf"},
        "resultsInterpreter": {"display": "Second reader"},
        "conclusionCode": {"text": "Seen"},
    }
    labels = {
        name: {"system": "https://ehr.test/labels", "code": name} for name in ("tag", "security")
    }
    hospital.edit(
        report,
        **{name: [item, *report.get(name, [])] for name, item in added.items()},
        meta=report["meta"] | {name: [x, *report["meta"][name]] for name, x in labels.items()},
        subject=report["subject"] | {"reference": patient},
        conclusion="Typed over.",
    )

    assert deliver(hapi, second, second) == ["updated", "unchanged"]
    (report,) = hospital.chart(patient)
    assert {name: report[name].count(item) for name, item in added.items()} == dict.fromkeys(
        added, 1
    )
    assert all(label in report["meta"][name] for name, label in labels.items())
    assert tags(report) == {"tag", "ai-sectioned"}
    assert [one["display"] for one in report["resultsInterpreter"]] == [
        "ATTENDING",
        "Second reader",
    ]
    assert (report["conclusion"], len(report["presentedForm"])) == (CLOT, 2)


def test_a_server_may_choose_the_ids(front, hospital, deliver, connect):
    ids_by = {"fhir_ids": "server"}
    first, second = hospital.records(
        hospital.sent(1, "P", NEGATIVE), hospital.sent(2, "F", POSITIVE)
    )

    def another_sink_gets_in_first(request):
        if request.path.endswith("/DiagnosticReport"):
            front.intercept = lambda request: None
            deliver(front.url, first, **ids_by)

    front.intercept = another_sink_gets_in_first
    assert deliver(front.url, second, first, second, **ids_by) == ["updated", *["unchanged"] * 2]
    patient = hospital.add()
    Relinker(connect(front.url, **ids_by)[0], seconds=1).take_turn()
    (report,) = hospital.chart(patient)
    assert (report["id"].isdecimal(), report["status"]) == (True, "final")
    assert [one["value"] for one in report["identifier"]].count(first.key.decode()) == 1
    assert deliver(front.url, second._replace(value=None), **ids_by) == ["erased"]
    assert hospital.chart(patient) == []
