"""Whether the items that humans scored look like a random draw from all items."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from heldonce.core.arrays import Floats
from heldonce.core.inference.slices import Slice
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample

# The chance of doubting a draw that was random.
LEVEL = 0.01
FEWEST_EXPECTED = 5


def unlike_rest(
    sample: Sample, predictions: Mapping[str, Prediction], slices: Sequence[Slice] = ()
) -> str:
    """Say how the rated rows differ from the others, or nothing if chance explains that."""
    rated = np.asarray(sample.rated)
    traits = pd.DataFrame(dict(_traits(sample, predictions, slices)))
    if sample.groups is not None and (pd.Series(rated).groupby(sample.groups).nunique() == 1).all():
        # Whole groups were chosen, so those are what is compared.
        traits = traits.groupby(sample.groups).mean()
        rated = pd.Series(rated).groupby(sample.groups).first().to_numpy()
    if rated.all() or not rated.any():
        return ""
    errors = traits.std() * np.sqrt(1 / rated.sum() - 1 / len(rated))
    distances = ((traits[rated].mean() - traits.mean()) / errors)[errors > 1e-12].abs()
    if distances.empty or distances.max() <= -ndtri(LEVEL / 2 / len(distances)):
        return ""
    return str(distances.idxmax())


def _traits(
    sample: Sample, predictions: Mapping[str, Prediction], slices: Sequence[Slice]
) -> Iterator[tuple[str, Floats]]:
    (first, base), *others = ((name, each.get("values")) for name, each in predictions.items())
    columns = {f"the judge's scores of `{name}`": each for name, each in [(first, base), *others]}
    columns |= {f"how far the judge puts `{n}` from `{first}`": each - base for n, each in others}
    columns |= {} if sample.times is None else {"their time": sample.times}
    for what, column in columns.items():
        ranks = pd.Series(column).rank(pct=True).to_numpy()
        yield what, ranks
        # People often label the cases that look closest, or the most extreme.
        yield f"the spread of {what}", np.abs(ranks - 0.5)
    share = float(np.mean(np.asarray(sample.rated)))
    for label, rows in slices:
        if min(len(rows), len(sample) - len(rows)) * share >= FEWEST_EXPECTED:
            [(name, value)] = label.items()
            yield f"how often `{name}` is {value}", 1.0 * np.isin(np.arange(len(sample)), rows)
