"""Numbers from text. Arrow converts; this decides which spelling a column uses."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from heldonce.core.tables.columns import (
    Cells,
    count,
    examples,
    filled,
    matches,
    trimmed,
    without_markers,
)
from heldonce.errors import DataError, MixedColumnError, counted

EXACT = 2**53  # from here on, float64 skips whole numbers
_GAPS = " '\u2019\u00a0\u202f"
_CURRENCY = "[$€£¥₹]"
_SPACE = "[ \u00a0\u202f]?"


def _spelling(decimal: str, thousands: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}{_GAPS}]\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"
    return rf"[+-]?(?:{digits}|(?i:inf|infinity))"


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_ROUGHLY = r"\W{0,3}\d[^A-Za-z:/-]*(?:[eE][+-]?\d+)?"
_EITHER_WAY = r"[+-]?(?:\d+|[1-9]\d{0,2}[.,]\d{3})"


@dataclass(frozen=True)
class Marks:
    """What is known of a table's decimal mark."""

    declared: str | None = None
    seen: frozenset[str] = frozenset()
    commas_likely: bool = False

    def with_hint(self, hint: "Marks") -> "Marks":
        return Marks(self.declared, self.seen | hint.seen, self.commas_likely or hint.commas_likely)

    def settle(self, written: str) -> str | None:
        """The decimal mark in a column of values like 1.234 or 1,234, if the table tells."""
        if self.seen == {"."} or self.seen == {written}:
            return next(iter(self.seen))
        return "." if written == "." and not self.seen and not self.commas_likely else None


def marks_seen(samples: Iterable[Cells]) -> frozenset[str]:
    """The decimal marks of those columns that can be read in one way only."""
    seen = set()
    for sample in samples:
        text = _bare(without_markers(sample))
        fitting = [
            m for m, form in _SPELLINGS.items() if count(matches(text, form)) == filled(text)
        ]
        if len(fitting) == 1:
            seen.add(fitting[0])
    return frozenset(seen)


def as_measures(
    text: Cells, name: str, marks: Marks, *, label: bool = False, codes: bool = True
) -> Cells | None:
    """The column as numbers, or None if it is text. `codes` lets digits such as 007 be text."""
    plain = _cast(text) if marks.declared != "," else None
    if plain is not None and (marks.declared or marks.settle(".") or not _either_way(text)):
        return None if codes and _are_codes(text, plain) else plain
    if not count(matches(text, _ROUGHLY)):
        return None
    written = without_markers(text)
    text = _bare(written)
    fits = {mark: matches(text, form) for mark, form in _SPELLINGS.items()}
    mark = marks.declared or max(fits, key=lambda mark: count(fits[mark]))
    if count(fits[mark]) < filled(text):
        _refuse_dirt(written, name, pc.or_(*fits.values()), label)
        if count(pc.or_(*fits.values())) < filled(text):
            return None
        raise DataError(
            f"Column `{name}` is read with `{mark}` as its decimal mark, which does not fit "
            f"{examples(written, pc.invert(fits[mark]))}. Write all its numbers in one way, "
            "and name their mark with `data.decimal`."
        )
    if not marks.declared and _either_way(text):
        mark = _settled(text, name, marks)
    text = pc.replace_substring_regex(text, f"^[+]|[{_GAPS}{',' if mark == '.' else '.'}]", "")
    text = pc.replace_substring(text, ",", ".")
    numbers = _cast(text)
    if numbers is None or (codes and _are_codes(written, numbers)):
        return None
    return _from_percent(written, text, numbers)


def decimal_mark(text: Cells, values: Any, marks: Marks) -> str:
    """Return the decimal mark by which the text was read as these values."""
    if marks.declared:
        return marks.declared
    for part in (text[:100], text):
        marked = pc.match_substring_regex(part, r"\d[.,]|[.,]\d").fill_null(False)
        marked = np.asarray(marked) & ~np.isnan(values[: len(part)].astype(float))
        if marked.any():
            at = int(marked.argmax())
            with suppress(DataError):
                found = as_measures(trimmed(part[at : at + 1]), "", Marks("."), codes=False)
                return "." if found is not None and found[0].as_py() == values[at] else ","
            return ","
    return "," if marks.seen == {","} else "."


