"""The protocol's keys. Defaults are frozen for `version: 1`: the digest leaves them out."""

from collections.abc import Collection
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    StringConstraints,
    Tag,
    WithJsonSchema,
    model_validator,
)

from heldonce.protocols import limits

NAIVE = "naive"

ClaimKind = Literal["better", "future", "new_groups", "component", "useful"]
SplitBy = Literal["random", "group", "time", "group_time", "column", "file", "site"]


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


def _short_for(key: str, short: Any, section: type[BaseModel]) -> BeforeValidator:
    """Let `metric: f1` stand for `metric: {name: f1}`."""
    return BeforeValidator(
        lambda v: v if isinstance(v, dict | BaseModel) else {key: v},
        json_schema_input_type=short | section,
    )


def _one_or_more(item: Any) -> BeforeValidator:
    """Let a single item stand for a list of it."""
    return BeforeValidator(_as_list, json_schema_input_type=item | tuple[item, ...])


_AS_TEXT = BeforeValidator(_as_text, json_schema_input_type=str | float | bool)
Text = Annotated[str, Field(min_length=1), _AS_TEXT]
Names = Annotated[tuple[Text, ...], _one_or_more(Text)]
SomeNames = Annotated[
    tuple[Text, ...],
    Field(min_length=1),
    BeforeValidator(
        _as_list, json_schema_input_type=Text | Annotated[list[Text], Field(min_length=1)]
    ),
]
Number = Annotated[float, Field(allow_inf_nan=False)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
# The metrics are known to the core. The schema's writer puts their names in place of this one.
MetricName = Annotated[str, WithJsonSchema({"enum": ["METRICS"]})]
# In Python it may be the object itself.
Code = Annotated[Any, WithJsonSchema({"type": "string"})]
Share = Annotated[float, Field(gt=0, lt=1)]
Steps = Annotated[int, Field(ge=1, le=limits.STEPS)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, str_strip_whitespace=True, use_attribute_docstrings=True
    )


class Source(Section):
    # A tab is a separator, not padding.
    model_config = ConfigDict(str_strip_whitespace=False)

    path: Text | None = None
    """A file or a glob, relative to the protocol or on s3://."""
    separator: str | None = None
    """The character between cells. By default the best fit."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. By default taken from the values."""
    encoding: str | None = None
    """A Python codec name. By default UTF-8."""
    skip_rows: Annotated[int, Field(ge=0)] | None = None
    """The number of lines above the header."""
    missing: Annotated[tuple[Annotated[str, _AS_TEXT], ...], _one_or_more(Text)] = ()
    """Further values that mean no value."""
    sheet: Text | None = None
    """The workbook's sheet."""
    sql: str | None = None
    """A query, in place of path."""
    url_env: str | None = None
    """The environment variable that holds the database's URL."""


SourceOrPath = Annotated[Source, _short_for("path", Text, Source)]


# An id of several columns becomes one more column, whose name joins theirs with this.
AND = "\u2009+\u2009"


def _joined_names(value: Any) -> Any:
    several = isinstance(value, list | tuple) and value
    return AND.join(str(each).strip() for each in value) if several else value


Id = Annotated[
    Text,
    BeforeValidator(
        _joined_names, json_schema_input_type=Text | Annotated[list[Text], Field(min_length=1)]
    ),
]


class Columns(Section):
    id: Id | None = None
    """Names each row, so that it is recognised after an edit. It may be several columns."""
    event: Text | None = None
    """For survival: true where the event was seen, and false where follow-up ended without it."""
    group: Text | None = None
    """Rows that are not independent, such as a patient's."""
    site: Text | None = None
    """A few large clusters that may differ, such as hospitals."""
    query: Text | None = None
    """For retrieval: names the rows that are ranked together. It is also the default group."""
    series: Text | None = None
    """For a forecast: names each row's series, if there are several."""
    time: Text | None = None
    """Dates, timestamps or numbers."""
    time_format: str | None = None
    """Such as %d/%m/%Y, where the spelling is ambiguous; unix, unix_ms or excel for numbers."""
    label_delay: Text | None = None
    """How long a label takes to be known, such as 30d."""
    weight: Text | None = None
    """Each row's weight in scores and fits."""
    exclude: Names = ()
    """Columns to leave out."""
    categorical: Names = ()
    """Columns of categories, spelled exactly as in the source."""

    @model_validator(mode="before")
    @classmethod
    def _queries_stay_whole(cls, value: Any) -> Any:
        query = value.get("query") if isinstance(value, dict) else None
        return value | {"group": value.get("group") or query} if query else value


Stripped = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), _AS_TEXT]


