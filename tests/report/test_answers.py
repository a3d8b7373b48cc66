"""Whatever the result, its headline, colour, verdict, summary and gate say one thing."""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import heldonce
from heldonce.core.views.records import Drawings
from heldonce.errors import GateError
from heldonce.report import outlines
from heldonce.report.answers import answer_of
from heldonce.report.render.html import as_html
from heldonce.report.render.markdown import as_markdown
from heldonce.report.sections import monitoring
from heldonce.report.sections.status import status_page
from heldonce.results.evaluation import LookFacts
from heldonce.results.result import Result, record_of
from heldonce.study.publish.gate import enforce
from rendering import KINDS, compared
from steps import monitor
from watching import LATER, LOG, logged

OPENINGS = {
    "pass": ("Ship ",),
    "fail": ("Keep ", "Do not ship"),
    "inconclusive": ("Not decided",),
    "insufficient_data": ("Not decided",),
}


def box(page):
    """The colour, the headline and all the text of a page's first box."""
    tone, inner = re.search(r'(?s)<div class="verdict (\w+)">(.*?)</div>', page).groups()
    lines = unescape(re.sub("<[^>]+>", "", inner)).strip().splitlines()
    return tone, lines[0], " ".join(" ".join(lines).split())


def page_of(result):
    return as_html(result, outlines.page(result, Drawings(), None))


def opens(record):
    try:
        return bool(enforce(Result(record)))
    except GateError:
        return False


@settings(max_examples=120)
@given(
    kind=st.sampled_from(KINDS),
    noises=st.lists(st.sampled_from([0.2, 0.95, 3.0]), min_size=1, max_size=3),
    rows=st.sampled_from([60, 240]),
    guarded=st.booleans(),
    taint=st.sampled_from([None, None, "leak", "reused"]),
)
def test_a_comparison_of_any_kind_gives_one_answer(kind, noises, rows, guarded, taint):
    result = record_of(compared(kind, noises, rows, guarded=guarded))
    if taint == "leak":
        result = replace(result, leak="`x` gives the target away.")
    elif taint:
        result = replace(result, look=LookFacts("reused", "Once more."))
    tone, headline, text = box(page_of(result))
    expected = "inconclusive" if taint and result.verdict == "pass" else result.verdict
    assert tone == expected
    assert headline.startswith(OPENINGS[tone])
    assert opens(result) == (tone == "pass")
    label = {"insufficient_data": "Too little data"}.get(result.verdict, result.verdict.title())
    for said in (f"Verdict: {label}", f"As of {result.created_at[:10]}", "Main risk: ", "Next: "):
        assert said in text
    summary = as_markdown(result, outlines.summary(result))
    assert summary.startswith(tuple(f"### {each}" for each in OPENINGS[tone]))


def test_a_monitor_and_the_fleet_are_red_exactly_when_their_gate_is_closed(project):
    broken = LOG.assign(x3=LOG.x3.where(LOG.day < "2025-09-01"))
    path = logged(project, broken)
    seen, fleet = record_of(monitor(path, as_of=LATER)), record_of(heldonce.status(path))
    tone, headline, text = box(as_html(seen, monitoring.page(seen)))
    assert (tone, headline) == ("fail", "Broken feed")
    assert "As of 2025-11-01" in text and "Next: Mend" in text
    assert "not shown to be worse" not in seen.conclusion

    states = st.tuples(
        st.sampled_from(["feed", "performance", "blind"]),
        st.sampled_from(["open", "acknowledged", "resolved"]),
    )

    @given(st.lists(states, max_size=3), st.booleans())
    def monitored(found, feed_is_broken):
        incidents = [replace(seen.incidents[0], kind=kind, state=state) for kind, state in found]
        result = replace(seen, incidents=incidents, feed=seen.feed if feed_is_broken else ())
        tone, headline, text = box(as_html(result, monitoring.page(result)))
        assert (tone == "fail") == (not opens(result)) == any(s == "open" for _, s in found)
        assert (tone == "pass") == (headline == "No alarm")
        assert tone != "pass" or not (feed_is_broken or result.standing)
        assert "Next: " in text

    @given(st.lists(st.sampled_from(["incident", "blind", "acknowledged", "unwatched", "ok"])))
    def together(found):
        result = replace(fleet, studies=[replace(fleet.studies[0], state=each) for each in found])
        tone, _, text = box(as_html(result, status_page(result)))
        assert (tone == "fail") == (not opens(result))
        assert (tone == "pass") == (set(found) == {"ok"})
        assert "As of " in text and "Next: " in text

    monitored()
    together()


def test_several_challengers_that_differ_are_each_named():
    result = record_of(compared("regression", [0.2, 3.0]))
    assert result.decision == "Do not ship them all: `new1` fails; `new0` passes."


@pytest.mark.parametrize(
    ("most", "said"),
    [(0.05, "Do not ship: .* `old` fails it too, at 0.8"), (5, "Ship `new0`")],
)
def test_a_guardrail_says_that_the_baseline_breaks_it_too(most, said):
    guard = [{"metric": "mae", "at_most": most}]
    assert re.match(said, compared("regression", [0.2], guardrails=guard).to_dict()["decision"])


def test_a_guardrail_that_the_baseline_meets_keeps_the_baseline():
    y = np.arange(400.0) + 0.5
    small, rng = np.arange(400) < 100, np.random.default_rng(0)
    models = {"old": y + rng.normal(0, 3 - 2.9 * small), "new": y + rng.normal(0, 1, 400)}
    guard = {"metric": "mae", "at_most": 0.3, "slice": {"small": "True"}}
    result = heldonce.compare(y, models, metric="mae", slices={"small": small}, guardrails=[guard])
    assert result.to_dict()["decision"].startswith("Keep `old`")
    assert list(result.conditions.baseline_verdict[1:]) == ["pass"]


def test_a_page_claims_only_what_happened():
    page = page_of(record_of(compared("regression", [0.2])))
    assert not re.search("holdout|fixed before| points", page)
    ranked = record_of(compared("items", [0.2, 3.0], rank=True))
    assert box(page_of(ranked))[1] == "new0 is the best of the 3 models."


def test_the_risk_at_a_new_site_is_the_main_one():
    result = record_of(compared("regression", [0.5], 600, sites=np.arange(600) % 6))
    assert answer_of(result).risk.startswith("At a single new site, the gain of `new0`")
