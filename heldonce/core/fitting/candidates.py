"""From a candidate of any kind to its recipe."""

from collections.abc import Sequence
from dataclasses import replace

from heldonce.core.fitting.ensembles import with_shared_fits
from heldonce.core.fitting.forecasting import OwnRecipe
from heldonce.core.fitting.recipes import Recipe, recipe_for
from heldonce.core.fitting.search import settings_of
from heldonce.core.fitting.sequential import require_optuna
from heldonce.core.metrics import Metric
from heldonce.core.problem import Problem
from heldonce.errors import Key, SettingError
from heldonce.protocols.own_code import resolve
from heldonce.protocols.schema import Candidate


def any_recipe(
    name: str,
    candidate: Candidate,
    features: Sequence[str],
    problem: Problem,
    metric: Metric,
    seed: int,
) -> Recipe:
    """Return a candidate's recipe. A forecast's also reads the series, the time and the target."""
    if candidate.forecaster is None:
        recipe = recipe_for(name, candidate, features, problem, metric, seed)
    else:
        key: Key = ("candidates", name)
        maker = resolve(candidate.forecaster, (*key, "forecaster"))
        settings = settings_of(candidate, seed, key)
        recipe = OwnRecipe(name, candidate, maker, settings, tuple(candidate.features or features))
        recipe.build(settings[0], seed)
        if metric.needs != "values":
            raise SettingError(key, f"gives no {metric.needs}, which `{metric.name}` needs.")
    if candidate.tuner:
        require_optuna(candidate, ("candidates", name))
    if (layout := problem.layout) is None:
        return with_shared_fits(recipe)
    names = dict.fromkeys([*layout.keys, layout.target, *recipe.features])
    return replace(recipe, features=tuple(names))
