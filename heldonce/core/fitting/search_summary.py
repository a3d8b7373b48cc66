"""What each candidate's search tried, chose and cost, and how much it flattered itself."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from heldonce.core.fitting.curves import is_number, values_tried
from heldonce.core.fitting.recipes import Recipe
from heldonce.core.fitting.records import SearchSummary
from heldonce.core.fitting.tuning import Fitted
from heldonce.core.metrics import Metric
from heldonce.errors import listed
from heldonce.protocols.digest import plain


def summarise_search(
    recipe: Recipe, fitted: Sequence[Fitted], nested: float | None, metric: Metric
) -> SearchSummary:
    best = recipe.settings[Counter(each.best for each in fitted).most_common(1)[0][0]]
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
        [name for name, value in best.items() if _on_edge(value, values_tried(recipe, name))],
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


def _on_edge(value: Any, tried: list[Any]) -> bool:
    """Of two values, one is always at the edge."""
    numbers = [each for each in tried if is_number(each)]
    return len(numbers) > 2 and is_number(value) and value in (numbers[0], numbers[-1])


def edge_notes(summary: SearchSummary) -> list[str]:
    return [
        f"For `{summary.model}`, most folds chose `{name}` {summary.best[name]:g}, on the edge of "
        "what was searched. If it can go further, widen the range."
        for name in summary.edges
    ]
