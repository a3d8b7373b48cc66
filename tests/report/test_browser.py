"""The report as a reader's browser shows it."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import heldonce
import steps
from heldonce.report.render.html import embedded
from rendering import KINDS, compared, report_page
from simulated import LINEAR, patients
from watching import LATER, LOG, ROLES, logged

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


def opened(browser, html, tmp_path, **context):
    (file := tmp_path / "report.html").write_text(html, encoding="utf-8")
    page = browser.new_page(**context)
    page.goto(file.as_uri())
    return page


def two_models(folder, shift, names=("old", "new")):
    rng = np.random.default_rng(0)
    base, noise = rng.normal(size=(2, 400))
    models = dict(zip(names, (base, base + shift + noise - noise.mean()), strict=True))
    file = folder / "compared.html"
    heldonce.compare(None, models, metric="mean_score", slices={names[0]: base > 0}, report=file)
    return file.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("shift", "said"), [(1, "Ship new:"), (-1, "Keep old:"), (0.01, "Not decided:")]
)
def test_the_decision_and_its_picture_are_on_a_phones_first_screen(browser, tmp_path, shift, said):
    html = two_models(tmp_path, shift)
    page = opened(browser, html, tmp_path, viewport={"width": 390, "height": 800})
    for each in (page.get_by_text(said).first, page.locator(".forest").first):
        box = each.bounding_box()
        assert box["y"] + box["height"] < 800


def test_a_dark_page_is_dark_and_prints_on_white_with_nothing_folded(browser, evaluation, tmp_path):
    page = opened(browser, report_page(*evaluation()), tmp_path, color_scheme="dark")
    ink = "+getComputedStyle(document.body).color.match(/\\d+/)[0]"
    record = page.locator("details").last.locator("> :not(summary)").first
    assert page.evaluate(ink) > 200
    assert not record.evaluate("each => each.checkVisibility()")
    page.emulate_media(media="print")
    assert page.evaluate(ink) < 60
    assert record.evaluate("each => each.checkVisibility()")


def test_long_and_right_to_left_names_and_backticks_stay_text(browser, tmp_path):
    names = "\u05de\u05d5\u05d3\u05dc " * 3 + "x" * 70, "a`b`c"
    html = two_models(tmp_path, 1, names)
    page = opened(browser, html, tmp_path, viewport={"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("bdi").count()
    assert "Ship a`b`c:" in page.inner_text("body")


def pages_of_every_kind(new_project):
    project, watching = new_project(), new_project()
    folder = project.folder

    def comparison(name, *arguments, **keys):
        compared(*arguments, **keys, report=folder / f"{name}.html")
        return name, folder / f"{name}.html"

    yield from (comparison(kind, kind, [0.2]) for kind in KINDS)
    yield comparison("several", "regression", [0.2, 0.95, 3.0], guarded=True)
    yield comparison("ranks", "items", [0.2, 0.95, 3.0], rank=True)
    yield comparison("sites", "regression", [0.5], 600, sites=np.arange(600) % 6)
    candidates = {"old": LINEAR | {"features": ["x1"]}, "new": LINEAR}
    keys = {"columns": ROLES, "candidates": candidates, "compare": {"baseline": "old"}}
    path = project.write(patients(1500), slices=["ward"], **keys)
    yield "develop", steps.develop(path).to_dict()["artifacts"]["report"]
    files = steps.evaluate(path).to_dict()["artifacts"]
    yield from (("evaluate", files["report"]), ("card", files["card_page"]))
    path = logged(watching, LOG.assign(x3=LOG.x3.where(LOG.day < "2025-09-01")), window="week")
    yield "monitor", steps.monitor(path, as_of=LATER).to_dict()["artifacts"]["report"]
    yield "status", heldonce.status(path, report=folder / "s.html").to_dict()["artifacts"]["report"]


# What is cut off at the right. On a screen, a wide table may scroll inside its frame.
CUT_OFF = """width => [...document.querySelectorAll('main *')]
    .filter(each => matchMedia('print').matches || !each.parentElement.closest('.wide'))
    .filter(each => each.checkVisibility() && each.getBoundingClientRect().right > width + 1)
    .map(each => each.outerHTML.slice(0, 80))"""


def test_no_kind_of_page_overflows_or_loads_anything(browser, new_project):
    page, requests, faults = browser.new_page(), [], {}
    page.on("request", lambda request: requests.append(request.url))
    # Playwright's event loop must not be running in the thread that makes the pages.
    with ThreadPoolExecutor(1) as thread:
        files = thread.submit(dict, pages_of_every_kind(new_project)).result()
    for name, file in files.items():
        page.goto(Path(file).as_uri())
        page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
        for media, width in (("screen", 390), ("screen", 1200), ("print", 700)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            answer = page.locator(".verdict").bounding_box()
            found = page.evaluate(CUT_OFF, width)
            if found or answer["y"] + answer["height"] > 800:
                faults[name, width] = found[:3] or "the answer leaves the first screen"
    assert faults == {}
    assert requests == [Path(file).as_uri() for file in files.values()]
