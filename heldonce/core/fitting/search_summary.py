"""What each candidate's search tried, chose and cost, and how much it flattered itself."""

from collections.abc import Sequence
from math import log
from typing import Any

import numpy as np

from heldonce.core.fitting.curves import is_number, values_tried
from heldonce.core.fitting.recipes import Recipe
from heldonce.core.fitting.records import SearchSummary
from heldonce.core.fitting.tuning import Fitted
from heldonce.core.metrics import Metric
from heldonce.errors import listed
from heldonce.protocols.digest import plain

# A range's ends are so long a share of it, and a lead of less than this share of the score is none.
NEAR_END, PLATEAU = 0.1, 0.001
_UNBOUNDED = ("C", "alpha", "gamma", "reg_alpha", "reg_lambda", "l2_regularization")


def summarise_search(
    recipe: Recipe, fitted: Sequence[Fitted], nested: float | None, metric: Metric
) -> SearchSummary:
    chosen = [each.chosen(recipe).settings[0] for each in fitted]
    best = max(chosen, key=lambda setting: sum(repr(each) == repr(setting) for each in chosen))
    claimed = [each.inner_scores[each.best] for each in fitted if each.inner_scores]
    inner = float(np.mean(claimed)) if claimed and len(recipe.settings) > 1 else None
    return SearchSummary(
        recipe.name,
        len(recipe.settings),
        {name: _range(recipe, name) for name in recipe.candidate.search},
        {name: shown(value) for name, value in best.items()},
        inner,
        nested,
        None if inner is None or nested is None else metric.direction * (inner - nested),
        float(np.mean([each.seconds for each in fitted])),
        fitted[0].model_bytes,
        [name for name in best if _on_edge(recipe, name, fitted, metric)],
    )


def shown(value: Any) -> Any:
    """A setting as a JSON value that a person can read."""
    return plain(value) if value is None or isinstance(value, str | int | float) else repr(value)


def _range(recipe: Recipe, parameter: str) -> str:
    declared = recipe.candidate.search[parameter]
    if isinstance(declared, dict):
        [(kind, (low, high))] = declared.items()
        return f"{low:g} to {high:g} ({kind.replace('_', ' ')})"
    return listed(values_tried(recipe, parameter), 12)


def _on_edge(recipe: Recipe, name: str, fitted: Sequence[Fitted], metric: Metric) -> bool:
    """Tell whether most folds did best at one end of a parameter's values, and clearly so.

    Of two values one is always at an end, and 0, 1 or a listed None usually cannot be passed.
    """
    declared, tried = recipe.candidate.search[name], values_tried(recipe, name)
    if len(numbers := list(filter(is_number, tried))) < 3:
        return False
    (low, high), scale, near = (numbers[0], numbers[-1]), float, 0.0
    if isinstance(declared, dict):
        [(kind, (low, high))] = declared.items()
        scale, near = log if "log" in kind else float, NEAR_END  # type: ignore[assignment]
    is_open = {
        low: low != 0 and not (low == 1 and isinstance(low, int)),
        high: None not in tried and not (high == 1 and low >= 0 and name not in _UNBOUNDED),
    }

    def wins_at(end: float, each: Fitted) -> bool:
        values = [setting[name] for setting in each.tried(recipe)]
        reach = near * (scale(high) - scale(low))
        there = np.array([is_number(v) and abs(scale(v) - scale(end)) <= reach for v in values])
        scores = np.nan_to_num(metric.direction * np.array(each.inner_scores), nan=-np.inf)
        if not len(scores) or not there[each.best] or there.all():
            return False
        return bool(scores[each.best] - scores[~there].max() > PLATEAU * abs(scores[each.best]))

    return any(
        2 * sum(wins_at(end, each) for each in fitted) > len(fitted)
        for end in is_open
        if is_open[end]
    )


def edge_notes(summary: SearchSummary) -> list[str]:
    return [
        f"For `{summary.model}`, most folds did best with `{name}` on the edge of what was "
        f"searched ({summary.search[name]}). If it can go further, widen the range."
        for name in summary.edges
    ]
