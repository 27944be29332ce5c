import shutil
from itertools import count

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.services.web.serving import PASSWORD, Server
from tests.support import running

_FACILITIES = count(1)


@pytest.fixture(scope="package")
def site(kafka, tmp_path_factory):
    """One server with logins, whose `topics` the tests share. Each has a `facility` of its own."""
    folder, topics = tmp_path_factory.mktemp("site"), running.Topics(kafka.address)
    users = "\n".join(f"{name}:{PASSWORD}" for name in ("first", "second", "engine"))
    with Server(
        lambda *line, env: running.Service(folder / "log", line, env),
        *("--api-users", "engine", "--clinical-route", "ring the duty radiologist"),
        env=topics.env | {"RADSECT_USERS": users},
        auth=("first", PASSWORD),
    ) as server:
        server.topics = topics
        yield server
        assert server.service.stop() == 0


@pytest.fixture
def facility():
    return f"SITE{next(_FACILITIES)}"


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on the PATH"
    expect.set_options(timeout=60_000)  # Patient, because the machine may be busy.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_tab(browser):
    """A tab fails its test if a script breaks, or the content security policy objects."""
    complaints, contexts = [], []

    def note(said):
        # An error's status is logged too, and the tests look at those themselves.
        if said.type == "error" and "Failed to load resource" not in said.text:
            complaints.append(said.text)

    def open_tab(user="first", **options):
        usual = {"viewport": {"width": 1366, "height": 650}}
        usual["http_credentials"] = {"username": user, "password": PASSWORD}
        contexts.append(browser.new_context(**usual | options))
        tab = contexts[-1].new_page()
        tab.set_default_timeout(60_000)
        tab.on("console", note)
        tab.on("pageerror", lambda error: complaints.append(error.message))
        return tab

    yield open_tab
    for context in contexts:
        context.close()
    assert complaints == []


@pytest.fixture
def page(open_tab):
    return open_tab()