class Holdout(Source):
    """With `by: file` it is a source. Otherwise it says which rows of `data` are held out."""

    fraction: Fraction | None = None
    """The share to hold out. 0 means nested CV only."""
    start: Stripped | None = Field(None, alias="from")
    """The time at which the holdout begins."""
    groups: Annotated[tuple[Stripped, ...], _one_or_more(Text)] | None = None
    """The groups to hold out."""
    value: Stripped | None = None
    """The value of split.column that marks holdout rows."""
    sites: Annotated[tuple[Stripped, ...], _one_or_more(Text)] | None = None
    """The sites to hold out."""
    origins: Annotated[int, Field(ge=1, le=limits.ORIGINS)] | None = None
    """For a forecast: how many of the last origins are held out."""
    folds: bool = False
    """Every row is held out once, in the outer folds, and that is the look."""


def _as_holdout(value: Any) -> Any:
    if isinstance(value, str) and value.strip().lower() == "folds":
        return {"folds": True}
    return value if isinstance(value, dict | BaseModel) else {"fraction": value}


class Split(Section):
    by: SplitBy | None = None
    """Follows the one declared role. Required with more than one of group, site and time."""
    column: Text | None = None
    """The column that marks a split of your own."""
    holdout: Annotated[
        Holdout,
        BeforeValidator(_as_holdout, json_schema_input_type=Fraction | Literal["folds"] | Holdout),
    ] = Holdout.model_validate({"fraction": 0.2})
    """A fraction (by default 0.2), `folds`, or which rows to hold out."""


class CrossValidation(Section):
    outer: Annotated[int, Field(ge=2, le=limits.FOLDS)] = 5
    """Folds that score each candidate."""
    inner: Annotated[int, Field(ge=2, le=limits.FOLDS)] = 3
    """Folds that tune it."""
    repeats: Annotated[int, Field(ge=1, le=limits.REPEATS)] | Literal["auto"] = "auto"
    """auto is 3 up to 5,000 development rows, else 1, and always 1 by time."""


class Contract(Section):
    duplicates: Literal["auto", "together", "fail", "allow"] = "auto"
    """What to do with rows whose features are equal."""
    expect: Annotated[tuple[dict[str, Any], ...], _one_or_more(dict[str, Any])] = ()
    """Expectations, by Great Expectations' names and arguments."""
    suite: Text | None = None
    """A Great Expectations suite, saved as JSON."""
    nuisance: Names = ()
    """Columns that must not predict the label."""
    deployment: SourceOrPath | None = None
    """An unlabelled sample of what the model will meet."""
    waive: dict[str, Annotated[str, Field(min_length=1)]] = {}
    """For each waived check, the reason."""


