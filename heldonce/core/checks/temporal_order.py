"""The holdout begins after every development label was known."""

import numpy as np

from heldonce.core.checks.checked import Checked, check
from heldonce.core.checks.finding import Finding, skipped
from heldonce.core.tables.times import shown


@check(place=40)
def temporal_order(e: Checked) -> Finding:
    times = e.data.sample.times
    if times is None:
        return skipped("temporal_order", "No time column is declared.")
    if not e.spec.orders_time:
        return skipped("temporal_order", f"A split by {e.spec.split_by} ignores time.")
    dated = e.development & ~np.isnan(times)
    if not e.holdout.any() or not dated.any():
        return skipped("temporal_order", "There is no holdout; the folds follow time.")
    last = times[dated].max()
    when = shown(last, e.data.frame[e.spec.columns.time])
    kinds = {
        "earlier": times < last,
        "tied": times == last,
        "within `label_delay`": (times > last) & (times < last + e.data.label_delay),
    }
    early = e.holdout & np.logical_or.reduce(list(kinds.values()))
    if not early.any():
        return Finding(
            "temporal_order", "passed", 0, f"The holdout follows development, which ends at {when}."
        )
    counts = ", ".join(f"{(rows & e.holdout).sum():,} {kind}" for kind, rows in kinds.items())
    return e.about(
        "temporal_order",
        "failed",
        early,
        f"{early.sum():,} of {e.holdout.sum():,} holdout rows do not follow development, which "
        f"ends at {when}: {counts}. Split with `split: {{by: time}}`, or waive temporal_order "
        "with a reason.",
    )
