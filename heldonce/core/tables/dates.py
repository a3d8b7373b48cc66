"""Dates from text. pandas converts; this decides which spelling a column uses."""

import re
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa

from heldonce.errors import DataError, SettingError, counted, listed

ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?: ?(?:Z|[+-]\d\d(?::?\d\d)?))?)?"
_CLOCK = r"(?:T|,? +)\d{1,2}:\d\d.*"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
# Spellings that nothing but a date has. Others count as dates in the time column only.
DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}})(?:{_CLOCK})?"
)
_ZONE = r"\d:\d\d.*(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"
_PLAIN_DAYS = (
    *("%Y %m %d", "%Y%m%d", "%Y %m", "%m %Y"),
    *(
        form.replace("M", month)
        for form in ("%d M %Y", "M %d %Y", "%d M %y", "M %d %y", "%Y M %d", "M %Y", "%d%b%Y")
        for month in ("%b", "%B")
    ),
)
_RIVAL_DAYS = ("%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d")
_CLOCKS = tuple(
    hour + rest + half + zone
    for zone in ("", "%z")
    for hour, half in (("%H", ""), ("%I", "%p"))
    for rest in (":%M:%S", ":%M", ":%M:%S.%f")
)

# Times that are written as numbers: the day that they count from, and their unit in microseconds.
COUNTED = {
    **dict.fromkeys(("unix", "%s"), ("1970-01-01", 1e6)),
    "unix_ms": ("1970-01-01", 1e3),
    "excel": ("1899-12-30", 86_400e6),
}
# From one year after that day to 250 years, so that seconds are not taken for milliseconds.
_PLAUSIBLE = 3.2e13, 7.9e15


class StrayDatesError(DataError):
    """Some cells do not fit the others. `rows` marks them."""

    def __init__(self, message: str, rows: Any = None) -> None:
        super().__init__(message)
        self.rows = rows


def as_dates(
    text: pd.Series, time_format: str | None, advice: str, order: str | None = None
) -> pd.Series:
    """Read trimmed text as naive UTC times. `advice` ends a message; {} in it stands for a format.

    `order` settles day against month, as `day_order` found it for earlier rows.
    """
    if not time_format:
        with suppress(pa.ArrowInvalid):  # Arrow is much faster at plain ISO, the usual case
            times = pa.array(text).cast(pa.timestamp("us")).to_pandas()
            return times.set_axis(text.index).rename(text.name)
    codes, distinct = pd.factorize(text)
    values = pd.Series(distinct, name=text.name)
    iso = values.str.fullmatch(ISO, na=False)
    if time_format:
        # A spreadsheet's own dates arrive as ISO text, beside the cells that were typed.
        times = _converted(values, time_format)
        if not time_format.startswith("%Y-%d"):
            times = times.fillna(_converted(values[iso & times.isna()], "ISO8601"))
    else:
        times = _converted(values[iso], "ISO8601").reindex(values.index)
        if not iso.all():
            times = times.fillna(_other_spellings(values[~iso], bool(iso.any()), advice, order))
    if times.isna().any():
        example = '" or "'.join(sorted({*COUNTED} - {"%s", time_format}))
        advice = advice.format(example if time_format in COUNTED else "%d/%m/%Y")
        bad = text.isin(values[times.isna()]).to_numpy()
        raise StrayDatesError(
            f"Column `{text.name}` has {counted(int(bad.sum()), 'cell')} that cannot be read as "
            f"{f'`{time_format}`' if time_format else 'a date'} "
            f"({listed(values[times.isna()].head(4), 3)}; first in data row {bad.argmax() + 1:,}). "
            f"Correct them, list them under `data.missing`, or {advice}.",
            bad,
        )
    zoned = values.str.contains(_ZONE, na=False)
    if zoned.any() and not zoned.all():
        with_zone = text.isin(values[zoned]).to_numpy()
        raise StrayDatesError(
            f"Column `{text.name}` has times with a zone ({values[zoned].iloc[0]}) and without "
            f"({values[~zoned].iloc[0]}), so their order is unknown. Give all of them a zone.",
            with_zone
            if 2 * with_zone.sum() < text.count()
            else text.notna().to_numpy() & ~with_zone,
        )
    return pd.Series(times.array.take(codes, allow_fill=True), index=text.index, name=text.name)


