"""CPU time to recognise a million simulated rows of 30 columns, beside reading them from CSV."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from heldonce.adapters.storage.formats import get_fingerprint, put_fingerprint
from heldonce.adapters.storage.store import Store
from heldonce.core.splitting.recognition import fingerprint, recognise

ROWS = 1_000_000


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    found = work()
    return time.process_time() - start, found


def recognised(store: Store, stored: str, table: pd.DataFrame, key: str | None) -> int:
    """Hashes the table, loads and verifies the stored fingerprint, and matches the two."""
    match = recognise(fingerprint(table, id=key), get_fingerprint(store, stored)[0])
    return int((match >= 0).sum())


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    columns = {f"x{n}": rng.normal(size=ROWS).round(4) for n in range(20)}
    columns |= {f"n{n}": rng.integers(100, size=ROWS) for n in range(5)}
    columns |= {f"c{n}": rng.choice(list("abcdefgh"), ROWS) for n in range(4)}
    pd.DataFrame({"id": np.arange(ROWS)} | columns).to_csv(folder / "table.csv", index=False)
    reading, table = timed(partial(pd.read_csv, folder / "table.csv"))
    print(f"pandas.read_csv: {reading:.1f} s")
    store = Store(folder / "store").create()
    stored = put_fingerprint(store, fingerprint(table), np.zeros(ROWS, np.int8))
    table = table.sample(frac=1, random_state=0)
    cases = {
        "shuffled, by id": (table, "id"),
        "shuffled, by content": (table, None),
        "shuffled, a column rescaled": (table.assign(x0=table.x0 * 10), None),
    }
    for name, (new, key) in cases.items():
        seconds, found = timed(partial(recognised, store, stored, new, key))
        print(
            f"{name}: {seconds:.1f} s, {seconds / reading:.2f} times reading; {found:,} rows found"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
