"""The paste page and the API's page, in real Chromium."""

import os
import subprocess

import orjson
import pytest
from playwright.sync_api import expect

from tests.services.web.serving import PASSWORD
from tests.support import messages
from tests.support.messages import oru

FIRST = "FINDINGS: An embolus fills the left pulmonary artery. </textarea><img src=x>"
SECOND = "FINDINGS: Both lungs are clear."


@pytest.fixture
def page(open_tab, site):
    tab = open_tab(permissions=["clipboard-read", "clipboard-write"])
    tab.goto(site.url)
    return tab


def paste(page, text):
    """As people do: a click in the box, and Ctrl-V."""
    page.evaluate("text => navigator.clipboard.writeText(text)", text)
    page.locator("#report").click()
    page.keyboard.press("Control+v")


def convert(page, text, shown):
    paste(page, text)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#results")).to_contain_text(shown)


def test_the_next_paste_replaces_the_last_and_back_returns_to_it(page):
    convert(page, FIRST, "</textarea><img src=x>")
    page.locator(".prose a").first.hover()
    expect(page.locator(".filed .twin")).to_contain_text("An embolus fills")

    paste(page, SECOND)
    expect(page.locator("#report")).to_have_value(SECOND)
    expect(page.locator(".report")).to_have_count(0)
    page.go_back()
    expect(page.locator("#report")).to_have_value(FIRST)
    expect(page.locator(".statement")).to_contain_text("Present")


def test_the_text_outlasts_the_sample_back_a_reload_and_a_failure(page):
    convert(page, SECOND, "Both lungs")
    page.locator(".prose a").first.click()
    page.get_by_role("button", name="Try a sample").click()
    expect(page.locator("#results")).to_contain_text("DEMO1001")
    expect(page.locator("#report")).to_have_value(SECOND)
    page.go_back()
    expect(page.locator(".panes")).to_contain_text("Both lungs")

    page.get_by_role("link", name="API").click()
    page.wait_for_url("**/docs")
    for step in (page.go_back, page.reload):
        step()
        expect(page.locator("#report")).to_have_value(SECOND)
        expect(page.locator(".panes")).to_contain_text("Both lungs")

    page.context.set_offline(True)
    page.get_by_role("button", name="Convert").click()
    expect(page.get_by_role("alert")).to_contain_text("Not converted")
    expect(page.locator("#report")).to_have_value(SECOND)


def test_the_fhir_can_be_viewed_copied_and_downloaded(page, engine):
    convert(page, oru().decode(), "A100")
    page.get_by_text("View the FHIR").click()
    page.get_by_role("button", name="Copy FHIR").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download FHIR").click()
    wanted = orjson.loads(engine.render(engine.convert(oru())[0], "fhir"))
    assert orjson.loads(page.locator("#fhir").inner_text()) == wanted
    assert orjson.loads(page.evaluate("navigator.clipboard.readText()")) == wanted
    assert orjson.loads(download.value.path().read_bytes()) == wanted


def test_an_escape_is_read_in_the_character_set_that_the_message_declares(page):
    text = messages.obx("FINDINGS: Sj\\XF6\\gren cysts in the lung, and a normal œsophagus.")
    segments = (messages.msh(f18="8859/1"), messages.pid(), messages.obr(), text)
    convert(page, "\n".join(segments), "Sjögren cysts in the lung, and a normal œsophagus")


def test_a_rejection_is_an_alert_in_words(page):
    convert(page, "PID|1||P1\nOBX|1|TX|||Text.", "This could not be read")
    expect(page.get_by_role("alert")).to_contain_text("MSH")


def test_a_print_has_the_report_alone_with_each_item_of_its_impression_on_a_line(page):
    text = f"{SECOND}\nIMPRESSION:\n1. No embolus.\n2. Clear lungs."
    convert(page, oru(text).decode(), "A100")
    page.get_by_text("View the FHIR").click()
    page.emulate_media(media="print")
    printed = page.locator("body").inner_text()
    assert printed.strip() == page.locator(".report").inner_text().strip()
    assert printed.count("\n2. Clear lungs.") == 2


def test_the_api_pages_example_works_as_shown(page, site, tmp_path):
    page.goto(f"{site.url}/docs")
    command = page.locator("#example").inner_text()
    # With no terminal, curl reads the password that it asks for from standard input.
    done = subprocess.run(
        ["bash", "-c", command],
        input=f"{PASSWORD}\n".encode(),
        capture_output=True,
        cwd=tmp_path,
        env={"PATH": os.environ["PATH"]},
        start_new_session=True,
    )
    assert orjson.loads(done.stdout)["resourceType"] == "DiagnosticReport"


def test_a_user_who_may_only_convert_is_not_offered_the_queue(open_tab, site):
    page = open_tab("engine")
    page.goto(site.url)
    expect(page.get_by_role("link")).to_have_text(["Convert", "API"])
    expect(page.get_by_role("search")).to_have_count(0)
