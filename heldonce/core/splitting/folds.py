"""Cross-validation folds. One function makes the outer and the inner ones."""

from dataclasses import dataclass, replace

import numpy as np

from heldonce.core.arrays import Integers, generator
from heldonce.core.sample import Sample
from heldonce.core.splitting.clusters import clusters_of, unseen_later
from heldonce.core.splitting.origins import axes_of
from heldonce.core.units import time_blocks
from heldonce.errors import SettingError
from heldonce.protocols import limits
from heldonce.protocols.schema import Spec

MOST_ROWS_FOR_REPEATS = 5000


@dataclass(frozen=True, eq=False)
class Fold:
    repeat: int
    number: int
    train: Integers
    validation: Integers


@dataclass(frozen=True)
class Folding:
    """What the folds must respect."""

    by_group: bool = False
    by_time: bool = False
    label_delay: float = 0.0
    seed: int = 0

    def folds(self, sample: Sample, count: int, level: str, repeat: int = 0) -> list[Fold]:
        rng = generator(self.seed, level, repeat)
        if sample.steps is not None:
            return _rolling(sample, count, level)
        if self.by_time:
            return self._forward(sample, count, level, rng)
        clusters = clusters_of(sample, by_group=self.by_group)
        if len(clusters) < count:
            raise _too_few(
                level, count, count, len(clusters), "groups" if self.by_group else "distinct rows"
            )
        fold = clusters.deal(count, rng)
        return [
            Fold(repeat, number, np.flatnonzero(fold != number), np.flatnonzero(fold == number))
            for number in range(count)
        ]

    def _forward(
        self, sample: Sample, count: int, level: str, rng: np.random.Generator
    ) -> list[Fold]:
        """Each block of the later half is predicted from the rows whose labels were known when it
        began. A model that saw less history than that says little about the final one."""
        times = sample.times
        assert times is not None
        blocks = time_blocks(times, 2 * count)
        if blocks.max() < count:
            raise _too_few(level, count, count + 1, blocks.max() + 1, "distinct times")
        clusters = clusters_of(sample, by_group=self.by_group)
        folds: list[Fold] = []
        for block in range(blocks.max() + 1 - count, blocks.max() + 1):
            later = blocks == block
            earlier = (blocks < block) & (times + self.label_delay <= times[later].min())
            if self.by_group:
                earlier, later = unseen_later(clusters, earlier, later, rng)
            else:
                earlier &= ~np.isin(clusters.index, clusters.index[later])
            if earlier.any() and later.any():
                folds.append(Fold(0, len(folds), np.flatnonzero(earlier), np.flatnonzero(later)))
        # A long purge may use up the first blocks, which costs only their folds.
        if level == "outer" and len(folds) < 2:
            raise SettingError(
                ("cv", level),
                f"only {len(folds)} of {count} folds have rows to train on once `label_delay` and "
                "the groups are respected. Bring a longer history.",
            )
        return folds


def _rolling(sample: Sample, count: int, level: str) -> list[Fold]:
    """Each of the last origins is a fold: it trains on the rows up to it, and forecasts the
    next."""
    (layout, _, ticks), origins = axes_of(sample), sample.origins
    forecast = origins < ticks
    usable = np.unique(origins[forecast & (origins > ticks.min() + layout.season)])
    if len(usable) < count:
        raise _too_few(level, count, count, len(usable), "origins that have a season before them")
    return [
        Fold(0, number, np.flatnonzero(ticks <= at), np.flatnonzero(forecast & (origins == at)))
        for number, at in enumerate(usable[-count:])
    ]


def _too_few(level: str, count: int, needed: int, found: int, units: str) -> SettingError:
    rows = "the development rows hold" if level == "outer" else "an outer training fold holds"
    return SettingError(
        ("cv", level),
        f"{count} folds need {needed} {units}, and {rows} {found}. Lower it, or bring more data.",
    )


def folding_of(spec: Spec, label_delay: float) -> Folding:
    return Folding(spec.separates_groups, spec.orders_time, label_delay, spec.seed)


def outer_folds(spec: Spec, sample: Sample, folding: Folding) -> list[Fold]:
    if spec.split_by == "site" and (folds := _by_site(spec, sample, folding)):
        return folds
    repeats, found = spec.cv.repeats, dict[frozenset[bytes], list[Fold]]()
    if repeats == "auto":
        repeats = 3 if len(sample) <= MOST_ROWS_FOR_REPEATS and not folding.by_time else 1
    for repeat in range(repeats):
        folds = folding.folds(sample, spec.cv.outer, "outer", repeat)
        # A repeat that deals the same folds again would only make the interval look narrower.
        same = frozenset(fold.validation.tobytes() for fold in folds)
        found.setdefault(same, [replace(fold, repeat=len(found)) for fold in folds])
    return [fold for folds in found.values() for fold in folds]


def _by_site(spec: Spec, sample: Sample, folding: Folding) -> list[Fold]:
    """Leave out each site in turn. Two development sites are too few to rank candidates by."""
    assert sample.sites is not None
    sites, clusters = np.unique(sample.sites), clusters_of(sample, by_group=folding.by_group).index
    if spec.split.holdout.folds and len(sites) < 2:
        raise SettingError("columns.site", "has one value, so none can be left out. Remove it.")
    if len(sites) > limits.FOLDS:
        raise SettingError(
            "columns.site", f"has {len(sites):,} values. Over {limits.FOLDS}, make it a `group`."
        )
    folds = []
    for number, site in enumerate(sites if spec.split.holdout.folds or len(sites) > 2 else ()):
        held = sample.sites == site
        # A patient, or a copy of a row, may be at two sites.
        if not len(train := np.flatnonzero(~np.isin(clusters, clusters[held]))):
            raise SettingError(
                "split.by",
                "every group is at several sites, so none is left to train on. Use `group`.",
            )
        folds.append(Fold(0, number, train, np.flatnonzero(held)))
    return folds
