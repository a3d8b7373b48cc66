"""The tables and the drawings that describe predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from heldonce.core.inference.intervals import Interval
from heldonce.core.records import Sparse

Points = Sequence[Sequence[float]]


@dataclass(frozen=True)
class OperatingPoint(Sparse):
    """`rule` is `own` for the model's decisions, and `descriptive` for a threshold in hindsight."""

    model: str
    rule: str
    threshold: float | None
    caught: float
    missed: float
    false_alarms: float
    flagged: float
    recall: float | None
    precision: float | None
    weighted: bool
    referred: float | None = None
    cost: float | None = None
    false_alarm_hours: float | None = None
    review_hours: float | None = None


@dataclass(frozen=True)
class Calibration:
    model: str
    event: str
    predicted: float
    observed: float
    warned: bool
    reason: str | None
    # Of two classes.
    slope: Interval | None = None
    intercept: Interval | None = None
    observed_expected: Interval | None = None


@dataclass(frozen=True)
class Confusion:
    """Of many classes it has those with the most errors. `elsewhere` counts their other rows."""

    model: str
    classes: int
    truth: Sequence[Any]
    decided: Sequence[Any]
    counts: list[list[float]]
    elsewhere: Sequence[float]
    right: float
    weighted: bool


@dataclass(frozen=True)
class Residuals:
    model: str
    actual_total: float | None
    predicted_total: float | None
    bias: Interval
    total_bias: Interval
    p05: float | None
    median: float | None
    p95: float | None


@dataclass(frozen=True, kw_only=True)
class Coverage(Interval):
    """The coverage of prediction intervals: overall, in one `slice`, or in one band of `width`."""

    model: str
    slice: Mapping[str, object] | None
    width: Sequence[float] | None
    rows: int
    mean_width: float | None


@dataclass(frozen=True)
class RiskGroup:
    """`events` came by the horizon. `observed` is the Kaplan-Meier risk there."""

    model: str
    group: int
    rows: int
    events: int
    predicted: float | None
    observed: Interval


@dataclass(frozen=True)
class Track:
    """One series with its forecasts. `breaks` are the points at which another origin's begin."""

    series: str
    standing: str
    times: Sequence[str]
    breaks: Sequence[int]
    actual: Sequence[float]
    forecasts: Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Drawing:
    """The points of one model's charts. A chart that does not apply has none."""

    model: str
    probabilities: bool = False
    positive_share: float = 0.0
    roc: Points = ()
    precision_recall: Points = ()
    cost: Points = ()
    reliability: Points = ()
    net_benefit: Points = ()
    errors: Points = ()
    error_bands: Points = ()
    risk_curves: Sequence[Points] = ()
    tracks: Sequence[Track] = ()


@dataclass(frozen=True)
class Drawings:
    """What the report draws from the rows themselves. It is bounded in size, and not stored."""

    rows: int = 0
    weighted: bool = False
    has_costs: bool = False
    minutes_per_flag: float | None = None
    left_out: int = 0
    models: Sequence[Drawing] = ()


@dataclass(frozen=True, kw_only=True)
class Tables:
    operating_points: Sequence[OperatingPoint] = ()
    calibration: Sequence[Calibration] = ()
    confusion: Sequence[Confusion] = ()
    residuals: Sequence[Residuals] = ()
    coverage: Sequence[Coverage] = ()
    risk_groups: Sequence[RiskGroup] = ()
