"""The text of a starter protocol, from a look at a table's columns. Of the target it uses only the
classes and their counts."""

import json
import re
from typing import Any

import pandas as pd

from heldonce.core.censoring import are_plain_flags, undeclared_pair
from heldonce.core.checks.undeclared_groups import GROUP_NAMES
from heldonce.core.kind import kind_named
from heldonce.core.logistic import penalty_name
from heldonce.core.problem import label_key
from heldonce.errors import listed

MOST_NUMBERED_CLASSES = 10
# Five folds and a holdout cannot be made of so few groups.
MOST_SITES_AS_GROUPS = 6

_TEXT = """\
# Before the look, since the holdout is scored only once:
#  - Is every feature known when the prediction is made? Exclude those that are not.
#  - Will the model meet new people, new sites or later times? Declare that column.
#  - What must it beat, and by how much? Set the baseline and the margin.
# Run `heldonce check`, then {develop}`heldonce evaluate`.
version: 1
data: {data}
task: {task}
target: {target}
{positive}
{columns}

split: {split}

{metric}

candidates:
  linear:
    estimator: sklearn.linear_model.{linear}
  boosted:
    estimator: sklearn.ensemble.{boosted}
    search: {{max_leaf_nodes: [4, 31]}}

compare:
  baseline: linear  # or the model in use, as `model:` or `predictions:`
  margin: 0  # the smallest gain that is worth a change, in the metric's units
{diagnostics}
# After the look, fill this in and run `heldonce monitor` on a schedule.
# monitor:
#   data: live.csv  # fresh rows: a file, a glob or a query
#   window: {window}
#   tolerance: 0.02  # how much worse is too much, in the metric's units
#   notify: {{url_env: ALERT_WEBHOOK}}  # the variable that holds a webhook's URL
"""
MOST_SHUFFLED_COLUMNS = 500
_IMPORTANCE = "\ndiagnostics: {importance: true}  # which columns the challenger relies on\n"


def quoted(value: Any) -> str:
    """JSON is YAML, and keeps any name a name. Line separators stay escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)


def starter_protocol(
    table: pd.DataFrame,
    data: dict[str, Any],
    target: str,
    declared: dict[str, str | None],
    codes: list[str],
    at: float | None,
) -> tuple[str, list[str]]:
    """Return the text, and advice on its design. `declared` holds the keys of `columns`."""
    notes, group, time = [], declared["group"], declared["time"]
    if (
        group
        and not declared["site"]
        and 1 < (values := table[group].nunique()) <= MOST_SITES_AS_GROUPS
    ):
        declared = declared | {"group": None, "site": group}
        notes.append(
            f"{values} values of `{group}` are too few for groups, so it is declared as the site."
        )
    counts = table[target].value_counts()
    few = len(counts) <= 2 or (
        len(counts) <= MOST_NUMBERED_CLASSES and table[target].dtype.kind != "f"
    )
    task = "classification" if few or table[target].dtype.kind == "O" else "regression"
    positive = ""
    if len(counts) == 2 and set(map(label_key, counts.index)) not in ({"0", "1"}, {"no", "yes"}):
        positive = f"positive: {quoted(str(counts.index[-1]))}  # the rarer class\n"
    rarest = counts.min() if task == "classification" else None
    if event := declared["event"]:
        task, few, rarest = "survival", False, table[event].value_counts().min()
        positive = f"at: {at:g}  # the horizon, in the target's unit\n"
        if not are_plain_flags(table[event]):
            values = listed(table[event].dropna().unique())
            notes.append(f"Add `positive`: the value of `{event}` ({values}) that marks the event.")
    elif hint := undeclared_pair(table, target, task == "classification"):
        notes.append(hint)
    split = "{holdout: 0.2}"
    if declared["site"]:
        split = "{by: site, holdout: folds}  # leaves out each site in turn"
    elif group and time:
        split = "{by: time, holdout: 0.2}  # groups may return; `group_time` holds out unseen ones"
    elif not time and _is_small(table, rarest, group):
        split += "  # too few rows to decide much: `{holdout: folds}` lets all of them decide"
        notes.append(
            "A 20% holdout of this table is unlikely to decide. To let all rows decide, set "
            "`split: {holdout: folds}`, and go from `check` straight to `evaluate`."
        )
    text = _TEXT.format(
        develop="" if declared["site"] else "`heldonce develop` as often as you like, then ",
        data=quoted(data["path"] if len(data) == 1 else data),
        task=task
        + (
            "  # or regression, if the numbers are amounts"
            if few and len(counts) > 2 and table[target].dtype.kind == "i"
            else ""
        ),
        target=quoted(target),
        positive=positive,
        columns=_columns(table.drop(columns=target), declared)
        + f"\n  categorical: {quoted(codes)}  # they mix numbers and words" * bool(codes),
        split=split,
        diagnostics=_IMPORTANCE * (table.shape[1] <= MOST_SHUFFLED_COLUMNS),
        window="week" if time and table[time].dtype.kind == "M" else "1000  # rows",
        **{
            k: v.replace("PENALTY", penalty_name())
            for k, v in vars(kind_named(task).starter).items()
        },
    )
    return text, notes


def _is_small(table: pd.DataFrame, rarest: int | None, group: str | None) -> bool:
    """Tell whether a fifth of the table is less than a verdict can comfortably rest on."""
    units, enough = (table[group].nunique(), 20) if group else (len(table), 200)
    return bool(units / 5 < enough or (rarest is not None and rarest / 5 < 50))


def _columns(table: pd.DataFrame, declared: dict[str, str | None]) -> str:
    free = [name for name in table if name not in declared.values()]
    ids = [name for name in free if _is_id(table[name])][: len(free) - 1]
    lines = [f"  id: {quoted(name)}  # names each row, and is no feature" for name in ids[:1]]
    lines += [f"  {role}: {quoted(name)}" for role, name in declared.items() if name]
    for name in (name for name in free if name not in ids):
        if table[name].dtype.kind == "M" and not declared["time"]:
            lines.append(f"  # time: {quoted(name)}  # if the model will predict later rows")
        elif GROUP_NAMES.search(name) and table[name].nunique() > 2 and not declared["group"]:
            role = "site" if table[name].nunique() < 10 and not declared["site"] else "group"
            lines.append(f"  # {role}: {quoted(name)}  # if the model will meet new ones")
    return "\n".join(["columns:", *lines, f"  exclude: {quoted(ids[1:])}"])


def _is_id(column: pd.Series) -> bool:
    if column.dtype.kind not in "iO" or column.isna().any() or not column.is_unique:
        return False
    if column.dtype.kind == "O" and column.str.contains(" ", na=False).mean() > 0.5:
        return False  # free text
    counter = column.dtype.kind == "i" and column.max() - column.min() < 2 * len(column)
    return bool(
        counter or column.dtype.kind == "O" or re.search(r"(?i)(^|[\W_])id$", str(column.name))
    )
