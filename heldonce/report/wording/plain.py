"""The decision and its reason, for a reader who knows no statistics."""

from collections.abc import Iterator
from dataclasses import dataclass

from heldonce.core.inference.breakdown import Gain
from heldonce.core.inference.comparison import Comparison
from heldonce.core.inference.conditions import verdict_over
from heldonce.core.inference.decision import TIES
from heldonce.core.inference.floors import AT_RANDOM
from heldonce.core.inference.verdicts import Verdict
from heldonce.core.inference.weak_slices import WeakSlice
from heldonce.core.metrics.retrieval import BY_QUERY
from heldonce.errors import counted, listed
from heldonce.protocols.schema import NAIVE
from heldonce.report.wording import words
from heldonce.report.wording.figures import number
from heldonce.results.evaluation import Evaluation

# What a metric is called in plain words, and what it means.
_TERMS = {
    "accuracy": ("the share of right answers", ""),
    "balanced_accuracy": ("the share of right answers", "in which each class counts the same"),
    "error_rate": ("the share of wrong answers", ""),
    "expected_cost": ("the cost of errors", "the average cost a case, at the declared prices"),
    "recall": ("the share of positive cases that is caught", ""),
    "precision": ("the share of flags that is right", ""),
    "specificity": ("the share of negative cases that is left alone", ""),
    "false_positive_rate": ("the share of false alarms", "among the negative cases"),
    "false_negative_rate": ("the share of misses", "among the positive cases"),
    "f1": ("the F1 score", "a balance of catching positive cases and avoiding false alarms"),
    "log_loss": (
        "the error of its probabilities",
        "a penalty that is largest for confident mistakes",
    ),
    "brier": ("the error of its probabilities", "their mean squared distance from what happened"),
    "roc_auc": ("the ranking score", "how often a positive case is ranked above a negative one"),
    "harrell_c": (
        "the ranking score",
        "how often the case whose event came first had the higher risk",
    ),
    "uno_c": ("the ranking score", "how often the case whose event came first had the higher risk"),
    "average_precision": ("the ranking score", "how often the highest-ranked cases are positive"),
    "eer": ("the equal error rate", "the error where misses and false alarms are equally likely"),
    "mae": ("the average error", ""),
    "rmse": ("the typical error", "an average in which large errors count extra"),
    "mape": ("the average relative error", ""),
    "smape": ("the average relative error", "in percent of the mean of forecast and outcome"),
    "mase": ("the scaled error", "1 is the error that repeating the last season had in the past"),
    "rmsse": ("the scaled error", "an average in which large errors count extra"),
    "wape": ("the total error", "as a share of the total amount"),
    **dict.fromkeys(
        ("tweedie_deviance", "poisson_deviance", "gamma_deviance"),
        ("the deviance", "an error that allows larger amounts larger mistakes"),
    ),
    "r2": ("the share of variation explained", ""),
    "ndcg": ("the ranking score", "how near the top the relevant documents are, of at most 1"),
    "map": ("the ranking score", "the mean share of relevant documents down to each such one"),
    "mrr": ("the ranking score", "1 over the rank of the first relevant document"),
    "precision_at": ("the share of top documents that is relevant", ""),
    "recall_at": ("the share of relevant documents that is found", ""),
    "mean_score": ("the average score", ""),
    "mean_loss": ("the average loss", ""),
}
_IN_POINTS = (
    *("accuracy", "balanced_accuracy", "recall", "precision", "specificity", "roc_auc"),
    *("error_rate", "false_positive_rate", "false_negative_rate", "eer", "harrell_c", "uno_c"),
)


@dataclass(frozen=True)
class _Scale:
    """How a gain is written: as a share of the baseline's loss, in points, or as it is."""

    factor: float
    unit: str
    verbs: tuple[str, str]

    def bare(self, value: float) -> str:
        size = abs(value) * self.factor
        return number(size) if not self.unit else f"{size:,.0f}" if size >= 10 else f"{size:.2g}"

    def __call__(self, value: float) -> str:
        return self.bare(value) + self.unit


