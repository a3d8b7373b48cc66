"""The settings of `compare`, checked before any data is touched."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from heldonce.errors import SettingError, nearest
from heldonce.protocols.comparison_faults import guardrail_faults
from heldonce.protocols.consistency import cost_faults
from heldonce.protocols.schema import (
    NAIVE,
    Costs,
    Guardrail,
    MetricSpec,
    Number,
    Rule,
    Section,
    Share,
    Steps,
    Text,
    TimeAhead,
    metric_keys,
)
from heldonce.protocols.validation import validated


def _metric(value: Any) -> Any:
    """`pinball:quantile=0.9` stands for a mapping, and a dotted name for the user's function."""
    if callable(value):
        return {"function": value}
    if not isinstance(value, str):
        return value
    keys = metric_keys(value)
    return {"function": keys.pop("name"), **keys} if "." in keys["name"] else keys


def _several(value: Any) -> Any:
    single = isinstance(value, str | Mapping) or callable(value)
    return [value] if single else () if value is None else value


def _costs(value: Any) -> Any:
    if isinstance(value, tuple | list) and len(value) == 2:
        return {"false_positive": value[0], "false_negative": value[1]}
    return value


Named = Annotated[MetricSpec, BeforeValidator(_metric)]
Weight = Annotated[Number, Field(ge=0)]


class Settings(Section):
    metric: Named
    also: Annotated[tuple[Named, ...], BeforeValidator(_several)] = ()
    positive: Any = None
    at: TimeAhead | None = None
    season: Steps | None = None
    time_format: str | None = None
    aggregate: Literal["rows", "groups"] = "rows"
    costs: Annotated[Costs | None, BeforeValidator(_costs)] = None
    priors: dict[Text, Share] | None = None
    threshold: Number | None = None
    severity: Annotated[dict[Text, Weight], Field(min_length=1)] | None = None
    guardrails: Annotated[tuple[Guardrail, ...], BeforeValidator(_several)] = ()
    failed: Any = None
    rank: bool = False
    draw: Annotated[int, Field(ge=1)] | None = None
    out: Text | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    gate: bool = False
    track: bool = False
    report: Text | None = None


def checked(values: Mapping[str, Any], models: list[str]) -> tuple[Settings, Rule]:
    """Settings that are None take their defaults. The first model is the default baseline."""
    given = {key: value for key, value in values.items() if value is not None}
    of_rule = {key: given.pop(key) for key in Rule.model_fields if key in given}
    rule = validated(Rule, {"baseline": models[0]} | of_rule)
    settings = validated(Settings, given)
    if settings.season and rule.baseline == NAIVE and NAIVE not in models:
        models = [NAIVE, *models]  # it is made from the history
    for key in (key for key in ("baseline", "margin", "gate", "guardrails") if settings.rank):
        if of_rule.get(key) or given.get(key):
            raise SettingError(key, "has no effect on a ranking, which has no verdict. Remove it.")
    for fault in _faults(settings, rule, models):
        raise fault
    return settings, rule


def _faults(settings: Settings, rule: Rule, models: list[str]) -> Iterator[SettingError]:
    if rule.baseline not in models:
        yield SettingError(
            "baseline", f"no model is called `{rule.baseline}`. {nearest(rule.baseline, models)}"
        )
    for key in ("gate", "margin", "guardrails", "rank") if len(models) == 1 else ():
        if getattr(rule if key == "margin" else settings, key):
            yield SettingError(key, "needs a comparison, and there is one model. Add a second.")
    for position, rail in enumerate(settings.guardrails):
        yield from guardrail_faults(rail, ("guardrails", position))
    if (settings.draw is None) != (settings.out is None):
        yield SettingError("draw", "goes with `out`, the sheet to write. Give both.")
    if settings.out and Path(settings.out).suffix.lower() != ".csv":
        yield SettingError("out", "is a CSV file. Give a name that ends in `.csv`.")
    if settings.draw and (settings.gate or settings.report or settings.track):
        yield SettingError("draw", "only writes the sheet. Remove `gate`, `report` and `track`.")
    yield from cost_faults(settings.costs)
    if settings.report and Path(settings.report).suffix.lower() not in (".html", ".htm"):
        yield SettingError("report", "is an HTML page. Give a name that ends in `.html`.")
    if settings.severity and not any(settings.severity.values()):
        yield SettingError("severity", "every weight is 0. Give a kind of error a weight above 0.")
