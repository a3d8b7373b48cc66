"""The view of a column that models get, and the record by which its later rows are read."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from heldonce.core.tables.column import Column, without_missing
from heldonce.core.tables.columns import (
    NEVER_VALUES,
    PANDAS_BLANKS,
    Cells,
    count,
    is_text,
    matches,
    trimmed,
    without_markers,
)
from heldonce.core.tables.dates import day_order
from heldonce.core.tables.kinds import Rules, refuse_rounded
from heldonce.core.tables.numerals import decimal_mark
from heldonce.core.text import TEXT
from heldonce.errors import DataError, listed

_NUMERAL = r"-?\d+(?:\.\d+)?"
# Text with more different fractions than this is taken for measurements, not for codes.
MOST_FRACTIONAL_CODES = 64
MOST_SPELLINGS = 1000


@dataclass(frozen=True, eq=False)
class Given:
    values: pd.Series
    column: Column
    doubt: str | None = None


@dataclass(frozen=True, eq=False)
class Sides:
    """One column three ways: its raw cells, its canonical values, and a typed source's own."""

    raw: Cells
    canonical: pd.Series
    own: pd.Series | None


def given_column(
    sides: Sides, rules: Rules, header: Hashable, *, categorical: bool, verbatim: bool
) -> Given:
    """`categorical` was declared. `verbatim` text is left for an earlier table's rules to read."""
    canonical = sides.canonical
    column = Column(
        rules.name,
        canonical.dtype,
        str(canonical.dtype),
        None if header == rules.name else header,
        holds_text=canonical.dtype.kind == "O",
        missing=rules.missing,
        time_format=rules.time_format,
        **_settled(sides, rules),
    )
    if categorical and sides.raw.type == pa.float64():
        refuse_rounded(sides.raw, rules.name)
    if sides.own is not None:
        return _of_typed_source(sides, sides.own, column, rules, categorical)
    column = _with_spellings(column, sides)
    if verbatim and is_text(sides.raw):
        return Given(_as_series(trimmed(sides.raw, rules.missing)), column)
    if categorical and not column.holds_text:
        column = _as_codes(column, sides).plain()
        return Given(column.read(pd.Series(pd.arrays.ArrowExtensionArray(sides.raw))), column)
    doubt = None
    if not rules.key and not rules.time and _lost_spellings(sides, rules):
        doubt = (
            f"`{rules.name}` is read as numbers, which loses how some of them are spelled. "
            "If they are codes, list the column under `columns.categorical`."
        )
    return Given(canonical, column, doubt)


def _with_spellings(column: Column, sides: Sides) -> Column:
    """Keep how a text source wrote its values, for a model whose owner read them another way."""
    if not is_text(sides.raw) or len(pc.unique(sides.raw[: 2 * MOST_SPELLINGS])) > MOST_SPELLINGS:
        return column
    if len(written := pc.unique(sides.raw).fill_null("")) > MOST_SPELLINGS:
        return column
    words = written.to_pylist()
    lost = [each for each in words if each in PANDAS_BLANKS] if column.holds_text else []
    alone = lost[0] if len(lost) == 1 and not sides.canonical.hasnans else None
    return replace(column, written=tuple(sorted(set(words))), lost_to_pandas=alone)


def _of_typed_source(
    sides: Sides, own: pd.Series, column: Column, rules: Rules, categorical: bool
) -> Given:
    canonical, doubt = sides.canonical, None
    is_category = isinstance(own.dtype, pd.CategoricalDtype)
    text = pd.api.types.infer_dtype(own.cat.categories if is_category else own) == "string"
    read_as_numbers = text and canonical.dtype.kind in "if" and canonical.notna().any()
    values = without_missing(own, rules.missing)
    if rules.label and read_as_numbers and (merged := _merged(_numerals(sides.raw, rules))):
        raise DataError(
            f"Column `{rules.name}` has values ({listed(merged, 4)}) that differ as text and not "
            "as numbers. Spell them alike if they are the same, or put a letter in front of each."
        )
    if categorical or (is_category and canonical.dtype.kind != "b"):
        column = _as_codes(column, sides)
        if not text and not is_category:
            values = values.astype("category")
    elif read_as_numbers and _are_codes(sides, rules):
        column = _as_codes(column, sides)
        doubt = (
            f"`{rules.name}` is text in the source, so its numbers are taken as categories. "
            "Convert it if they are amounts, or list it under `columns.categorical`."
        )
    elif read_as_numbers and (rules.marks.declared or values is not own):
        # The protocol says how this text spells its numbers, so numbers are what it holds.
        return Given(canonical, column)
    elif read_as_numbers:
        doubt = (
            f"`{rules.name}` is text in the source. The default preprocessing reads it as "
            "numbers, and any other model gets the text. Convert it if it holds amounts, or list "
            "it under `columns.categorical`."
        )
    elif own.dtype.kind == "m":
        column = replace(column, plain_dtype=str(own.dtype))
    if values.dtype == canonical.dtype and values.equals(canonical):
        values = canonical  # one copy in memory
    blanks = values[values.isna()] if values.dtype == object else values[:0]
    column = replace(
        column,
        dtype=values.dtype,
        typed=True,
        holds_text=text,
        none_is_blank=bool(len(blanks)) and blanks.iloc[0] is None,
    )
    return Given(values, column, doubt)


