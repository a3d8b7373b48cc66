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
        truth: pd.DataFrame | None = None,
    ) -> None:
        """`truth` has the outcome of each row of the user's table, under the user's index."""
        self._record, self._load_model, self._page, self._truth = record, load_model, page, truth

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
        """The candidates by their nested-CV score, the best first."""
        return self._table("leaderboard")

    @property
    def scores(self) -> pd.DataFrame:
        """Each model's score and interval, by metric, set and slice."""
        return self._table("scores")

    @property
    def comparisons(self) -> pd.DataFrame:
        """Each challenger's gain over the baseline. After `develop`, each candidate's in nested
        CV."""
        if self._record.kind != "develop":
            return self._table("comparisons")
        gains = self._table("gains")
        return gains[gains["slice"].isna()].drop(columns=["set", "slice"])

    @property
    def conditions(self) -> pd.DataFrame:
        """Each condition of the rule, with its verdict."""
        return self._table("conditions")

    @property
    def judges(self) -> pd.DataFrame:
        """A judge's own figures, its bias and its agreement with the humans."""
        return self._table("judges")

    @property
    def checks(self) -> pd.DataFrame:
        """The findings of the data contract."""
        return self._table("checks")

    @property
    def windows(self) -> pd.DataFrame:
        """The monitored windows."""
        return self._table("windows")

    @property
    def incidents(self) -> pd.DataFrame:
        """The incidents of the model in service."""
        return self._table("incidents")

    @property
    def predictions(self) -> pd.DataFrame:
        """The holdout's predictions, or else the out-of-fold ones, with the target and your index.

        `row` is the position in the table.
        """
        files = self._record.artifacts
        path = files.get("predictions") or files.get("cv_predictions")
        if path is None:
            return pd.DataFrame()
        table = pd.read_parquet(path).sort_values("row", kind="stable")
        if self._truth is None:
            return table.set_axis(table["row"].to_numpy())
        truth = self._truth.iloc[table["row"]]
        table = table.rename(columns={name: f"{name}_" for name in truth}).set_axis(truth.index)
        return pd.concat([truth, table], axis=1)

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
    return Result(record, result._load_model, result._page, result._truth)
