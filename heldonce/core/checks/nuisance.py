"""The columns that must not predict the label, do not."""

import numpy as np

from heldonce.core.checks.checked import TOO_FEW, Checked, check
from heldonce.core.checks.finding import Finding, skipped
from heldonce.core.checks.probe import is_clear
from heldonce.core.units import units_of
from heldonce.errors import listed


@check(place=70, leak=True)
def nuisance(e: Checked) -> Finding:
    columns = e.spec.contract.nuisance
    if not columns:
        return skipped("nuisance", "No nuisance column is declared.")
    if e.probe is None or not e.probe_folds:
        return skipped("nuisance", TOO_FEW)
    probe, names = e.probe, listed(f"`{name}`" for name in columns)
    predicted = probe.predicted(columns, e.probe_folds, leaf=max(5, len(probe.table) // 200))
    constant = np.full(predicted.shape, np.nan)
    for fold in e.probe_folds:
        constant[fold.validation] = probe.targets[fold.train].mean(axis=0)
    rows = ~np.isnan(predicted[:, 0])
    gain = (probe.losses(constant) - probe.losses(predicted))[rows]
    if not is_clear(gain, units_of(probe.sample)[0].index[rows], 0.01):
        return Finding("nuisance", "passed", 0, f"The label cannot be predicted from {names}.")
    message = (
        f"The label can be predicted from {names} alone ({probe.score(predicted)}), so a model may "
        "learn that in place of the signal. Balance the data, or test on unseen values with "
        f"`columns: {{group: {columns[0]}}}`."
    )
    return Finding("nuisance", "warned", len(columns), message, e.probe_examples)
