"""How far the evaluated rows are from a sample of what the model will meet."""

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Mask, generator
from heldonce.core.checks.checked import Checked, check
from heldonce.core.checks.finding import EXAMPLES, Finding, skipped
from heldonce.core.checks.neighbours import finest_first, standardised
from heldonce.core.hashing import cell_hashes
from heldonce.core.monitoring.drift import Drift, drift
from heldonce.core.tables.columns import kind_of
from heldonce.core.text import TEXT

FEWEST_ROWS, MOST_ROWS = 20, 5000
MOST_UNLIKE = 0.05
QUICK = "(a quick model's prediction)"


@check(place=80, never=("forecast",))
def representativeness(e: Checked) -> Finding:
    """`count` and `examples` are of the deployment sample's rows."""
    if e.deployment is None:
        return skipped("representativeness", "No deployment sample is declared.")
    features, group, time = list(e.data.features), e.spec.columns.group, e.spec.columns.time
    scored, live = e.data.frame[e.holdout if e.holdout.any() else e.development], e.deployment
    if not features:
        return skipped("representativeness", "There is no feature.")
    if len(live) < FEWEST_ROWS:
        return skipped("representativeness", f"The sample needs at least {FEWEST_ROWS} rows.")
    if time in live:
        live = live.sort_values(time, kind="stable")
    grouped = group in live
    found = drift(
        *_watched(e, scored[features], live[features]),
        reference_groups=cell_hashes(scored[group]) if grouped else None,
        window_groups=cell_hashes(live[group]) if grouped else None,
        ordered=time in live,
    )
    found.sort(key=lambda each: -(each.effect or 0))
    differ = [f"`{each.column}` ({_gap(each)})" for each in found if each.flagged]
    some = _some(live)
    unlike = _unlike(_some(scored), some, features, group)
    message = (
        "The largest gap between the holdout and the deployment sample is "
        f"{found[0].effect or 0:.2f}, on a scale of 0 to 1, and {unlike.mean():.0%} of deployment "
        "rows are unlike anything evaluated."
    )
    if not differ and unlike.mean() <= MOST_UNLIKE + 1 / np.sqrt(min(len(some), len(scored))):
        return Finding("representativeness", "passed", 0, message)
    if differ:
        message += f" These columns differ: {'; '.join(differ[:10])}{'; ...' * (len(differ) > 10)}."
    message += " The result may not carry over. Add such rows to `data`, or narrow the claim."
    count, examples = round(unlike.mean() * len(live)), sorted(some.index[unlike])[:EXAMPLES]
    return Finding("representativeness", "warned", count, message, tuple(examples))


def _watched(
    e: Checked, scored: pd.DataFrame, live: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The features, and what a linear model makes of them: that moves when they only combine in
    another way. Without a holdout, one side would be its own training rows."""
    alike = [name for name in scored if kind_of(scored[name]) == kind_of(live[name])]
    if e.probe is None or not e.holdout.any() or not alike:
        return scored, live
    predict = e.probe.linear_model(alike)
    return scored.assign(**{QUICK: predict(scored)}), live.assign(**{QUICK: predict(live)})


def _some(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.iloc[np.sort(generator(0, "some").permutation(len(frame))[:MOST_ROWS])]


def _unlike(
    scored: pd.DataFrame, live: pd.DataFrame, features: list[str], group: str | None
) -> Mask:
    """A category never evaluated, or a distance beyond 99% of those among the evaluated rows."""
    from sklearn.neighbors import NearestNeighbors

    unlike = np.zeros(len(live), bool)
    for name in features:
        # Where many values occur once, as in free text, a new one is nothing unusual.
        if scored[name].dtype.kind == "O" and (scored[name].value_counts() == 1).sum() < 0.02 * len(
            scored
        ):
            unlike |= ~live[name].astype(TEXT).isin(scored[name].unique()).to_numpy()
    if not (numbers := finest_first(scored, features)) or len(scored) < 20:
        return unlike

    def points(frame: pd.DataFrame) -> Floats:
        return np.column_stack([standardised(frame[name], scored[name]) for name in numbers])

    half = pd.factorize(scored[group])[0] % 2 == 0 if group else np.arange(len(scored)) % 2 == 0
    if half.all():
        half = np.arange(len(scored)) % 2 == 0
    ours = points(scored)
    usual = NearestNeighbors(n_neighbors=1).fit(ours[half]).kneighbors(ours[~half])[0]
    gaps = NearestNeighbors(n_neighbors=1).fit(ours).kneighbors(points(live))[0][:, 0]
    return np.asarray(unlike | (gaps > np.quantile(usual, 0.99) + 1e-6))


def _gap(drift: Drift) -> str:
    """Any other detail quotes values."""
    return drift.detail if drift.detail.startswith("all blank") else f"a gap of {drift.effect:.2f}"
