"""The designs of a test: which rows judge a model, and where its intervals come from."""

from heldonce.designs.backtest import Backtest, FreshBacktest
from heldonce.designs.design import Design
from heldonce.designs.folds import Folds, Sites
from heldonce.designs.holdout import Fresh, Holdout
from heldonce.protocols.schema import Spec

DESIGNS: dict[str, Design] = {
    each.name: each for each in (Holdout(), Folds(), Sites(), Fresh(), Backtest(), FreshBacktest())
}


def design_of(spec: Spec, *, fresh: bool = False) -> Design:
    """New rows after a look on folds are held out like any others."""
    if spec.forecast:
        return DESIGNS["fresh_backtest" if fresh else "backtest"]
    if fresh or not spec.split.holdout.folds:
        return DESIGNS["fresh" if fresh else "holdout"]
    return DESIGNS["sites" if spec.split_by == "site" else "folds"]
