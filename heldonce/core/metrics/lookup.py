"""From a metric as the user named it to the metric."""

from collections.abc import Sequence
from dataclasses import replace

from heldonce.core.kind import kind_named
from heldonce.core.metrics.metric import CATALOG, NEITHER, Metric
from heldonce.core.metrics.own import own_metric
from heldonce.core.problem import Problem
from heldonce.errors import Key, SettingError, nearest
from heldonce.protocols.own_code import resolve
from heldonce.protocols.schema import MetricSpec

_EXAMPLES = {"k": 10, "level": 0.8}


def metric_for(spec: MetricSpec, task: str, key: Key = ("metric",)) -> Metric:
    given = {name: value for name, value in spec if value is not None}
    if spec.function is not None:
        if spec.higher_is_better is None or given.keys() - {"function", "higher_is_better", "name"}:
            raise SettingError(key, "give `function` and `higher_is_better`, and no parameter.")
        own = own_metric(resolve(spec.function, key), spec.higher_is_better, task, key)
        return replace(own, name=spec.name or own.name)
    name = str(given.pop("name", "")).lower()
    fitting = kind_named(task).metrics()
    if name not in CATALOG:
        raise SettingError(key, f"unknown metric `{name}`. {nearest(name, fitting)}")
    if (metric := fitting.get(name)) is None:
        raise SettingError(key, f"`{name}` is no {task} metric. {nearest('', fitting)}")
    for parameter in sorted(given.keys() - metric.params.keys()):
        raise SettingError((*key, parameter), f"has no effect on `{name}`. Remove it.")
    params = {**metric.params, **given}
    for parameter in (parameter for parameter, value in params.items() if value is None):
        raise SettingError(
            key,
            f"`{name}` needs a {parameter}, as in "
            f"`{name}:{parameter}={_EXAMPLES.get(parameter, 0.2)}`.",
        )
    return replace(metric, params=params)


def metrics_for(main: MetricSpec, also: Sequence[MetricSpec], task: str) -> list[Metric]:
    """The deciding metric first. Where a name recurs, the later ones carry their parameters."""
    first = metric_for(main, task)
    if first.direction == NEITHER:
        raise SettingError(
            "metric", f"`{first.name}` has no better direction, so it cannot decide. Use `also`."
        )
    found = {first.name: first}
    for position, spec in enumerate(also):
        metric = metric_for(spec, task, ("also", position))
        twin = found.get(metric.name)
        if twin and (twin.formula, twin.params) != (metric.formula, metric.params):
            detail = ",".join(f"{name}={value}" for name, value in metric.params.items())
            metric = replace(metric, name=f"{metric.name}:{detail or position + 1}")
        found.setdefault(metric.name, metric)
    return list(found.values())


def require_fit(metrics: Sequence[Metric], problem: Problem, first: Key | str = "metric") -> None:
    """`first` is the key that names the first metric; the others are under `also`."""
    for metric in metrics:
        key = first if metric is metrics[0] else "also"
        if metric.uses_costs and problem.costs is None:
            raise SettingError(
                key, f"`{metric.name}` needs `costs`. Add them, or use `error_rate`."
            )
        if metric.binary_only and not problem.binary:
            raise SettingError(key, f"`{metric.name}` is defined for two classes. Choose another.")
