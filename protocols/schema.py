"""The protocol's keys. Defaults are frozen for `version: 1`: the digest leaves them out."""

from datetime import date
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    StringConstraints,
    Tag,
    model_validator,
)

from heldonce.protocols import limits

NAIVE = "naive"

SplitBy = Literal["random", "group", "time", "group_time", "column", "file"]


def _as_text(value: Any) -> Any:
    """YAML types an unquoted 2024, 2026-04-01 or true, which users mean as a name or a value."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, int | float) or hasattr(value, "__fspath__"):
        return str(value)
    return _as_text(value.item()) if hasattr(value, "item") else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | dict) else value


def _short_for(key: str) -> BeforeValidator:
    """Lets `metric: f1` stand for `metric: {name: f1}`."""
    return BeforeValidator(lambda v: v if isinstance(v, dict | BaseModel) else {key: v})


Text = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
Names = Annotated[tuple[Text, ...], BeforeValidator(_as_list)]
Number = Annotated[float, Field(allow_inf_nan=False)]
Share = Annotated[float, Field(gt=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


class Source(Section):
    # A tab is a separator, not padding.
    model_config = ConfigDict(str_strip_whitespace=False)

    path: Text | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    skip_rows: Annotated[int, Field(ge=0)] | None = None
    missing: Annotated[
        tuple[Annotated[str, BeforeValidator(_as_text)], ...], BeforeValidator(_as_list)
    ] = ()
    sheet: Text | None = None
    sql: str | None = None
    url_env: str | None = None


SourceOrPath = Annotated[Source, _short_for("path")]


class Columns(Section):
    id: Text | None = None
    group: Text | None = None
    time: Text | None = None
    time_format: str | None = None
    label_delay: Text | None = None
    weight: Text | None = None
    exclude: Names = ()
    categorical: Names = ()


Stripped = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1), BeforeValidator(_as_text)
]


class Holdout(Source):
    """With `by: file` it is a source. Otherwise it says which rows of `data` are held out."""

    fraction: Annotated[float, Field(ge=0, lt=1)] | None = None
    start: Stripped | None = Field(None, alias="from")
    groups: Annotated[tuple[Stripped, ...], BeforeValidator(_as_list)] | None = None
    value: Stripped | None = None


class Split(Section):
    by: SplitBy | None = None
    column: Text | None = None
    holdout: Annotated[Holdout, _short_for("fraction")] = Holdout.model_validate({"fraction": 0.2})


class CrossValidation(Section):
    outer: Annotated[int, Field(ge=2, le=limits.FOLDS)] = 5
    inner: Annotated[int, Field(ge=2, le=limits.FOLDS)] = 3
    repeats: Annotated[int, Field(ge=1, le=limits.REPEATS)] | Literal["auto"] = "auto"


class Contract(Section):
    duplicates: Literal["auto", "together", "fail", "allow"] = "auto"
    expect: Annotated[tuple[dict[str, Any], ...], BeforeValidator(_as_list)] = ()
    suite: Text | None = None
    nuisance: Names = ()
    deployment: SourceOrPath | None = None
    waive: dict[str, Annotated[str, Field(min_length=1)]] = {}


class MetricSpec(Section):
    name: str | None = None
    threshold: Share | None = None
    quantile: Share | None = None
    bins: Annotated[int, Field(ge=2, le=100)] | None = None
    function: Any = None
    higher_is_better: bool | None = None


MetricOrName = Annotated[MetricSpec, _short_for("name")]


class Costs(Section):
    false_positive: Annotated[Number, Field(gt=0)] | None = None
    false_negative: Annotated[Number, Field(gt=0)] | None = None
    matrix: dict[Text, dict[Text, Number]] | None = None


class ThresholdGoal(Section):
    recall: Annotated[float, Field(gt=0, le=1)] | None = None
    precision: Annotated[float, Field(gt=0, le=1)] | None = None


def _kind_of_threshold(value: Any) -> str:
    if isinstance(value, dict | ThresholdGoal):
        return "[goal]"
    return "[word]" if isinstance(value, str) and value[:1].isalpha() else "[number]"


# The brackets keep the members' names out of the keys that errors quote.
Threshold = Annotated[
    Annotated[Number, Tag("[number]")]
    | Annotated[Literal["tuned"], Tag("[word]")]
    | Annotated[ThresholdGoal, Tag("[goal]")],
    Discriminator(_kind_of_threshold),
]


class Candidate(Section):
    estimator: Any = None
    params: dict[str, Any] = {}
    search: dict[str, Any] = {}
    trials: Annotated[int, Field(ge=1, le=limits.SETTINGS)] | None = None
    preprocess: Annotated[bool, Tag("[flag]")] | Literal["native"] = True
    early_stopping: Annotated[int, Field(ge=1)] | None = None
    features: Annotated[Names, Field(min_length=1)] | None = None
    calibrate: Literal["sigmoid", "isotonic"] | None = None
    threshold: Threshold | None = None
    model: Text | None = None
    classes: Annotated[Names, Field(min_length=2)] | None = None
    predictions: Annotated[Names, Field(min_length=1)] | None = None
    interval: tuple[Text, Text] | None = None

    @property
    def fixed_threshold(self) -> float | None:
        return self.threshold if isinstance(self.threshold, float) else None

    @property
    def chooses_threshold(self) -> bool:
        return self.threshold is not None and self.fixed_threshold is None

    @model_validator(mode="before")
    @classmethod
    def _of_an_object(cls, value: Any) -> Any:
        return {"estimator": value} if hasattr(value, "fit") or callable(value) else value


class Rule(Section):
    """How a gain is judged."""

    baseline: Text = NAIVE
    challenger: Text | None = None
    margin: Number = 0.0
    confidence: Annotated[float, Field(ge=0.5, lt=1)] = 0.95
    resamples: Annotated[int, Field(ge=limits.FEWEST_RESAMPLES, le=limits.RESAMPLES)] = 2000


class Guardrail(Section):
    metric: MetricOrName
    slice: dict[Text, Text] = {}
    at_least: Number | None = None
    at_most: Number | None = None
    margin: Number | None = None


class Budget(Section):
    predict_time_ratio: Annotated[Number, Field(gt=0)]


class Compare(Rule):
    refits: Annotated[int, Field(ge=limits.FEWEST_REFITS, le=limits.REFITS)] | None = None
    resample_training: bool = False
    guardrails: Annotated[
        tuple[Guardrail, ...], BeforeValidator(_as_list), Field(max_length=limits.GUARDRAILS)
    ] = ()
    budget: Budget | None = None
    extra_sets: Annotated[dict[Text, SourceOrPath], Field(max_length=limits.EXTRA_SETS)] = {}
    promote: Text | None = None

    @property
    def refit_count(self) -> int:
        return self.refits or (10 if self.resample_training else 0)


class Diagnostics(Section):
    curves: bool = False
    ablation: Annotated[
        dict[Text, Annotated[Names, Field(min_length=1)]], Field(max_length=limits.COMPONENTS)
    ] = {}
    minutes_per_flag: Annotated[Number, Field(gt=0)] | None = None


class Boundary(Section):
    dimension: Text
    studied: Text | None = None
    intended: Text | None = None
    question: Text | None = None


class Declaration(Section):
    """The `study` section: what is claimed, and where it stops applying."""

    claim: Text | None = None
    kind: Annotated[
        tuple[Literal["better", "future", "new_groups", "component", "useful"], ...],
        BeforeValidator(_as_list),
    ] = ()
    alternative: Text | None = None
    population: Text | None = None
    exclusions: Text | None = None
    sampling: Literal["frequency", "stress"] | None = None
    boundary: Annotated[tuple[Boundary, ...], BeforeValidator(_as_list)] = ()


class Notify(Section):
    url_env: str


class Monitor(Section):
    data: SourceOrPath
    labels: SourceOrPath | None = None
    window: Literal["day", "week", "month", "quarter"] | Annotated[int, Field(ge=1)] = "month"
    tolerance: Annotated[Number, Field(ge=0)]
    horizon: Annotated[int, Field(ge=1, le=limits.HORIZON)] = 52
    min_labelled: Annotated[float, Field(gt=0, le=1)] = 0.95
    notify: Notify | None = None


class Spec(Section):
    version: Literal[1] = 1
    name: Annotated[Text, Field(max_length=200)] | None = None
    data: SourceOrPath | None = None
    task: Literal["classification", "regression"]
    target: Text
    positive: Text | None = None
    columns: Columns = Columns()
    split: Split = Split()
    cv: CrossValidation = CrossValidation()
    seed: Annotated[int, Field(ge=0)] = 0
    contract: Contract = Contract()
    metric: MetricOrName
    also: Annotated[tuple[MetricOrName, ...], BeforeValidator(_as_list)] = ()
    costs: Costs | None = None
    priors: dict[Text, Share] | None = None
    aggregate: Literal["rows", "groups"] = "rows"
    slices: Annotated[Names, Field(max_length=limits.SLICES)] = ()
    candidates: Annotated[
        dict[Text, Candidate],
        Field(min_length=1, max_length=limits.CANDIDATES),
    ]
    compare: Compare = Compare()
    diagnostics: Diagnostics = Diagnostics()
    study: Declaration = Declaration()
    final_fit: bool = False
    monitor: Monitor | None = None

    @property
    def split_by(self) -> SplitBy:
        if self.split.by:
            return self.split.by
        if self.split.column:
            return "column"
        if self.split.holdout.path or self.split.holdout.sql:
            return "file"
        return "group" if self.columns.group else "time" if self.columns.time else "random"

    @property
    def brings_split(self) -> bool:
        """Whether the user's own column or file says which rows are held out."""
        return self.split_by in ("column", "file")

    @property
    def separates_groups(self) -> bool:
        """Whether a group must stay on one side of every split."""
        return self.columns.group is not None and self.split_by != "time"

    @property
    def tests_new_groups(self) -> bool:
        """Whether a row counts as seen once its group was. A waiver lets groups return."""
        waived = "group" not in self.split_by and "group_overlap" in self.contract.waive
        return self.separates_groups and not waived

    @property
    def orders_time(self) -> bool:
        """Whether what is scored must come after what was trained on."""
        return self.columns.time is not None and self.split_by != "group"

    @property
    def has_holdout(self) -> bool:
        return self.split.holdout.fraction != 0
