import pytest

from tests.faults import site as sites


@pytest.fixture(scope="package")
def _one_broker():
    with sites.site(1, sites.HASTY_BROKERS) as ours:
        yield ours


@pytest.fixture
def site(_one_broker):
    """One broker, behind a proxy that is mended after each test."""
    yield _one_broker
    _one_broker.proxy.mend()
