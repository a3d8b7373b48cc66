"""The ledger's splits and looks, as they bear on one study's rows."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import get_fingerprint
from heldonce.adapters.storage.ledger import FrozenSplit, Look
from heldonce.core.arrays import Integers
from heldonce.core.splitting.fresh import fresh_sides
from heldonce.core.splitting.history import Earlier, developed_on, differences, relate
from heldonce.core.splitting.splits import HOLDOUT
from heldonce.errors import HoldoutUsedError, listed
from heldonce.study.study import Study


def splits_and_looks(book: ledger.Ledger) -> tuple[list[FrozenSplit], list[Look]]:
    """An extra set counts as a split that held all its rows out, and was looked at. A final model
    counts as one that developed on all of them."""
    splits, looks = book.all(FrozenSplit), book.all(Look)
    by_id = {look.id: look for look in looks}
    for event in book.all(ledger.Event, kind="extra_set"):
        entry, look = event.detail or {}, by_id[event.watch]
        name = f"{look.id}-{entry['number']}"
        splits.append(
            FrozenSplit(name, look.name, look.created_at, {}, {}, entry["fingerprint"], None)
        )
        looks.append(replace(look, split=name))
    for event in book.all(ledger.Event, kind="final_model"):
        look, rows = by_id[event.watch], (event.detail or {})["fingerprint"]
        splits.append(
            FrozenSplit(f"{look.id}-final", look.name, look.created_at, {}, {}, rows, None)
        )
    return splits, looks


def of_protocol(book: ledger.Ledger, looks: list[Look], digest: str, meaning: str) -> list[Look]:
    """Keep the looks of this protocol, or of one whose objects' code differs only in its
    comments."""
    alike = {
        e.watch for e in book.all(ledger.Event, kind="code") if e.detail == {"digest": meaning}
    }
    return [each for each in looks if each.protocol == digest or each.id in alike]


def related(study: Study, splits: Iterable[FrozenSplit]) -> list[Earlier]:
    """Those that share rows with the study."""
    found, ours = [], cache(study.fingerprint)
    for split in splits:
        if split.id not in study.matched:
            rows, sides = get_fingerprint(study.store, split.fingerprint)
            study.matched[split.id] = relate(
                split.id, split.rule, rows, sides, ours(), study.data.rows
            )
        found.append(study.matched[split.id])
    return [each for each in found if each is not None]


def past_of(study: Study) -> tuple[list[Earlier], list[Look]]:
    """The earlier splits of these rows, and the looks at them."""
    with ledger.reading(study.store) as book:
        splits, looks = book.all(FrozenSplit), book.all(Look)
    history = related(study, splits)
    return history, [look for look in looks if look.split in {each.id for each in history}]


def seen_before(study: Study) -> tuple[list[Earlier], set[str]]:
    """Return every split that shares rows with the study, and the ids of those with a look."""
    with ledger.reading(study.store) as book:
        splits, looks = splits_and_looks(book)
    return related(study, splits), {look.split for look in looks}


def sides_when_fresh(study: Study) -> Integers:
    return fresh_sides(study.protocol, study.data, *seen_before(study), study.cut)


def exposure_of(
    study: Study, splits: Iterable[FrozenSplit], looks: Iterable[Look], holdout: Integers
) -> "Exposure":
    history = {earlier.id: earlier for earlier in related(study, splits)}
    by_group = _locks_groups(study, holdout)
    developed = developed_on(list(history.values()), holdout, by_group=by_group)
    scored = [
        (look, int(history[look.split].on(HOLDOUT, by_group=by_group)[holdout].sum()))
        for look in looks
        if look.split in history
    ]
    # Moving the holdout onto development rows after a look is no way round that look.
    blocking = [(look, rows) for look, rows in scored if rows or developed]
    return Exposure(study, len(holdout), developed, blocking, by_group)


def _locks_groups(study: Study, holdout: Integers) -> bool:
    """A waiver lifts the lock only where groups do return, so that the result shows it."""
    spec, groups = study.protocol, study.data.sample.groups
    if groups is None or not spec.separates_groups:
        return False
    return spec.tests_new_groups or not np.isin(groups[holdout], np.delete(groups, holdout)).any()


@dataclass(frozen=True, eq=False)
class Exposure:
    """How much of a holdout was seen before. `looks` pairs each with the rows that it scored."""

    study: Study
    rows: int
    developed: int
    looks: list[tuple[Look, int]]
    by_group: bool

    @property
    def or_groups(self) -> str:
        return ", or their groups," * self.by_group

    def refusal(self) -> HoldoutUsedError:
        look, scored = max(self.looks, key=lambda each: each[1])
        rows = f"of its {self.rows:,} rows{self.or_groups} were"
        seen = f"{scored:,} {rows} scored"
        if not scored:
            seen = f"{self.developed:,} {rows} development data for the look"
        return refusal(self.study, look, f"This holdout is used: {seen}")


_SHARED_RECORDS = ("HELDONCE_LEDGER_URL", "MLFLOW_TRACKING_URI")


def refusal(study: Study, look: Look, fact: str) -> HoldoutUsedError:
    changed = differences(look.spec, study.spec)
    if look.data != study.digests["data"] and not any(key.startswith("columns") for key in changed):
        changed.append("the data")
    what = f"What differs now: {listed(changed, 8)}." if changed else "That was from another store."
    ids = ""
    if "the data" in changed and not study.protocol.columns.id:
        ids = "\nRows were recognised by content. If they only look alike, declare `columns.id`."
    if "target" in changed:
        ids += "\nAnother target is another study. Give it a store of its own, with HELDONCE_HOME."
        if shared := [name for name in _SHARED_RECORDS if os.environ.get(name)]:
            ids += f" Point {' and '.join(shared)} elsewhere too: the look is on record there."
    return HoldoutUsedError(
        f"{fact} at {look.created_at} by `{look.name}` (protocol {look.protocol[:8]}). {what}\n"
        "Explore with `heldonce develop`, evaluate on new rows with `--fresh`, or look again "
        f"with `--reuse WHY`, which marks the result as reused for good.{ids}"
    )
