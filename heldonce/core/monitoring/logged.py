"""The predictions that production logged, as a model that is scored like any other."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from heldonce.core.fitting.fixed import Fixed
from heldonce.core.prediction import Prediction
from heldonce.core.ready_made import holds_labels, prediction_from
from heldonce.core.tables.table import Table


@dataclass(eq=False)
class Logged(Fixed):
    """Logged scores give decisions only if it `knows_rule`: how the model turns one into the
    other. Logged labels are decisions already, whatever the threshold."""

    knows_rule: bool = True

    def prediction(self, rows: Table) -> Prediction:
        columns = rows.cells[list(self.candidate.predictions or ())]
        if holds_labels(columns, self.problem):
            return prediction_from(self.name, columns, self.problem)
        found = self._of_scores(columns)
        return found if self.knows_rule else replace(found, decisions=None)

    def repeats_decisions(self, stored: Prediction) -> bool:
        """Tell whether our rule gives a stored model's decisions from its scores."""
        if not (stored.offers("scores") and stored.offers("decisions")):
            return False
        again = self.decided(stored).decisions
        return again is not None and np.array_equal(again, stored.get("decisions"))

    def decided(self, stored: Prediction) -> Prediction:
        """Return a stored model's prediction, with the decisions that our rule gives."""
        columns = pd.DataFrame(stored.get("scores"), columns=list(map(str, self.problem.classes)))
        again = self._of_scores(columns.iloc[:, 1:] if self.problem.binary else columns)
        return replace(stored, decisions=again.decisions)

    def _of_scores(self, columns: pd.DataFrame) -> Prediction:
        threshold = None if holds_labels(columns, self.problem) else self.candidate.fixed_threshold
        return prediction_from(self.name, columns, self.problem, threshold=threshold)
