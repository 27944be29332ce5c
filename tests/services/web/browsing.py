"""Steps that the browser tests share."""

from playwright.sync_api import expect


def press(page, *keys):
    """Presses keys, the last of which opens another page."""
    _await_autofocus(page)
    for key in keys[:-1]:
        page.keyboard.press(key)
    with page.expect_event("load"):
        page.keyboard.press(keys[-1])
    _await_autofocus(page)


def _await_autofocus(page):
    """A browser gives it with the first frame, which may come after the page has loaded."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def ticked(page):
    return [box.get_attribute("value") for box in page.locator(".decision :checked").all()]


def expect_question(page, text):
    expect(page.locator("#question")).to_have_text(text)


def not_saved(page):
    return page.locator(".decision [role=alert]", has_text="Not saved")
