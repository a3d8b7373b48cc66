"""Reading the data, and fitting the protocol to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from typing import Any

import pandas as pd

from heldonce.adapters.storage.store import Store
from heldonce.core.arrays import Integers
from heldonce.core.dataset import Dataset, build_dataset, inputs_among, is_step, sample_of
from heldonce.core.inference.guardrails import Guard, guards_of
from heldonce.core.inference.scoring import Scoring
from heldonce.core.inference.slices import Slice, slice_columns, slices_in
from heldonce.core.metrics import Metric
from heldonce.core.metrics.lookup import metrics_for, require_fit
from heldonce.core.prediction import Prediction
from heldonce.core.retraining import Retraining
from heldonce.core.sample import Sample
from heldonce.core.series_rows import scaled_like
from heldonce.core.splitting.history import Earlier
from heldonce.core.splitting.recognition import Fingerprint, fingerprint
from heldonce.core.tables.table import Table
from heldonce.core.views.describe import Views, describe
from heldonce.designs import design_of
from heldonce.designs.design import Design
from heldonce.protocols.digest import digest_of, hashed_spec, meaning_of
from heldonce.protocols.protocol import Protocol, name_of
from heldonce.results.evaluation import Evaluation, Fresh
from heldonce.study.request import Flags, Request
from heldonce.study.sources import read_data


@dataclass(frozen=True, eq=False)
class Continued:
    """The undecided look that a study continues, and the protocol as it declares the models."""

    result: Evaluation
    chosen: Mapping[str, int]
    declared: Protocol


@dataclass(frozen=True, eq=False)
class Study:
    """A protocol with its data. `table` is as read; `spec` is what the protocol's digest covers;
    `fresh` is set for `evaluate --fresh`."""

    protocol: Protocol
    store: Store
    spec: dict[str, Any]
    table: Table
    data: Dataset
    metrics: list[Metric]
    digests: dict[str, str]
    flags: Flags
    # The protocol's digest without the comments and layout of code that was passed as objects.
    meaning: str
    fresh: Fresh | None = None
    continues: Continued | None = None
    retraining: Retraining | None = None
    fewest_rows: int = 1
    # Each earlier split is matched with these rows once, so a transaction has only new ones to do.
    matched: dict[str, Earlier | None] = field(default_factory=dict)

    @property
    def design(self) -> Design:
        return design_of(self.protocol, fresh=self.fresh is not None)

    @property
    def cut(self) -> float:
        """With `--fresh`, the rows before this time are development data even if they are new."""
        return self.retraining.cut if self.retraining else -inf

    def as_tried(self, fresh: Fresh | None) -> "Study":
        """Return the study with the confidence that its try must reach."""
        if fresh is None or fresh.confidence is None:
            return self
        rule = self.protocol.compare.model_copy(update={"confidence": fresh.confidence})
        return replace(self, protocol=self.protocol.model_copy(update={"compare": rule}))

    @cached_property
    def guards(self) -> list[Guard]:
        protocol = self.protocol
        horizon = protocol.forecast.horizon if protocol.forecast else None
        guards = guards_of(
            protocol.compare.guardrails, protocol.task, self._sliced_columns, horizon=horizon
        )
        for guard in guards:
            require_fit([guard.metric], self.data.sample.problem, (*guard.key, "metric"))
        return guards

    def scoring(
        self,
        name: str,
        sample: Sample,
        predictions: Mapping[str, Prediction],
        pair: tuple[str, str],
    ) -> Scoring:
        """Score a set of rows. `pair` names the challenger and the baseline."""
        rule = self.protocol.compare.model_copy(update={"baseline": pair[1]})
        return Scoring.of(
            name, sample, predictions, self.metrics, pair[:1], rule, self.protocol.seed
        )

    def views(self, rows: Integers, sample: Sample, predictions: Mapping[str, Prediction]) -> Views:
        """`rows` are the places of the `sample` in the dataset."""
        return describe(
            replace(sample, fits=None),
            predictions,
            slices=self.slices(rows),
            minutes_per_flag=self.protocol.diagnostics.minutes_per_flag,
            confidence=self.protocol.compare.confidence,
            seed=self.protocol.seed,
        )

    @property
    def _slice_names(self) -> list[str]:
        """A forecast is scored by step and by series anyway."""
        spec = self.protocol
        names = dict.fromkeys(filter(None, (spec.columns.site, *spec.slices)))
        return [each for each in names if not is_step(spec, each) and each != spec.columns.series]

    @cached_property
    def _sliced_columns(self) -> pd.DataFrame:
        guarded = (name for rail in self.protocol.compare.guardrails for name in rail.columns)
        names = dict.fromkeys(
            n for n in (*self._slice_names, *guarded) if not is_step(self.protocol, n)
        )
        return slice_columns(self.table, names).iloc[self.data.rows].reset_index(drop=True)

    def slices(self, rows: Integers | slice) -> list[Slice]:
        """Return the declared slices, as positions among `rows`."""
        columns = self._sliced_columns.iloc[rows]
        return slices_in({name: columns[name] for name in self._slice_names})

    def fingerprint(self) -> Fingerprint:
        """Not kept: it is as large as the table, and quick to make."""
        return fingerprint_of(self.protocol, self.table.cells)

    def inputs(self, rows: Integers | slice) -> Table:
        """All but the target: a model that was fitted elsewhere may read an excluded column."""
        return self.table.without(self.protocol.outcomes).take(self.data.rows[rows])

    def sample_of(self, frame: pd.DataFrame) -> Sample:
        """Read later rows as this study's were."""
        ours = self.data.sample
        sample = sample_of(self.protocol, frame, ours.problem)
        return scaled_like(sample, frame, ours) if ours.problem.layout else sample

    @property
    def truth(self) -> pd.DataFrame:
        """The outcomes as they were given, under the index of the user's frame if there is one."""
        truth = self.table.given[self.protocol.outcomes]
        return truth if self.table.index is None else truth.set_axis(self.table.index)

    @property
    def features(self) -> list[str]:
        """What candidates read by default, in the source's order."""
        wanted = set(inputs_among(self.protocol, self.data.frame))
        return [name for name in self.table.columns if name in wanted]

    @property
    def name(self) -> str:
        return name_of(self.protocol)

    @property
    def metric(self) -> Metric:
        return self.metrics[0]


def read_study(request: Request) -> Study:
    return request.once("study", lambda: study_of(request, read_data(request)))


def study_of(request: Request, table: Table) -> Study:
    protocol = request.protocol
    metrics = metrics_for(protocol.metric, protocol.also, protocol.task)
    spec = hashed_spec(protocol)
    data = build_dataset(protocol, table)
    if len(data.sample.problem.classes) > 1:
        require_fit(metrics, data.sample.problem)
    digests = {"protocol": digest_of(spec), "data": data.digest}
    flags, meaning = request.flags, meaning_of(protocol, spec)
    return Study(protocol, request.store, spec, table, data, metrics, digests, flags, meaning)


def fingerprint_of(protocol: Protocol, table: pd.DataFrame) -> Fingerprint:
    roles = protocol.columns
    return fingerprint(
        table, id=roles.id, group=roles.group, time=roles.time, target=protocol.target
    )
