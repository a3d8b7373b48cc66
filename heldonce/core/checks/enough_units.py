"""The holdout must be large enough for an interval that keeps its coverage."""

import numpy as np

from heldonce.core.checks.evidence import Evidence, check
from heldonce.core.checks.finding import Finding, skipped
from heldonce.core.inference.floors import sizes


@check(place=90)
def enough_units(
    e: Evidence, autocorrelation: float = 0.0, *, before_look: bool = False
) -> Finding:
    """Only warns until a look is about to be spent."""
    if not e.holdout.any():
        return skipped("enough_units", "There is no holdout.")
    sample = e.data.sample
    usable = e.holdout & (sample.y >= 0 if sample.problem.classes else True)
    if sample.weights is not None:
        usable &= np.isfinite(sample.weights)
    if not usable.any():
        return skipped("enough_units", "The holdout has no complete row.")
    found = sizes(sample.take(usable), e.metric, autocorrelation)
    if lacking := [size for size in found if size.too_small]:
        return Finding(
            "enough_units",
            "failed" if before_look else "warned",
            int(lacking[0].found),
            f"The holdout has {'; '.join(map(str, lacking))}. `evaluate` will not spend it. Bring "
            "more data, hold out more, use `holdout: 0` for nested CV only, or waive enough_units "
            "with a reason.",
        )
    if small := [size for size in found if size.small]:
        message = f"The holdout has {'; '.join(map(str, small))}. Intervals will be wide."
        return Finding("enough_units", "warned", int(small[0].found), message)
    return Finding(
        "enough_units", "passed", 0, f"The holdout has {int(found[0].found):,} {found[0].what}."
    )
