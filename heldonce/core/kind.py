"""What the engine asks of a kind of task. Each kind is a module in `heldonce/kinds`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

from heldonce.core.arrays import Floats, Integers, Mask
from heldonce.errors import Key

if TYPE_CHECKING:  # each of these asks its sample's kind
    import pandas as pd

    from heldonce.core.checks.finding import Finding
    from heldonce.core.inference.floors import Size
    from heldonce.core.metrics.metric import Metric
    from heldonce.core.model import Model
    from heldonce.core.outputs import Classes
    from heldonce.core.prediction import Prediction
    from heldonce.core.problem import Problem
    from heldonce.core.sample import Sample
    from heldonce.core.tables.table import Table
    from heldonce.core.units import Units
    from heldonce.core.views.describe import Subject
    from heldonce.core.views.records import Tables
    from heldonce.protocols.schema import Costs, Spec

Scored = tuple["Sample", dict[str, "Prediction"], list["Metric"]]
Drawn = dict[str, dict[str, Any]]


class Declared(Protocol):
    """The settings of `compare` that bear on the truth."""

    positive: Any
    costs: Costs | None
    priors: dict[str, float] | None
    at: float | None


@dataclass(frozen=True, eq=False)
class Training:
    """What an estimator is fitted on: some of a sample's `rows`, or with None all of them."""

    y: Any
    weights: Floats | None
    rows: Integers | None = None
    # Further arguments of `fit`, such as a ranker's queries.
    keywords: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Starter:
    """A kind's lines in a starter protocol."""

    metric: str
    linear: str
    boosted: str


class TaskKind(ABC):
    """How one kind of prediction is fitted and scored. `outcomes` are the columns that hold the
    truth."""

    name: str
    starter: Starter
    # The share of the target's variation from which one column is said to give it away.
    gives_away: float

    @abstractmethod
    def metrics(self) -> Mapping[str, Metric]:
        """Return the built-in metrics that apply, by name."""

    @abstractmethod
    def label_columns(self, outcomes: Sequence[str]) -> Sequence[str]:
        """Name the outcomes whose cells are labels, and no amounts."""

    @abstractmethod
    def compared(
        self, outcomes: Sequence[pd.Series], models: Mapping[str, pd.DataFrame], declared: Declared
    ) -> Sample:
        """Return the truth that `compare` was given, or refuse it if any is missing."""

    @abstractmethod
    def as_scored(self, scored: Scored, severity: Mapping[str, float] | None) -> Scored:
        """Put ready-made predictions into the form that gives them the best intervals."""

    @abstractmethod
    def weights(self, sample: Sample) -> Floats | None:
        """Return the factor by which its truth makes each row count more or less, if it does."""

    @abstractmethod
    def floors(self, sample: Sample, metric: Metric, units: Sequence[Units]) -> list[Size]:
        """Count what a verdict needs enough of, beside the units themselves."""

    @abstractmethod
    def positive(self, problem: Problem) -> Any:
        """Say what a single probability is the probability of."""

    @abstractmethod
    def views(self, subject: Subject) -> tuple[Tables, Drawn]:
        """Return the tables that describe some models, and the points of each one's charts."""

    @abstractmethod
    def problem(self, spec: Spec, table: Table) -> Problem:
        """Return what a protocol asks to predict in a table."""

    @abstractmethod
    def truth(self, problem: Problem, outcomes: Sequence[pd.Series]) -> Sample:
        """Read the outcomes. Those that are blank or unknown are not `labelled`."""

    @abstractmethod
    def labelled(self, sample: Sample) -> Mask:
        """Mark the rows whose truth can be used."""

    @abstractmethod
    def labels(self, spec: Spec, sample: Sample) -> Finding:
        """Check that there is something to learn."""

    @abstractmethod
    def strata(self, sample: Sample) -> Integers | None:
        """Number the parts that each split keeps in proportion, the rarest as 0."""

    @abstractmethod
    def drifting(self, sample: Sample) -> Any:
        """Return the truth as one column, whose drift is measured."""

    @abstractmethod
    def require_estimator(self, estimator: Any, key: Key) -> None:
        """Refuse an estimator that is for another task."""

    @abstractmethod
    def classes_for(self, estimator: Any, sample: Sample, *, stops_early: bool) -> Classes | None:
        """Say under which names an estimator gets to know the classes."""

    @abstractmethod
    def training(self, estimator: Any, sample: Sample, classes: Classes | None) -> Training:
        """Return the truth in the form that this estimator is fitted on."""

    @abstractmethod
    def predictor(self, estimator: Any, problem: Problem) -> Any:
        """Return the estimator as a classifier or regressor of what the problem asks for."""

    @abstractmethod
    def naive(self, sample: Sample, metric: Metric) -> Model:
        """Fit the plain guess that any useful model must beat, such as the best constant."""


@cache
def kind_named(task: str) -> TaskKind:
    """The kinds build on the core, which therefore finds them by name."""
    kind: TaskKind = import_module(f"heldonce.kinds.{task}").KIND
    return kind
