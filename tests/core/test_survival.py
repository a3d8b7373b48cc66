"""The metrics of censored times, against published values, other libraries and planted truths."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

import heldonce
from benchmarks.survival import LOSS, cohort, gain
from heldonce import DataError, ProtocolError
from heldonce.core.kind import kind_named
from heldonce.core.metrics import CATALOG
from heldonce.core.prediction import two_columns
from heldonce.core.problem import Problem
from heldonce.core.weights import weigh
from support import real_data

PUBLISHED = {
    "harrell_c": (0.652, 0.675),
    "uno_c": (0.635, 0.657),
    "roc_auc": (0.677, 0.701),
    "brier": (0.225, 0.217),
    "observed_expected": (1.017, 0.994),
    "calibration_slope": (1.056, 1.144),
}
ROWS = cohort(np.random.default_rng(0), 600, LOSS[45])
COARSE = st.lists(
    st.tuples(st.integers(0, 6), st.booleans(), st.integers(0, 3)), min_size=2, max_size=40
)


def sample_of(times, events, at):
    problem = Problem((0, 1), kind="survival", horizon=at, flags=(("0",), ("1",)))
    return kind_named("survival").truth(problem, [pd.Series(times), pd.Series(events)])


def score(rows, metric, **keys):
    keys = {"event": rows.event, "at": 1.0, "resamples": 200} | keys
    return heldonce.compare(
        rows.time, {"m": rows.new}, metric="brier", also=[metric], **keys
    ).scores.iloc[-1]


def test_the_published_validation_of_two_breast_cancer_models():
    """Its authors cut the times at 5 years, and so took the AUC and the Brier score at 4.99."""
    rows = pd.read_csv(real_data("gbsg_risks.csv"))
    models, (first, *also) = rows[["risk_base", "risk_pgr"]], PUBLISHED
    result = heldonce.compare(
        rows.years, models, event=rows.event, at=4.99, metric=first, also=also
    )
    for metric, expected in PUBLISHED.items():
        found = result.scores.query("metric == @metric").estimate
        assert list(found) == pytest.approx(expected, abs=1e-3), metric
    found = result.comparisons[["gain", "low", "high"]].iloc[0]
    assert list(found) == pytest.approx([0.0222, 0.012, 0.032], abs=2e-3)


@given(COARSE, st.integers(0, 99))
def test_concordance_is_the_count_over_all_pairs_in_every_resample(rows, seed):
    (times, events, risks), rng = np.transpose(rows), np.random.default_rng(seed)
    sample, unit = sample_of(times, events, 4.0), rng.integers(20, size=len(times))
    matrix, event = rng.integers(3, size=(20, 3)), sample.y == 1
    later = (times[:, None] < times) | ((times[:, None] == times) & ~event)
    right = (1 + np.sign(risks[:, None] - risks)) / 2
    for name, own in (("harrell_c", 1), ("uno_c", sample.truth_weights**2)):
        pairs = [np.outer(w * event * own, w) * later for w in matrix[unit].T]
        expected = [(each * right).sum() / each.sum() if each.any() else np.nan for each in pairs]
        found = CATALOG[name].replicates(sample, two_columns(risks, 0), weigh(sample, unit, matrix))
        assert found == pytest.approx(expected, nan_ok=True)


@given(COARSE)
def test_the_weighted_share_of_events_is_the_kaplan_meier_risk(rows):
    times, events, _ = np.transpose([*rows, (9, False, 0), (1, True, 0)])
    sample, curve = sample_of(times, events, 4.0), SurvfuncRight(times, events)
    risk = 1 - curve.surv_prob[curve.surv_times <= 4][-1]
    assert sample.row_weights().mean() == pytest.approx(1)
    assert np.average(sample.y, weights=sample.row_weights()) == pytest.approx(risk)


def test_the_slope_and_its_error_are_those_of_cox_regression():
    times, events = np.minimum(ROWS.time, 1), ROWS.event & (ROWS.time <= 1)
    fit = PHReg(times, np.log(-np.log1p(-ROWS[["new"]])), events).fit(groups=np.arange(600))
    found = score(ROWS, "calibration_slope")
    assert found.estimate == pytest.approx(fit.params[0])
    assert found.high - found.low == pytest.approx(3.92 * fit.bse[0], rel=0.2)


def test_heavy_censoring_leaves_the_scores_of_rows_that_were_all_followed():
    whole, cut = (cohort(np.random.default_rng(1), 60_000, loss) for loss in (0, LOSS[70]))
    for metric in ("brier", "roc_auc", "uno_c"):
        found = score(cut, metric)
        assert found.low < score(whole, metric).estimate < found.high < found.low + 0.03


def test_a_weight_of_two_is_a_repeated_row():
    weights = np.tile([1, 2], 300)
    for metric in ("brier", "harrell_c", "uno_c", "calibration_slope"):
        repeated = score(ROWS.loc[ROWS.index.repeat(weights)].reset_index(), metric)
        assert score(ROWS, metric, weights=weights).estimate == pytest.approx(repeated.estimate)


def test_rows_that_end_early_with_an_event_have_no_score_and_say_why():
    sample = sample_of([1, 2, 3], [True, False, True], 4.0)
    assert not sample.row_weights().any()
    assert CATALOG["brier"].why_undefined(sample) == "no row was followed to 4"


def test_a_slice_that_nobody_was_followed_in_has_no_score():
    early = ROWS.time <= ROWS.time[~ROWS.event].quantile(0.3, interpolation="lower")
    assert pd.isna(score(ROWS, "roc_auc", slices={"early": early}).estimate)


@pytest.mark.parametrize(
    ("event", "keys"),
    [
        (ROWS.event.map({True: "Yes", False: "no"}), {}),
        (ROWS.event * 1.0, {}),
        (ROWS.event + 1, {"positive": 2}),
        ((~ROWS.event).rename("censored"), {"positive": False}),
    ],
)
def test_each_way_to_flag_the_event_gives_the_same(event, keys):
    assert score(ROWS, "uno_c", event=event, **keys).equals(score(ROWS, "uno_c"))


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"event": ROWS.event + 1}, "positive: is required"),
        ({"event": ROWS.event.rename("censored")}, "positive: is required"),
        ({"event": ROWS.event * (1 + ROWS.index % 2)}, "Competing events"),
        ({"at": 365}, "were followed to 365"),
        ({"at": None}, "at: is required"),
        ({"event": None}, "without an `event`"),
        ({"priors": {0: 0.5, 1: 0.5}}, "no effect"),
    ],
)
def test_what_cannot_be_known_is_refused(keys, said):
    with pytest.raises((DataError, ProtocolError), match=said):
        score(ROWS, "roc_auc", **keys)


def test_groups_widen_the_interval_of_a_gain():
    rows = ROWS.loc[ROWS.index[:150].repeat(8)].reset_index()
    alone, grouped = (gain(rows, "harrell_c", groups=each) for each in (None, rows["index"]))
    assert grouped["high"] - grouped["low"] > 2 * (alone["high"] - alone["low"])
