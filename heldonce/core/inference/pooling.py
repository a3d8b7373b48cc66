"""Scores by site, pooled by random effects: the sites are taken as a sample of sites."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

from heldonce.core.arrays import Floats, Integers
from heldonce.core.inference.evidence import BeyondRows, Evidence
from heldonce.core.inference.intervals import Interval, Resampled
from heldonce.core.metrics import Metric

FEWEST_SITES = 3
# A smaller site may owe a narrow interval to luck, so it gets at least the others' error a row.
FEWEST_TRUSTED_ROWS = 50


@dataclass(frozen=True)
class RandomEffects:
    """`new_low` and `new_high` bound, roughly, the value at a new site. `tau2` is the variance
    between the sites, on the scale that they were pooled on."""

    estimate: float
    low: float
    high: float
    new_low: float
    new_high: float
    tau2: float

    def through(self, inverse: Callable[[Floats], Floats]) -> "RandomEffects":
        ends = np.array([self.estimate, self.low, self.high, self.new_low, self.new_high])
        estimate, low, high, new_low, new_high = inverse(ends).tolist()
        return RandomEffects(estimate, low, high, new_low, new_high, self.tau2)


@dataclass(frozen=True)
class Pooled(RandomEffects):
    """One model's score, or its gain, over the `sites` at which it is defined."""

    model: str
    metric: str
    sites: int
    left_out: Sequence[str]


def random_effects(values: Floats, variances: Floats, tail: float = 0.025) -> RandomEffects:
    """Pool by REML, with the Hartung-Knapp interval or the normal one, whichever is wider."""
    count, tau2 = len(values), _between_sites(values, variances)
    weights = 1 / (variances + tau2)
    mean = float(np.average(values, weights=weights))
    error = np.sqrt(weights @ (values - mean) ** 2 / (count - 1) / weights.sum())
    reach = max(stdtrit(count - 1, 1 - tail) * error, ndtri(1 - tail) / np.sqrt(weights.sum()))
    further = max(stdtrit(count - 2, 1 - tail) * np.sqrt(tau2 + error**2), reach)
    return RandomEffects(mean, mean - reach, mean + reach, mean - further, mean + further, tau2)


def _between_sites(values: Floats, variances: Floats) -> float:
    from scipy.optimize import minimize_scalar

    def deviance(tau2: float) -> float:
        weights = 1 / (variances + tau2)
        spread = weights @ (values - np.average(values, weights=weights)) ** 2
        return float(np.log(weights.sum()) - np.log(weights).sum() + spread)

    # The likelihood can have two peaks, so a grid finds the higher one first.
    grid = np.r_[0, np.geomspace(1e-8, 2, 80)] * np.ptp(values) ** 2
    best = int(np.argmin([deviance(each) for each in grid]))
    if not best:
        return 0.0
    bounds, precision = (grid[best - 1], grid[min(best + 1, 80)]), {"xatol": 1e-9 * grid[best]}
    return float(minimize_scalar(deviance, bounds=bounds, options=precision).x)


@dataclass(frozen=True, eq=False)
class BySite(BeyondRows):
    """Gives pooled intervals. Where fewer than three sites have one, it gives that of all rows."""

    def take(self, rows: Integers) -> "BySite":
        return BySite(self.rows.part(rows))

    @property
    def size(self) -> tuple[int, str]:
        return len(self._sites), "site"

    @cached_property
    def _sites(self) -> dict[str, Resampled]:
        sites, names = self.sample.sites, self.sample.site_names
        assert sites is not None
        rows = {names[code]: np.flatnonzero(sites == code) for code in np.unique(sites)}
        return {name: self.rows.part(each) for name, each in rows.items()}

    def score(self, metric: Metric, model: str, tail: float | None = None) -> Interval:
        if found := self.pooled(metric, model, tail=tail):
            return Interval(found.estimate, found.low, found.high)
        return self.rows.score(metric, model, tail)

    def gain(
        self, metric: Metric, model: str, baseline: str, tail: float | None = None
    ) -> Interval:
        if found := self.pooled(metric, model, baseline, tail):
            return Interval(found.estimate, found.low, found.high)
        return self.rows.gain(metric, model, baseline, tail)

    def pooled(
        self, metric: Metric, model: str, baseline: str | None = None, tail: float | None = None
    ) -> Pooled | None:
        """Pool a model's score, or its gain over `baseline`. None with too few sites."""
        found, rows = {}, []
        for name, site in self._sites.items():
            own = site.gain(metric, model, baseline) if baseline else site.score(metric, model)
            if own.low is not None and own.high is not None and own.high > own.low:
                found[name] = own.estimate, own.low, own.high
                rows.append(len(site.sample))
        if len(found) < FEWEST_SITES:
            return None
        sizes, (least, most) = np.array(rows), metric.limits(self.sample.problem)
        ends = np.array(list(found.values()), float).T
        inverse: Callable[[Floats], Floats] = np.positive
        # A value at its bound is moved half a row inside, where it has a logit or a logarithm.
        if not baseline and metric.name == "observed_expected" and not metric.own:
            ends, inverse = np.log(np.maximum(ends, 0.5 / sizes)), np.exp
        elif (
            not baseline
            and (least, most) == (0, 1)
            and (metric.of_decisions or metric.needs == "scores")
        ):
            ends, inverse = logit(np.clip(ends, 0.5 / (sizes + 1), 1 - 0.5 / (sizes + 1))), expit
        variances = ((ends[2] - ends[1]) / (2 * ndtri((1 + self.rows.confidence) / 2))) ** 2
        usual = np.average(variances * sizes, weights=sizes) / sizes
        floor = np.where(sizes < FEWEST_TRUSTED_ROWS, usual, 1e-6 * usual)
        if not usual.any():
            return None
        effects = random_effects(ends[0], np.maximum(variances, floor), tail or self.tail)
        effects = effects.through(inverse)
        if not baseline:
            effects = effects.through(lambda values: np.clip(values, least, most))
        left_out = [name for name in self._sites if name not in found]
        return Pooled(
            **vars(effects), model=model, metric=metric.name, sites=len(found), left_out=left_out
        )


def over_sites(whole: Resampled) -> Evidence:
    """Return the evidence that decides: pooled, if there are enough sites."""
    sites = whole.sample.sites
    return BySite(whole) if sites is not None and len(np.unique(sites)) >= FEWEST_SITES else whole
