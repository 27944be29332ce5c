import uuid
from contextlib import closing

import httpx
import pytest

from tests.hapi import drivers
from tests.services.sink.front import Front
from tests.support import resources


@pytest.fixture(scope="session")
def hapi():
    with drivers.fhir_server() as base:
        yield base


@pytest.fixture
def front(hapi):
    with closing(Front(hapi)) as front:
        yield front


@pytest.fixture
def version(engine):
    """Versions of reports about a patient that no other test has."""
    patient = uuid.uuid4().hex
    return lambda *arguments, **fields: resources.version(
        engine, *arguments, patient=patient, **fields
    )


@pytest.fixture
def stored(hapi):
    """What HAPI holds under a resource's id, or an empty dict."""
    with httpx.Client(headers={"Accept": "application/fhir+json"}, timeout=120) as client:

        def stored(resource):
            answer = client.get(f"{hapi}/DiagnosticReport/{resource['id']}")
            return answer.json() if answer.is_success else {}

        yield stored
