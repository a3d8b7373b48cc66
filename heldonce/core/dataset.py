"""A table with its roles, in an order that depends on its content alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers, Mask
from heldonce.core.hashing import cell_hashes, digest_of_arrays, frame_hashes
from heldonce.core.kind import kind_named
from heldonce.core.problem import Problem
from heldonce.core.sample import STEP_AHEAD, Sample
from heldonce.core.series_rows import on_grid
from heldonce.core.splitting.copies import Twins, find_twins
from heldonce.core.tables.cells import Reading, parts_of
from heldonce.core.tables.table import Table, given_hashes
from heldonce.core.tables.times import as_numbers, duration
from heldonce.errors import DataError, Key, SettingError, listed, nearest
from heldonce.protocols.schema import Spec
from heldonce.protocols.tasks import OWN_UNITS

_EXCLUDE, _CATEGORICAL = ("columns", "exclude"), ("columns", "categorical")


@dataclass(frozen=True, eq=False)
class Dataset:
    """`rows` holds each row's position in the table as read. A blank label or group is -1."""

    frame: pd.DataFrame
    rows: Integers
    hashes: Integers
    sample: Sample
    features: tuple[str, ...]
    twins: Twins
    label_delay: float
    in_holdout_file: Mask

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def digest(self) -> str:
        held = self.in_holdout_file
        files = (self.hashes[~held], self.hashes[held]) if held.any() else (self.hashes,)
        return digest_of_arrays(*map(np.sort, files))

    def as_read(self, values: Integers) -> Integers:
        """One value a row, put into the order of the table as read."""
        ordered = np.empty_like(values)
        ordered[self.rows] = values
        return ordered


def is_step(spec: Spec, name: str) -> bool:
    """Tell whether a slice's name stands for a forecast's distance from its origin."""
    return spec.forecast is not None and name == STEP_AHEAD


def named_columns(spec: Spec) -> Iterator[tuple[Key, str]]:
    """Every column that the protocol names, with the key that names it."""
    yield ("target",), spec.target
    yield from ((("columns", "id"), name) for name in parts_of(spec.columns.id))
    for role in ("id", "event", "group", "site", "query", "series", "time", "weight"):
        if name := getattr(spec.columns, role):
            yield ("columns", role), name
    if spec.split.column:
        yield ("split", "column"), spec.split.column
    for position, name in enumerate(spec.columns.exclude):
        yield ("columns", "exclude", position), name
    for position, name in enumerate(spec.columns.categorical):
        yield ("columns", "categorical", position), name
    for position, name in enumerate(spec.contract.nuisance):
        yield ("contract", "nuisance", position), name
    for position, name in enumerate(spec.forecast.known if spec.forecast else ()):
        yield ("forecast", "known", position), name
    for position, name in enumerate(spec.slices):
        if not is_step(spec, name):
            yield ("slices", position), name
    for position, guardrail in enumerate(spec.compare.guardrails):
        for name in (each for each in guardrail.columns if not is_step(spec, each)):
            yield (
                (
                    "compare",
                    "guardrails",
                    position,
                    "slice" if name in guardrail.slice else "across",
                ),
                name,
            )
    for component, names in spec.diagnostics.ablation.items():
        for name in names:
            yield ("diagnostics", "ablation", component), name
    for label, candidate in spec.candidates.items():
        for setting in ("features", "predictions", "interval"):
            for name in getattr(candidate, setting) or ():
                yield ("candidates", label, setting), name


def reading_of(spec: Spec, like: Table | None = None) -> Reading:
    """Further rows are read `like` an earlier table, whose columns of text stay text."""
    columns = spec.columns
    labels = (
        *kind_named(spec.task).label_columns(spec.outcomes),
        columns.group,
        columns.site,
        columns.series,
        spec.split.column,
    )
    known = {} if like is None else like.columns
    texts = [name for name in known if like is not None and like.cells[name].dtype.kind == "O"]
    amounts = [spec.target, columns.weight]
    amounts += [n for each in spec.candidates.values() for n in each.predictions or ()]
    return Reading(
        needed=tuple(dict.fromkeys(name for _, name in named_columns(spec))),
        keys=tuple(
            filter(None, (columns.id, columns.group, columns.site, columns.query, columns.series))
        ),
        labels=tuple(filter(None, labels)),
        time=columns.time,
        time_format=columns.time_format,
        ignored=_unused(spec),
        texts=tuple(name for name in texts if name not in (*labels, columns.id)),
        categorical=columns.categorical,
        day_orders=tuple((name, each.day_order) for name, each in known.items() if each.day_order),
        amounts=tuple(filter(None, amounts)),
        verbatim=tuple(
            n for n, each in known.items() if each.holds_text or each.plain().holds_text
        ),
    )


