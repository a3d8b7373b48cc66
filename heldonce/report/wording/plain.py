"""The decision and its reason, for a reader who knows no statistics."""

from collections.abc import Iterator

from heldonce.core.inference.breakdown import Gain
from heldonce.core.inference.comparison import Comparison
from heldonce.core.inference.conditions import Condition, verdict_over
from heldonce.core.inference.decision import TIES
from heldonce.core.inference.floors import AT_RANDOM
from heldonce.core.inference.intervals import Interval
from heldonce.core.inference.verdicts import Verdict
from heldonce.core.inference.weak_slices import WeakSlice
from heldonce.errors import counted, listed
from heldonce.protocols.schema import NAIVE
from heldonce.report.wording import words
from heldonce.report.wording.figures import interval, number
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
_OUTCOMES = {
    Verdict.FAIL: ("fails", "fail"),
    Verdict.INSUFFICIENT_DATA: ("lacks data", "lack data"),
    Verdict.INCONCLUSIVE: ("is undecided", "are undecided"),
    Verdict.PASS: ("passes", "pass"),
}


def _share(result: Evaluation, gain: Comparison | Gain) -> str:
    """Give a change in a loss as a share of the baseline's too, which needs no feel for its
    unit."""
    scored = gain.set if isinstance(gain, Gain) else "holdout" if result.split else "all"
    wanted = gain.baseline, gain.metric, scored, None
    base = next(
        (s.estimate for s in result.scores if (s.model, s.metric, s.set, s.slice) == wanted), 0
    )
    # A gain over several sites or looks is no share of this one score.
    combined = result.pooled_gains or (result.look and result.look.number > 1)
    is_loss = gain.metric in _TERMS and not words.higher_is_better(result, gain.metric)
    if not is_loss or combined or not base or base < 0:
        return ""
    if (share := 100 * abs(gain.gain or 0) / base) >= 1000:
        return ""
    return f", which is {share:,.0f}%" if share >= 10 else f", which is {share:.2g}%"


def _noun(metric: str) -> str:
    return _TERMS[metric][0] if metric in _TERMS else f"`{words.short(metric)}`"


def _name(result: Evaluation, model: str) -> str:
    # In `compare` a model of that name is the user's own.
    if model != NAIVE or (result.forecast and not result.split):
        return f"`{words.short(model)}`"
    return words.naive_name(result)


def _effect(result: Evaluation, gain: Comparison | Gain) -> str:
    """Say what the challenger does to the metric, in the metric's own unit."""
    noun = _noun(gain.metric)
    if "predictions are identical" in (gain.reason or ""):
        return "makes the same predictions"
    noun += " at the average site" * bool(result.pooled_gains)
    noun += " by humans" * bool(result.judges)
    noun += " at this one origin" * bool(result.forecast and result.forecast.one_origin)
    if gain.gain is None or gain.low is None or gain.high is None:
        return f"cannot be measured on {noun}"
    like = min(10 * (gain.high - gain.low), max(-gain.low, gain.high)) or None
    size, low, high = (number(abs(each), like) for each in (gain.gain, gain.low, gain.high))
    if gain.low <= 0 <= gain.high:
        return f"is between {low} worse and {high} better in {noun}"
    verbs = (
        ("raises", "lowers") if words.higher_is_better(result, gain.metric) else ("cuts", "raises")
    )
    span = f"{low} to {high}" if gain.low > 0 else f"{high} to {low}"
    return f"{verbs[gain.gain < 0]} {noun} by {size} ({span}){_share(result, gain)}"


def _asked(gain: Comparison) -> str:
    if gain.margin < 0:
        return f"you allowed it to be {-gain.margin:g} worse"
    return f"you asked for {f'{gain.margin:g}' if gain.margin else 'any gain'}"


def baseline_too(result: Evaluation, guardrail: Condition) -> str:
    """Say how the baseline stands to a guardrail that the challenger does not meet."""
    if guardrail.baseline_verdict is None or result.pair[1] == NAIVE:
        return ""
    stands = {
        Verdict.PASS: "meets it",
        Verdict.FAIL: "fails it" + " too" * (guardrail.verdict == Verdict.FAIL),
    }
    said = stands.get(guardrail.baseline_verdict, "is not shown to meet it either")
    return f"{_name(result, result.pair[1])} {said}, at {number(guardrail.baseline_estimate)}."


