"""Classification: each row has one of a few classes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers, Mask
from heldonce.core.checks.finding import Finding
from heldonce.core.inference.floors import Size
from heldonce.core.kind import Declared, Drawn, Scored, Starter, TaskKind, Training
from heldonce.core.metrics import Metric
from heldonce.core.metrics.metric import metrics_of
from heldonce.core.problem import Problem, are_amounts, classification, label_key
from heldonce.core.ready_made import distinct_values
from heldonce.core.sample import Sample
from heldonce.core.tables.table import Table
from heldonce.core.text import TEXT
from heldonce.core.units import Units
from heldonce.errors import DataError, Key, SettingError, counted, listed
from heldonce.protocols.schema import Spec

if TYPE_CHECKING:  # `compare` starts sooner without what only fitting and drawing need
    from heldonce.core.model import Model
    from heldonce.core.outputs import Classes
    from heldonce.core.views.describe import Subject
    from heldonce.core.views.records import Tables

_OPPOSITE = {"0": 1, "1": 0, "yes": "no", "no": "yes", "Yes": "No", "No": "Yes"}


class Classification(TaskKind):
    name = "classification"
    gives_away = 0.8
    starter = Starter(
        "# If you know what errors cost, use `expected_cost` with `costs`.\n"
        "metric: log_loss\nalso: [roc_auc, accuracy]",
        "LogisticRegression\n    params: {max_iter: 1000}\n    search: {PENALTY: [0.1, 1, 10]}",
        "HistGradientBoostingClassifier",
    )

    def metrics(self) -> Mapping[str, Metric]:
        return metrics_of("classification")

    def label_columns(self, outcomes: Sequence[str]) -> Sequence[str]:
        return outcomes

    def problem(self, spec: Spec, table: Table) -> Problem:
        target = table.cells[spec.target]
        labels = target.dropna().unique()
        if are_amounts(labels):
            raise SettingError(
                "task", f"`{target.name}` holds {len(labels):,} distinct numbers. Use `regression`."
            )
        problem = classification(labels, spec.positive, spec.costs, spec.priors)
        if target.dtype.kind == "O" or not table.columns[spec.target].holds_text:
            return problem
        # The text "1" is the class 1, and an estimator still gets and gives the text.
        spelled = table.given[spec.target].astype(TEXT).groupby(problem.codes(target)).min()
        return replace(
            problem, spelled=tuple(spelled[code] for code in range(len(problem.classes)))
        )

    def truth(self, problem: Problem, outcomes: Sequence[pd.Series]) -> Sample:
        return Sample(problem, problem.codes(outcomes[0]))

    def compared(
        self, outcomes: Sequence[pd.Series], models: Mapping[str, pd.DataFrame], declared: Declared
    ) -> Sample:
        [target] = outcomes
        labels = list(distinct_values(target, "target")[1])
        if len({label_key(label) for label in labels}) < len(labels):
            _refuse_merged(target, labels)
        if are_amounts(labels):
            raise DataError(
                f"The target `{target.name}` holds {len(labels):,} distinct numbers, not classes. "
                "Use a regression metric such as `rmse`."
            )
        if len({label_key(label) for label in labels}) == 1:
            labels += _absent_class(labels[0], models, declared.positive)
        problem = classification(labels, declared.positive, declared.costs, declared.priors)
        if len(problem.classes) < 2:
            raise DataError(f"Every target is `{labels[0]}`. Say which class is `positive`.")
        return self.truth(problem, outcomes)

    def as_scored(self, scored: Scored, severity: Mapping[str, float] | None) -> Scored:
        return scored

    def weights(self, sample: Sample) -> Floats | None:
        return None

    def labelled(self, sample: Sample) -> Mask:
        return np.asarray((sample.y >= 0) & (sample.y < len(sample.problem.classes)))

    def labels(self, spec: Spec, sample: Sample) -> Finding:
        classes = sample.problem.classes
        if len(classes) < 2:
            found = f"only one class (`{classes[0]}`)" if classes else "no label"
            message = (
                f"`{spec.target}` has {found}. Check `target`, or bring rows of another class."
            )
            return Finding("labels", "failed", len(sample), message)
        counts = dict(zip(classes, sample.class_counts().tolist(), strict=True))
        message = f"Rows by class: {listed((f'{label} {n:,}' for label, n in counts.items()), 10)}."
        if sample.problem.binary:
            message += f" The positive class is `{classes[1]}`."
        if rare := {label: n for label, n in counts.items() if n < spec.cv.outer}:
            message += (
                f" With {counted(spec.cv.outer, 'fold')}, some folds lack {listed(rare)}. "
                "Merge rare classes, or bring more of their rows."
            )
        return Finding("labels", "warned" if rare else "passed", sum(rare.values()), message)

    def strata(self, sample: Sample) -> Integers | None:
        rarity = np.argsort(np.argsort(sample.class_counts(), kind="stable"))
        return np.asarray(np.append(rarity, len(rarity))[np.minimum(sample.y, len(rarity))])

    def floors(self, sample: Sample, metric: Metric, units: Sequence[Units]) -> list[Size]:
        count, weights, found = len(sample.problem.classes), sample.row_weights(), []
        if count < 2:
            return []
        for groups in (each for each in units if each.kind == "group"):
            pairs = np.unique(groups.index * count + sample.y)
            spread = np.bincount(pairs % count, minlength=count)
            rarest = self.class_name(sample.problem, int(spread.argmin()))
            found.append(Size(f"groups with {rarest}", spread.min(), 5, 5))
        # Pseudo-rows keep their coverage however rare a class is.
        if metric.outcome_values(sample.problem) is not None:
            return found
        counts, rows = sample.class_counts(), "rows"
        if weights is not None:
            mass, square = (np.bincount(sample.y, w, count) for w in (weights, weights**2))
            counts, rows = mass**2 / np.where(square > 0, square, 1), "effective rows"
        rarest = self.class_name(sample.problem, int(counts.argmin()))
        return [*found, Size(f"{rows} of {rarest}", counts.min(), 20, 50)]

    def class_name(self, problem: Problem, code: int) -> str:
        return f"class `{problem.classes[code]}`"

    def positive(self, problem: Problem) -> Any:
        return problem.classes[1] if problem.binary else None

    def drifting(self, sample: Sample) -> Any:
        return pd.array([*map(str, sample.problem.decisions), None], TEXT)[sample.y]

    def require_estimator(self, estimator: Any, key: Key) -> None:
        from heldonce.core.fitting.recipes import require_type

        require_type(estimator, "classifier", key)

    def classes_for(self, estimator: Any, sample: Sample, *, stops_early: bool) -> Classes | None:
        """Name the classes, or number them for a booster that needs it: the positive one is then 1.

        XGBoost takes no other labels. LightGBM and scikit-learn misread the rows that stop them.
        """
        from heldonce.core.fitting.boosters import uses
        from heldonce.core.outputs import Classes

        labels = sample.problem.labels[np.unique(sample.y)].tolist()
        if sorted(labels) == list(range(len(labels))):
            return Classes(tuple(sorted(labels)))
        if uses(estimator, "xgboost"):
            return Classes(tuple(labels), numbered=True)
        return Classes(tuple(sorted(labels)), stops_early and not uses(estimator, "catboost"))

    def training(self, estimator: Any, sample: Sample, classes: Classes | None) -> Training:
        assert classes is not None
        y = sample.problem.labels[sample.y]
        return Training(
            pd.Index(classes.labels).get_indexer(y) if classes.numbered else y, sample.weights
        )

    def predictor(self, estimator: Any, problem: Problem) -> Any:
        return estimator

    def naive(self, sample: Sample, metric: Metric) -> Model:
        from heldonce.core.fitting.naive import constant_classifier

        return constant_classifier(sample, metric)

    def views(self, subject: Subject) -> tuple[Tables, Drawn]:
        from heldonce.core.views.describe import of_classes

        return of_classes(subject, partial(self.class_name, subject.sample.problem))


def _refuse_merged(target: pd.Series, labels: list[Any]) -> None:
    """Refuse classes such as Car and car, or 01 and 1. Yes and yes, or 1 and 1.0, are one."""
    alike: dict[str, set[str]] = {}
    for label in labels:
        if isinstance(label, str) and label.strip().lower() not in ("yes", "no", "true", "false"):
            alike.setdefault(label_key(label), set()).add(label.strip().removesuffix(".0"))
    for spellings in (sorted(each) for each in alike.values() if len(each) > 1):
        raise DataError(
            f"The target `{target.name}` has {listed(map(repr, spellings))}, which differ only by "
            "letter case or spelling. Spell them alike if they are the same class, and give them "
            "distinct names if they are not."
        )


def _absent_class(
    only: object, models: Mapping[str, pd.DataFrame], positive: object
) -> list[object]:
    """Rows of one class still pose a problem of two."""
    key = label_key(only)
    if positive is not None and label_key(positive) != key:
        return [positive]
    if key in _OPPOSITE:
        return [_OPPOSITE[key]]
    predicted = [
        label
        for table in models.values()
        if table.dtypes.iloc[0].kind != "f"
        for label in table.iloc[:, 0].dropna().unique()
        if label_key(label) != key
    ]
    return predicted[:1] or ([] if positive is None else [f"not {only}"])


KIND = Classification()