def _is_role(key: Key) -> bool:
    """Tell whether naming a column under this key keeps it from being a feature."""
    describes = (
        key[0] in ("slices", "compare", "diagnostics", "forecast") or key[:2] == _CATEGORICAL
    )
    return not describes and key[-1] != "features"


def inputs_among(spec: Spec, columns: Iterable[str]) -> tuple[str, ...]:
    """Name the columns that have no role, and that a candidate may therefore read."""
    roles = {name for key, name in named_columns(spec) if _is_role(key)}
    return tuple(name for name in columns if name not in roles)


def features_of(spec: Spec, columns: Iterable[str]) -> tuple[str, ...]:
    """Name the inputs that describe a row when it is predicted: for a forecast, the known ones."""
    found = inputs_among(spec, columns)
    return tuple(name for name in found if not spec.forecast or name in spec.forecast.known)


def _unused(spec: Spec) -> tuple[str, ...]:
    used = {name for key, name in named_columns(spec) if key[:2] not in (_EXCLUDE, _CATEGORICAL)}
    return tuple(name for name in spec.columns.exclude if name not in used)


def require_columns(spec: Spec, table: pd.DataFrame) -> None:
    for key, name in named_columns(spec):
        if name not in table:
            raise SettingError(
                key, f"the data has no column `{name}`. {nearest(name, table.columns)}"
            )


def build_dataset(spec: Spec, table: Table) -> Dataset:
    require_columns(spec, table.cells)
    columns = spec.columns
    frame = table.cells.drop(columns=list(_unused(spec)))
    hashes = frame_hashes(frame)
    # Rows whose cells are alike can still differ for a model, as the codes 0117 and 117 do.
    differing = [name for name in table.differing() if name in frame]
    keys = [given_hashes(table, differing), hashes] if differing else [hashes]
    order = np.lexsort([*keys, *([as_numbers(frame[columns.time])] if columns.time else [])])
    frame = frame[sorted(frame.columns)].take(order).reset_index(drop=True)
    features = features_of(spec, frame.columns)
    twins = find_twins(frame[list(features)])
    problem = kind_named(spec.task).problem(spec, table)
    together = {
        "together": twins.nature != "none",
        "auto": twins.nature == "copies" or (twins.nature, spec.split_by) == ("unsure", "random"),
    }.get(spec.contract.duplicates, False)
    sample = sample_of(
        spec, frame, problem, twins.sets if together and spec.task not in OWN_UNITS else None
    )
    if problem.layout:
        sample = on_grid(sample, frame, is_log=spec.split.holdout.origins is None)
    delay = 0.0
    if columns.time and columns.label_delay:
        delay = duration(columns.label_delay, frame[columns.time], "columns.label_delay")
    if columns.site:
        sites, names = pd.factorize(frame[columns.site], sort=True)
        sample = replace(sample, sites=sites, site_names=tuple(map(str, names)))
    held = order >= len(table) - table.held
    return Dataset(frame, order, hashes[order], sample, features, twins, delay, held)


def has_outcome(spec: Spec, frame: pd.DataFrame) -> Mask:
    """Mark the rows whose truth is filled in. A judge's log needs the humans' on only a few."""
    if spec.task == "items":
        return np.ones(len(frame), bool)
    if spec.columns.query and spec.target in frame:
        # Some of a query's documents are usually unjudged.
        judged = (
            frame[spec.target].notna().groupby(frame[spec.columns.query].to_numpy(), dropna=False)
        )
        return np.asarray(judged.transform("any"), bool)
    return np.asarray(frame.reindex(columns=spec.outcomes).notna().all(axis=1))


def truth_of(spec: Spec, frame: pd.DataFrame, problem: Problem) -> Sample:
    return kind_named(spec.task).truth(problem, [frame[name] for name in spec.outcomes])


def sample_of(
    spec: Spec, frame: pd.DataFrame, problem: Problem, copies: Integers | None = None
) -> Sample:
    columns = spec.columns
    return replace(
        truth_of(spec, frame, problem),
        weights=_weights(frame[columns.weight]) if columns.weight else None,
        groups=_group_codes(frame[columns.group]) if columns.group else None,
        times=as_numbers(frame[columns.time]) if columns.time else None,
        copies=copies,
        queries=_group_codes(frame[columns.query]) if columns.query else None,
        equal_groups=spec.aggregate == "groups",
    )


def _weights(column: pd.Series) -> Floats:
    if column.dtype.kind not in "fib":
        raise DataError(
            f"The weight `{column.name}` does not hold numbers "
            f"({listed(column.dropna().unique(), 3)}). Name another column."
        )
    return np.asarray(column.to_numpy(float))


def _group_codes(column: pd.Series) -> Integers:
    return np.where(column.isna(), -1, pd.factorize(cell_hashes(column), sort=True)[0])