class MetricSpec(Section):
    name: str | None = None
    """A built-in metric, or a name for your function."""
    threshold: Share | None = None
    """For net_benefit: the probability above which a row is flagged."""
    quantile: Share | None = None
    """For pinball. By default 0.5."""
    bins: Annotated[int, Field(ge=2, le=100)] | None = None
    """For ece. By default 10."""
    power: Annotated[Number, Field(gt=1, lt=2)] | None = None
    """For tweedie_deviance: between 1, as for counts, and 2, as for the gamma deviance."""
    k: Annotated[int, Field(ge=1)] | None = None
    """For the metrics of retrieval: only the first so many documents count."""
    level: Share | None = None
    """For interval_score: the share of values that the interval is meant to hold."""
    fpr: Share | None = None
    """For recall_at_fpr: the share of negatives that may be flagged."""
    share: Share | None = None
    """For precision_at_top: the share of rows that is flagged."""
    function: Code = None
    """Your own metric, as module.name."""
    higher_is_better: bool | None = None
    """Required with function."""


def metric_keys(value: Any) -> Any:
    """Let `f1` stand for `{name: f1}`, and `pinball:quantile=0.9` give a parameter too."""
    if not isinstance(value, str):
        return value if isinstance(value, dict | BaseModel) else {"name": value}
    name, _, parameters = value.partition(":")
    pairs = (pair.partition("=") for pair in parameters.split(",") if pair)
    return {"name": name} | {key.strip(): each for key, _, each in pairs}


_WithParameter = Annotated[str, Field(pattern=r"^\w+:\w+=")]
MetricOrName = Annotated[
    MetricSpec,
    BeforeValidator(metric_keys, json_schema_input_type=MetricName | _WithParameter | MetricSpec),
]


class Costs(Section):
    false_positive: Annotated[Number, Field(gt=0)] | None = None
    """The cost of a false alarm."""
    false_negative: Annotated[Number, Field(gt=0)] | None = None
    """The cost of a miss."""
    matrix: dict[Text, dict[Text, Number]] | None = None
    """The cost by truth, then by decision."""


class ThresholdGoal(Section):
    recall: Annotated[float, Field(gt=0, le=1)] | None = None
    """The highest threshold that reaches this recall in the inner folds."""
    precision: Annotated[float, Field(gt=0, le=1)] | None = None
    """The threshold that catches the most at this precision in the inner folds."""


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


def _from_optuna(value: Any) -> Any:
    """Write one of Optuna's distributions as the list or the range that it stands for."""
    if type(value).__module__ != "optuna.distributions":
        return value
    if hasattr(value, "choices"):
        return list(value.choices)
    low, high, whole = value.low, value.high, isinstance(value.low, int)
    if low == high or (value.step and not (whole and value.step == 1)):
        steps = round((high - low) / value.step) if value.step else 0
        return [low, *(round(low + n * value.step, 12) for n in range(1, steps + 1))]
    return {"int_" * whole + "log_" * value.log + "uniform": [low, high]}


class Candidate(Section):
    estimator: Code = None
    """The dotted name of a class or a factory."""
    lags: Annotated[tuple[Steps, ...], Field(max_length=limits.LAGS), _one_or_more(Steps)] = ()
    """For a forecast: the estimator gets the target as it was so many steps before."""
    forecaster: Code = None
    """For a forecast: your function of (history, future), as module.name."""
    params: dict[str, Any] = {}
    """The estimator's fixed arguments."""
    search: dict[str, Annotated[Any, BeforeValidator(_from_optuna)]] = {}
    """For each parameter, a list of values or a range."""
    trials: Annotated[int, Field(ge=1, le=limits.SETTINGS)] | None = None
    """The size of a random search. Without it the whole grid is tried."""
    tuner: Literal["optuna"] | None = None
    """Optuna chooses the `trials` one after the other, in each outer fold. It is an extra."""
    preprocess: Annotated[bool, Tag("[flag]")] | Literal["native"] = True
    """true imputes, scales and encodes. native suits boosters. A Pipeline's default is false."""
    early_stopping: Annotated[int, Field(ge=1)] | None = None
    """A booster stops after this many rounds without a gain."""
    features: SomeNames | None = None
    """Replaces the list of features."""
    files: Names = ()
    """Files, or globs, that the estimator's own package reads. They are logged with the model."""
    calibrate: Literal["sigmoid", "isotonic"] | None = None
    """Calibrates the probabilities on the inner folds."""
    threshold: Threshold | None = None
    """Flags the positive class above a number, or one chosen in the folds."""
    model: Text | None = None
    """A fitted MLflow model, by URI or folder."""
    classes: Annotated[Names, Field(min_length=2)] | None = None
    """The target's labels in the order of a fitted model's outputs."""
    predictions: SomeNames | None = None
    """A column of ready-made predictions, or a column a class."""
    interval: tuple[Text, Text] | None = None
    """The columns that bound ready-made predictions: low, then high."""

    @property
    def code(self) -> Any:
        """What is fitted, or None where the candidate comes ready."""
        return self.forecaster if self.estimator is None else self.estimator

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
    """The candidate to beat. naive is the best constant, or a forecast's last season."""
    challenger: Text | None = None
    """By default the best other candidate in nested CV."""
    margin: Number = 0.0
    """The gain that counts, in the metric's units. Negative for non-inferiority."""
    confidence: Annotated[float, Field(ge=0.5, lt=1)] = 0.95
    """The level of the intervals."""
    resamples: Annotated[int, Field(ge=limits.FEWEST_RESAMPLES, le=limits.RESAMPLES)] = 2000
    """The size of the bootstrap."""