def _as_series(text: Cells) -> pd.Series:
    return pd.Series(pd.array(text, dtype=TEXT))


def _settled(sides: Sides, rules: Rules) -> dict[str, Any]:
    """Find what the whole column settled about its spelling, which one later row could not."""
    raw, canonical = sides.raw, sides.canonical
    if not is_text(raw):
        return {"decimal": rules.marks.declared or "."}
    if canonical.dtype.kind == "M":
        return {"day_order": day_order(_as_series(trimmed(raw)), canonical)}
    if canonical.dtype.kind != "O":
        return {"decimal": decimal_mark(raw, canonical.to_numpy(), rules.marks)}
    words = trimmed(pc.unique(raw)).fill_null("")
    markers = () if rules.missing else NEVER_VALUES + ("NA",) * (not (canonical == "NA").any())
    return {"markers": markers, "width": _width(words)}


def _as_codes(column: Column, sides: Sides) -> Column:
    if sides.canonical.dtype.kind == "O":
        return column
    width = _width(trimmed(pc.unique(sides.raw))) if is_text(sides.raw) else 0
    markers = () if column.missing else (*NEVER_VALUES, "NA")
    return replace(column, plain_dtype=str(TEXT), markers=markers, width=width)


def _width(words: Cells) -> int | None:
    """Say how the codes that look like numbers can be spelled again from those numbers."""
    numerals = words.filter(matches(words, _NUMERAL))
    if not count(_respelled(numerals)):
        return 0
    lengths = pc.unique(pc.utf8_length(numerals))
    digits = pc.all(pc.ascii_is_decimal(numerals)).as_py()
    return int(lengths[0].as_py()) if digits and len(lengths) == 1 else None


def _respelled(numerals: Cells) -> Cells:
    return pc.match_substring_regex(numerals, r"^-?0\d|\.\d*0$")


def _numerals(raw: Cells, rules: Rules) -> Cells:
    """Return the different spellings, or none unless all are plain numerals."""
    words = pc.unique(without_markers(trimmed(pc.unique(raw), rules.missing))).drop_null()
    return words if count(matches(words, _NUMERAL)) == len(words) else words[:0]


def _merged(numerals: Cells) -> list[str]:
    """List the spellings that share a number. An export may write 7 as 7.0, so those are one."""
    words = _as_series(pc.unique(pc.replace_substring_regex(numerals, r"\.0$", "")))
    with suppress(ValueError):
        numbers = pd.to_numeric(words)
        return list(words[numbers.sort_values().index][numbers.duplicated(keep=False)])
    return []


def _lost_spellings(sides: Sides, rules: Rules) -> list[str]:
    if not is_text(sides.raw) or sides.canonical.dtype.kind not in "if":
        return []
    if not count(pc.match_substring_regex(sides.raw, r"^\s*0\d|\.\d+0\s*$")):
        return []
    numerals = _numerals(sides.raw, rules)
    return _merged(numerals) or numerals.filter(matches(numerals, r"0\d{2,}")).to_pylist()


def _are_codes(sides: Sides, rules: Rules) -> bool:
    """Tell whether numerals were kept as text on purpose, and not for a `?` or a `$` among them."""
    numerals = _numerals(sides.raw, rules)
    if not len(numerals) or _merged(numerals):
        return bool(len(numerals))
    if sides.canonical.isna().sum() > trimmed(sides.raw).null_count:
        return False
    return len(numerals) <= MOST_FRACTIONAL_CODES or not count(pc.match_substring(numerals, "."))
