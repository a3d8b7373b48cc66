"""The holdout must be large enough for an interval that keeps its coverage."""

import numpy as np

from heldonce.core.checks.checked import Checked, check
from heldonce.core.checks.finding import Finding, skipped
from heldonce.core.inference.floors import FEWEST_GROUPS, shortfall, sizes
from heldonce.core.inference.pseudo_rows import is_exact
from heldonce.core.splitting.origins import held_out

# Fewer rows would seldom decide, and the look would be gone.
FEWEST_TO_SPEND = 30


@check(place=90)
def enough_units(e: Checked, autocorrelation: float = 0.0, *, before_look: bool = False) -> Finding:
    """Only warns until a look is about to be spent."""
    if not e.scored.any():
        return skipped("enough_units", "There is no holdout.")
    sample = e.data.sample
    usable = e.scored & sample.kind.labelled(sample)
    if sample.weights is not None:
        usable &= np.isfinite(sample.weights)
    if not usable.any():
        return skipped("enough_units", "The holdout has no complete row.")
    if not len(held := held_out(sample, np.flatnonzero(usable))[1]):
        said = "The holdout is shorter than one horizon. Wait for more rows."
        return Finding("enough_units", "failed", 0, said)
    small = e.may_be_small and len(held) >= FEWEST_TO_SPEND and held.sites is None
    exact = small and is_exact(held, e.metric, 2)
    found = sizes(held, e.metric, autocorrelation, exact=exact)
    subject, design = "The table" if e.in_folds else "The holdout", _better_design(e)
    if lacking := [size for size in found if size.too_small]:
        way = lacking[0].way or (
            f"{'Or bring' if design else 'Bring'} more data, {'hold out more, ' * (not e.in_folds)}"
            "use `holdout: 0` for nested CV only, or waive enough_units with a reason."
        )
        return Finding(
            "enough_units",
            "failed" if before_look else "warned",
            int(lacking[0].found),
            f"{subject} has {'; '.join(map(str, lacking))}. `evaluate` will not spend it.{design} "
            f"{way}",
        )
    if few := [size for size in found if size.small]:
        message = f"{subject} has {'; '.join(map(str, few))}. Intervals will be wide.{design}"
        return Finding("enough_units", "warned", int(few[0].found), message)
    return Finding(
        "enough_units", "passed", 0, f"{subject} has {int(found[0].found):,} {found[0].what}."
    )


def _better_design(e: Checked) -> str:
    """Recommend the design that the whole table supports, where a part of it is too little."""
    spec, sample = e.spec, e.data.sample
    if e.in_folds or spec.split_by not in ("random", "group"):
        return ""
    if sample.groups is not None and 1 < len(np.unique(sample.groups)) < FEWEST_GROUPS:
        return (
            f" So few groups are sites: declare `{spec.columns.group}` as `columns.site`, with "
            "`split: {holdout: folds}`."
        )
    labelled = sample.take(sample.kind.labelled(sample))
    if shortfall(sizes(labelled, e.metric)):
        return ""
    return " Before any `develop`, you can let all rows decide, with `split: {holdout: folds}`."