class Guardrail(Section):
    metric: MetricOrName
    """The guarded metric."""
    slice: dict[Text, Text] = {}
    """Only the rows that have these values."""
    at_least: Number | None = None
    """The challenger's whole interval must be above this."""
    at_most: Number | None = None
    """The challenger's whole interval must be below this."""
    margin: Number | None = None
    """The gain over the baseline must be shown to exceed this."""
    across: Text | None = None
    """A column. at_most then bounds the largest gap between its values."""

    @property
    def columns(self) -> list[str]:
        return list(filter(None, (*self.slice, self.across)))


class Budget(Section):
    predict_time_ratio: Annotated[Number, Field(gt=0)]
    """The limit on prediction time, over the baseline's."""


class Compare(Rule):
    refits: Annotated[int, Field(ge=limits.FEWEST_REFITS, le=limits.REFITS)] | None = None
    """Compares methods over this many seeds, not single fitted models."""
    looks: Annotated[int, Field(ge=1, le=limits.LOOKS)] = 1
    """Planned looks. `evaluate --fresh` continues an undecided one on new rows."""
    resample_training: bool = False
    """Each refit also resamples the training units."""
    guardrails: Annotated[
        tuple[Guardrail, ...], Field(max_length=limits.GUARDRAILS), _one_or_more(Guardrail)
    ] = ()
    """Further conditions that must be shown to hold."""
    budget: Budget | None = None
    """What the challenger may cost to run."""
    extra_sets: Annotated[dict[Text, SourceOrPath], Field(max_length=limits.EXTRA_SETS)] = {}
    """Further labelled files, by name, scored in the same look."""
    promote: Text | None = None
    """NAME@ALIAS: the MLflow alias that a pass on a first look moves."""

    @property
    def refit_count(self) -> int:
        return self.refits or (10 if self.resample_training else 0)


class Diagnostics(Section):
    curves: bool = False
    """Learning and validation curves."""
    importance: bool = False
    """How much the challenger relies on each column."""
    ablation: Annotated[dict[Text, SomeNames], Field(max_length=limits.COMPONENTS)] = {}
    """For each component, the columns to do without."""
    minutes_per_flag: Annotated[Number, Field(gt=0)] | None = None
    """Turns the report's flags into hours of review."""


class Boundary(Section):
    dimension: Text
    """What differs, such as region."""
    studied: Text | None = None
    """What the data covers."""
    intended: Text | None = None
    """Where the model is to be used."""
    question: Text | None = None
    """What is left open."""


