"""The review pages in real Chromium, by keyboard."""

import re

from playwright.sync_api import expect

import radsect
from radsect import sections
from radsect.kafka import corrections
from radsect.report import Review
from radsect.sandbox import broker
from radsect.services.web.review.report_page import KEYS
from tests.services.web.browsing import expect_question, not_saved, press, ticked
from tests.services.web.serving import (
    EMBOLIC,
    EMBOLUS,
    HEART,
    LIVER,
    LUNGS,
    UNSURE,
    WHOLE_BODY,
    Server,
    address,
    publish,
    report,
)
from tests.support import mishaps, running

# A made-up device, so that no model can know it without being told.
TAUGHT = "The Zorvex is seen beside the spine."


def queued(site, facility, *results, waiting):
    """The address of the queue, once it has them."""
    publish(site.topics, *results)
    site.queue_with(facility, waiting=waiting)
    return f"{site.url}/queue?facility={facility}"


def decisions(site, result):
    found = corrections.read_all(site.topics.settings)
    return [one for one in found if one.report_id == result.report.id]


def test_two_reviewers_share_the_queue_and_a_decision_is_shown_before_it_is_replaced(
    open_tab, site, engine, facility
):
    result = report(engine, [LIVER, LUNGS, HEART], facility)
    queue = queued(site, facility, result, waiting=3)
    first, second = open_tab("first"), open_tab("second")
    for page in (first, second):
        page.goto(queue)
    for page, sentence in ((first, LIVER), (second, LUNGS)):
        expect(page.locator("[data-step]").first).to_be_focused()
        press(page, "Enter")
        expect_question(page, sentence)

    press(second, "k")
    expect(second.get_by_text("first has this open too")).to_be_visible()
    press(first, "3", "Enter")
    expect_question(first, LUNGS)
    second.keyboard.press("Enter")
    expect(not_saved(second)).to_contain_text("Corrected to Pleura by first")
    second.keyboard.press("Enter")
    assert ticked(second) == ["upper-abdomen"]
    assert [one.reviewer for one in decisions(site, result)] == ["first"]

    press(second, "Control+Enter")
    expect_question(second, HEART)
    assert [one.reviewer for one in decisions(site, result)] == ["second"]


def test_a_decision_outlasts_a_resend_and_follows_its_sentence(page, site, engine, facility):
    result = report(engine, {LUNGS: (), LIVER: UNSURE}, facility)
    queued(site, facility, result, waiting=1)
    page.goto(f"{site.url}{address(result, 1)}?facility={facility}")
    queued(site, facility, result, report(engine, [HEART], facility, "P2"), waiting=2)
    press(page, "3", "Enter")
    expect(page.get_by_role("status").filter(has_text="Saved")).to_be_visible()

    page.go_back()
    expect(page.get_by_text("Saved")).to_have_count(0)
    assert ticked(page) == ["pleura"]
    expect(page.locator("#save")).to_contain_text("Save correction")
    expect(page.locator(".report .notice")).to_contain_text("Reviewed.")

    moved = report(engine, {"Both lungs are now clear.": (), LIVER: UNSURE}, facility, hour=2)
    publish(site.topics, moved)
    assert "Corrected to Pleura" in site.page_with(address(moved), "now clear")
    site.queue_with(facility, waiting=1)
    page.keyboard.press("7")
    expect(page.locator("#save")).to_contain_text("Confirm")
    press(page, "Enter")
    (standing,) = decisions(site, result)
    assert (standing.sections, standing.start) == (("upper-abdomen",), moved.sentences[1].start)


def test_back_brings_back_ticks_that_were_not_saved(page, site, engine, facility):
    result = report(engine, [LIVER, LUNGS], facility)
    page.goto(queued(site, facility, result, waiting=2))
    press(page, "Enter")
    press(page, "3", "5", "s")
    expect_question(page, LUNGS)
    page.go_back()
    expect(page.locator("#save")).to_contain_text("Save correction")
    assert (ticked(page), decisions(site, result)) == (["pleura", "cardiovascular"], [])


def test_q_returns_to_the_same_page_of_the_queue(page, site, engine, facility):
    result = report(engine, [f"A nodule measures {size} mm." for size in range(52)], facility)
    page.goto(queued(site, facility, result, waiting=52))
    press(page, "n")
    press(page, "j", "Enter")
    expect_question(page, "A nodule measures 51 mm.")
    press(page, "q")
    expect(page.locator("[data-step]")).to_have_text([re.compile("50 mm"), re.compile("51 mm")])


def test_every_section_of_a_whole_body_exam_has_a_key(page, site, engine, facility):
    result = report(engine, [LIVER], facility, f4=WHOLE_BODY)
    page.goto(queued(site, facility, result, waiting=1))
    press(page, "Enter")
    offered = sections.of_exam(sections.BODY)
    expect(page.locator(".sections label")).to_have_count(len(offered))
    press(page, *[KEYS[slug] for slug in offered], "Enter")
    assert [one.sections for one in decisions(site, result)] == [offered]
    assert KEYS.keys() == sections.SECTIONS.keys()
    assert len(set(KEYS.values()) - set("ehjkqs")) == len(KEYS)


