"""The result of `check`, `develop`, `evaluate` and `compare`. Each fills some of its parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from heldonce.core.fitting.records import Ablation, Curves, Importance, SearchSummary, Standing
from heldonce.core.inference.breakdown import ByGroup, Gain
from heldonce.core.inference.budget import Timing
from heldonce.core.inference.comparison import Bootstrap, Comparison, MetricFacts, Score
from heldonce.core.inference.conditions import Condition
from heldonce.core.inference.gaps import Gap
from heldonce.core.inference.judged import JudgeFacts
from heldonce.core.inference.planned_looks import LookIntervals
from heldonce.core.inference.pooling import Pooled
from heldonce.core.inference.power import Power
from heldonce.core.inference.ranks import Rank, Separation
from heldonce.core.inference.refits import Refits
from heldonce.core.inference.verdicts import Verdict
from heldonce.core.inference.weak_slices import WeakSlice
from heldonce.core.metrics import Metric
from heldonce.core.metrics.forecasts import SCALED
from heldonce.core.records import Sparse
from heldonce.core.sample import Sample
from heldonce.core.severities import Tally
from heldonce.core.splitting.origins import axes_of
from heldonce.core.units import units_of
from heldonce.core.views.records import Tables
from heldonce.designs import DESIGNS
from heldonce.designs.design import Design
from heldonce.results.record import Record


@dataclass(frozen=True)
class SplitFacts:
    by: str
    development_rows: int
    holdout_rows: int
    gap_rows: int
    resplit: str | None
    # The folds are the look, so every row counts as held out.
    in_folds: bool = False
    # How long a holdout of dated rows lasts.
    holdout_days: float | None = None
    design: str | None = None


@dataclass(frozen=True)
class EarlierLook:
    id: str
    name: str
    created_at: str
    protocol: str
    rows: int


@dataclass(frozen=True)
class LookFacts(Sparse):
    """`status` is `first`, `replayed` or `reused`. It is look `number` of those `planned`."""

    status: str
    reason: str | None
    earlier: Sequence[EarlierLook] = ()
    developed_rows: int | None = None
    number: int = 1
    planned: int = 1


@dataclass(frozen=True)
class Champion:
    model: str
    look: str


@dataclass(frozen=True)
class Fresh:
    """How an `evaluate --fresh` stands to the looks before it."""

    champion: Champion
    earlier_looks: int
    monitored_rows: int
    unlabelled_rows: int
    labelled_share: float
    # The tries against this champion, this one included. Planned looks are one try.
    tries: int = 1
    # That of this try, where it is above the declared one.
    confidence: float | None = None
    trained_from: str | None = None
    after_change: bool = False
    broken_rows: int = 0
    by_maintain: bool = False


@dataclass(frozen=True)
class Promotion(Sparse):
    """It has the registered `version`, or the `reason` why there is none."""

    name: str
    alias: str
    version: str | None
    reason: str | None
    artifact: str | None = None


@dataclass(frozen=True)
class FinalFit:
    model: str
    rows: int
    scored: bool = False


@dataclass(frozen=True)
class ForecastFacts:
    """What was forecast. `unscaled` counts the series that `mase` or `rmsse` partly leave out."""

    step: str
    horizon: int
    origins: int
    series: int
    series_column: str | None
    one_origin: bool
    unscaled: int

    @classmethod
    def of(cls, scored: Sample, metrics: Sequence[Metric]) -> "ForecastFacts | None":
        if scored.steps is None:
            return None
        (layout, series, _), origins = axes_of(scored), scored.origins
        unscaled = series[:0]
        if scored.scales is not None and any(each.name in SCALED for each in metrics):
            unscaled = series[np.isnan(scored.scales[:, 0])]
        cuts, count, flat = (len(np.unique(each)) for each in (origins, series, unscaled))
        single = units_of(scored)[0].kind == "series"
        return cls(layout.grid.step, layout.horizon, cuts, count, layout.series, single, flat)


@dataclass(frozen=True)
class RunFacts:
    """`unjudged` is a share of a ranking's first `depth` documents. The deciding metric would be
    `worst` or `best` with its ties in another order."""

    model: str
    depth: int
    unjudged: float
    missing_queries: int
    worst: float
    best: float


@dataclass(frozen=True)
class Previous:
    """The challenger's nested-CV gain over the `model` of the run before, and the changed
    columns."""

    model: str
    created_at: str
    added: Sequence[str]
    dropped: Sequence[str]
    gain: float | None
    low: float | None
    high: float | None

    @property
    def estimate(self) -> float | None:
        return self.gain


@dataclass(frozen=True, kw_only=True)
class Evaluation(Tables, Record):
    # The plan.
    positive: Any = None
    split: SplitFacts | None = None
    fresh: Fresh | None = None
    metrics: Sequence[MetricFacts] = ()
    forecast: ForecastFacts | None = None
    # The warning of an unwaived `target_leak`, under which no pass counts.
    leak: str | None = None
    # Development.
    leaderboard: Sequence[Standing] = ()
    challenger: str | None = None
    baseline: str | None = None
    power: Power | None = None
    previous: Previous | None = None
    tuning: Sequence[SearchSummary] = ()
    ablation: Ablation | None = None
    curves: Curves | None = None
    importance: Sequence[Importance] = ()
    weak_slices: Sequence[WeakSlice] = ()
    attempts: int | None = None
    versions: Mapping[str, str] = field(default_factory=dict)
    # The finalists, before the look.
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    thresholds: Mapping[str, float] = field(default_factory=dict)
    timing: Timing | None = None
    # The look.
    look: LookFacts | None = None
    scores: Sequence[Score] = ()
    gains: Sequence[Gain] = ()
    pooled: Sequence[Pooled] = ()
    pooled_gains: Sequence[Pooled] = ()
    gaps: Sequence[Gap] = ()
    ranks: Sequence[Rank] = ()
    separation: Separation | None = None
    site_column: str | None = None
    by_group: Sequence[ByGroup] = ()
    judges: Sequence[JudgeFacts] = ()
    runs: Sequence[RunFacts] = ()
    tallies: Sequence[Tally] = ()
    comparisons: Sequence[Comparison] = ()
    refits: Refits | None = None
    bootstrap: Bootstrap | None = None
    # The version of the methods behind its intervals. Results of formats 1 and 2 name none.
    methods: int | None = None
    conditions: Sequence[Condition] = ()
    evidence: Sequence[LookIntervals] = ()
    verdict: Verdict | None = None
    decision: str | None = None
    advice: str | None = None
    # After it.
    final_fit: FinalFit | None = None
    promotion: Promotion | None = None

    @property
    def pair(self) -> tuple[str, str]:
        """The challenger and the baseline; of several challengers the first. Absent ones are ''."""
        source = self.comparisons[0] if self.comparisons else self
        scored = next(
            (each.model for each in self.ranks), self.scores[0].model if self.scores else ""
        )
        return source.challenger or scored, source.baseline or ""

    @property
    def reused(self) -> bool:
        return self.look is not None and self.look.status == "reused"

    @property
    def passed(self) -> bool:
        """Whether the challenger has earned its place. Under a leak or reuse it never has."""
        return self.verdict == Verdict.PASS and not self.reused and not self.leak

    @property
    def design(self) -> Design:
        """Results of formats 1 and 2 do not name theirs, and those of `compare` have none."""
        if (split := self.split) and not split.design and split.in_folds:
            return DESIGNS["sites" if split.by == "site" else "folds"]
        return DESIGNS[(split and split.design) or "holdout"]

    @property
    def can_continue(self) -> bool:
        """Whether this look is undecided, and another is planned."""
        planned = self.look is not None and self.look.number < self.look.planned
        return planned and not self.reused and self.verdict not in (Verdict.PASS, Verdict.FAIL)

    @property
    def development_gain(self) -> Gain | None:
        return next((g for g in self.gains if g.set == "development" and not g.slice), None)

    def conditions_of(self, challenger: str) -> list[Condition]:
        return [each for each in self.conditions if each.challenger in (None, challenger)]

    def with_tables(self, tables: Tables) -> Self:
        return replace(self, **vars(tables))
