"""Rare, very large losses. A sample that happens to lack them looks both good and certain."""

import numpy as np

from heldonce.core.arrays import Floats

FEWEST_UNITS = 50
# Tails that are alike cancel, so one counts only if it is this many times as heavy as the other.
LOPSIDED = 2
# From this shape on a tail has no variance, and from the second the allowance stops growing.
TOO_HEAVY, HEAVIEST, SAFETY = 0.5, 0.75, 4


def tail_shape(values: Floats) -> tuple[float, int]:
    """Fit a generalised Pareto distribution to the largest values (Zhang and Stephens, 2009).

    Return its shape, which is 0 for an exponential tail, and the number of values that it rests on.
    """
    count = int(min(len(values) / 5, 3 * np.sqrt(len(values))))
    top = np.sort(values)[-count - 1 :]
    excess = top[1:] - top[0]
    quartile = excess[int(count / 4 + 0.5) - 1]
    if not quartile > 1e-9 * excess[-1]:
        return 0.0, count  # a few values that repeat have no tail
    rates = 1 / excess[-1] + (1 - np.sqrt(30 / np.arange(0.5, 30))) / (3 * quartile)
    rates = rates[rates != 0]
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    fit = count * (np.log(-rates / shapes) - shapes - 1)
    rate = np.average(rates, weights=np.exp(fit - fit.max()))
    return float(np.log1p(-rate * excess).mean()), count


def unseen_tail(pulls: Floats, *, even_if_alike: bool) -> tuple[float, bool]:
    """Return how much further the units that were not seen may pull an estimate up, and whether
    the tail is too heavy for any usual interval. `pulls` are the units' own, and add up to 0."""
    if len(pulls) < FEWEST_UNITS:
        return 0.0, False
    ordered, many = np.sort(pulls), int(np.sqrt(len(pulls)))
    if not even_if_alike and ordered[-many:-1].sum() <= -LOPSIDED * ordered[1:many].sum():
        return 0.0, False
    shape, count = tail_shape(pulls)
    # A Pareto tail holds its largest value times shape / (1 - shape) beyond that value.
    limited = float(np.clip(shape, 0, HEAVIEST))
    allowance = SAFETY * ordered[-1] * limited / (1 - limited)
    dominates = ordered[-1] > np.linalg.norm(pulls) / 4
    return float(allowance), bool(dominates and shape > TOO_HEAVY + 0.5 / np.sqrt(count))
