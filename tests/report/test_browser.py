"""The report as a reader's browser shows it."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from heldonce.report.html import embedded
from rendering import report_page

# For each chart, whether it has a size and some mark of data with a size.
DRAWN = """charts => charts.map(chart => {
    const sized = each => { const box = each.getBoundingClientRect(); return box.width > 1; };
    const marks = chart.querySelectorAll('circle, polyline:not(.dashed)');
    return chart.querySelector('svg').clientWidth > 200 && [...marks].some(sized);
})"""
TITLES = {
    "classification": ["by threshold", "Precision and recall", "ROC", "Calibration", "Confusion"],
    "regression": ["Residuals", "Bias of the total", "Coverage"],
}


# Not shared more widely: Playwright keeps an event loop running, which flows would trip over.
@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.mark.parametrize("task", TITLES)
def test_the_report_draws_offline_at_any_width_and_shows_markup_as_text(
    browser, evaluation, markup, task, tmp_path
):
    file = tmp_path / "report.html"
    file.write_text(report_page(*evaluation(task)), encoding="utf-8")
    page, messages, requests = browser.new_page(), [], []
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", messages.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    for width in (1200, 700, 390):
        page.set_viewport_size({"width": width, "height": 800})
        drawn = page.locator(".plot, .forest").evaluate_all(DRAWN)
        assert len(drawn) > 10
        assert all(drawn)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    text = page.inner_text("body")
    assert [each for each in (*markup, *TITLES[task]) if each not in text] == []
    assert "<code>" not in text
    assert page.locator("#user, script").count() == 0
    assert (messages, requests) == ([], [file.as_uri()])


def test_a_notebook_keeps_its_own_styles(browser, evaluation, markup):
    page = browser.new_page()
    page.set_content(embedded(report_page(*evaluation())))
    assert page.frame_locator("iframe").locator("h1").inner_text() in markup
    assert page.evaluate("getComputedStyle(document.body).maxWidth") == "none"
