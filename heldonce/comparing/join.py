"""Several files, or one in long format, as one table with a row an item. No row is dropped."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from heldonce.comparing.failed import FAILED, NONE_FAILED, failed_note, failed_runs, with_failed
from heldonce.core.arrays import Floats, Integers
from heldonce.core.problem import label_key
from heldonce.core.ready_made import numbers, which_rows
from heldonce.core.splitting.recognition import is_irregular
from heldonce.core.tables.columns import as_text
from heldonce.errors import DataError, ProtocolError, counted, listed, nearest

FILTER = "filter"


@dataclass(frozen=True, eq=False)
class Joined:
    """`roles` are the columns that all models share. With repeated runs that cannot be averaged,
    each run is a row, and `items` names its item."""

    roles: dict[str, pd.Series]
    models: dict[str, pd.DataFrame]
    items: pd.Series | None = None
    notes: Sequence[str] = ()
    # For a model with failed runs: the share of each item's that gave an answer.
    answered: Mapping[str, Floats] = field(default_factory=dict)


def names_of(paths: Sequence[str]) -> list[str]:
    """Name each file after its stem, or where those are alike, after its folder too."""
    stems = [Path(path.removesuffix(".gz")).stem for path in paths]
    if len(set(stems)) < len(stems):
        stems = [f"{Path(p).absolute().parent.name}/{s}" for p, s in zip(paths, stems, strict=True)]
    if len(set(stems)) < len(stems):
        raise ProtocolError(
            "Two files have the same name and folder. Give each once, or rename one."
        )
    return stems


def columns_in(files: Mapping[str, pd.DataFrame], text: str) -> dict[str, pd.DataFrame]:
    """Return, for each file that has them, the columns of `COL`, `COL,COL` or `STEM.COL`."""
    found = {}
    for stem, table in files.items():
        for names in ([text], [each.strip() for each in text.split(",")]):
            own = [name if name in table else name.removeprefix(f"{stem}.") for name in names]
            if stem not in found and all(name in table for name in own):
                found[stem] = table[own]
    return found


def require_columns(
    files: Mapping[str, pd.DataFrame], flag: str, text: str
) -> dict[str, pd.DataFrame]:
    if found := columns_in(files, text):
        return found
    known = {name: None for table in files.values() for name in table}
    name = next((n for n in map(str.strip, text.split(",")) if n not in known), text)
    has = f"{next(iter(files))} has no" if len(files) == 1 else "no file has a"
    raise ProtocolError(f"--{flag}: {has} column `{name}`. {nearest(name, known)}")


def one_column(files: Mapping[str, pd.DataFrame], flag: str, text: str) -> dict[str, pd.Series]:
    found = require_columns(files, flag, text)
    if any(each.shape[1] > 1 for each in found.values()):
        again = " Give the flag once for each." * (flag in ("group", "slice"))
        raise ProtocolError(f"--{flag}: takes one column, and `{text}` names several.{again}")
    return {stem: each.iloc[:, 0] for stem, each in found.items()}


def _ids(stem: str, table: pd.DataFrame, flag: str, column: str) -> pd.Series:
    cells = one_column({stem: table}, flag, column)[stem]
    if cells.isna().any():
        rows = which_rows(cells.set_axis(cells.index + 1), cells.isna())
        raise DataError(f"In {stem}, `{column}` is blank in {rows}. Fill or remove those rows.")
    return as_text(cells)


def _require_all(items: pd.Index, by_owner: Mapping[str, pd.Index]) -> None:
    for owner, own in by_owner.items():
        if len(lacking := items.difference(own, sort=False)):
            raise DataError(
                f"`{owner}` lacks {len(lacking):,} of the {counted(len(items), 'item')} "
                f"({listed(lacking)}). {FAILED} If they were never run, remove them everywhere."
            )


def kept_rows(
    files: Mapping[str, pd.DataFrame], where: Mapping[str, str]
) -> dict[str, pd.DataFrame]:
    """Apply `--where` to each file that has the column. The truth's file may not."""
    files = dict(files)
    for name, value in where.items():
        for stem, cells in one_column(files, "where", name).items():
            codes, distinct = pd.factorize(as_text(cells))
            wanted = [at for at, each in enumerate(distinct) if label_key(each) == label_key(value)]
            if not wanted:
                raise ProtocolError(
                    f"--where: no row of {stem} has `{value}` in `{name}`. "
                    f"{nearest(value, distinct)}"
                )
            files[stem] = files[stem][np.isin(codes, wanted)].reset_index(drop=True)
    return files


