"""What a model says about some rows, in every form that a metric may need."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal

import numpy as np

from heldonce.core.arrays import Floats, Integers, Mask

Form = Literal[
    "decisions", "probabilities", "scores", "values", "bounds", "quantiles", "human", "by_metric"
]


@dataclass(frozen=True, eq=False)
class Prediction:
    """`probabilities` and `scores` have a column a class; `bounds` a low and a high column."""

    decisions: Integers | None = None
    probabilities: Floats | None = None
    scores: Floats | None = None
    values: Floats | None = None
    bounds: Floats | None = None
    # A column for each of the problem's `levels`.
    quantiles: Floats | None = None
    # Where `values` are a judge's scores: the humans', which are mostly blank.
    human: Floats | None = None
    # Where a row is a whole query: its score by each metric.
    by_metric: Floats | None = None

    def parts(self) -> dict[str, Floats]:
        held = {field.name: getattr(self, field.name) for field in fields(self)}
        return {form: array for form, array in held.items() if array is not None}

    def offers(self, form: Form) -> bool:
        return form in self.parts() or (form == "scores" and self.probabilities is not None)

    def get(self, form: Form) -> Floats:
        """Probabilities serve as scores."""
        return self.parts()["probabilities" if form == "scores" and self.scores is None else form]

    def take(self, rows: Integers | Mask | slice) -> "Prediction":
        return Prediction(**{form: array[rows] for form, array in self.parts().items()})

    def same_as(self, other: "Prediction") -> bool:
        mine, theirs = self.parts(), other.parts()
        return mine.keys() == theirs.keys() and all(
            np.array_equal(mine[form], theirs[form]) for form in mine
        )


def joined(predictions: Sequence[Prediction]) -> Prediction:
    forms = [f for f in predictions[0].parts() if all(f in p.parts() for p in predictions)]
    return Prediction(**{f: np.concatenate([p.parts()[f] for p in predictions]) for f in forms})


def two_columns(positive: Floats, total: float = 1.0) -> Floats:
    """Both classes' columns from the positive class's: `total` is 0 for scores."""
    both = np.empty((len(positive), 2), order="F")
    both[:, 1] = positive
    np.subtract(total, positive, out=both[:, 0])
    return both
