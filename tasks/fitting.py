"""Fitting on the outer folds and on all development rows. Finished work is kept."""

from dataclasses import dataclass
from functools import cached_property

from heldonce.adapters.models import versions
from heldonce.adapters.workers import Workers
from heldonce.core.folds import Fold, folding_of
from heldonce.core.hashing import digest_of_arrays
from heldonce.core.recipes import blamed
from heldonce.core.tuning import Fitted, Workbench
from heldonce.protocols.digest import digest_of, plain
from heldonce.protocols.own_code import own_files
from heldonce.protocols.protocol import origin_of
from heldonce.tasks.planning import Plan
from heldonce.tasks.step import step

# Every setting that reaches a fit other than through the candidate, the rows or the fold.
_SETTINGS = (
    "task",
    "target",
    "positive",
    "columns",
    "seed",
    "metric",
    "costs",
    "priors",
    "aggregate",
)


@dataclass(frozen=True, eq=False)
class Fitting:
    plan: Plan

    @cached_property
    def bench(self) -> Workbench:
        study, rows = self.plan.study, self.plan.partition.development
        protocol, data = study.protocol, study.data
        return Workbench(
            data.inputs(rows, protocol.target),
            data.sample.take(rows),
            study.metric,
            folding_of(protocol, data.label_delay),
            protocol.cv.inner,
            self.plan.candidates.recipes,
        )

    @cached_property
    def libraries(self) -> dict[str, str]:
        return versions(part for name in self.bench.recipes for part in self._code(name))

    def _code(self, name: str) -> list[object]:
        recipe = self.bench.recipes[name]
        estimator = recipe.build(recipe.settings[0], 0)
        inside = estimator.get_params().values() if hasattr(estimator, "get_params") else ()
        return [recipe.maker, estimator, *inside]

    @cached_property
    def _recipe_keys(self) -> dict[str, str]:
        study, bench = self.plan.study, self.bench
        shared = [
            {key: study.spec.get(key) for key in _SETTINGS},
            digest_of_arrays(study.data.hashes[self.plan.partition.development]),
            [bench.sample.problem.classes, bench.sample.copies is not None],
            [vars(bench.folding), bench.inner],
        ]
        folder = origin_of(study.protocol).folder
        return {
            name: digest_of(
                [
                    shared,
                    plain(recipe.candidate),
                    recipe.features,
                    own_files([recipe.candidate.estimator, study.protocol.metric.function], folder),
                    versions(self._code(name)),
                ]
            )
            for name, recipe in bench.recipes.items()
        }

    def keys(self, names: list[str], fold: Fold | None) -> dict[str, str]:
        place = fold and [fold.repeat, fold.number, digest_of_arrays(fold.train, fold.validation)]
        return {name: digest_of([self._recipe_keys[name], place]) for name in names}


def _fit(
    fitting: Fitting, keys: dict[str, str], fold: Fold | None, workers: Workers
) -> dict[str, Fitted]:
    store = fitting.plan.study.store
    fitted = {name: store.recall(key) for name, key in keys.items()}
    if missing := [name for name, found in fitted.items() if found is None]:
        for name, found in workers.fit(missing, fold).items():
            store.remember(keys[name], found)
            fitted[name] = found
    return fitted


@step
def fit_fold(
    fitting: Fitting, keys: dict[str, str], fold: Fold, workers: Workers
) -> dict[str, Fitted]:
    return _fit(fitting, keys, fold, workers)


@step
def fit_finalist(fitting: Fitting, name: str, workers: Workers) -> Fitted:
    with blamed(name, "saving the fitted model"):
        return _fit(fitting, fitting.keys([name], None), None, workers)[name]
