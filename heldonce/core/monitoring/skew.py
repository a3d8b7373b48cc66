"""Whether the predictions that production logged are those that the stored model gives."""

import numpy as np

from heldonce.core.arrays import Floats, Integers, Mask
from heldonce.core.prediction import Prediction

# A log rounds its features too, which can tip a rare row over one of a tree's splits.
MOST_DIFFERING = 0.005
# Single precision, and the sums that are made in it.
NOISE = 1e-4


def differing_rows(logged: Prediction, stored: Prediction) -> Mask | None:
    """Mark the rows that differ by more than rounding. None if no output is common to both."""
    theirs, ours = logged.parts(), stored.parts()
    if "probabilities" in theirs and np.isin(theirs["probabilities"], (0, 1)).all():
        del theirs["probabilities"]  # labels, which a column of 0 and 1 is read as too
    elif "probabilities" in theirs and "scores" in ours and "probabilities" not in ours:
        theirs = {"scores": theirs["probabilities"][:, 1:]}  # scores that happen to lie in 0 to 1
    elif theirs.keys() & {"probabilities", "scores"}:
        theirs.pop("decisions", None)
    form = next((f for f in ("values", "probabilities", "scores", "decisions") if f in theirs), "")
    if form not in ours:
        return None
    said, expected = (each[form].reshape(len(each[form]), -1) for each in (theirs, ours))
    if form == "decisions":
        return np.asarray((said != expected).any(axis=1))
    if expected.shape[1] == 2:
        said, expected = said[:, -1:], expected[:, 1:]
    allowed = _rounding(said) + NOISE * np.abs(expected).mean()
    return np.asarray((np.abs(said - expected) > allowed).any(axis=1))


def served_by_other(ours: Mask, theirs: Mask, versions: Integers | None) -> Mask:
    """Mark the rows that another model served, given where the log differs from each model.

    Where both models agree only the `versions` can tell, so each version goes to one as a whole.
    """
    if versions is None:
        return np.asarray(ours & ~theirs)
    return np.asarray(
        (np.bincount(versions, ours) > np.bincount(versions, theirs))[versions] & ~theirs
    )


def _rounding(values: Floats) -> float:
    """Half a unit of the last decimal place that the log keeps."""
    for places in range(7 if np.ptp(values) else 0):
        if np.allclose(values, np.round(values, places), rtol=1e-7, atol=0):
            return float(0.5 * 10.0**-places)
    return 0.0
