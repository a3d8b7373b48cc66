"""A model that was fitted elsewhere must not have been fitted on the holdout."""

from collections.abc import Mapping

import numpy as np

from heldonce.core.arrays import Mask
from heldonce.core.checks.checked import Checked
from heldonce.core.checks.finding import Finding
from heldonce.errors import listed


def provenance(e: Checked, trained_on: Mapping[str, Mask | None]) -> Finding:
    """`trained_on` marks each fitted candidate's training rows; None where they are not known."""
    leaks = {name: rows & e.scored for name, rows in trained_on.items() if rows is not None}
    leaks = {name: rows for name, rows in leaks.items() if rows.any()}
    if leaks:
        rows = np.logical_or.reduce(list(leaks.values()))
        return e.about(
            "provenance",
            "failed",
            rows,
            f"{rows.sum():,} of {e.scored.sum():,} holdout rows were training data of "
            f"{listed(leaks)}. Hold out rows that it never saw, or waive provenance with a reason.",
        )
    if unknown := [name for name, rows in trained_on.items() if rows is None]:
        message = (
            f"The training rows of {listed(unknown)} are not known. If they include holdout rows, "
            "its score is too good."
        )
        return Finding("provenance", "warned", len(unknown), message)
    return Finding("provenance", "passed", 0, "No fitted candidate was trained on holdout rows.")
