"""Which rows of a table were seen before, after it was shuffled, edited, grown or saved anew."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
import pandas as pd
from scipy.special import pdtrc

from heldonce.core.arrays import Integers, Mask, generator
from heldonce.core.hashing import BLANK, cell_hashes, numbers_of, repeats, row_hashes, twin_chance

PROBES = 20_000
FALSE_MATCH = 1e-3
FEWEST_CONFIRMING = 50


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """A hash of every cell, by column, in the order of the table as read."""

    cells: dict[str, Integers]
    roles: dict[str, str]

    def __len__(self) -> int:
        return len(next(iter(self.cells.values())))

    def take(self, rows: Integers) -> "Fingerprint":
        return Fingerprint({name: cells[rows] for name, cells in self.cells.items()}, self.roles)

    def keys(self, columns: Sequence[str]) -> Integers:
        return row_hashes(((name, self.cells[name]) for name in columns), len(self))

    def probes(self) -> "Fingerprint":
        if len(self) <= PROBES:
            return self
        return self.take(generator(0, "probes").choice(len(self), PROBES, replace=False))


def fingerprint(table: pd.DataFrame, **roles: str | None) -> Fingerprint:
    cells = {name: cell_hashes(table[name], rounded=True) for name in table}
    return Fingerprint(
        cells, {role: name for role, name in roles.items() if name in cells and name}
    )


def recognise(new: Fingerprint, old: Fingerprint) -> Integers:
    """For each new row, its position in the old table, or -1."""
    old = renamed_like(old, new)
    shared = sorted(new.cells.keys() & old.cells.keys())
    by_id = _by_id(new, old, shared)
    if by_id is not None:
        return by_id
    match = _by_content(new, old, shared)[0]
    related = (match >= 0).any()
    for attempt in (_with_columns_edited, _with_a_cell_edited)[: 1 + related]:
        new_rest = np.flatnonzero(match < 0)
        old_rest = np.flatnonzero(np.bincount(match[match >= 0], minlength=len(old)) == 0)
        if len(new_rest) and len(old_rest) and shared:
            usual = old.probes()
            chances = {name: twin_chance(usual.cells[name]) for name in shared}
            found = attempt(new.take(new_rest), old.take(old_rest), chances)
            match[new_rest] = np.where(found < 0, -1, old_rest[found])
    return match if (match >= 0).any() else _by_ranks(new, old, shared)


def _by_ranks(new: Fingerprint, old: Fingerprint, shared: list[str]) -> Integers:
    """The whole table after every column was scaled or encoded. Rows are paired by their ranks in
    the columns that are left, or by position, and the target must then bear that out."""
    nothing, targets = np.full(len(new), -1), [each.roles.get("target") for each in (new, old)]
    if len(new) != len(old) or len(new) < FEWEST_CONFIRMING or None in targets:
        return nothing
    ours, theirs = (
        pd.factorize(e.cells[str(n)])[0] for e, n in zip((new, old), targets, strict=True)
    )
    if not np.array_equal(np.sort(np.bincount(ours)), np.sort(np.bincount(theirs))):
        return nothing
    ranks = {n: [_ranks(e.cells[n]) for e in (new, old)] for n in shared if n not in targets}
    alike = {n: pair for n, pair in ranks.items() if np.mean(np.equal(*map(np.sort, pair))) > 0.99}
    keys = [row_hashes(((n, p[at]) for n, p in alike.items()), len(new)) for at in (0, 1)]
    for match in (np.arange(len(new)), _paired(keys[0], keys[1])):
        rows = np.flatnonzero(match >= 0)
        pairs = pd.Series(ours[rows]).groupby(theirs[match[rows]])
        if len(rows) > 0.9 * len(new) and (pairs.nunique() == 1).all():
            # Where each label occurs once, any pairing fits, so the values themselves must agree.
            few = ours.max() < len(new) / 10
            labels = new.cells[str(targets[0])][rows], old.cells[str(targets[1])][match[rows]]
            same = few or np.mean(np.equal(*map(_ranks, labels))) > 0.99
            if same and is_irregular(ours[rows]) and is_irregular(theirs):
                return match
    return nothing


def _ranks(hashes: Integers) -> Integers:
    values = np.nan_to_num(numbers_of(hashes), nan=-np.inf)
    return np.asarray(np.searchsorted(np.sort(values), values), np.uint64)


def is_irregular(labels: Integers) -> bool:
    """Tell whether labels in this order are telling. Sorted or cyclic ones fit unrelated tables."""
    steps = np.diff(labels[:PROBES]) != 0
    runs = np.lib.stride_tricks.sliding_window_view(steps, min(12, len(steps)))
    varied = len(np.unique(labels)) > len(labels) / 10
    return bool(varied or (len(np.unique(runs, axis=0)) >= 30 and steps.sum() >= 10))


def _with_columns_edited(new: Fingerprint, old: Fingerprint, chances: dict[str, float]) -> Integers:
    """Old rows in which some columns were rescaled, recoded or renumbered."""
    guesses = sorted(set(_unedited(new, old, list(chances))))
    tried = [_by_content(new, old, columns) for columns in guesses]
    return max(tried, key=lambda each: each[1])[0] if tried else np.full(len(new), -1)


def _with_a_cell_edited(new: Fingerprint, old: Fingerprint, chances: dict[str, float]) -> Integers:
    """Old rows with one cell corrected, in a table that is known to be the same."""
    match, taken = np.full(len(new), -1), np.zeros(len(old), bool)
    ours, theirs = new.keys(list(chances)), old.keys(list(chances))
    for name, chance in chances.items():
        by_chance = prod(chances.values()) / chance * len(new) * len(old)
        if by_chance < 0.01 and name != new.roles.get("time"):
            found = _paired(ours - new.keys([name]), theirs - old.keys([name]))
            fits = (match < 0) & (found >= 0) & ~taken[found]
            match[fits], taken[found[fits]] = found[fits], True
    return match


def renamed_like(old: Fingerprint, new: Fingerprint) -> Fingerprint:
    """The old columns under their new names, where spelling, role or content gives those away."""
    gone = [name for name in old.cells if name not in new.cells]
    came = [name for name in new.cells if name not in old.cells]
    names: dict[str, str] = {}
    for sign in (_spelling, _content, _role):
        before = {sign(old, name): name for name in gone if name not in names}
        for name in came:
            if name not in names.values() and (was := before.pop(sign(new, name), None)):
                names[was] = name
    return replace(
        old,
        cells={names.get(name, name): cells for name, cells in old.cells.items()},
        roles={role: names.get(name, name) for role, name in old.roles.items()},
    )


def _spelling(table: Fingerprint, name: str) -> object:
    return "".join(filter(str.isalnum, name.casefold()))


def _content(table: Fingerprint, name: str) -> object:
    return int(table.cells[name].sum())


def _role(table: Fingerprint, name: str) -> object:
    return next((role for role, column in table.roles.items() if column == name), object())


def _by_id(new: Fingerprint, old: Fingerprint, shared: list[str]) -> Integers | None:
    """None unless content confirms the ids: unrelated tables are also numbered from 1."""
    name = new.roles.get("id") or old.roles.get("id")
    if name is None or name not in shared:
        return None
    match = _paired(new.cells[name], old.cells[name])
    match[new.cells[name] == BLANK] = -1
    rows = np.flatnonzero(match >= 0)
    rows = rows[:: len(rows) // PROBES + 1]
    if not len(rows):
        return None
    ours, theirs, usual = new.take(rows), old.take(match[rows]), old.probes()
    confirms = {}
    for column in shared:
        chance = twin_chance(usual.cells[column])
        if column != name and chance < 0.999:
            agreement = np.mean(ours.cells[column] == theirs.cells[column])
            confirms[column] = (agreement - chance) / (1 - chance) > 0.8
    by_target = len(rows) >= 50 and confirms.get(new.roles.get("target", ""), False)
    return match if by_target or 2 * sum(confirms.values()) >= max(len(confirms), 1) else None


def _paired(new: Integers, old: Integers) -> Integers:
    """The k-th new row with a key is the k-th old row with it."""
    index = pd.Index(old)
    if index.is_unique and not repeats(new):
        return np.asarray(index.get_indexer(new))
    new, old = (
        keys + pd.Series(keys).groupby(keys).cumcount().to_numpy(np.uint64) * BLANK
        for keys in (new, old)
    )
    return np.asarray(pd.Index(old).get_indexer(new))


def _by_content(
    new: Fingerprint, old: Fingerprint, columns: Sequence[str]
) -> tuple[Integers, float]:
    """The match, and by how many rows it beats chance. One that chance explains is no match."""
    nothing = np.full(len(new), -1), 0.0
    if not columns:
        return nothing
    ours, theirs = new.keys(columns), old.keys(columns)
    match = _paired(ours, theirs)
    found = int((match >= 0).sum())
    if not found:
        return nothing
    twins = repeats(ours) + repeats(theirs)
    if twins <= 0.01 * (len(ours) + len(theirs)):
        usual = old.probes()
        chances = {name: twin_chance(usual.cells[name]) for name in columns}
        observed = 2 * twins / (len(ours) ** 2 + len(theirs) ** 2)
        expected = max(prod(chances.values()), observed) * len(ours) * len(theirs)
        if found < min(len(ours), len(theirs)):
            expected = max(expected, _along_a_counter(new, old, chances, found))
        related = pdtrc(found - 1, expected) < FALSE_MATCH
    else:
        overlaps = _overlaps_by_chance(ours, theirs)
        expected = float(overlaps.mean())
        related = found > max(overlaps.max(), expected + 3 * overlaps.std())
    # In a very coarse table only the order of the rows can show that it is the same one.
    common = min(len(ours), len(theirs))
    most_columns = 2 * len(columns) > min(len(old.cells), len(new.cells))
    in_order = (
        most_columns
        and twins > 0
        and common >= 20
        and np.array_equal(ours[:common], theirs[:common])
        and sum(len(pd.unique(old.cells[name])) > 1 for name in columns) > 1
    )
    same = found == len(ours) == len(theirs) and len(columns) == len(old.cells) == len(new.cells)
    return (match, found - expected) if related or in_order or same else nothing


def _along_a_counter(
    new: Fingerprint, old: Fingerprint, chances: dict[str, float], found: int
) -> float:
    """The chance matches if the finest column is a counter that unrelated tables share."""
    counter = min(chances, key=chances.__getitem__)
    partners = _paired(new.cells[counter], old.cells[counter])
    rows = np.flatnonzero(partners >= 0)
    if found >= 0.9 * len(rows):
        return 0.0
    some = rows[:: len(rows) // PROBES + 1]
    free = (
        c for c in chances if np.mean(new.cells[c][some] == old.cells[c][partners[some]]) < 0.98
    )
    return len(rows) * prod(chances[name] for name in free)


def _overlaps_by_chance(ours: Integers, theirs: Integers) -> Integers:
    """How many rows two independent samples of the pooled rows would share."""
    totals = np.bincount(pd.factorize(np.concatenate([ours, theirs]))[0])
    totals = totals[totals > 1]
    rng, share = generator(0, "overlap"), len(ours) / (len(ours) + len(theirs))
    draws = (rng.binomial(totals, share) for _ in range(int(np.clip(2e6 / len(totals), 10, 1000))))
    return np.array([np.minimum(each, totals - each).sum() for each in draws])


def _unedited(new: Fingerprint, old: Fingerprint, shared: list[str]) -> Iterator[tuple[str, ...]]:
    """Guesses at the columns that were left alone, from rows that a few columns pair up."""
    old = old.probes()
    for anchor in _anchors(old, shared, len(new)):
        theirs, ours = old.keys(anchor), new.keys(anchor)
        rows = np.flatnonzero(pd.Series(ours).isin(theirs))
        partners = _paired(ours[rows], theirs)
        rows, partners = rows[partners >= 0], partners[partners >= 0]
        agree: Mask = np.column_stack(
            [new.cells[c][rows] == old.cells[c][partners] for c in shared]
        )
        alike = 2 * agree.sum(axis=1) > len(shared)
        # Where most pairs are unalike, the anchor is a counter or a calendar.
        if 2 * alike.sum() <= len(alike):
            continue
        shares = dict(zip(shared, agree[alike].mean(axis=0), strict=True))
        edited = {name for name, share in shares.items() if share <= 0.98}
        replaced = {name for name in edited if shares[name] < 0.9}
        target = new.roles.get("target")
        if target in replaced and _recoded(new.cells[target][rows], old.cells[target][partners]):
            replaced.remove(target)
        # Another time or outcome under other conditions is another event.
        other_event = len(replaced) > 1 and replaced & {target, new.roles.get("time")}
        if edited and len(edited) < len(shared) and not other_event:
            yield tuple(name for name in shared if name not in edited)


def _recoded(ours: Integers, theirs: Integers) -> bool:
    """Whether the same few classes go by other names."""
    classes = len(pd.unique(theirs))
    return 1 < classes == len(pd.unique(ours - theirs * BLANK)) <= len(theirs) / 10


def _anchors(old: Fingerprint, shared: list[str], rows: int) -> list[list[str]]:
    """Disjoint sets of columns that each tell most rows apart; failing that, all but one column."""
    chances = {name: twin_chance(old.cells[name]) for name in shared}
    anchors: list[list[str]] = [[]]
    for name in sorted(shared, key=chances.__getitem__):
        anchors[-1].append(name)
        if prod(chances[each] for each in anchors[-1]) * max(rows, len(old)) < 2:
            anchors.append([])
    if len(anchors) > 3:
        return anchors[:-1][:8]
    return anchors[:-1] + [[name for name in shared if name != left] for left in shared]