def _scale(result: Evaluation, gain: Comparison | Gain) -> _Scale:
    higher = bool(words.higher_is_better(result, gain.metric))
    verbs = ("raises", "lowers") if higher else ("cuts", "raises")
    scored = gain.set if isinstance(gain, Gain) else "holdout" if result.split else "all"
    wanted = gain.baseline, gain.metric, scored, None
    base = next(
        (s.estimate for s in result.scores if (s.model, s.metric, s.set, s.slice) == wanted), 0
    )
    if gain.metric in _IN_POINTS:
        return _Scale(100, " points", verbs)
    # A gain over several sites or looks is no share of this one score.
    combined = result.pooled_gains or (result.look and result.look.number > 1)
    if not higher and gain.metric in _TERMS and base and base > 0 and not combined:
        return _Scale(100 / base, "%", verbs)
    return _Scale(1, "", verbs)


def _noun(metric: str) -> str:
    return _TERMS[metric][0] if metric in _TERMS else f"`{words.short(metric)}`"


def _name(result: Evaluation, model: str) -> str:
    # In `compare` a model of that name is the user's own.
    if model != NAIVE or (result.forecast and not result.split):
        return f"`{words.short(model)}`"
    if result.metrics and result.metrics[0].name in BY_QUERY:
        return "a random order"
    return "repeating the last season" if result.forecast else "a constant guess"


def _effect(result: Evaluation, gain: Comparison | Gain) -> str:
    """Say what the challenger does to the metric, as in "cuts the cost by 12% (7 to 17%)"."""
    scale, noun = _scale(result, gain), _noun(gain.metric)
    if "predictions are identical" in (gain.reason or ""):
        return "makes the same predictions"
    noun += " at the average site" * bool(result.pooled_gains)
    noun += " by humans" * bool(result.judges)
    noun += " at this one origin" * bool(result.forecast and result.forecast.one_origin)
    if gain.gain is None or gain.low is None or gain.high is None:
        return f"cannot be measured on {noun}"
    if gain.low <= 0 <= gain.high:
        return f"is between {scale(gain.low)} worse and {scale(gain.high)} better in {noun}"
    least, most = sorted((abs(gain.low), abs(gain.high)))
    verb = scale.verbs[gain.gain < 0]
    return f"{verb} {noun} by {scale(gain.gain)} ({scale.bare(least)} to {scale(most)})"


def _asked(result: Evaluation, gain: Comparison) -> str:
    margin = _scale(result, gain)(gain.margin)
    if gain.margin < 0:
        return f"you allowed it to be {margin} worse"
    return f"you asked for {margin if gain.margin else 'any gain'}"


def verdict_of(result: Evaluation, challenger: str) -> Verdict:
    conditions = result.conditions_of(challenger)
    return verdict_over(conditions) if conditions else result.verdict or Verdict.INCONCLUSIVE


def challenger_decision(result: Evaluation, gain: Comparison) -> str:
    new, old, verdict = (
        _name(result, gain.challenger),
        _name(result, gain.baseline),
        verdict_of(result, gain.challenger),
    )
    effect, asked = _effect(result, gain), _asked(result, gain)
    unmet = [c for c in result.conditions_of(gain.challenger) if c.kind != "gain" and c.action]
    broken = next((words.condition_phrase(c) for c in unmet if c.verdict == Verdict.FAIL), None)
    if verdict == Verdict.PASS and result.reused:
        return f"Not decided: {new} {effect}, but on rows that were used before."
    if verdict == Verdict.PASS and result.leak:
        return f"Not decided: {new} {effect}, but the data may give the target away."
    if verdict == Verdict.PASS:
        against = f"against {old}, " * (gain.baseline == NAIVE)
        return f"Ship {new}: {against}it {effect}, and {asked}."
    if verdict == Verdict.FAIL:
        keep = "Do not ship" if gain.baseline == NAIVE else f"Keep {old}"
        if gain.verdict == Verdict.FAIL:
            return f"{keep}: {new} {effect}, and {asked}."
        return f"{keep}: {new} {effect}, but it fails {broken}."
    if gain.reason == TIES:
        return f"Not decided: {new} {effect}, but {TIES}."
    if verdict == Verdict.INSUFFICIENT_DATA and AT_RANDOM in gain.reason:
        return "Not decided: the items that humans labelled are no random sample."
    if verdict == Verdict.INSUFFICIENT_DATA and gain.gain is None:
        return f"Not decided: {new} cannot be compared with {old} by this metric on these rows."
    if verdict == Verdict.INSUFFICIENT_DATA:
        return f"Not decided: there is too little data to compare {new} with {old}."
    if gain.verdict == Verdict.PASS and unmet:
        return f"Not decided: {new} {effect}, but {words.condition_phrase(unmet[0])} is still open."
    return f"Not decided: against {old}, {new} {effect}, and {asked}."


