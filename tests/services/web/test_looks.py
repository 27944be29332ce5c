"""How the pages look in real Chromium: in a low window, on a phone, in the dark and to axe."""

import math
from itertools import combinations

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from radsect import sections
from radsect.report import Review
from tests.services.web.serving import (
    EMBOLIC,
    EMBOLUS,
    LUNGS,
    UNSURE,
    WHOLE_BODY,
    address,
    publish,
    report,
)

PHONE = {"viewport": {"width": 390, "height": 780}, "is_mobile": True, "has_touch": True}
LONG = "A rounded structure lies beside the bladder" + ", abutting the sidewall" * 5 + "."
# Each label's shape, and its colour as the screen shows it.
LABEL_LOOKS = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  return [...document.querySelectorAll("h4 .label")].map((label) => {
    const style = getComputedStyle(label);
    canvas.fillStyle = style.borderTopColor;
    canvas.fillRect(0, 0, 1, 1);
    const isFilled = style.backgroundColor === style.borderTopColor;
    return [`${style.borderRadius} ${isFilled}`, [...canvas.getImageData(0, 0, 1, 1).data]];
  });
}"""


@pytest.fixture(scope="module")
def long_report(site, engine):
    sentences = {EMBOLUS: EMBOLIC} | {f"A nodule measures {size} mm.": () for size in range(30)}
    sentences |= {LONG: UNSURE}
    result = report(engine, sentences, "LOOKS", "L1", review=(Review.CUT_OFF,), f4=WHOLE_BODY)
    publish(site.topics, result, report(engine, [LUNGS], "LOOKS", "L1", f3="A2"))
    site.queue_with("LOOKS", waiting=4)
    return result


def assert_accessible(page):
    violations = Axe().run(page).response["violations"]
    assert [(one["id"], one["nodes"][0]["html"]) for one in violations] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


@pytest.mark.parametrize("options", [{}, PHONE], ids=["1366x650", "phone"])
def test_the_sentence_and_every_tick_are_in_view(open_tab, site, long_report, options):
    page = open_tab(**options)
    for number in (0, 15, 31):
        page.goto(f"{site.url}{address(long_report, number)}")
        for selector in ("#question", "#save", ".decision .embolism"):
            expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
        expect(page.locator(".sections")).to_be_in_viewport(ratio=0.99)
        assert page.locator("#question").bounding_box()["width"] > 300
        if not options:
            expect(page.locator(".prose [aria-current]")).to_be_in_viewport()
    page.goto(f"{site.url}/queue?facility=LOOKS")
    assert page.locator("[data-step]").last.bounding_box()["width"] > 300


@pytest.mark.parametrize("options", [{}, PHONE | {"color_scheme": "dark"}], ids=["light", "dark"])
def test_axe_finds_nothing_on_any_page(open_tab, site, long_report, options):
    page = open_tab(**options)
    for path in (
        "/queue?facility=LOOKS",
        f"/found?patient={long_report.report.id}",
        address(long_report),
        address(long_report, 0),
        "/overview?facility=LOOKS",
        "/docs",
        "/missing",
    ):
        page.goto(f"{site.url}{path}")
        assert_accessible(page)
    page.goto(site.url)
    page.get_by_role("button", name="Try a sample").click()
    page.get_by_text("View the FHIR").click()
    assert_accessible(page)


def test_a_printed_review_page_is_the_report_alone(page, site, long_report):
    page.goto(f"{site.url}{address(long_report, 0)}")
    page.emulate_media(media="print", color_scheme="dark")
    assert page.locator("body").inner_text().strip() == page.locator(".report").inner_text().strip()
    expect(page.locator(".panes")).to_have_css("background-color", "rgb(255, 255, 255)")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_file_styles_every_section_apart_with_nothing_but_itself(
    open_tab, engine, tmp_path, scheme
):
    result = report(engine, [f"A nodule measures {size} mm." for size in range(len(sections.ALL))])
    pairs = zip(result.sentences, sections.SECTIONS, strict=True)
    filed = tuple(sentence._replace(sections=(slug,)) for sentence, slug in pairs)
    (tmp_path / "a.html").write_bytes(engine.render(result._replace(sentences=filed), "html"))
    page = open_tab(color_scheme=scheme)
    page.goto((tmp_path / "a.html").as_uri())
    looks = dict(zip(sections.SECTIONS, page.evaluate(LABEL_LOOKS), strict=True))
    alike = [
        (one, other)
        for (one, (shape, colour)), (other, (its_shape, its_colour)) in combinations(
            looks.items(), 2
        )
        if shape == its_shape and math.dist(colour, its_colour) < 25
    ]
    assert alike == []
    assert_accessible(page)
    page.locator(".prose a").first.press("Enter")
    expect(page.locator(".filed :target")).to_contain_text("0 mm")
