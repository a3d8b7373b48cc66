"""What earlier splits and looks mean for a table's rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from heldonce.core.arrays import Integers, Mask
from heldonce.core.hashing import BLANK
from heldonce.core.splitting.recognition import Fingerprint, recognise, renamed_like
from heldonce.core.splitting.splits import DEVELOPMENT, HOLDOUT, UNKNOWN
from heldonce.protocols.digest import HOLDOUT_FILE, plain
from heldonce.protocols.schema import Spec


@dataclass(frozen=True, eq=False)
class Earlier:
    """An earlier split that shares rows with this table. Arrays follow this table's rows."""

    id: str
    rule: dict[str, Any]
    sides: Integers
    developed_groups: Mask
    held_groups: Mask
    # Each row's position in that split's table, or -1.
    places: Integers | None = None

    def on(self, side: int, *, by_group: bool) -> Mask:
        """The rows that were on this side; with `by_group`, also those whose group was."""
        groups = self.developed_groups if side == DEVELOPMENT else self.held_groups
        return np.asarray((self.sides == side) | (groups & by_group))


def rule_of(spec: Spec) -> dict[str, Any]:
    """The settings that a frozen split stands for."""
    if not spec.has_holdout:
        return {"holdout": {"fraction": 0.0}}
    columns = spec.columns
    rule = {
        "by": spec.split_by,
        "column": spec.split.column,
        "holdout": HOLDOUT_FILE if spec.split_by == "file" else plain(spec.split.holdout),
        "group": columns.group,
        "site": columns.site if spec.split_by == "site" else None,
        "time": columns.time if "time" in spec.split_by else None,
        "label_delay": columns.label_delay if "time" in spec.split_by else None,
    }
    return {key: value for key, value in rule.items() if value is not None}


def relate(
    split_id: str,
    rule: dict[str, Any],
    old: Fingerprint,
    old_sides: Integers,
    new: Fingerprint,
    order: Integers,
) -> Earlier | None:
    """None if the tables share no row. `order` gives the positions, as read, of the rows wanted."""
    match = recognise(new, old)[order]
    if (match < 0).all():
        return None
    sides = np.where(match < 0, UNKNOWN, old_sides[match])
    group, old_cells = new.roles.get("group"), renamed_like(old, new).cells

    def groups_on(side: int) -> Mask:
        if group is None:
            return np.zeros(len(order), bool)
        ours = new.cells[group][order]
        seen = ours[sides == side]
        # Groups are known by name only if the names of recognised rows are as they were.
        known = match >= 0
        if group in old_cells and np.mean(old_cells[group][match[known]] == ours[known]) > 0.5:
            seen = np.r_[seen, old_cells[group][old_sides == side]]
        return np.asarray(pd.Series(ours).isin(seen) & (ours != BLANK))

    return Earlier(split_id, rule, sides, groups_on(DEVELOPMENT), groups_on(HOLDOUT), match)


def known_sides(
    history: Sequence[Earlier], rows: int, *, by_group: bool
) -> tuple[Integers, Integers]:
    """Each row's side and its group's, from the latest splits that followed one rule."""
    sides, groups = np.full(rows, UNKNOWN), np.full(rows, UNKNOWN)
    for earlier in reversed(history):
        if earlier.rule != history[-1].rule:
            break
        sides = np.where(sides == UNKNOWN, earlier.sides, sides)
        if by_group:
            masks = [groups != UNKNOWN, earlier.developed_groups, earlier.held_groups]
            groups = np.select(masks, [groups, DEVELOPMENT, HOLDOUT], UNKNOWN)
    return sides, groups


def developed_on(history: Sequence[Earlier], holdout: Integers, *, by_group: bool) -> int:
    """How many of the holdout's rows some split had in development."""
    seen = np.zeros(len(holdout), bool)
    for earlier in history:
        seen |= earlier.on(DEVELOPMENT, by_group=by_group)[holdout]
    return int(seen.sum())


def differences(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    """The dotted keys at which two specs differ."""
    found = []
    for key in sorted(before.keys() | after.keys()):
        old, new = before.get(key, {}), after.get(key, {})
        if old != new:
            nested = isinstance(old, dict) and isinstance(new, dict)
            found += [f"{key}.{part}" for part in differences(old, new)] if nested else [key]
    return found
