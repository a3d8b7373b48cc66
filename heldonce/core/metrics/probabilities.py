"""Proper scoring rules and calibration."""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf

import numpy as np
from scipy.special import xlogy

from heldonce.core.arrays import Floats
from heldonce.core.metrics.metric import LOWER, metric
from heldonce.core.metrics.recalibration import cross_recalibrated, recalibrated
from heldonce.core.sample import Sample
from heldonce.core.weights import Weights

Recalibrate = Callable[[Sample, Floats, Floats], Floats]

of_probabilities = partial(metric, "classification", "probabilities", LOWER)

# scikit-learn's clip for log loss.
EPSILON = float(np.finfo(float).eps)
_ONE_CLASS = "only one class is present"


def of_true_class(s: Sample, p: Floats) -> Floats:
    if s.problem.binary:
        return np.where(s.y == 1, p[:, 1], p[:, 0])
    return np.take_along_axis(p, s.y[:, None], axis=1)[:, 0]


def _log_losses(s: Sample, p: Floats) -> Floats:
    # In place: on millions of rows, fresh memory costs more than the logarithm.
    losses = np.asarray(of_true_class(s, p), float)
    np.log(np.clip(losses, EPSILON, 1 - EPSILON, out=losses), out=losses)
    return np.asarray(np.negative(losses, out=losses))


def _squared_errors(s: Sample, p: Floats) -> Floats:
    """Summed over the classes."""
    if s.problem.binary:
        return np.asarray(2 * (p[:, 1] - s.y) ** 2)
    return np.asarray(np.einsum("ij,ij->i", p, p) - 2 * of_true_class(s, p) + 1)


def _shares(s: Sample, w: Weights) -> Floats:
    totals = w.tally(s.y, len(s.problem.classes))
    return np.asarray(totals / totals.sum(axis=0))


@of_probabilities(range=(0, inf))
def log_loss(s: Sample, p: Floats, w: Weights) -> Floats:
    return w.mean(_log_losses(s, p))


@of_probabilities(range=(0, 2))
def brier(s: Sample, p: Floats, w: Weights) -> Floats:
    return w.mean(_squared_errors(s, p)) / (2 if s.problem.binary else 1)


@of_probabilities(range=(0, inf), undefined=_ONE_CLASS)
def normalized_log_loss(s: Sample, p: Floats, w: Weights) -> Floats:
    shares = _shares(s, w)
    return np.asarray(log_loss(s, p, w) / -xlogy(shares, shares).sum(axis=0))


@of_probabilities(range=(0, inf), undefined=_ONE_CLASS)
def normalized_brier(s: Sample, p: Floats, w: Weights) -> Floats:
    return np.asarray(w.mean(_squared_errors(s, p)) / (1 - (_shares(s, w) ** 2).sum(axis=0)))


def _recalibrated_losses(s: Sample, p: Floats, w: Weights, recalibrate: Recalibrate) -> Floats:
    return _log_losses(s, recalibrate(s, np.log(np.clip(p, EPSILON, 1)), w.of_replicate(0)))


def _cost_of_fitting(s: Sample, p: Floats, w: Weights) -> Floats:
    """A cross-fitted recalibrator does worse than the ideal one, and one fitted in place better."""
    in_place, crossed = (
        _recalibrated_losses(s, p, w, each) for each in (recalibrated, cross_recalibrated)
    )
    return w.mean(in_place - crossed)


@of_probabilities(
    undefined="a class has too few rows or groups to recalibrate on", bias=_cost_of_fitting
)
def calibration_loss(s: Sample, p: Floats, w: Weights) -> Floats:
    """The log loss that recalibration would remove. The recalibrator is fitted once."""
    return w.mean(_log_losses(s, p) - _recalibrated_losses(s, p, w, cross_recalibrated))


def _gaps(s: Sample, p: Floats, w: Weights, bins: int) -> Iterator[Floats]:
    """For each class, the signed part of each bin in the calibration error, by replicate."""
    weights = w.of_replicate(0)
    if not weights.sum() > 0:
        yield np.full((1, w.replicates), np.nan)
        return
    labels = [1] if s.problem.binary else range(p.shape[1])
    levels, whole = np.arange(1, bins) / bins, w.total() * len(labels)
    for label in labels:
        edges = np.quantile(p[:, label], levels, weights=weights, method="inverted_cdf")
        excess = p[:, label] - (s.y == label)
        yield w.tally(np.searchsorted(edges, p[:, label]), bins, excess) / whole


def _noise_in_gaps(s: Sample, p: Floats, w: Weights, bins: int) -> Floats:
    """Absolute gaps add up noise as well, so even a calibrated model scores above 0."""
    return np.asarray(sum(np.abs(gaps - gaps[:, :1]).sum(axis=0) for gaps in _gaps(s, p, w, bins)))


@of_probabilities(range=(0, 1), params={"bins": 10}, bias=_noise_in_gaps)
def ece(s: Sample, p: Floats, w: Weights, bins: int) -> Floats:
    """The mean gap between probability and frequency, over bins of equal weight."""
    return np.asarray(sum(np.abs(gaps).sum(axis=0) for gaps in _gaps(s, p, w, bins)))
