import os

import httpx
import pytest
from hypothesis import HealthCheck, settings

import radsect
from radsect.sandbox import broker
from tests.hapi import drivers
from tests.support.receivers import Receiver
from tests.support.released import Release
from tests.support.running import Service, Topics

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith("RADSECT_")]:
    del os.environ[name]

# No test process may take a port whose server another one is about to start or restart.
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    share = int(worker.removeprefix("gw")), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    broker._PORTS = (port for port in broker._PORTS if port % share[1] == share[0])


# Each of these starts a server, Java, a browser or torch.
SLOW_FIXTURES = set(
    "kafka own_kafka addresses start server hapi hapi_errors browser trained".split()
)
SLOW_FOLDERS = {"faults", "helm", "sandbox"}


def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES & set(item.fixturenames) or item.path.parent.name in SLOW_FOLDERS:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def engine():
    return radsect.Engine(timezone="America/New_York")


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="session")
def kafka():
    """One real broker for the whole run. Tests that break a broker start their own."""
    with broker.cluster() as (local,):
        yield local


@pytest.fixture(scope="session")
def hapi():
    with drivers.fhir_server() as base:
        yield base


@pytest.fixture(scope="session")
def client(hapi):
    headers = {"Accept": "application/fhir+json", "Cache-Control": "no-cache"}
    with httpx.Client(base_url=hapi, headers=headers, timeout=120) as client:
        yield client


@pytest.fixture
def topics(kafka):
    return Topics(kafka.address)


@pytest.fixture
def receiver(tmp_path):
    """python-hl7's MLLP server."""
    with Receiver(tmp_path).start() as running:
        yield running


@pytest.fixture
def start(tmp_path):
    """Starts `radsect ARGUMENTS` in the background, and kills it after the test."""
    started = []

    def start(*arguments, env=None):
        started.append(Service(tmp_path / f"service-{len(started)}.log", arguments, env))
        return started[-1]

    yield start
    for service in started:
        service.kill()
