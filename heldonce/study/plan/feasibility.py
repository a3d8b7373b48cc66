"""Whether the rule and the diagnostics can be applied, found out before anything is fitted."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from heldonce.core.fitting.ablation import require_features
from heldonce.core.inference.floors import shortfall, sizes
from heldonce.core.inference.pseudo_rows import is_exact
from heldonce.core.problem import Problem
from heldonce.core.sample import within
from heldonce.core.splitting.partition import Partition
from heldonce.errors import SettingError
from heldonce.protocols import limits
from heldonce.protocols.comparison_faults import possible_challengers
from heldonce.protocols.schema import NAIVE
from heldonce.report.wording.words import slice_name
from heldonce.study.plan.candidates import Candidates
from heldonce.study.study import Study


def require_feasible(study: Study, candidates: Candidates) -> None:
    protocol, challengers = study.protocol, possible_challengers(study.protocol)
    study.slices(slice(None))  # refuses a column with too many values
    for guard in study.guards:
        against = [] if guard.declared.margin is None else [protocol.compare.baseline]
        for name in (*challengers, *against):
            needs = guard.metric.needs
            if needs == "bounds" if name == NAIVE else needs not in candidates.forms[name]:
                raise SettingError(
                    (*guard.key, "metric"),
                    f"`{name}` gives no {needs}, which `{guard.metric.name}` needs. Guard another "
                    "metric, or name another `challenger`.",
                )
    recipes = candidates.recipes
    for name in [name for name in challengers if name in recipes] or recipes:
        require_features(recipes[name], protocol.diagnostics.ablation)
    if protocol.diagnostics.importance and len(study.features) > limits.IMPORTANCE_FEATURES:
        raise SettingError(
            "diagnostics.importance",
            f"takes up to {limits.IMPORTANCE_FEATURES:,} features. Use `ablation` on groups.",
        )
    if protocol.diagnostics.minutes_per_flag and not study.data.sample.problem.binary:
        raise SettingError("diagnostics.minutes_per_flag", "is for two classes. Remove it.")
    for name in challengers if protocol.compare.promote else ():
        fixed = candidates.fixed.get(name)
        if fixed and fixed.decides_by_protocol:
            raise SettingError(
                "compare.promote",
                f"`{name}` is scored at a threshold that the model does not carry, so the "
                "registered model would decide differently. Build the threshold into it "
                "(scikit-learn's FixedThresholdClassifier), or give its `estimator` instead.",
            )


def unreachable_guardrails(study: Study, partition: Partition) -> Iterator[str]:
    """No label of the holdout is read: as many development rows stand in for its classes."""
    sample = study.data.sample
    unlabelled = replace(sample, problem=Problem())
    for guard in (each for each in study.guards if each.slice):
        rows = partition.holdout[guard.rows[partition.holdout]]
        known = np.flatnonzero(guard.rows[partition.development])
        models = 1 if guard.declared.margin is None else 2
        exact = not study.design.claims_before_fitting and is_exact(sample, guard.metric, models)
        found = partial(sizes, metric=guard.metric, exact=exact and sample.sites is None)
        lacking = shortfall(found(unlabelled.take(rows))) if len(rows) else "no rows"
        outlook = "cannot pass: its part of the holdout has"
        if not lacking and len(known) >= len(rows) and sample.groups is None:
            some = known[np.linspace(0, len(known) - 1, len(rows)).astype(int)]
            lacking = shortfall(found(within(sample.take(partition.development), some)))
            outlook = "is unlikely to pass: its part of the holdout will have about"
        if lacking:
            yield (
                f"The guardrail for {slice_name(guard.slice)} {outlook} {lacking}. Hold out more, "
                "or guard a wider slice."
            )