def as_identifiers(text: Cells) -> Cells | None:
    """Ids as numbers, only if each number spells its id again, so that no two can merge."""
    if not count(pc.match_substring_regex(text, r"^-?\d")):
        return None
    # A column of whole numbers with one blank is commonly exported as 1.0, 2.0, ...
    text = without_markers(text)
    if count(pc.ends_with(text, ".0")):
        text = pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")
    numbers = _cast(text)
    if numbers is None or count(pc.not_equal(numbers.cast(text.type), text)):
        return None
    return numbers


def _cast(text: Cells) -> Cells | None:
    for kind in (pa.int64(), pa.float64()):
        try:
            text[:100].cast(kind)  # a cast that fails is slow, so most should fail here
            numbers = text.cast(kind)
        except pa.ArrowInvalid:
            continue
        hexadecimal = kind == pa.int64() and count(pc.starts_with(text, "0x", ignore_case=True))
        return None if hexadecimal else numbers
    return None


def _are_codes(text: Cells, numbers: Cells) -> bool:
    """Postcodes such as 01234, and runs of digits too long for a number, are names."""
    if not pc.all(pc.ascii_is_decimal(text)).as_py():
        return False
    shortest, longest = (end.as_py() for end in pc.min_max(pc.binary_length(text)).values())
    if numbers.type == pa.float64():
        return bool(shortest > 15)
    return bool(shortest == longest > 2 and count(pc.starts_with(text, "0")))


def _bare(text: Cells) -> Cells:
    """Without a percent sign that every cell has, or the column's one currency sign."""
    text = pc.replace_substring(text, "\u2212", "-")
    if pc.all(pc.ends_with(text, "%")).as_py():
        return pc.replace_substring_regex(text, f"{_SPACE}%$", "")
    priced = text.filter(pc.match_substring_regex(text, _CURRENCY))
    if len(pc.unique(pc.replace_substring_regex(priced, f"[^{_CURRENCY[1:]}", ""))) == 1:
        return pc.replace_substring_regex(text, f"{_SPACE}{_CURRENCY}{_SPACE}", "")
    return text


def _from_percent(written: Cells, text: Cells, numbers: Cells) -> Cells | None:
    if not pc.all(pc.ends_with(written, "%")).as_py():
        return numbers
    # Dividing by 100 would round a second time.
    return _cast(pc.replace_substring_regex(text, r"^(.+)$", r"\1e-2"))


def _either_way(text: Cells) -> bool:
    """Whether the marks in the column could all be decimal marks, or all group thousands."""
    return (
        pc.all(matches(text[:100], _EITHER_WAY), min_count=0).as_py()
        and pc.all(matches(text, _EITHER_WAY)).as_py()
        and count(pc.match_substring_regex(text, "[.,]")) > 0
    ) is True


def _settled(text: Cells, name: str, marks: Marks) -> str:
    written = [mark for mark in ".," if count(pc.match_substring(text, mark))]
    if len(written) == 1 and (mark := marks.settle(written[0])):
        return mark
    raise DataError(
        f"Column `{name}` has {examples(text, pc.match_substring_regex(text, '[.,]'))} in which "
        'the mark may be decimal or group thousands. Set `data.decimal` to "." or ",".'
    )


def _refuse_dirt(text: Cells, name: str, numeric: Cells, label: bool) -> None:
    """Stop at a column of numbers with some other cells; let a column of categories pass."""
    other = pc.invert(numeric)
    good, bad = count(numeric), count(other)
    if not good or not bad:
        return
    words = pc.unique(text.filter(other))
    if pc.count_distinct(text.filter(numeric)).as_py() > 12:
        # Ticket numbers mix many spellings; measurements have a few words such as "unknown".
        dirty = bad * 4 <= good or (len(words) <= 3 and not label)
        # Numbers in a notation that is not read, such as (3.50) or <0.2, are no categories.
        dirty = dirty or count(matches(words, r"\W*\d[\d.,]*\W*")) == len(words)
    elif len(words) == 1 and count(matches(words, r"\d+ ?(\+|(or )?more)")):
        dirty = False  # a scale with an open end: 0, 1, 2, 3+
    else:
        dirty = bad * (19 if label else 4) <= good or bad <= min(good - 1, 1 if label else 2)
    if dirty:
        error = MixedColumnError(
            f"Column `{name}` holds {counted(good, 'number')}, and {examples(text, other)} of "
            "other text. Correct those cells, list them under `data.missing` if they mean "
            '"no value", or leave the column out with `columns.exclude`. If it holds codes, list '
            "it under `columns.categorical`."
        )
        error.column, error.words = name, count(pc.invert(matches(words, r"#.*|\W*\d[\d.,]*\W*")))
        raise error
