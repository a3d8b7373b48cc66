"""No copy of a development row in the holdout."""

import numpy as np
import pandas as pd

from heldonce.core.arrays import Mask
from heldonce.core.checks.checked import Checked, check
from heldonce.core.checks.finding import Finding, Status, skipped
from heldonce.errors import counted
from heldonce.protocols.tasks import OWN_UNITS


@check(place=20, leak=True, never=OWN_UNITS)
def duplicates(e: Checked) -> Finding:
    if not e.data.features:
        return skipped("duplicates", "There is no feature to compare rows by.")
    mode, nature = e.spec.contract.duplicates, e.data.twins.nature
    together = e.data.sample.copies is not None
    keys = e.data.twins.sets
    # Equal coarse features with another label are plainly another case.
    if nature != "copies" and not together:
        keys = keys * (len(keys) + 1) + pd.factorize(e.data.sample.y)[0] + 1
    repeated = np.zeros(len(keys), bool)
    as_read = np.argsort(e.data.rows)
    repeated[as_read] = pd.Series(keys[as_read]).duplicated()
    crossing = e.holdout & np.isin(keys, keys[e.development])
    rows = crossing if e.spec.brings_split else repeated
    if not repeated.any():
        return Finding("duplicates", "passed", 0, "No row repeats another.")
    status, advice = _judged(mode, nature, together, crossing, rows)
    if e.spec.brings_split:
        facts = f"{crossing.sum():,} of {e.holdout.sum():,} holdout rows repeat a development row."
    else:
        facts = f"Rows that repeat an earlier one: {repeated.sum():,} of {len(keys):,}."
        if crossing.any():
            facts += f" {crossing.sum():,} of the holdout's repeat a development row."
    if nature == "copies":
        labels = pd.Series(e.data.sample.y).groupby(keys).transform("nunique").to_numpy()
        if conflicts := len(np.unique(keys[labels > 1])):
            facts += f" In {counted(conflicts, 'set')} of copies the labels conflict."
            status = "warned" if status == "passed" and mode != "allow" else status
    return e.about("duplicates", status, rows, f"{facts} {advice}")


def _judged(
    mode: str, nature: str, together: bool, crossing: Mask, rows: Mask
) -> tuple[Status, str]:
    if mode == "allow":
        return "passed", "`duplicates: allow` treats them as separate cases."
    if mode == "fail" and rows.any():
        return "failed", "Remove them, or set `contract: {duplicates: together}`."
    if together and not crossing.any() and (mode, nature) == ("auto", "unsure"):
        return "warned", (
            "They may be copies or chance twins, and were kept together. Settle it with "
            "`contract: {duplicates: together}` or `allow`."
        )
    if together and not crossing.any():
        return "passed", "Copies stay on one side, and in one fold."
    if mode == "together" or (nature == "copies" and crossing.any()):
        return "failed", (
            "They look like copies. Remove them, split with `split: {by: random}`, which keeps "
            "them together, or waive duplicates with a reason."
        )
    if nature == "chance":
        return (
            "passed",
            "Features this coarse give such twins by chance, so they count as separate cases.",
        )
    if not crossing.any():
        return "passed", "None crosses the split."
    return "warned", (
        "They may be copies or chance twins. Settle it with `contract: {duplicates: together}` "
        "or `allow`."
    )
