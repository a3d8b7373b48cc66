"""Which row names the columns, and what the columns are called."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

SEARCHED_ROWS = 200
_DATUM = re.compile(r"[-+]?[\d.,][\d.,:/ -]*")


def folded(text: str) -> str:
    """The text without differences of letter case or spacing."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def hits(row: Iterable[str], needed: Iterable[str]) -> int:
    return len(set(map(folded, row)) & set(map(folded, needed)))


def find_header(rows: Sequence[Sequence[str]], needed: Sequence[str]) -> int | None:
    """The position of the header among a table's first rows; None if all of them are blank."""
    used = {at: [i for i, cell in enumerate(row) if cell.strip()] for at, row in enumerate(rows)}
    used = {at: places for at, places in used.items() if places}
    if not used:
        return None
    usual = _commonest(len(places) for places in used.values())
    length = _commonest(len(rows[at]) for at in used)
    # A title fills fewer cells than a row of data. A header may lack one name: that of an index.
    wide = next(
        at
        for at, places in used.items()
        if len(places) >= usual
        or (len(places) * 2 > usual and len(rows[at]) >= length - 1 and places[-1] >= usual - 2 > 0)
        or (places == [1] and usual == 2)
    )

    def names_columns(at: int) -> bool:
        """A row of data can hold a needed name by chance, such as the `y` among y and n."""
        if at <= wide:
            return len(used[at]) * 2 > usual or at == wide
        named = [i for i in used[at] if hits([rows[at][i]], needed)]
        return len(named) > 1 or not (
            any(_DATUM.fullmatch(rows[at][i].strip()) for i in used[at])
            or any(row[i : i + 1] == rows[at][i : i + 1] for row in rows[at + 1 :] for i in named)
        )

    found = {at: hits(rows[at], needed) for at in used}
    named = [at for at in used if found[at] and names_columns(at)]
    return max(named, key=lambda at: (found[at], at == wide), default=wide)


def _commonest(sizes: Iterable[int]) -> int:
    counts = Counter(sizes)
    return max(counts, key=lambda size: (counts[size] * size, size))


def column_names(header: Iterable[object], named: Sequence[str]) -> list[str]:
    """Trimmed names, spelled as the user spelled them. A column without a name gets ''."""
    names = ["" if cell is None else " ".join(str(cell).split()) for cell in header]
    for name in named:
        alike = [at for at, other in enumerate(names) if folded(other) == folded(name)]
        if name not in names and len(alike) == 1 and names[alike[0]] not in named:
            names[alike[0]] = name
    return names
