"""A backtest: forecasts from the last origins of some series, with a new fit at each."""

from dataclasses import replace
from typing import Any

import numpy as np

from heldonce.core.arrays import Integers
from heldonce.core.dataset import Dataset
from heldonce.core.splitting.history import known_sides, rule_of
from heldonce.core.splitting.origins import axes_of
from heldonce.core.splitting.splits import DEVELOPMENT, HOLDOUT, UNKNOWN
from heldonce.designs.design import Past
from heldonce.designs.holdout import Fresh, Holdout
from heldonce.errors import SettingError
from heldonce.protocols.schema import Spec


class Backtest(Holdout):
    name = "backtest"
    wording = replace(
        Holdout.wording,
        title="Backtest",
        where="the last origins",
        tested="Both made forecasts for {rows}, each from the rows up to its origin alone.",
        drawn="From the backtest's {rows}.",
        outer_folds="{outer} earlier origins as outer",
        note="Each recipe was fitted again at every origin, so expect these errors only if "
        "production refits as often. The stored model is the fit at the last origin.",
    )

    def rule(self, spec: Spec) -> dict[str, Any]:
        assert spec.forecast is not None
        lengths = spec.forecast.model_dump(include={"horizon", "every", "align"}, exclude_none=True)
        return rule_of(spec) | lengths

    def sides(self, spec: Spec, data: Dataset, past: Past) -> Integers:
        """Rows that were held out before stay so, as do all that follow them."""
        (layout, _, ticks), origins = axes_of(data.sample), spec.split.holdout.origins or 1
        known = known_sides(list(past.frozen), len(data), by_group=False)[0]
        first = ticks.max() - layout.horizon - (origins - 1) * layout.every + 1
        if (known == HOLDOUT).any():
            first = ticks[known == HOLDOUT].min()
        elif first <= ticks.min() + layout.season:
            raise SettingError(
                "split.holdout.origins",
                f"hold out the last {ticks.max() - first + 1:,} steps, and the series span "
                f"{np.ptp(ticks) + 1:,}. Use fewer origins, a shorter horizon or a longer history.",
            )
        proposed = np.where(ticks >= first, HOLDOUT, DEVELOPMENT)
        return np.where(known == UNKNOWN, proposed, known).astype(np.int8)


class FreshBacktest(Fresh):
    """The rows that came after a look give new origins."""

    name = "fresh_backtest"
    wording = replace(
        Backtest.wording,
        where="the new origins",
        note="The challenger was fitted again at every origin, and the champion forecasts as it "
        "was stored. The stored challenger is the fit at the last origin.",
    )
