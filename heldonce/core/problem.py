"""What is predicted: the classes, what each decision costs, and the class shares in deployment."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers
from heldonce.core.series import Layout
from heldonce.errors import DataError, Key, SettingError, listed, nearest
from heldonce.protocols import limits

if TYPE_CHECKING:  # a stored model runs this module without pydantic
    from heldonce.protocols.schema import Costs


def label_key(value: object) -> str:
    """One spelling for 1, 1.0, "1" and True, or Yes and yes, which files turn into each other."""
    text = str(value).strip().casefold()
    text = {"true": "1", "false": "0"}.get(text, text)
    try:
        return str(int(text)) if text.lstrip("-").isdigit() else f"{float(text):.17g}"
    except ValueError:
        return text


@dataclass(frozen=True, eq=False)
class Problem:
    """Of two classes the positive is the last. Decisions are the classes, then any extra ones."""

    classes: tuple[Any, ...] = ()
    extra_decisions: tuple[str, ...] = ()
    costs: Floats | None = None
    priors: Floats | None = None
    # The classes as the source spells them, where it holds numbers or truths as text.
    spelled: tuple[str, ...] = ()
    # The kind of task, where the classes do not tell. No model of format 1 or 2 names it.
    kind: str | None = None
    # For survival: class 1 is the event by this time. `flags` say "no" and "yes" in its column.
    horizon: float | None = None
    flags: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())
    # For a forecast: its series and horizon, and the quantiles that ready-made ones come with.
    layout: Layout | None = None
    levels: tuple[float, ...] = ()

    @property
    def task(self) -> str:
        return self.kind or ("classification" if self.classes else "regression")

    @property
    def binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def labels(self) -> Floats:
        """Return the classes as models get and give them."""
        return np.array(self.spelled or self.classes)

    @property
    def decisions(self) -> tuple[Any, ...]:
        return (*self.classes, *self.extra_decisions)

    @property
    def cost_matrix(self) -> Floats:
        """Truth by decision; without declared costs, every error costs 1."""
        return 1 - np.eye(len(self.classes)) if self.costs is None else self.costs

    def codes(self, labels: Any) -> Integers:
        """Each label's position among the decisions, or -1."""
        position = {label_key(label): code for code, label in enumerate(self.decisions)}
        index, distinct = pd.factorize(pd.Series(labels, copy=False))
        known = [position.get(label_key(label), -1) for label in distinct]
        return np.asarray(np.array([*known, -1], dtype=np.int16)[index])

    def decide(self, probabilities: Floats) -> Integers:
        """The decision of least expected cost. Ties go to the first."""
        if self.costs is None and self.binary:
            return (probabilities[:, 1] > probabilities[:, 0]).astype(np.int16)
        if self.costs is None:
            return np.asarray(np.argmax(probabilities, axis=1), np.int16)
        if self.costs.shape == (2, 2) and (threshold := self.threshold) is not None:
            return (probabilities[:, 1] > threshold).astype(np.int16)
        return np.asarray(np.argmin(np.round(probabilities @ self.costs, 12), axis=1), np.int16)

    @property
    def threshold(self) -> float | None:
        """The probability above which a binary decision is positive."""
        costs = self.cost_matrix
        if costs.shape != (2, 2):
            return None
        false_alarm, miss = costs[0, 1] - costs[0, 0], costs[1, 0] - costs[1, 1]
        return float(false_alarm / (false_alarm + miss)) if min(false_alarm, miss) > 0 else None


def are_amounts(labels: Any) -> bool:
    """Whether these distinct values are too many, and too fine, to be meant as classes."""
    values = np.asarray(labels)
    return bool(values.dtype.kind == "f" and len(values) > 20 and (values % 1).any())


def classification(
    labels: Iterable[Any],
    positive: object = None,
    costs: "Costs | None" = None,
    priors: Mapping[str, float] | None = None,
) -> Problem:
    """The problem that these distinct labels pose."""
    classes = [label.item() if isinstance(label, np.generic) else label for label in labels]
    if len(classes) > limits.CLASSES:
        raise DataError(
            f"The target has {len(classes):,} distinct values, and the limit is "
            f"{limits.CLASSES:,} classes. If it is a quantity, make the task a regression."
        )
    classes = [int(c) if isinstance(c, float) and c.is_integer() else c for c in classes]
    # Two spellings of one label would leave a class without rows.
    classes = list({label_key(label): label for label in reversed(classes)}.values())
    if len(classes) < 2:
        return Problem(tuple(classes), kind="classification")
    classes.sort(key=None if len({type(label) for label in classes}) == 1 else str)
    problem = Problem(_positive_last(classes, positive))
    if costs:
        problem = _with_costs(problem, costs)
    if priors:
        shares = np.array(_by_class(priors, problem.classes, ("priors",)))
        if abs(shares.sum() - 1) > 0.005:
            raise SettingError("priors", f"the shares add up to {shares.sum():g}. Make that 1.")
        problem = replace(problem, priors=shares / shares.sum())
    return problem


def _positive_last(classes: list[Any], positive: object) -> tuple[Any, ...]:
    if len(classes) > 2:
        if positive is not None:
            raise SettingError(
                "positive",
                f"is for two classes, and the target has {len(classes)} ({listed(classes)}). "
                "Remove it, or correct the labels.",
            )
        return tuple(classes)
    keys = [label_key(label) for label in classes]
    if positive is None:
        if set(keys) not in ({"0", "1"}, {"no", "yes"}):
            raise SettingError(
                "positive", f"is required: say whether `{classes[0]}` or `{classes[1]}` is."
            )
        positive = max(keys)
    if label_key(positive) not in keys:
        raise SettingError("positive", f"no row is `{positive}`. {nearest(positive, classes)}")
    return tuple(classes if keys[1] == label_key(positive) else reversed(classes))


def _with_costs(problem: Problem, costs: "Costs") -> Problem:
    if costs.matrix is None:
        if not problem.binary:
            raise SettingError(
                "costs", f"the target has {len(problem.classes)} classes. Give a `matrix`."
            )
        return replace(
            problem, costs=np.array([[0, costs.false_positive], [costs.false_negative, 0]], float)
        )
    key = ("costs", "matrix")
    rows = _by_class(costs.matrix, problem.classes, key)
    known = {label_key(label) for label in problem.classes}
    extra = sorted({name for row in rows for name in row if label_key(name) not in known})
    problem = replace(problem, extra_decisions=tuple(extra))
    matrix = [
        _by_class(row, problem.decisions, (*key, str(label)))
        for label, row in zip(problem.classes, rows, strict=True)
    ]
    return replace(problem, costs=np.array(matrix, float))


def _by_class(given: Mapping[str, Any], classes: Sequence[Any], key: Key) -> list[Any]:
    by_key = {label_key(name): value for name, value in given.items()}
    wanted = [label_key(label) for label in classes]
    for name in given:
        if label_key(name) not in wanted:
            raise SettingError((*key, name), f"no row is `{name}`. {nearest(name, classes)}")
    if missing := [label for label in classes if label_key(label) not in by_key]:
        raise SettingError(key, f"has no entry for {listed(missing)}. Add one for each.")
    return [by_key[name] for name in wanted]
