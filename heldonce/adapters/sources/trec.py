"""TREC's files: runs and relevance judgements, whose fields are parted by any white space."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from heldonce.errors import DataError

RUN = "QUERY Q0 DOCUMENT RANK SCORE TAG"
QRELS = "QUERY 0 DOCUMENT GRADE"
# BEIR's judgements have a header, and no second field.
_BEIR = ["query-id", "corpus-id", "score"]


def read_trec(path: str, form: str) -> pa.Table:
    """Return `query`, `document` and `value`, which is a run's score or a judgement's grade."""
    try:
        lines = csv.read_csv(
            Path(path).expanduser(),
            csv.ReadOptions(column_names=["line"], block_size=1 << 24),
            csv.ParseOptions(delimiter="\x1f", quote_char=False),
            csv.ConvertOptions(column_types={"line": pa.string()}),
        )["line"]
    except (OSError, pa.ArrowInvalid) as error:
        raise DataError(
            f"Cannot read {path} as lines of UTF-8 text: {error}. Check the file."
        ) from None
    lines = pc.ascii_trim_whitespace(lines)
    fields = pc.ascii_split_whitespace(lines.filter(pc.not_equal(lines, "")))
    names = form.split()
    if form == QRELS and len(fields) and fields[0].as_py() == _BEIR:
        fields, names = fields[1:], [each for each in names if each != "0"]
    if not len(fields):
        raise DataError(f"{path} is empty. Check how it was written.")
    if (odd := pc.index(pc.not_equal(pc.list_value_length(fields), len(names)), True).as_py()) >= 0:
        raise DataError(
            f"Entry {odd + 1:,} of {path} has {len(fields[odd]):,} fields. Each line should be "
            f"`{form}`."
        )
    value = "SCORE" if form == RUN else "GRADE"
    query, document, text = (
        pc.list_element(fields, names.index(n)) for n in ("QUERY", "DOCUMENT", value)
    )
    try:
        numbers = text.cast(pa.float64())
        if pc.any(pc.is_nan(numbers)).as_py():
            raise pa.ArrowInvalid("it has NaN")
    except pa.ArrowInvalid as error:
        raise DataError(
            f"In {path}, a {value} is no number ({error}). Each line should be `{form}`."
        ) from None
    return pa.table({"query": query, "document": document, "value": numbers})