def require_one_filter(stem: str, table: pd.DataFrame, keys: Sequence[str]) -> None:
    """lm-evaluation-harness scores each answer once for each filter. Those are no repeated runs."""
    if FILTER in keys or not {FILTER, *keys} <= {*table}:
        return
    if (table.groupby(list(keys))[FILTER].nunique() > 1).any():
        found = table[FILTER].dropna().unique()
        raise DataError(
            f"In {stem}, each item is scored once for each `{FILTER}` ({listed(found)}). Choose "
            f"one, as with `--where {FILTER}={found[0]}`."
        )


def by_position(files: Mapping[str, pd.DataFrame], target: str | None) -> None:
    """Refuse files without ids, unless each has the truth and shows by it that rows match."""
    truths = list(one_column(files, "target", target).values()) if target else []
    if len(truths) == len(files) and len({len(each) for each in truths}) == 1:
        codes = [pd.factorize(each.map(label_key))[0] for each in truths]
        if all(np.array_equal(codes[0], each) for each in codes) and is_irregular(codes[0]):
            return
    raise ProtocolError(
        "--id: is required with several files, unless each has the `--target` in the same order, "
        "and that order is not sorted. Name the items' column."
    )


def aligned(
    files: Mapping[str, pd.DataFrame], key: str, blanked: Collection[str] | None
) -> dict[str, pd.DataFrame]:
    """Put every file's rows into the order of the first one's ids, which become the index.

    An item that a file lacks is refused, or else added with blanks in the `blanked` columns.
    """
    ids = {stem: pd.Index(_ids(stem, table, "id", key)) for stem, table in files.items()}
    for stem, own in ids.items():
        if len(repeated := own[own.duplicated()].unique()):
            raise DataError(
                f"In {stem}, `{key}` repeats for {counted(len(repeated), 'item')} "
                f"({listed(repeated)}). Keep one row an item, name more columns as in `--id a,b`, "
                "or use `--long` for repeated runs."
            )
    first, *others = ids.values()
    items = first.append(others).unique()
    tables = {stem: table.set_axis(ids[stem]) for stem, table in files.items()}
    if blanked is None:
        _require_all(items, ids)
    else:
        known = pd.concat(tables.values())
        known = known[~known.index.duplicated()].drop(columns=list(blanked), errors="ignore")
        for stem, table in tables.items():
            lacking = known.loc[
                items.difference(table.index), known.columns.intersection(table.columns)
            ]
            tables[stem] = pd.concat([table, lacking]) if len(lacking) else table
    return {stem: table.loc[items] for stem, table in tables.items()}


def agreed(name: str, versions: Sequence[pd.Series], where: str, hint: str = "") -> pd.Series:
    """Return a column that several files or rows give, once they are shown to agree."""
    first = versions[0]
    for other in versions[1:]:
        ours, theirs = (each.astype(object).fillna("").to_numpy() for each in (first, other))
        differs = ours != theirs
        # 1 and 1.0, or Yes and yes, are one value that two tools wrote differently.
        pairs = zip(ours[differs], theirs[differs], strict=True)
        differs[differs] = [label_key(one) != label_key(two) for one, two in pairs]
        if len(items := first.index[differs].unique()):
            raise DataError(
                f"`{name}` differs between {where} for {counted(len(items), 'item')} "
                f"({listed(items)}). Make them agree, since the models must face the same items."
                + hint
            )
    return first


