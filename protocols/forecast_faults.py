"""What a forecast's protocol must declare, and the settings that do not apply to one."""

from collections.abc import Iterator

from heldonce.errors import SettingError
from heldonce.protocols.schema import Forecast, Spec

_NOT_FOR_FORECASTS = {
    "columns": {
        "group": "Declare `columns.series` instead.",
        "site": "Declare `columns.series` instead.",
        "label_delay": "Lengthen `forecast.horizon` by the delay instead.",
    },
    "contract": dict.fromkeys(("duplicates", "deployment"), "Remove it."),
    "diagnostics": dict.fromkeys(("curves", "importance", "ablation"), "Remove it."),
    "compare": dict.fromkeys(
        ("refits", "resample_training", "looks", "budget", "extra_sets"), "Remove it."
    ),
}


def forecast_faults(spec: Spec, forecast: Forecast) -> Iterator[SettingError]:
    if not spec.columns.time:
        yield SettingError("columns.time", "is required for a forecast. Add it.")
    for name, keys in _NOT_FOR_FORECASTS.items():
        section = getattr(spec, name)
        for key in section.model_dump(exclude_defaults=True).keys() & keys.keys():
            yield SettingError((name, key), f"does not apply to a forecast. {keys[key]}")
    for name in forecast.known:
        if name in (spec.target, spec.columns.time, spec.columns.series, *spec.columns.exclude):
            yield SettingError("forecast.known", f"`{name}` has another role. Remove it.")
    if spec.monitor and not spec.monitor.predictions:
        yield SettingError(
            "monitor.predictions", "is required for a forecast. Name the column that logs it."
        )
    if not spec.candidates:
        return
    holdout = spec.split.holdout.model_dump(exclude_defaults=True)
    if spec.split.by not in (None, "time") or spec.split.column or list(holdout) != ["origins"]:
        yield SettingError(
            "split", "must say how many of the last origins judge, as `{holdout: {origins: 8}}`."
        )
    if spec.cv.repeats not in ("auto", 1):
        yield SettingError("cv.repeats", "origins are the same each repeat. Remove it.")
    for name, candidate in spec.candidates.items():
        if len(set(candidate.lags)) < len(candidate.lags):
            yield SettingError(("candidates", name, "lags"), "lists a lag twice. Keep one.")
        if candidate.predictions and (forecast.every or forecast.horizon) < forecast.horizon:
            yield SettingError(
                ("candidates", name, "predictions"),
                "has one value a row, and with this `forecast.every` a row is forecast from "
                "several origins. Use `heldonce compare --origin` on a table of all forecasts.",
            )
