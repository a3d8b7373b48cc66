"""The object that every function returns."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import pandas as pd

from heldonce.core.records import as_json
from heldonce.results.record import Record

_CONCERNS = ("warned", "failed", "waived")


class Result:
    """What a command found. Its parts are DataFrames, which are empty where they do not apply."""

    def __init__(
        self,
        record: Record,
        load_model: Callable[[], Any] | None = None,
        page: Callable[[], str] | None = None,
    ) -> None:
        self._record, self._load_model, self._page = record, load_model, page

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON that `--json` prints."""
        return dict(as_json(self._record))

    @property
    def verdict(self) -> str | None:
        """`pass`, `fail`, `inconclusive` or `insufficient_data`; None without a comparison."""
        verdict = getattr(self._record, "verdict", None)
        return None if verdict is None else str(verdict)

    @property
    def leaderboard(self) -> pd.DataFrame:
        return self._table("leaderboard")

    @property
    def scores(self) -> pd.DataFrame:
        return self._table("scores")

    @property
    def comparisons(self) -> pd.DataFrame:
        return self._table("comparisons")

    @property
    def conditions(self) -> pd.DataFrame:
        return self._table("conditions")

    @property
    def judges(self) -> pd.DataFrame:
        return self._table("judges")

    @property
    def checks(self) -> pd.DataFrame:
        return self._table("checks")

    @property
    def windows(self) -> pd.DataFrame:
        return self._table("windows")

    @property
    def incidents(self) -> pd.DataFrame:
        return self._table("incidents")

    @property
    def predictions(self) -> pd.DataFrame:
        """The holdout's predictions, or else the out-of-fold ones. `row` joins them to the data."""
        files = self._record.artifacts
        path = files.get("predictions") or files.get("cv_predictions")
        if path is None:
            return pd.DataFrame()
        return pd.read_parquet(path).sort_values("row", kind="stable", ignore_index=True)

    @cached_property
    def model(self) -> Any:
        """The challenger, fitted on the development rows; None where nothing was fitted."""
        return self._load_model() if self._load_model else None

    def _table(self, part: str) -> pd.DataFrame:
        return pd.DataFrame(as_json(getattr(self._record, part, ())))

    def _repr_html_(self) -> str | None:
        return self._page() if self._page else None

    def __repr__(self) -> str:
        record = self._record
        concerns = [f"{c.id} {c.status}" for c in record.checks if c.status in _CONCERNS]
        return (
            f"<heldonce {record.kind}: {record.conclusion or ', '.join([record.name, *concerns])}>"
        )


def record_of(result: Result) -> Record:
    return result._record


def with_record(result: Result, record: Record) -> Result:
    return Result(record, result._load_model, result._page)
