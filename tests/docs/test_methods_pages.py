"""The examples on the pages about methods and for contributors, and what they are said to do."""

import numpy as np
import pytest

import heldonce
from heldonce.core.checks.checked import REGISTERED, Checked
from heldonce.core.metrics import CATALOG, metric_for
from heldonce.core.splitting.splits import DEVELOPMENT
from manual import blocks
from simulated import dataset, patients, protocol
from support import ROOT


def defined_on(page):
    names = {}
    for block in blocks(ROOT / "docs" / page, "python"):
        exec(block.text, names)
    return names


@pytest.fixture
def contributed():
    """The guide's examples register themselves, which no other test may see."""
    yield defined_on("architecture.md")
    del CATALOG["mean_squared_error"], REGISTERED["constant_features"]


def test_a_metric_of_your_own_gets_decisions_and_an_interval():
    truth, flagged = np.tile([1, 1, 0, 0], 15), np.tile([1, 1, 1, 0], 15)
    metric = {"function": defined_on("intervals.md")["profit"], "higher_is_better": True}
    [score] = heldonce.compare(truth, {"model": flagged}, metric=metric).to_dict()["scores"]
    assert score["low"] < score["estimate"] == pytest.approx((2 + 2 - 1 + 0) / 4)


def test_a_contributed_metric_needs_no_more_code(contributed):
    truth, errors = np.arange(60.0) + 0.5, np.tile([1.0, -3.0], 30)
    result = heldonce.compare(truth, {"model": truth + errors}, metric="mean_squared_error")
    [score] = result.to_dict()["scores"]
    assert score["low"] < score["estimate"] == pytest.approx((1 + 9) / 2)


def test_a_contributed_check_is_registered_and_finds_its_column(contributed):
    spec, rows = protocol(), patients().assign(ward=7)
    data = dataset(spec, rows)
    sides, metric = np.full(len(data), DEVELOPMENT), metric_for(spec.metric, spec.task)
    finding = REGISTERED["constant_features"].run(Checked(spec, data, sides, metric, rows))
    assert (finding.status, finding.message) == ("warned", "Constant columns: ward.")
