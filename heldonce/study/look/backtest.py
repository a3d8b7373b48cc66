"""Fitting a forecast's finalists again at each origin of the holdout, with their tuned settings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from heldonce.core.fitting.recipes import blamed
from heldonce.core.fitting.tuning import Fitted, Job
from heldonce.core.prediction import joined
from heldonce.core.splitting.folds import Fold
from heldonce.core.splitting.origins import axes_of
from heldonce.study.develop.fitting import Fitting
from heldonce.study.plan.contract import Plan
from heldonce.study.predicting import predicted_by


@dataclass(frozen=True, eq=False)
class Refitting:
    """`tuned` has each finalist's fit on all development rows, which chose its setting."""

    plan: Plan
    tuned: Mapping[str, Fitted]

    @cached_property
    def fitting(self) -> Fitting:
        recipes, partition = self.plan.candidates.recipes, self.plan.partition
        chosen = {name: each.chosen(recipes[name]) for name, each in self.tuned.items()}
        rows = np.union1d(partition.development, partition.holdout)
        return Fitting(self.plan.study, rows, chosen, tunes=False)

    def jobs(self) -> list[Job]:
        """One job an origin. The last has no validation rows, so that it keeps its models."""
        (rows, scored), fitting = self.plan.scored, self.fitting
        places, ticks = np.searchsorted(fitting.rows, rows), axes_of(fitting.sample)[2]
        origins = np.unique(scored.origins)
        folds = [
            Fold(0, number, np.flatnonzero(ticks <= at), places[scored.origins == at])
            for number, at in enumerate(origins)
        ]
        folds[-1] = replace(folds[-1], validation=places[:0])
        return [Job(tuple(fitting.recipes.values()), fold) for fold in folds]

    def finalists(self, fitted: list[dict[str, Fitted]]) -> list[dict[str, Fitted]]:
        """Return each finalist's last model, with the forecasts from all origins."""
        (rows, scored), found = self.plan.scored, {}
        last = scored.origins == scored.origins.max()
        for name, tuned in self.tuned.items():
            model = fitted[-1][name].model
            assert model is not None
            with blamed(name, "forecasting"):
                latest = predicted_by(model, self.plan.study, rows[last], scored.take(last))
            earlier = [said for each in fitted if (said := each[name].prediction)]
            found[name] = replace(tuned, model=model, prediction=joined([*earlier, latest]))
        return [found]