def _against_rows(result: Evaluation, gain: Comparison) -> str:
    """Warn where the average site gains and the rows lose, as when one large site loses."""
    own = {
        s.model: s.estimate or 0
        for s in reversed(result.scores)
        if s.metric == gain.metric and not s.slice
    }
    change = own.get(gain.challenger, 0) - own.get(gain.baseline, 0)
    worse = change < 0 if words.higher_is_better(result, gain.metric) else change > 0
    opposed = result.pooled_gains and worse and (gain.gain or 0) > 0
    return " Over all cases together, though, it does worse: see the sites." * bool(opposed)


def decision_text(result: Evaluation) -> str | None:
    """Return the one sentence that a reader needs. None where nothing was compared."""
    if result.separation:
        best = [f"`{each.model}`" for each in result.ranks if each.best == 1]
        if len(best) == 1:
            return f"{best[0]} is the best of the {len(result.ranks)} models."
        return f"No clear winner: {best[0]} leads, but any of {listed(best)} may be the best."
    if gains := result.comparisons:
        order = [Verdict.PASS, Verdict.INCONCLUSIVE, Verdict.INSUFFICIENT_DATA, Verdict.FAIL]
        best_first = min(
            gains, key=lambda g: (order.index(verdict_of(result, g.challenger)), -(g.gain or 0))
        )
        passed = sum(verdict_of(result, each.challenger) == Verdict.PASS for each in gains)
        some = f" The overall verdict needs all {len(gains)} challengers to pass, and not all do."
        said = challenger_decision(result, best_first) + _against_rows(result, best_first)
        return said + some * (0 < passed < len(gains))
    if result.kind == "develop" and (gain := result.development_gain):
        pair = f"against {_name(result, gain.baseline)}, {_name(result, gain.challenger)}"
        return f"Not decided yet: in a trial {pair} {_effect(result, gain)}."
    return None


def reason(result: Evaluation) -> Iterator[str]:
    """Say how the figures were found, and what the terms in the decision mean."""
    if not (gain := next(iter(result.comparisons), result.development_gain)):
        return
    level = (
        f"{100 * result.bootstrap.confidence:g}%" if result.bootstrap else "the declared level of"
    )
    rows = counted(next((s.rows for s in result.scores if not s.slice), 0), "case")
    if result.kind == "develop":
        tested = (
            "The models were compared on the development cases. The final test is still unused."
        )
    elif result.look and result.look.number > 1:
        tested = f"Both models met {rows} that were new, and the earlier looks count too."
    elif result.split:
        tested = result.design.wording.tested.format(rows=rows)
    else:
        tested = f"The models were compared on the same {rows}."
    yield f"{tested} The range is where the true difference lies, with {level} confidence."
    if gain.metric in _IN_POINTS:
        yield "A point is one in a hundred."
    if gain.metric in _TERMS:
        noun, meaning = _TERMS[gain.metric]
        called = f"{noun.replace(' its ', ' the ')} is called `{gain.metric}` below"
        yield words.sentence(f"{called}: {meaning}" if meaning else called)


def worst_slice(result: Evaluation) -> str | None:
    """Name the worst weak slice, unless a holdout has failed to confirm it."""
    found = [each for each in result.weak_slices if each.confirmed is not False and each.loss]
    if not found:
        return None
    worst = max(found, key=lambda each: each.loss or 0)
    state = "confirmed on the test cases" if worst.confirmed else "not confirmed on other cases"
    return f"`{worst.model}` is weakest where {worst.where}: {_excess(worst)} ({state})."


def _excess(row: WeakSlice) -> str:
    said = f"its {row.loss_name} there is {number(row.loss)}, against {number(row.loss_elsewhere)}"
    return f"{said} elsewhere"
