"""What nested CV finds, as it goes into a result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from heldonce.core.inference.intervals import Interval


@dataclass(frozen=True)
class Standing:
    model: str
    metric: str
    estimate: float | None
    low: float | None
    high: float | None
    reason: str | None
    possibly_in_sample: bool = False


@dataclass(frozen=True)
class SearchSummary:
    """`best` is the setting that most outer folds chose. `fit_seconds` is for one outer fold,
    tuning included."""

    model: str
    trials: int
    search: dict[str, str]
    best: dict[str, Any]
    inner_score: float | None
    nested_score: float | None
    optimism: float | None
    fit_seconds: float
    model_bytes: int | None
    edges: list[str]


@dataclass(frozen=True, kw_only=True)
class Variant(Interval):
    """A recipe's score without some components."""

    without: Sequence[str]


@dataclass(frozen=True)
class Effect:
    gain: float | None
    low: float | None
    high: float | None
    reason: str | None

    @property
    def estimate(self) -> float | None:
        return self.gain


@dataclass(frozen=True)
class ComponentEffect(Effect):
    component: str


@dataclass(frozen=True)
class Ablation:
    """`interaction` is what one component adds beside the other, less what it adds alone."""

    model: str
    metric: str
    variants: Sequence[Variant]
    effects: Sequence[ComponentEffect]
    interaction: Effect | None


@dataclass(frozen=True, kw_only=True)
class LearningPoint(Interval):
    rows: int
    training: float | None


@dataclass(frozen=True, kw_only=True)
class ValidationPoint(Interval):
    value: Any
    training: float | None


@dataclass(frozen=True)
class ValidationCurve:
    parameter: str
    points: Sequence[ValidationPoint]


@dataclass(frozen=True)
class Curves:
    model: str
    metric: str
    learning: Sequence[LearningPoint]
    more_data_helps: bool | None
    reading: str
    validation: Sequence[ValidationCurve]


@dataclass(frozen=True, kw_only=True)
class Importance(Interval):
    """What the deciding metric loses when a feature is shuffled. Positive if the feature helps."""

    model: str
    feature: str
