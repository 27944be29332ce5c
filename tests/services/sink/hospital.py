"""A hospital whose identifier system no other test has, with its feed and its FHIR resources."""

import uuid

from tests.support import changes, histories
from tests.support.messages import escape

_REQUIRED = {
    "Patient": {},
    "Encounter": {"status": "finished", "class": {"code": "EMER"}},
    "ServiceRequest": {"status": "completed", "intent": "order"},
    "ImagingStudy": {"status": "available"},
}


class Hospital:
    def __init__(self, engine, client):
        self._engine, self._client = engine, client
        self.oid = f"2.25.{uuid.uuid4().int}"
        self.system, self.name = f"urn:oid:{self.oid}", f"H{self.oid[-12:]}"

    def sent(self, *arguments, mrn="P100", **fields):
        patient = f"{escape(mrn)}^^^{self.name}&{self.oid}&ISO^MR"
        return histories.sent(*arguments, patient=patient, facility=self.name, **fields)

    def records(self, *messages):
        return changes.records(self._engine, *messages)

    def add(self, kind="Patient", value="P100", system=None, **elements):
        """Creates a resource, and gives its reference."""
        identifier = {"system": system or self.system, "value": value}
        resource = {"resourceType": kind, "identifier": [identifier], **_REQUIRED[kind], **elements}
        return f"{kind}/{self._client.post(kind, json=resource).raise_for_status().json()['id']}"

    def chart(self, patient):
        """The reports that a clinician finds under a patient."""
        found = self._client.get("DiagnosticReport", params={"patient": patient}).json()
        return [entry["resource"] for entry in found.get("entry", [])]

    def edit(self, report, **elements):
        self._client.put(
            f"DiagnosticReport/{report['id']}", json=report | elements
        ).raise_for_status()