class Declaration(Section):
    """The `study` section: what is claimed, and where it stops applying."""

    claim: Text | None = None
    """The claim, in a sentence."""
    kind: Annotated[tuple[ClaimKind, ...], _one_or_more(ClaimKind)] = ()
    """What the design must be able to support."""
    alternative: Text | None = None
    """Another explanation of a gain."""
    population: Text | None = None
    """What the rows stand for."""
    exclusions: Text | None = None
    """What was left out."""
    sampling: Literal["frequency", "stress"] | None = None
    """Whether rows occur as in use, or were chosen to be hard."""
    boundary: Annotated[tuple[Boundary, ...], _one_or_more(Boundary)] = ()
    """Where use reaches beyond the study, the weightiest first."""


class Notify(Section):
    url_env: str
    """The environment variable that holds a webhook's URL, or one of Apprise's."""


class ReferencePeriod(Section):
    until: Stripped | None = None
    """The time before which the log's rows are the reference."""
    rows: Annotated[int, Field(ge=1)] | None = None
    """How many of the log's first rows are the reference."""


AlarmKind = Literal["performance", "feed"]


class Monitor(Section):
    data: SourceOrPath
    """The fresh rows: a file, a glob or a query."""
    labels: SourceOrPath | None = None
    """Labels that arrive apart, joined on columns.id."""
    window: Literal["day", "week", "month", "quarter"] | Annotated[int, Field(ge=1)] = "month"
    """A period, or a number of rows."""
    tolerance: Annotated[Number, Field(ge=0)]
    """How much worse the model may get without an alarm, in the metric's units."""
    horizon: Annotated[int, Field(ge=1, le=limits.HORIZON)] = 52
    """In any so many windows, the chance of a false alarm stays under 5%."""
    timezone: str = "UTC"
    """Where calendar windows begin, such as Europe/Oslo."""
    threshold: Number | None = None
    """Where production cuts the logged probability or score."""
    label_time: Text | None = None
    """The column that says when a label was given. Of two for an id, the later counts."""
    min_labelled: Annotated[float, Field(gt=0, le=1)] = 0.95
    """The share of a window's rows that must be labelled."""
    notify: Notify | None = None
    """Where each change of an incident is posted."""
    model: Text | None = None
    """The finalist to watch. By default the challenger, and the baseline unless it was beaten."""
    predictions: SomeNames | None = None
    """The column that production logged its predictions in, or a column a class."""
    reference: ReferencePeriod | None = None
    """The log's own first part, in place of a look."""
    version: Text | None = None
    """The column that names the model's version. A new version starts with a clean record."""
    expect: Annotated[tuple[dict[str, Any], ...], _one_or_more(dict[str, Any])] = ()
    """Expectations for the fresh rows only."""
    alarm_on: Annotated[tuple[AlarmKind, ...], _one_or_more(AlarmKind)] = ("performance", "feed")
    """What opens an incident. Being unable to see always does."""


class Forecast(Section):
    horizon: Steps
    """How many steps ahead each forecast reaches."""
    season: Steps = 1
    """After how many steps the series repeat, such as 24 for hours of the day."""
    every: Steps | None = None
    """The steps from one origin to the next. By default the horizon."""
    known: Names = ()
    """Columns that are known ahead. Any other is seen only up to the origin."""
    align: Literal["calendar", "ends"] | None = None
    """Whether the series share one calendar, or each counts its own time and all end together."""


class Retrain(Section):
    when: Literal["incident", "always"] = "incident"
    """Whether `maintain` retrains only after performance has fallen, or on every run."""
    window: Text = "auto"
    """How far back to train: auto, all, or a length of time such as 180d."""


class Card(Section):
    """What only a person can say about a model, for its card."""

    intended_use: Text | None = None
    """Who uses the model, and for what."""
    out_of_scope: Text | None = None
    """What it must not be used for."""
    ethics: Text | None = None
    """Who could be harmed, and what is done about it."""
    owner: Text | None = None
    """Who answers for it."""


TimeAhead = Annotated[Number, Field(gt=0), AfterValidator(float)]


