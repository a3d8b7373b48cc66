"""What each component's columns add: the recipe is tuned without them, on the same folds."""

from collections.abc import Mapping
from dataclasses import astuple, replace
from typing import Any

from heldonce.core.fitting.out_of_fold import OutOfFold
from heldonce.core.fitting.recipes import Recipe
from heldonce.core.fitting.records import Ablation, ComponentEffect, Effect, Variant
from heldonce.core.metrics import Metric
from heldonce.errors import SettingError, listed

Components = Mapping[str, tuple[str, ...]]
Without = tuple[str, ...]


def require_features(recipe: Recipe, components: Components) -> None:
    for name, columns in components.items():
        if unused := [column for column in columns if column not in recipe.features]:
            raise SettingError(
                ("diagnostics", "ablation", name),
                f"`{recipe.name}` does not use {listed(unused)}, so there is nothing to take away. "
                "List its features here, or name another `compare.challenger`.",
            )


def variants(recipe: Recipe, components: Components) -> dict[Without, Recipe]:
    """Each component left out in turn; of two, also both."""
    omissions = [(name,) for name in components] + [tuple(components)] * (len(components) == 2)
    found = {}
    for without in omissions:
        gone = {column for name in without for column in components[name]}
        found[without] = replace(
            recipe, features=tuple(f for f in recipe.features if f not in gone)
        )
    return found


def ablation(
    model: str, predicted: OutOfFold, omissions: list[Without], metric: Metric, confidence: float
) -> Ablation:
    """`predicted` holds each omission, the empty one too, under its `repr`."""

    def gain(signs: Mapping[Without, int]) -> tuple[Any, Any, Any, Any]:
        named = {repr(without): sign for without, sign in signs.items()}
        return astuple(predicted.contrast(metric, named, confidence))

    singles = [without for without in omissions if len(without) == 1]
    both = next((without for without in omissions if len(without) == 2), None)
    return Ablation(
        model,
        metric.name,
        [
            Variant(without=without, **vars(predicted.score(metric, repr(without), confidence)))
            for without in [(), *omissions]
        ],
        [ComponentEffect(*gain({(): 1, each: -1}), each[0]) for each in singles],
        Effect(*gain({(): 1, both: 1} | dict.fromkeys(singles, -1))) if both else None,
    )
