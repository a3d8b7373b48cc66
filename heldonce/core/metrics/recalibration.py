"""The recalibrator behind `calibration_loss`: softmax(scale * log p + a bias for each class)."""

import numpy as np
from scipy.special import log_softmax, softmax

from heldonce.core.arrays import Floats, Integers
from heldonce.core.sample import Sample
from heldonce.core.units import units_of

FOLDS = 5


def fit_recalibrator(log_p: Floats, y: Integers, weights: Floats) -> tuple[float, Floats]:
    from scipy.optimize import minimize

    share = weights / weights.sum()
    rows = np.arange(len(y))

    def loss(theta: Floats) -> tuple[float, Floats]:
        log_q = log_softmax(theta[0] * log_p + theta[1:], axis=1)
        residual = np.exp(log_q)
        residual[rows, y] -= 1
        residual *= share[:, None]
        return -float(share @ log_q[rows, y]), np.r_[(residual * log_p).sum(), residual.sum(axis=0)]

    start = np.r_[1.0, np.zeros(log_p.shape[1])]
    theta = minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-12).x
    return float(theta[0]), theta[1:]


def recalibrated(sample: Sample, log_p: Floats, weights: Floats) -> Floats:
    scale, bias = fit_recalibrator(log_p, sample.y, weights)
    return np.asarray(softmax(scale * log_p + bias, axis=1))


def cross_recalibrated(sample: Sample, log_p: Floats, weights: Floats) -> Floats:
    """Each row's probabilities from a recalibrator that did not see its unit."""
    units = units_of(sample)[0]
    # Dealing units by label and probability balances the folds, whatever the order of the rows.
    keys = [np.bincount(units.index, each, units.count) for each in (log_p[:, -1], sample.y)]
    fold = (np.argsort(np.lexsort(keys)) % FOLDS)[units.index]
    found = np.full(log_p.shape, np.nan)
    for held in np.unique(fold):
        train = (fold != held) & (weights > 0)
        if len(np.unique(sample.y[train])) > 1:
            scale, bias = fit_recalibrator(log_p[train], sample.y[train], weights[train])
            found[fold == held] = softmax(scale * log_p[fold == held] + bias, axis=1)
    return found
