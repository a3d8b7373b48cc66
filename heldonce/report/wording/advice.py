"""What to do next, given the conditions of the rule."""

from heldonce.core.inference.conditions import Condition
from heldonce.core.inference.decision import TIES
from heldonce.core.inference.floors import AT_RANDOM
from heldonce.errors import listed
from heldonce.protocols.schema import Compare
from heldonce.report.wording.figures import roughly
from heldonce.report.wording.words import MOST_NAMED, amount, condition_phrase
from heldonce.results.evaluation import Evaluation

# Past this many times the data, a difference is too small to matter.
MOST_GROWTH = 20
_ALIKE = (
    "The models cannot be told apart in practice: that would take over "
    f"{MOST_GROWTH} times the data."
)


def advice(result: Evaluation) -> str:
    """One failure settles it. Of the undecided conditions, each must be settled."""
    unmet = [each for each in result.conditions if each.action]
    if not unmet:
        if result.reused:
            return "Confirm this on new rows: a reused look does not pass the gate."
        return "Go ahead: every declared condition is shown to hold."
    failed = [each for each in unmet if each.verdict == "fail" or each.action == "stop"]
    days = result.split.holdout_days if result.split else None
    steps = [_step(each, days) for each in (failed[:1] or unmet)[:MOST_NAMED]]
    if result.can_continue and result.look and not failed:
        steps.append(
            f"On new rows, `heldonce evaluate --fresh` takes look {result.look.number + 1} of "
            f"{result.look.planned}, which adds to this evidence."
        )
    return " ".join(dict.fromkeys(steps))


def is_hopeless(condition: Condition) -> bool:
    """Tell whether an undecided condition would need more data than anyone would gather."""
    undecided = condition.verdict == "inconclusive" and condition.unit is not None
    return undecided and (condition.growth is None or condition.growth > MOST_GROWTH)


def development_advice(result: Evaluation, rule: Compare) -> str | None:
    """Say what to do in place of a look that is unlikely to give a pass."""
    power, gain = result.power, result.development_gain
    if power is None or gain is None or gain.gain is None:
        return None
    challenger, baseline = result.pair
    if gain.gain <= rule.margin:
        short = (
            "is no better than" if gain.gain <= 0 <= rule.margin else "misses the margin against"
        )
        return (
            f"Keep the look for later: on the development rows, {challenger} {short} {baseline}. "
            "Try other features or candidates, and run `heldonce develop` again."
        )
    if power.units_needed is None or power.units_needed <= power.units:
        return None
    growth = power.units_needed / power.units
    if growth > MOST_GROWTH:
        return f"{_ALIKE} Keep {baseline}, or look for a better challenger."
    days = result.split.holdout_days if result.split else None
    plan = ", or plan a second look with `compare: {looks: 2}`" * (rule.looks == 1)
    return (
        "The holdout is unlikely to decide. Before the look, bring enough data for a holdout of "
        f"about {amount(power.units_needed, power.unit, growth, days)}{plan}."
    )


def advice_on_several(result: Evaluation) -> str:
    """Challengers are alternatives: one that fails is no reason to drop another."""
    steps = {"stop": "Drop", "redesign": "Redesign", "more_data": "Get more data on"}
    by_step: dict[str, list[str]] = {
        step: [] for step in ("Go ahead with", *reversed(steps.values()))
    }
    for name in (each.challenger for each in result.comparisons):
        actions = {each.action for each in result.conditions_of(name)}
        by_step[
            next((s for action, s in steps.items() if action in actions), "Go ahead with")
        ].append(name)
    return " ".join(f"{step} {listed(names)}." for step, names in by_step.items() if names)


def _step(condition: Condition, days: float | None) -> str:
    name, action, needed = (
        condition_phrase(condition),
        condition.action,
        condition.units_needed,
    )
    if action == "stop":
        return f"Stop, and keep the baseline: {condition.reason}. More data is unlikely to help."
    if AT_RANDOM in condition.reason:
        return "Have humans label the items that `--draw` picks, without skipping any."
    if condition.reason == TIES:
        return f"Break the ties, with finer scores or a second key: {TIES}."
    if condition.kind == "season":
        return (
            f"Redesign: {condition.reason}. Give the model past targets, as `task: forecast` does. "
            "If those are not known so soon, declare `columns.label_delay`."
        )
    if condition.kind == "budget":
        return f"Redesign: {name} is {condition.reason}, so make the challenger faster."
    if condition.verdict == "fail":
        return f"Redesign: {name} fails, and more data is unlikely to change that."
    if condition.kind == "gain" and condition.estimate is None:
        return f"No gain can be computed: {condition.reason}. Mend that, or choose another metric."
    if condition.verdict == "insufficient_data" or (condition.across and not condition.unit):
        return f"Get more data for {name}: {condition.reason}."
    if is_hopeless(condition):
        if condition.kind == "gain" and (condition.low or 0) > 0:
            return (
                "The challenger is better, but its gain is too near the margin for "
                f"{MOST_GROWTH} times the data to settle. Decide on other grounds, such as cost."
            )
        if condition.kind == "gain":
            return f"{_ALIKE} Keep the baseline."
        return f"Redesign: {name} is too near its limit for {MOST_GROWTH} times the data to settle."
    if needed and condition.unit == "label" and condition.growth:
        total = roughly(needed)
        further = total - round(needed / condition.growth)
        return (
            f"Label more items: if the estimate is right, about {further:,} more would settle "
            f"{name}. `--draw {total}` writes them, if there are so many."
        )
    size = None
    if needed:
        more = amount(needed, f"new {condition.unit}", condition.growth, days)
        size = f"about {more}" + " in that slice" * bool(condition.slice and not days)
    if action == "more_data":
        if not size:
            return f"Get more data for {name}."
        return f"Get more data: if the estimate is right, {size} would settle {name}."
    proof = f"; {size} would be needed to rule it out" if size else ""
    return f"Redesign: {name} is undecided, and its estimate does not meet the requirement{proof}."