def day_order(text: pd.Series, times: pd.Series) -> str | None:
    """Return the order of day and month that gave these times; None if it made no difference."""
    telling = (times.notna() & (times.dt.day != times.dt.month)).to_numpy().nonzero()[0][:200]
    text, times = text.iloc[telling], times.iloc[telling]
    fitting = []
    for order in _RIVAL_DAYS:
        with suppress(DataError):
            fitting += [order] * as_dates(text, None, "", order).equals(times)
    return fitting[0] if 0 < len(fitting) < len(_RIVAL_DAYS) else None


def _counted_from(text: pd.Series, origin: str, unit: float) -> pd.Series:
    """Read numbers as so many units since a day. One that gives no plausible time is left out."""
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce").astype(float)
    # A spreadsheet's fraction of a day is not exact below the millisecond.
    since = (numbers * unit).round(-3 if unit > 1e6 else 0)
    since = since.where(since.between(*_PLAUSIBLE))
    return (pd.Timestamp(origin) + pd.to_timedelta(since, unit="us")).astype("datetime64[us]")


def _converted(text: pd.Series, form: str) -> pd.Series:
    if form in COUNTED:
        return _counted_from(text, *COUNTED[form])
    # pandas reads these two words as the clock's time, whatever the format.
    text = text.mask(text.isin(["now", "today"]))
    try:
        times = pd.to_datetime(text, format=form, errors="coerce", utc=True, cache=False)
    except (ValueError, re.error) as error:
        raise SettingError(
            "columns.time_format", f"`{form}` is no format: {error}. Write one like %d/%m/%Y."
        ) from None
    return times.dt.tz_localize(None).astype("datetime64[us]")


def _first_fitting(text: pd.Series, forms: tuple[str, ...]) -> pd.Series:
    times = _converted(text, forms[0])
    for form in forms[1:]:
        if (left := times.isna()).any():
            times = times.fillna(_converted(text[left], form))
    return times


def _other_spellings(
    values: pd.Series, beside_iso: bool, advice: str, order: str | None
) -> pd.Series:
    """Days and clock times apart: each repeats, so there is little to convert."""
    day_codes, days = pd.factorize(values.str.replace(f"{_CLOCK}$", "", regex=True))
    clocks = values.str.replace(r"^.*?(?:(?:T|,? +)(\d{1,2}:\d\d.*))?$", r"\1", regex=True)
    clock_codes, clocks = pd.factorize(clocks.replace("", "0:00"))
    clocks = pd.Series(clocks).str.upper().str.replace(r"(UTC|GMT)$", "Z", regex=True)
    since_midnight = _first_fitting(clocks.str.replace(" ", ""), _CLOCKS) - pd.Timestamp("1900")
    midnight = _days(pd.Series(days, name=values.name), beside_iso, advice, order)
    times = midnight.to_numpy()[day_codes] + since_midnight.to_numpy()[clock_codes]
    return pd.Series(times, index=values.index).astype("datetime64[us]")


def _days(written: pd.Series, beside_iso: bool, advice: str, order: str | None) -> pd.Series:
    text = written.str.replace(r"^(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", "", regex=True)
    text = text.str.replace(r"(\d)(?:st|nd|rd|th)\b", r"\1", regex=True)
    text = text.str.replace(r"(?i)\bsept\b", "Sep", regex=True)
    text = text.str.replace(r"[-/., ]+", " ", regex=True).str.strip()
    text = text.mask(
        text.str.fullmatch(r"\d{1,7}", na=False)
    )  # pandas would take 45123 for 4512-03
    plain = _first_fitting(text, _PLAIN_DAYS)
    readings = {
        form: _converted(text[plain.isna()], form) for form in ([order] if order else _RIVAL_DAYS)
    }
    most = max(times.count() for times in readings.values())
    best, *rivals = (form for form, times in readings.items() if times.count() == most)
    differing = [form for form in rivals if not readings[form].equals(readings[best])]
    # A spreadsheet in another locale converts the dates that it can, swapped, and leaves the rest.
    if most and (differing or beside_iso):
        sample = written[readings[best].first_valid_index()]
        mark = next(character for character in sample if not character.isdigit())
        problem = "which can be read in more than one way" if differing else "beside ISO dates"
        forms = '" or "'.join(form.replace(" ", mark) for form in (best, *differing))
        raise DataError(
            f"Column `{written.name}` has dates such as {sample}, {problem}. "
            f"To fix the order of day and month, {advice.format(forms)}."
        )
    return plain.fillna(readings[best])
