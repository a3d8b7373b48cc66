"""Fitting on the outer folds and on all development rows. Finished work is kept."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import import_module
from threading import Lock

from heldonce.adapters.compute.cluster import Cluster
from heldonce.adapters.compute.workers import Workers
from heldonce.adapters.mlflow.models import versions
from heldonce.core.arrays import Integers
from heldonce.core.fitting.recipes import Recipe, blamed
from heldonce.core.fitting.tuning import Fitted, Job, refit, try_settings
from heldonce.core.fitting.workbench import Workbench
from heldonce.core.hashing import digest_of_arrays
from heldonce.core.sample import Sample
from heldonce.core.splitting.folds import Folding, folding_of
from heldonce.core.splitting.origins import with_origins
from heldonce.core.tables.column import Column
from heldonce.core.tables.table import given_hashes
from heldonce.protocols.digest import digest_of, plain
from heldonce.protocols.own_code import named_code, own_files, own_sources
from heldonce.protocols.protocol import origin_of
from heldonce.study.plan.contract import Plan
from heldonce.study.study import Study

Pool = Workers | Cluster

# These reach no fit, or only through the candidate, the rows or the fold.
_NOT_OF_FITS = {"also", "candidates", "code", "compare", "contract", "cv", "diagnostics"}
_NOT_OF_FITS |= {"slices", "split", "study"}


@dataclass(frozen=True, eq=False)
class Fitting:
    """Recipes, and the rows of a study that they may be fitted on."""

    study: Study
    rows: Integers
    recipes: dict[str, Recipe]
    # Whether a forecast's rows get origins to tune on. If not, each fold is an origin.
    tunes: bool = True

    @classmethod
    def of(cls, plan: Plan) -> "Fitting":
        return cls(plan.study, plan.partition.development, plan.candidates.recipes)

    @cached_property
    def sample(self) -> Sample:
        sample = self.study.data.sample.take(self.rows)
        return with_origins(sample) if self.tunes else sample

    @property
    def folding(self) -> Folding:
        return folding_of(self.study.protocol, self.study.data.label_delay)

    def bench(self) -> Workbench:
        """Holds a copy of the rows, so only those who fit should keep it."""
        study = self.study
        used = dict.fromkeys(name for each in self.recipes.values() for name in each.features)
        frame = study.table.given[list(used)].iloc[study.data.rows[self.rows]]
        inner = study.protocol.cv.inner
        return Workbench(frame, study.table.columns, self.sample, study.metric, self.folding, inner)

    @cached_property
    def libraries(self) -> dict[str, str]:
        return versions(part for name in self.recipes for part in self._code(name))

    def _code(self, name: str) -> list[object]:
        recipe = self.recipes[name]
        estimator = recipe.build(recipe.settings[0], 0)
        inside = estimator.get_params().values() if hasattr(estimator, "get_params") else ()
        tuner = [import_module("optuna").create_study] if recipe.candidate.tuner else []
        return [recipe.maker, estimator, *inside, *tuner]

    @cached_property
    def _recipe_keys(self) -> dict[str, str]:
        study, table = self.study, self.study.table
        shared = [
            {key: each for key, each in study.spec.items() if key not in _NOT_OF_FITS},
            digest_of_arrays(study.data.hashes[self.rows]),
            digest_of_arrays(given_hashes(table, table.differing())[study.data.rows[self.rows]]),
            [
                self.sample.problem.classes,
                self.sample.problem.spelled,
                self.sample.copies is not None,
            ],
            [vars(self.folding), study.protocol.cv.inner],
        ]
        folder = origin_of(study.protocol).folder
        return {
            name: digest_of(
                [
                    shared,
                    plain(recipe.candidate),
                    [_described(table.columns[each]) for each in recipe.features],
                    own_files([recipe.candidate.code, study.protocol.metric.function], folder),
                    versions(self._code(name)),
                ]
            )
            for name, recipe in self.recipes.items()
        }

    @contextmanager
    def fitter(self) -> Iterator["Fitter"]:
        with closing(self._pool()) as pool:
            yield Fitter(self, pool)

    def _pool(self) -> Pool:
        study, protocol = self.study, self.study.protocol
        workers, dask = study.flags.workers, study.flags.dask
        if dask is None:
            cells = len(self.sample) * study.data.frame.shape[1]
            return Workers(self.bench, cells, workers, study.store)
        files = [name for each in protocol.candidates.values() for name in each.files]
        code = own_sources(named_code(protocol), origin_of(protocol).folder, files)
        return Cluster(self.bench, dask, code, self.libraries)

    def key(self, recipe: Recipe, job: Job) -> str:
        fold = job.fold
        place = fold and [fold.repeat, fold.number, digest_of_arrays(fold.train, fold.validation)]
        variant = [recipe.features, recipe.settings, job.scores_training, job.shuffles]
        return digest_of([self._recipe_keys[recipe.name], variant, place])


def _described(column: Column) -> list[object]:
    """Describe a column's type in full: its text names only the first few categories."""
    return [
        repr(replace(column, written=())),
        list(map(repr, getattr(column.dtype, "categories", ()))),
    ]


class Fitter:
    """Hands jobs to a pool, a piece at a time, and keeps each finished fit in the store."""

    def __init__(self, fitting: Fitting, pool: Pool) -> None:
        self.fitting, self.pool = fitting, pool
        self._turns: dict[Job, Lock] = {}
        self._done: dict[Job, dict[str, Fitted]] = {}

    def expect(self, jobs: Sequence[Job]) -> None:
        inner = self.fitting.study.protocol.cv.inner
        self.pool.expect(sum(1 + len(job.inner_folds(inner)) for job in jobs))
        self._turns, self._done = {job: Lock() for job in jobs}, {}

    def fitted(self, job: Job, name: str) -> Fitted:
        """A job's recipes share their preprocessing, so whoever asks first fits them all."""
        with self._turns[job]:
            if job not in self._done:
                self._done[job] = self._fit(job)
        return self._done[job][name]

    def _fit(self, job: Job) -> dict[str, Fitted]:
        study, pool = self.fitting.study, self.pool
        keys = {recipe.name: self.fitting.key(recipe, job) for recipe in job.recipes}
        fitted = {name: study.store.recall(key) for name, key in keys.items()}
        if not (missing := tuple(each for each in job.recipes if fitted[each.name] is None)):
            return fitted
        job = replace(job, recipes=missing)
        with ThreadPoolExecutor(pool.slots) as threads:
            numbers = job.inner_folds(study.protocol.cv.inner)
            trials = list(threads.map(partial(pool.run, try_settings, job), numbers))
        # A model is saved on its way from a worker, and again into the store.
        keeps_model = job.fold is None or not len(job.fold.validation)
        with blamed(missing[0].name, "saving the fitted model") if keeps_model else nullcontext():
            for name, found in pool.run(refit, job, trials).items():
                study.store.remember(keys[name], found)
                fitted[name] = found
        return fitted
