"""Permutation importance: how much worse a model does when one source column is shuffled."""

import numpy as np
import pandas as pd

from heldonce.core.arrays import generator
from heldonce.core.metrics import Metric
from heldonce.core.model import Model
from heldonce.core.sample import Sample

# The work grows with the square of the columns, so a wide table is shuffled on fewer rows.
MOST_CELLS, BATCH_CELLS, FEWEST_ROWS, MOST_ROWS = 1e8, 4e6, 100, 5000
ENOUGH_ROWS, MOST_SHUFFLES = 500, 5


def shuffled_losses(
    model: Model, frame: pd.DataFrame, sample: Sample, metric: Metric, seed: int
) -> dict[str, float]:
    """Return what each column's shuffling costs on these rows, in the metric's units."""
    from sklearn.utils import gen_batches

    rng, names = generator(seed, "importance"), list(frame.columns)
    most = int(np.clip(MOST_CELLS / len(names) ** 2, FEWEST_ROWS, MOST_ROWS))
    rows = np.sort(rng.permutation(len(frame))[:most])
    frame, sample, count = frame.iloc[rows], sample.take(rows), len(rows)
    shuffles = int(np.clip(min(ENOUGH_ROWS, most) // count, 1, MOST_SHUFFLES))
    trials = [(at, rng.permutation(count)) for at in range(len(names)) for _ in range(shuffles)]
    values = []
    # Several shuffled copies are predicted at once, since each call has a cost of its own.
    for batch in gen_batches(len(trials), max(int(BATCH_CELLS // frame.size), 1)):
        own = np.arange(count)
        orders = {
            name: np.concatenate([order if at == place else own for at, order in trials[batch]])
            for place, name in enumerate(names)
        }
        copies = pd.DataFrame(
            {n: frame[n].iloc[e].reset_index(drop=True) for n, e in orders.items()}
        )
        said = model.prediction(copies)
        values += [metric.value(sample, said.take(e)) for e in gen_batches(len(copies), count)]
    losses = metric.direction * (metric.value(sample, model.prediction(frame)) - np.array(values))
    return dict(zip(names, losses.reshape(-1, shuffles).mean(axis=1).tolist(), strict=True))