class Spec(Section):
    version: Literal[1] = 1
    """The protocol's format. Its defaults are frozen."""
    name: Annotated[Text, Field(max_length=200)] | None = None
    """The MLflow experiment. By default the file's stem."""
    data: SourceOrPath | None = None
    """The table: a file, a glob or a query."""
    task: Literal["classification", "regression", "survival", "forecast", "retrieval", "items"]
    """What kind of target is predicted."""
    target: Text
    """The column to predict. For survival, the time to the event or to the end of follow-up."""
    at: TimeAhead | None = None
    """For survival: the horizon at which the risk is predicted, in the target's unit."""
    forecast: Forecast | None = None
    """For a forecast: how far ahead, and from what."""
    positive: Text | None = None
    """The positive one of two classes, unless they are 0/1, true/false or yes/no. For survival, the
    event."""
    columns: Columns = Columns()
    """Columns that have a role, and are no features."""
    split: Split = Split()
    """How the holdout is set apart."""
    cv: CrossValidation = CrossValidation()
    """The folds of nested cross-validation."""
    seed: Annotated[int, Field(ge=0)] = 0
    """Seeds the split, the folds, the estimators and the bootstrap."""
    contract: Contract = Contract()
    """What the data must satisfy before any fitting."""
    metric: MetricOrName
    """Tunes, selects and decides."""
    also: Annotated[tuple[MetricOrName, ...], _one_or_more(MetricOrName)] = ()
    """Further metrics to report."""
    costs: Costs | None = None
    """What errors cost. Decisions then minimise the expected cost."""
    priors: dict[Text, Share] | None = None
    """Each class's share in deployment."""
    aggregate: Literal["rows", "groups"] = "rows"
    """Whether each row or each group weighs the same."""
    slices: Annotated[Names, Field(max_length=limits.SLICES)] = ()
    """Columns to report by."""
    candidates: Annotated[
        dict[Text, Candidate],
        Field(min_length=1, max_length=limits.CANDIDATES),
    ] = {}
    """By name, each with an estimator, forecaster, model or predictions. A log needs none."""
    compare: Compare = Compare()
    """The rule that gives the verdict."""
    diagnostics: Diagnostics = Diagnostics()
    """Further analyses of the development rows."""
    study: Declaration = Declaration()
    """What is claimed, and where it stops applying."""
    final_fit: bool = False
    """After the look, fit the challenger again on all labelled rows."""
    monitor: Monitor | None = None
    """How the model is watched on fresh data."""
    retrain: Retrain = Retrain()
    """When `maintain` retrains, and on which rows."""
    card: Card = Card()
    """Statements for the model card."""

    @model_validator(mode="before")
    @classmethod
    def _ranked_by_query(cls, value: Any) -> Any:
        """With a query, the target's classes or amounts are grades of relevance."""
        roles = value.get("columns") if isinstance(value, dict) else None
        ranks = isinstance(roles, dict) and roles.get("query")
        if ranks and value.get("task") in (None, "classification", "regression"):
            return value | {"task": "retrieval"}
        return value

    @property
    def outcomes(self) -> list[str]:
        """The columns that hold the truth, which no model may read."""
        return list(filter(None, (self.target, self.columns.event)))

    def outcomes_among(self, names: Collection[str | None]) -> list[str]:
        return [name for name in self.outcomes if name in names]

    @property
    def split_by(self) -> SplitBy:
        if self.split.by:
            return self.split.by
        if self.split.column:
            return "column"
        if self.split.holdout.path or self.split.holdout.sql:
            return "file"
        if self.columns.site:
            return "site"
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
        return self.columns.time is not None and self.split_by not in ("group", "site")

    @property
    def watches_log(self) -> bool:
        """Whether monitoring compares with a log's own first part, and so needs no look."""
        return self.monitor is not None and self.monitor.reference is not None

    @property
    def has_holdout(self) -> bool:
        return self.split.holdout.fraction != 0