def verdict_of(result: Evaluation, challenger: str) -> Verdict:
    conditions = result.conditions_of(challenger)
    return verdict_over(conditions) if conditions else result.verdict or Verdict.INCONCLUSIVE


def challenger_decision(result: Evaluation, gain: Comparison) -> str:
    new, old, verdict = (
        _name(result, gain.challenger),
        _name(result, gain.baseline),
        verdict_of(result, gain.challenger),
    )
    effect, asked = _effect(result, gain), _asked(gain)
    unmet = [c for c in result.conditions_of(gain.challenger) if c.kind != "gain" and c.action]
    broken = next((each for each in unmet if each.verdict == Verdict.FAIL), None)
    if verdict == Verdict.PASS and result.reused:
        return f"Not decided: {new} {effect}, but on rows that were used before."
    if verdict == Verdict.PASS and result.leak:
        return f"Not decided: {new} {effect}, but the data may give the target away."
    if verdict == Verdict.PASS:
        against = f"against {old}, " * (gain.baseline == NAIVE)
        return f"Ship {new}: {against}it {effect}, and {asked}."
    if verdict == Verdict.FAIL:
        keep = "Do not ship" if gain.baseline == NAIVE else f"Keep {old}"
        if gain.verdict == Verdict.FAIL or not broken:
            return f"{keep}: {new} {effect}, and {asked}."
        too = baseline_too(result, broken) if broken.baseline_verdict != Verdict.PASS else ""
        keep = "Do not ship" if broken.baseline_verdict == Verdict.FAIL else keep
        return (
            f"{keep}: {new} {effect}, but it fails {words.condition_phrase(broken)}. {too}".strip()
        )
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


def _mixed(result: Evaluation, verdicts: dict[str, Verdict]) -> str:
    """The verdict needs every challenger to pass, so the worst of them leads."""
    said = [
        f"{listed(names)} {verbs[len(names) > 1]}"
        for verdict, verbs in _OUTCOMES.items()
        if (names := [f"`{words.short(name)}`" for name, e in verdicts.items() if e == verdict])
    ]
    lead = "Do not ship them all" if result.verdict == Verdict.FAIL else "Not decided for all"
    return f"{lead}: {'; '.join(said)}."


def decision_text(result: Evaluation) -> str | None:
    """Return the one sentence that a reader needs. None where nothing was compared."""
    if result.separation:
        best = [f"`{each.model}`" for each in result.ranks if each.best == 1]
        if len(best) == 1:
            return f"{best[0]} is the best of the {len(result.ranks)} models."
        return f"No clear winner: {best[0]} leads, but any of {listed(best)} may be the best."
    if gains := result.comparisons:
        verdicts = {each.challenger: verdict_of(result, each.challenger) for each in gains}
        if len(set(verdicts.values())) > 1:
            return _mixed(result, verdicts)
        largest = max(gains, key=lambda each: each.gain or 0)
        return challenger_decision(result, largest) + _against_rows(result, largest)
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
    if gain.metric in _TERMS:
        noun, meaning = _TERMS[gain.metric]
        called = f"{noun.replace(' its ', ' the ')} is called `{gain.metric}` below"
        yield words.sentence(f"{called}: {meaning}" if meaning else called)


def warnings(result: Evaluation) -> list[str]:
    """Return what was found that the verdict does not show, the weightiest first."""
    return [each for each in (_at_new_site(result), _worst_slice(result)) if each]


def _at_new_site(result: Evaluation) -> str | None:
    found = [e for e in result.pooled_gains if e.new_low is not None and e.new_high is not None]
    if not found:
        return None
    worst = min(found, key=lambda each: each.new_low or 0)
    said = f"At a single new site, the gain of `{worst.model}` may be anywhere in "
    said += interval(Interval(worst.estimate, worst.new_low, worst.new_high))[1]
    return said + ", so it may do worse than the baseline there" * ((worst.new_low or 0) < 0) + "."


def _worst_slice(result: Evaluation) -> str | None:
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
