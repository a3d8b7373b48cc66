"""The split for `evaluate --fresh`: known rows are development data, and the rest the holdout."""

from collections.abc import Collection, Sequence

import numpy as np

from heldonce.core.arrays import Integers
from heldonce.core.dataset import Dataset
from heldonce.core.splitting.clusters import clusters_of
from heldonce.core.splitting.history import Earlier
from heldonce.core.splitting.splits import DEVELOPMENT, GAP, HOLDOUT, UNKNOWN, inherited
from heldonce.protocols.schema import Spec

FRESH = {"fresh": True}


def fresh_sides(
    spec: Spec, data: Dataset, history: Sequence[Earlier], spent: Collection[str], cut: float
) -> Integers:
    """`spent` names the splits that were looked at. The rows before the time `cut` count as
    known."""
    known, known_groups = np.zeros((2, len(data)), bool)
    for earlier in history:
        # A holdout that was never scored is as new as it was.
        whole = earlier.id in spent
        known |= (earlier.sides != UNKNOWN) if whole else (earlier.sides == DEVELOPMENT)
        known_groups |= earlier.developed_groups | (earlier.held_groups & whole)
    times = data.sample.times
    known |= times is not None and times < cut
    clusters = clusters_of(data.sample, by_group=spec.tests_new_groups)
    seen = np.where(known | (known_groups & spec.tests_new_groups), DEVELOPMENT, UNKNOWN)
    unseen = inherited(clusters, seen, seen) == UNKNOWN
    if times is None or not spec.orders_time:
        return np.where(unseen, HOLDOUT, DEVELOPMENT).astype(np.int8)
    end = np.nanmax(times[known])
    later = unseen & (times > end) & (times >= end + data.label_delay)
    return np.select([times <= end, later], [DEVELOPMENT, HOLDOUT], GAP).astype(np.int8)
