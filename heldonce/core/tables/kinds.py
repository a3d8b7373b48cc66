"""The type of one column, decided by its values and its role, never by the file's format."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from heldonce.core.tables.columns import (
    NEVER_VALUES,
    Cells,
    among,
    count,
    examples,
    filled,
    is_text,
    matches,
    trimmed,
    without,
    without_markers,
)
from heldonce.core.tables.dates import COUNTED, DATE, as_dates
from heldonce.core.tables.numerals import EXACT, Marks, as_identifiers, as_measures
from heldonce.core.tables.times import parse_times
from heldonce.core.text import TEXT
from heldonce.errors import DataError, SettingError

_DATE_ADVICE = "write them like 2026-04-01, or leave the column out with `columns.exclude`"


@dataclass(frozen=True)
class Rules:
    """All that is known of a column apart from its cells."""

    name: str
    key: bool
    label: bool
    time: bool
    time_format: str | None
    missing: tuple[str, ...]
    marks: Marks
    text: bool = False
    day_order: str | None = None


def typed(cells: Cells, rules: Rules) -> pd.Series:
    if is_text(cells):
        cells = composed(trimmed(cells, rules.missing))
        if rules.text:
            cells = cells if rules.missing else without_markers(cells)
        elif not rules.time:
            cells = _from_text(cells, rules)
        elif not rules.time_format:
            numbers = as_measures(cells, rules.name, rules.marks, codes=False)
            cells = cells if numbers is None else numbers
    cells = without_sentinels(cells, rules.missing)
    if rules.key and cells.type == pa.float64():
        refuse_rounded(cells, rules.name)
    column = as_series(cells).rename(rules.name)
    return parse_times(column, rules.time_format, rules.day_order) if rules.time else column


def composed(text: Cells) -> Cells:
    """macOS writes é as two characters where other systems write one."""
    return text if pc.all(pc.string_is_ascii(text)).as_py() else pc.utf8_normalize(text, "NFC")


def as_series(cells: Cells) -> pd.Series:
    """One dtype for the same values: 1.0 is whole, and a blank makes numbers and truths float."""
    if not filled(cells):
        return pd.Series(np.full(len(cells), np.nan))
    if cells.type == pa.int64() and cells.null_count and count(_inexact(cells)):
        cells = cells.cast(pa.large_string())
    if is_text(cells):
        return pd.Series(pd.array(cells, dtype=TEXT))
    if cells.null_count and cells.type in (pa.int64(), pa.bool_()):
        cells = cells.cast(pa.float64())
    values = cells.to_numpy(zero_copy_only=False)
    if values.dtype.kind != "f":
        return pd.Series(values, copy=True)
    if (np.abs(values) < EXACT).all() and (values == np.trunc(values)).all():
        return pd.Series(values.astype(np.int64), copy=False)
    # Adding zero turns -0.0 into 0.0, which not every format can tell apart.
    return pd.Series(values + 0.0, copy=False)


def _inexact(numbers: Cells) -> Cells:
    return pc.greater_equal(pc.abs(numbers), EXACT)


def refuse_rounded(numbers: Cells, name: str) -> None:
    if count(rounded := pc.and_(_inexact(numbers), pc.is_finite(numbers))):
        raise DataError(
            f"Column `{name}` holds ids or codes, but has {examples(numbers, rounded)} "
            "stored as rounded numbers, so different ids may have merged. Export it as text."
        )


def without_sentinels(cells: Cells, missing: tuple[str, ...]) -> Cells:
    """A declared -999 is also -999.0, and a declared number or date holds in typed formats too."""
    for word in missing:
        with suppress(ValueError):
            if cells.type in (pa.int64(), pa.float64()):
                number = float(word.replace(",", "."))
                cells = without(cells, pc.equal(cells.cast(pa.float64(), safe=False), number))
            elif cells.type == pa.timestamp("us"):
                cells = without(cells, pc.equal(cells, pa.scalar(word).cast(cells.type)))
    return cells


def _from_text(text: Cells, rules: Rules) -> Cells:
    if rules.key:
        numbers = as_identifiers(text)
        _refuse_shortened(text, rules.name)
    else:
        numbers = as_measures(text, rules.name, rules.marks, label=rules.label)
    if numbers is not None:
        return numbers
    values = without_markers(pc.unique(text)).drop_null()
    if len(values) and pc.all(among(pc.ascii_lower(values), ["true", "false"])).as_py():
        return pc.equal(pc.ascii_lower(without_markers(text)), "true")
    if count(matches(values, DATE)) and _mostly_dates(without_markers(text)):
        try:
            return _dates(without_markers(text), rules)
        except DataError:
            if not rules.key:
                raise
    if not rules.missing or not len(values):
        text = without(text, among(text, NEVER_VALUES + (() if _are_codes(values) else ("NA",))))
    return one_spelling(text, rules.name) if rules.label else text


def _refuse_shortened(text: Cells, name: str) -> None:
    if count(pc.match_substring(text, "+")) and count(
        short := matches(text, r"\d[.,]\d+[Ee]\+\d\d")
    ):
        raise DataError(
            f"Column `{name}` identifies rows or groups, but has {examples(text, short)} in "
            "scientific notation, so different ids may have merged. Export it as text."
        )


def _are_codes(values: Cells) -> bool:
    """Whether NA would look at home here, as among EU and APAC."""
    answers = among(values, ["YES", "NO"])
    return count(matches(values, "[A-Z]{2,5}")) * 2 >= len(values) > count(answers)


def _mostly_dates(text: Cells) -> bool:
    return count(matches(text, DATE)) * 5 >= filled(text) * 4


def _dates(text: Cells, rules: Rules) -> Cells:
    column = pd.Series(pd.array(text, dtype=TEXT), name=rules.name)
    if rules.time_format and rules.time_format not in COUNTED:
        # A table's other dates are usually spelled like its time column.
        with suppress(DataError, SettingError):
            return pa.array(as_dates(column, rules.time_format, _DATE_ADVICE))
    return pa.array(as_dates(column, None, _DATE_ADVICE, rules.day_order))


def one_spelling(text: Cells, name: str) -> Cells:
    """Yes and yes are one answer. Aa and AA may be two genotypes, which only the user knows."""
    values = pc.unique(text).drop_null()
    folded = pc.utf8_lower(pc.utf8_normalize(values, "NFKC"))
    folded = pc.replace_substring_regex(folded, r"[\s\x{200b}\x{feff}]", "")
    if len(pc.unique(folded)) == len(values):
        return text
    if pc.all(among(pc.ascii_lower(values), ["yes", "no"])).as_py():
        spellings = text.to_pandas().value_counts().index.to_series()
        commonest = spellings.groupby(spellings.str.lower()).transform("first")
        return pa.array(commonest.tolist(), text.type).take(
            pc.index_in(text, pa.array(spellings.tolist(), text.type))
        )
    first = folded.to_pandas().loc[lambda alike: alike.duplicated()].iloc[0]
    usual, *others = values.filter(pc.equal(folded, first)).to_pylist()
    raise DataError(
        f"Column `{name}` has {usual!r}, and {examples(text, among(text, others))} that differ "
        "from it only by letter case or spacing. Spell them alike if they are the same, and give "
        "them distinct names if they are not."
    )
