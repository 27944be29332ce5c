import uuid
from contextlib import ExitStack, closing

import pytest

from radsect.services.sink.delivery import Deliverer
from radsect.services.sink.directory import Directory
from radsect.services.sink.server import Server
from radsect.services.sink.settings import SinkSettings
from tests.services.sink.front import Front
from tests.services.sink.hospital import Hospital
from tests.support import resources


@pytest.fixture
def front(hapi):
    with closing(Front(hapi)) as front:
        yield front


@pytest.fixture
def hospital(engine, client):
    return Hospital(engine, client)


@pytest.fixture
def version(engine):
    """Versions of reports about a patient that no other test has, each by itself."""
    patient = uuid.uuid4().hex
    return lambda *arguments, **fields: resources.version(
        engine, *arguments, patient=patient, **fields
    )


@pytest.fixture
def stored(client):
    """What HAPI holds under a resource's id or a record's key, or an empty dict."""

    def stored(report):
        name = report["id"] if isinstance(report, dict) else report.key.decode()
        answer = client.get(f"DiagnosticReport/{name}")
        return answer.json() if answer.is_success else {}

    return stored


@pytest.fixture
def connect():
    """Gives a server and what delivers to it, as a new sink has them."""
    with ExitStack() as stack:

        def connect(url, **settings):
            usual = {"fhir_url": url, "fhir_timeout_seconds": 120, "fhir_connections": 4}
            server = stack.enter_context(closing(Server(SinkSettings(**usual | settings))))
            return server, Deliverer(server, stack.enter_context(closing(Directory(server))))

        yield connect


@pytest.fixture
def deliver(connect):
    """Delivers records, or resources, in their order, and gives what became of each."""

    def deliver(url, *sent, **settings):
        _, deliverer = connect(url, **settings)
        records = [resources.record(one) if isinstance(one, dict) else one for one in sent]
        deliverer.expect(records)
        return [deliverer.deliver(record) for record in records]

    return deliver
