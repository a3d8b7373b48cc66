"""Simulated labels and two models' predictions, with a known kind of dependence between rows.

Every design draws standard normal variables and differs only in how rows share them. One row has
the same distribution in all designs, so a large independent sample gives the true gain.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, logit, ndtri, softmax

from heldonce.core.prediction import Prediction, two_columns
from heldonce.core.problem import Problem
from heldonce.core.sample import Sample

COSTS = np.array([[0.0, 1], [5, 0]])
# The distance between the classes' scores: AUC 0.839 for `old` and 0.871 for `new`.
SEPARATION = {"old": 1.4, "new": 1.6}
RMSE = {"old": 1.0, "new": 0.95}
NOISE_CORRELATION = 0.8
SHARED = 0.3


@dataclass(frozen=True)
class Design:
    prevalence: float = 0.3
    groups: int = 0
    autocorrelation: float = 0.0
    classes: int = 2
    priors: tuple[float, ...] | None = None

    def independent(self) -> "Design":
        return replace(self, groups=0, autocorrelation=0.0)


Simulated = tuple[Sample, dict[str, Prediction]]


class Rows:
    def __init__(self, design: Design, rows: int, rng: np.random.Generator) -> None:
        self.design, self.rows, self.rng = design, rows, rng
        self.groups = None
        if design.groups:
            sizes = rng.lognormal(0, 0.75, design.groups)
            rest = rng.choice(design.groups, rows - design.groups, p=sizes / sizes.sum())
            self.groups = rng.permutation(np.r_[np.arange(design.groups), rest])
        self.times = np.arange(rows, dtype=float) if design.autocorrelation else None

    def normal(self) -> np.ndarray:
        values = self.rng.standard_normal(self.rows)
        if rho := self.design.autocorrelation:
            values[1:] *= np.sqrt(1 - rho**2)
            values = lfilter([1], [1, -rho], values)
        if self.groups is not None:
            shared = self.rng.standard_normal(self.design.groups)[self.groups]
            values = np.sqrt(SHARED) * shared + np.sqrt(1 - SHARED) * values
        return values

    def noise(self) -> dict[str, np.ndarray]:
        old, own = self.normal(), self.normal()
        return {
            "old": old,
            "new": NOISE_CORRELATION * old + np.sqrt(1 - NOISE_CORRELATION**2) * own,
        }

    def sample(self, problem: Problem, y: np.ndarray) -> Sample:
        return Sample(problem, y, groups=self.groups, times=self.times)

    def regression(self) -> Simulated:
        y = self.normal()
        found = {name: Prediction(values=y + RMSE[name] * e) for name, e in self.noise().items()}
        return self.sample(Problem(), y), found

    def classification(self) -> Simulated:
        return self._binary() if self.design.classes == 2 else self._multiclass()

    def _binary(self) -> Simulated:
        priors = self.design.priors
        problem = Problem((0, 1), costs=COSTS, priors=np.array(priors) if priors else None)
        y = (self.normal() < ndtri(self.design.prevalence)).astype(np.int16)
        prior = logit(priors[1] if priors else self.design.prevalence)
        found = {}
        for name, noise in self.noise().items():
            distance = SEPARATION[name]
            p = two_columns(expit(prior + distance * (noise + distance * (y - 0.5))))
            found[name] = Prediction(problem.decide(p), p)
        return self.sample(problem, y), found

    def _multiclass(self) -> Simulated:
        """Shares fall as 1 : 1/2 : 1/3 and so on; an error costs its distance in classes."""
        labels = np.arange(self.design.classes)
        shares = 1 / (labels + 1) / np.sum(1 / (labels + 1))
        problem = Problem(tuple(labels), costs=np.abs(labels[:, None] - labels).astype(float))
        y = np.searchsorted(ndtri(np.cumsum(shares)[:-1]), self.normal()).astype(np.int16)
        noises, found = [self.noise() for _ in labels], {}
        for name, distance in SEPARATION.items():
            signal = np.column_stack([n[name] for n in noises]) + distance * (y[:, None] == labels)
            p = softmax(np.log(shares) + distance * signal, axis=1)
            found[name] = Prediction(problem.decide(p), p)
        return self.sample(problem, y), found
