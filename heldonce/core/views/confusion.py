"""Truth against decision."""

import numpy as np

from heldonce.core.arrays import Floats, Integers
from heldonce.core.sample import Sample
from heldonce.core.views.records import Confusion

MOST_CLASSES = 10


def counts(sample: Sample, weights: Floats, decisions: Integers) -> Floats:
    shape = len(sample.problem.classes), len(sample.problem.decisions)
    cells = sample.y.astype(np.int64) * shape[1] + decisions
    return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)


def confusion(model: str, sample: Sample, weights: Floats, decisions: Integers) -> Confusion:
    table, labels = counts(sample, weights, decisions), sample.problem.decisions
    errors = table.sum(axis=1) - table.diagonal()
    rows = np.sort(np.argsort(-errors, kind="stable")[:MOST_CLASSES])
    columns = np.append(rows, np.arange(len(table), len(labels))[:MOST_CLASSES])
    return Confusion(
        model,
        len(table),
        truth=[labels[each] for each in rows],
        decided=[labels[each] for each in columns],
        counts=table[np.ix_(rows, columns)].tolist(),
        elsewhere=np.delete(table[rows], columns, axis=1).sum(axis=1).tolist(),
        right=float(table.trace() / table.sum()),
        weighted=sample.is_weighted,
    )
