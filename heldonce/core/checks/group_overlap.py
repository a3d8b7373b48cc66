"""No group on both sides."""

import numpy as np

from heldonce.core.checks.checked import Checked, check
from heldonce.core.checks.finding import Finding, skipped


@check(place=10, never=("forecast",))
def group_overlap(e: Checked) -> Finding:
    groups, column = e.data.sample.groups, e.spec.columns.group
    if groups is None:
        return skipped("group_overlap", "No group column is declared.")
    if not e.spec.separates_groups:
        return skipped("group_overlap", "A split by time lets groups return.")
    if not e.holdout.any():
        return skipped("group_overlap", "There is no holdout; the folds keep groups apart.")
    leaked = e.holdout & (groups >= 0) & np.isin(groups, groups[e.development])
    if not leaked.any():
        return Finding("group_overlap", "passed", 0, f"No `{column}` is on both sides.")
    return e.about(
        "group_overlap",
        "failed",
        leaked,
        f"{leaked.sum():,} of {e.holdout.sum():,} holdout rows have a `{column}` that is also in "
        "development. Split with `split: {by: group}`, or waive group_overlap with a reason.",
    )
