"""The candidates in order of their nested-CV scores, and the challenger among them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from heldonce.core.fitting.out_of_fold import OutOfFold
from heldonce.core.fitting.records import Standing
from heldonce.core.inference.intervals import Interval
from heldonce.core.metrics import Metric
from heldonce.errors import SettingError
from heldonce.protocols.comparison_faults import possible_challengers
from heldonce.protocols.schema import NAIVE, Spec

IN_SAMPLE = "possibly in-sample: the model may have been trained on these rows"


def leaderboard(spec: Spec, predicted: OutOfFold, metric: Metric) -> list[Standing]:
    """Best first; ties by name, so that the order of candidates changes nothing."""
    board = []
    for name in sorted(predicted.predictions):
        standing = Standing(
            name, metric.name, **vars(predicted.score(metric, name, spec.compare.confidence))
        )
        if name != NAIVE and spec.candidates[name].model:
            reason = standing.reason or IN_SAMPLE
            standing = replace(standing, possibly_in_sample=True, reason=reason)
        board.append(standing)
    return sorted(
        board, key=lambda s: np.inf if s.estimate is None else -metric.direction * s.estimate
    )


def choose_challenger(spec: Spec, board: Sequence[Standing]) -> str:
    if spec.compare.challenger:
        return spec.compare.challenger
    others = [each for each in board if each.model not in (NAIVE, spec.compare.baseline)]
    best = next((each for each in others if not each.possibly_in_sample), others[0])
    if best.estimate is None and len(others) > 1:
        raise SettingError(
            "metric",
            f"`{best.metric}` is undefined in nested CV ({best.reason}), so it cannot choose a "
            "challenger. Choose another metric.",
        )
    return best.model


def paired_gain(spec: Spec, predicted: OutOfFold, metric: Metric, challenger: str) -> Interval:
    """The challenger may have been chosen on these folds, so the interval is one of a set that
    holds for all who could have been."""
    rule = spec.compare
    confidence = 1 - (1 - rule.confidence) / len(possible_challengers(spec))
    gain = predicted.gain(metric, challenger, rule.baseline, confidence)
    if gain.low is None:
        return gain
    pair = (spec.candidates[name] for name in (challenger, rule.baseline) if name != NAIVE)
    return replace(gain, reason=IN_SAMPLE) if any(each.model for each in pair) else gain