def shared(files: Mapping[str, pd.DataFrame], flag: str, name: str) -> pd.Series:
    found = one_column(files, flag, name)
    whose = ", or ".join(f"`--target {stem}.{name}`" for stem in list(found)[:2])
    hint = f" If only one holds the truth, say which: {whose}." * (flag == "target")
    return agreed(name, list(found.values()), f"the files {listed(found)}", hint)


def from_long(
    stem: str,
    table: pd.DataFrame,
    key: str,
    long: str,
    roles: Mapping[str, pd.Series],
    values: pd.DataFrame,
    *,
    direction: int,
    failed: Any,
) -> Joined:
    """Give each value of the `long` column a model. Scores have a `direction`, and an item's are
    averaged."""
    ids, owners = _ids(stem, table, "id", key), _ids(stem, table, "long", long)
    firsts = ~ids.duplicated().to_numpy()
    items = pd.Index(ids[firsts])
    places = items.get_indexer(ids)
    once = {name: each[firsts].set_axis(items) for name, each in roles.items()}
    for name, each in roles.items():
        agreed(name, [once[name].iloc[places], each.set_axis(items[places])], "the rows")
    rows = pd.Series(np.arange(len(ids))).groupby(owners.to_numpy(), sort=False).indices
    rows = {str(name): rows[name] for name in owners.unique()}
    runs = {name: np.bincount(places[at], minlength=len(items)) for name, at in rows.items()}
    if failed in (None, NONE_FAILED) or not direction:
        _require_all(items, {name: items[e > 0] for name, e in runs.items() if not e.all()})
    if direction:
        planned, means, notes = runs if failed == NONE_FAILED else _planned_runs(runs), {}, []
        answered = {}
        for name, at in rows.items():
            own, lost = values.iloc[at], planned[name] - runs[name]
            if failed is None and len(short := items[lost > 0]):
                raise DataError(
                    f"`{name}` has fewer runs for {counted(len(short), 'item')} ({listed(short)}) "
                    f"than usual. {FAILED} If it was meant so, give `--failed {NONE_FAILED}`."
                )
            if failed is not None and (count := int(lost.sum() + own.isna().any(axis=1).sum())):
                if failed != NONE_FAILED:
                    given = np.bincount(places[at], own.notna().all(axis=1), len(items))
                    answered[name] = given / planned[name]
                own = with_failed(name, own, failed, direction)
                notes += failed_note(name, count, failed)
            with failed_runs():
                found = numbers(f"`{values.columns[0]}`", own.set_axis(own.index + 1))
            sums = np.transpose([np.bincount(places[at], each, len(items)) for each in found.T])
            sums += lost[:, None] * failed if lost.any() else 0
            means[name] = pd.DataFrame(sums / planned[name][:, None], items)
        return Joined(once, means, notes=notes, answered=answered)
    usual = next(iter(runs.values()))
    for name, each in runs.items():
        if len(odd := items[each != usual]):
            raise DataError(
                f"`{name}` has another number of runs than `{next(iter(runs))}` for "
                f"{counted(len(odd), 'item')} ({listed(odd)}). Give every model as many."
            )
    order = np.repeat(np.arange(len(items)), usual)
    models = {n: values.iloc[at[np.argsort(places[at], kind="stable")]] for n, at in rows.items()}
    repeated = pd.Series(items[order], name=key) if usual.max() > 1 else None
    return Joined({name: each.iloc[order] for name, each in once.items()}, models, repeated)


def _planned_runs(runs: Mapping[str, Integers]) -> dict[str, Integers]:
    """Return how many runs each model should have of each item.

    Models may have had different numbers, and so may items. A shortfall of one model on one item is
    a run that was lost.
    """
    # A tenth of the items must have had that many, so that a retry here and there changes nothing.
    usual = {name: max(np.quantile(each, 0.9, method="lower"), 1) for name, each in runs.items()}
    share = np.minimum(np.max([each / usual[name] for name, each in runs.items()], axis=0), 1)
    planned = {name: np.maximum(np.floor(share * each + 1e-9), 1) for name, each in usual.items()}
    return {name: np.maximum(each, runs[name]) for name, each in planned.items()}
