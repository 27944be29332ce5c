"""The pages in real Chromium, by keyboard."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import radsect
from radsect.kafka import corrections
from radsect.sections import SECTIONS
from tests.services.web.serving import EMBOLIC, UNSURE, Server, publish, report
from tests.support import messages, running

# A made-up device, so that no model can know it without being told.
TAUGHT = "The Zorvex is seen beside the spine."
REWORDED = "A Zorvex is again noted."
DOUBTED = "A web crosses the left pulmonary artery."


@pytest.fixture
def page():
    """A tab that fails its test if a script breaks, or the content security policy objects."""
    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on the PATH"
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        tab.set_default_timeout(90_000)  # Patient, because the machine may be busy.
        expect.set_options(timeout=90_000)
        complaints = []
        tab.on("console", lambda said: said.type == "error" and complaints.append(said.text))
        tab.on("pageerror", lambda error: complaints.append(error.message))
        yield tab
        assert complaints == []


def press(page, *keys):
    """Presses keys, the last of which opens another page."""
    for key in keys[:-1]:
        page.keyboard.press(key)
    with page.expect_navigation():
        page.keyboard.press(keys[-1])


def sections(engine, sentence):
    return engine.convert(f"FINDINGS: Both lungs are clear. {sentence}")[0].sentences[1].sections


def test_a_correction_outlasts_a_restart_and_teaches_a_new_model(
    page, engine, topics, start, tmp_path
):
    guesses = sections(engine, TAUGHT) + sections(engine, REWORDED)
    slug = next(s for s in ("lines-tubes", "upper-abdomen", "pleura") if s not in guesses)
    sentences = {"Both lungs are clear.": (), TAUGHT: UNSURE, DOUBTED: EMBOLIC}
    publish(topics, report(engine, sentences))
    server = Server(start, "--reviewer", "first", env=topics.env)

    page.goto(server.url)
    page.get_by_label("Paste a report").fill(f"{messages.REPORT} </textarea><img src=x>")
    press(page, "Control+Enter")
    expect(page.locator(".filed").first).to_contain_text("An embolus fills")
    expect(page.locator(".prose")).to_contain_text("</textarea><img src=x>")
    page.locator(".prose a").first.hover()
    expect(page.locator(".filed .twin")).to_contain_text("An embolus fills")

    server.queue_with(waiting=2)
    page.get_by_role("link", name="Review queue").click()
    expect(page.locator("[data-step]").first).to_be_focused()
    press(page, "Enter")
    expect(page.locator("h1")).to_have_text(DOUBTED)
    press(page, "Enter")
    expect(page.locator("h1")).to_have_text(TAUGHT)
    press(page, "k")
    expect(page.locator("h1")).to_have_text("Both lungs are clear.")
    press(page, "j")
    page.locator("[name=sections]:checked").first.uncheck()
    page.locator(f"[name=sections][value={slug}]").check()
    press(page, "Enter")
    expect(page.get_by_text("No flagged sentence is waiting")).to_be_visible()
    confirmed, corrected = corrections.read_all(topics.settings)
    assert (confirmed.confirms, corrected.sections) == (True, (slug,))

    assert server.service.stop() == 0
    server = Server(start, env=topics.env)
    server.queue_with(waiting=0, reviewed=2)
    page.goto(f"{server.url}/queue")
    page.get_by_label("Accession").fill("A100")
    press(page, "Enter")
    expect(page.get_by_text(f"Corrected to {SECTIONS[slug]} by first").first).to_be_visible()

    candidate, retrained = tmp_path / "candidate", tmp_path / "bundle"
    for line in (
        ("train", "--corrections", "--out", candidate),
        ("export", candidate, "--out", retrained, "--version", "site-1"),
    ):
        done = running.run(*line, env=topics.env)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
    assert sections(radsect.Engine(model=retrained), REWORDED)[0] == slug


def test_a_converted_file_is_styled_with_nothing_but_itself(page, engine, tmp_path):
    (tmp_path / "a.html").write_bytes(engine.render(engine.convert(messages.REPORT)[0], "html"))
    page.goto((tmp_path / "a.html").as_uri())
    expect(page.locator(".panes")).to_have_css("display", "grid")
    page.locator(".prose a").first.press("Enter")
    expect(page.locator(".filed :target")).to_contain_text("An embolus fills")