def test_a_whole_report_comes_first_and_its_status_can_be_corrected(page, site, engine, facility):
    doubted = report(engine, {LUNGS: EMBOLIC}, facility, "P1")
    conflict = (Review.EMBOLISM_CONFLICT,)
    result = report(engine, {LUNGS: (), EMBOLUS: ()}, facility, "P2", review=conflict)
    page.goto(queued(site, facility, doubted, result, waiting=2))
    press(page, "Enter")
    expect(page.locator(".evidence")).to_have_text(EMBOLUS)
    expect(page.locator(".route")).to_have_text(
        "This teaches the model and alerts no one. "
        "If it matters to the patient, ring the duty radiologist."
    )
    press(page, "2", "e", "Tab", "Tab", "Space", "Enter")
    expect_question(page, LUNGS)
    (saved,) = decisions(site, result)
    ((start, end),) = saved.evidence
    assert (saved.model_embolism, saved.embolism) == ("present", "chronic")
    assert saved.text[start:end] == EMBOLUS

    page.get_by_role("link", name="Change it").click()
    expect(page.locator(".statement")).to_contain_text("Corrected to Chronic by first")
    expect(page.locator(".statement .embolism")).to_have_text("Present")


def test_search_ignores_letter_case_and_tells_patients_apart(page, site, engine, facility):
    one = report(engine, [LIVER], facility, "Pat1", f3="CT1031")
    other = report(engine, [LUNGS], "ELSEWHERE", "Pat2", f3="CT1031", f7="202601020900")
    page.goto(queued(site, facility, one, other, waiting=1))
    site.page_with(address(other), LUNGS)

    def find(name):
        page.keyboard.press("/")
        page.keyboard.type(name)
        press(page, "Enter")

    find("ct1031")
    press(page, "Enter")
    page.go_back()
    expect(page.locator("tbody tr")).to_contain_text(
        [
            re.compile(rf"Pat1\s+{facility}\s+CT1031\s+2026-03-04"),
            "Pat2 ELSEWHERE CT1031 2026-01-02",
        ]
    )
    assert "1031" not in page.url.replace(one.report.id, "")
    for name in ("pAT2", other.report.id.upper()):
        find(name)
        assert page.url.endswith(address(other))
    page.keyboard.press("Enter")
    find("CT103")
    expect(page.get_by_role("alert")).to_contain_text("No report has that")
    assert decisions(site, other) == []


def test_the_form_works_without_scripts(open_tab, site, engine, facility):
    result = report(engine, [LIVER], facility)
    page = open_tab(java_script_enabled=False)
    page.goto(queued(site, facility, result, waiting=1))
    page.locator("[data-step]").click()
    page.get_by_label("Upper abdomen").uncheck()
    page.locator("#save").click()
    expect(not_saved(page)).to_contain_text("Choose one or more")
    page.get_by_label("Pleura").check()
    page.locator("#save").click()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert [one.sections for one in decisions(site, result)] == [("pleura",)]


def test_an_outage_loses_no_choice_and_a_remade_topic_is_followed(page, engine, start):
    with broker.cluster() as (local,):
        topics = running.Topics(local.address, partitions=1)
        publish(topics, report(engine, [LIVER, LUNGS, HEART]))
        server = Server(start, env=topics.env)
        server.queue_with(waiting=3)
        page.goto(f"{server.url}/queue")
        press(page, "Enter")
        press(page, "Enter")
        expect(page.get_by_text("✓ Saved")).to_be_visible()

        local.kill()
        for key in ("3", "5", "Enter"):
            page.keyboard.press(key)
        expect(not_saved(page)).to_contain_text("Kafka")
        expect(page.get_by_text("✓ Saved")).to_have_count(0)
        assert server.post("/convert", content=LUNGS).status_code == 200
        assert server.service.get("/readyz").status_code == 200
        server.page_with("/queue", "Not connected")
        for step in (page.go_back, page.go_forward):
            step()
            expect(page.get_by_text("✓ Saved")).to_have_count(0)
        assert ticked(page) == ["pleura", "cardiovascular"]

        local.start()
        server.queue_with(waiting=2)
        press(page, "Enter")
        expect_question(page, HEART)
        assert corrections.read_all(topics.settings)[1].sections == ("pleura", "cardiovascular")

        mishaps.remake(topics, topics.settings.current_topic, cleanup_policy="compact")
        publish(topics, report(engine, [EMBOLUS], patient="P2"))
        server.page_with("/queue", EMBOLUS)
        page.goto(f"{server.url}/queue")
        expect(page.locator("[data-step]")).to_have_text([EMBOLUS])

        press(page, "Enter")
        assert server.service.stop() == 0
        for key in ("9", "Enter"):
            page.keyboard.press(key)
        expect(not_saved(page)).to_contain_text("did not answer")
        assert ticked(page) == ["other"]


def filed(engine, sentence):
    return engine.convert(f"FINDINGS: {LUNGS} {sentence}")[0].sentences[1].sections


def test_a_correction_teaches_a_new_model(page, engine, topics, start, tmp_path):
    guesses = filed(engine, TAUGHT)
    slug = next(s for s in ("lines-tubes", "upper-abdomen", "pleura") if s not in guesses)
    publish(topics, report(engine, {LUNGS: (), TAUGHT: UNSURE, EMBOLUS: ()}))
    server = Server(start, env=topics.env)
    server.queue_with(waiting=1)
    page.goto(f"{server.url}/queue")
    press(page, "Enter")
    press(page, "e")
    page.get_by_role("button", name="Confirm").click()
    page.get_by_text("✓ Saved").wait_for()
    page.locator(".prose").get_by_text(TAUGHT).click()
    expect(page.locator("#save")).to_be_focused()
    press(page, KEYS[slug], "Enter")
    server.queue_with(waiting=0, reviewed=2)

    candidate, retrained = tmp_path / "candidate", tmp_path / "bundle"
    for line in (
        ("train", "--corrections", "--epochs", 2, "--out", candidate),
        # So short a training may not pass the gate, which has tests of its own.
        ("export", candidate, "--out", retrained, "--version", "site-1", "--force"),
    ):
        done = running.run(*line, env=topics.env)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
    assert slug in filed(radsect.Engine(model=retrained), TAUGHT)
