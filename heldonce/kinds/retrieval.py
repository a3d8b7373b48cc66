"""Retrieval: each row is a document with its relevance, and a query's rows are ranked together."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from heldonce.core.kind import Drawn, Training
from heldonce.core.metrics.metric import Metric, metrics_of
from heldonce.core.problem import Problem
from heldonce.core.sample import Sample
from heldonce.core.tables.table import Table
from heldonce.core.views.records import Tables
from heldonce.errors import DataError, counted
from heldonce.kinds.regression import Regression
from heldonce.protocols.schema import Spec

if TYPE_CHECKING:  # `compare` starts sooner without what only fitting and drawing need
    from heldonce.core.outputs import Classes
    from heldonce.core.views.describe import Subject


class Retrieval(Regression):
    name = "retrieval"

    def metrics(self) -> Mapping[str, Metric]:
        return metrics_of(self.name)

    def problem(self, spec: Spec, table: Table) -> Problem:
        roles, cells = spec.columns, table.cells
        guarded = (name for rail in spec.compare.guardrails for name in rail.columns)
        for name in dict.fromkeys(filter(None, (roles.group, roles.time, *spec.slices, *guarded))):
            if split := int((cells.groupby(roles.query)[name].nunique(dropna=False) > 1).sum()):
                raise DataError(
                    f"`{name}` varies within {counted(split, 'query')}, and would cut their "
                    "rankings in parts. Give each query one value."
                )
        return Problem(kind=self.name)

    def truth(self, problem: Problem, outcomes: Sequence[pd.Series]) -> Sample:
        """A blank grade is unjudged, and counts as not relevant."""
        sample = super().truth(problem, outcomes)
        return replace(sample, y=np.where(np.isnan(sample.y), 0, sample.y))

    def training(self, estimator: Any, sample: Sample, classes: Classes | None) -> Training:
        """A ranker gets each query's rows together, and is told of them in its library's way."""
        from heldonce.core.outputs import last_step

        last = last_step(estimator)
        takes = inspect.signature(last.fit).parameters
        if not (name := next((n for n in ("qid", "group_id", "group") if n in takes), None)):
            return super().training(estimator, sample, classes)
        order = np.argsort(np.asarray(sample.queries), kind="stable")
        _, queries, sizes = np.unique(
            np.asarray(sample.queries)[order], return_inverse=True, return_counts=True
        )
        step = "" if last is estimator else f"{estimator.steps[-1][0]}__"
        weights = None if sample.weights is None else sample.weights[order]
        if weights is not None and name == "qid":
            weights = np.bincount(queries, weights) / sizes  # XGBoost weighs whole queries
        return Training(
            sample.y[order], weights, order, {step + name: sizes if name == "group" else queries}
        )

    def views(self, subject: Subject) -> tuple[Tables, Drawn]:
        return Tables(), {}


KIND = Retrieval()
