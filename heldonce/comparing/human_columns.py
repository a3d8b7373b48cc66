"""What `--human` and `--draw` need of the command's files: the humans' scores, and the texts."""

import argparse
import re
from pathlib import Path

import numpy as np
import pandas as pd

from heldonce.comparing.humans import Labelling
from heldonce.comparing.join import Joined, require_columns
from heldonce.core.ready_made import numbers
from heldonce.core.tables.columns import as_text
from heldonce.core.text import TEXT
from heldonce.errors import ProtocolError, nearest


def sheet_among(args: argparse.Namespace) -> str | None:
    """Return the filled sheet that `--human` names, if it names a file."""
    given = [
        text
        for name, text in args.human or ()
        if name == text and Path(text).suffix.lower() in (".csv", ".xlsx")
    ]
    if given and len(args.human) > 1:
        raise ProtocolError("--human: takes one sheet, or else columns. Join the sheets into one.")
    return next(iter(given), None)


def labelling_of(
    args: argparse.Namespace,
    files: dict[str, pd.DataFrame],
    joined: Joined,
    sheet: pd.DataFrame | None,
) -> Labelling:
    """Find each model's rows: its own in a long table or file, or else those that all share."""
    first = next(iter(joined.models.values()))
    items = pd.Series(first.index if args.id else np.arange(len(first))).astype(TEXT)
    tables = {}
    for name in joined.models:
        table = files.get(name, files.get(name.rpartition(".")[0]))
        if table is None:
            table = next(iter(files.values()))
        if args.long:
            table = table[(as_text(table[args.long]) == name).to_numpy()]
        tables[name] = table.set_axis(as_text(table[args.id]) if args.id else items)
    scores = {} if sheet is not None else _scores(args, files, tables, items)
    texts = _texts(args, tables, items) if args.draw or sheet is not None else {}
    return Labelling(items, scores, sheet, texts, joined.answered)


def _scores(
    args: argparse.Namespace,
    files: dict[str, pd.DataFrame],
    tables: dict[str, pd.DataFrame],
    items: pd.Series,
) -> dict[str, pd.Series]:
    """Average an item's runs, as far as humans scored them."""
    found = {}
    for model, column in args.human or ():
        if model != column and model not in tables:
            raise ProtocolError(f"--human: no model is called `{model}`. {nearest(model, tables)}")
        holders = [stem for stem, table in files.items() if column in table]
        if model == column and len(tables) > 1 and not args.long and len(holders) < len(tables):
            raise ProtocolError(
                f"--human: say whose scores `{column}` holds, as in `MODEL={column}`."
            )
        for name in [model] if model != column else tables:
            table = tables[name]
            if column not in table:
                table = files[next(iter(require_columns(files, "human", column)))]
                table = table.set_axis(as_text(table[args.id]) if args.id else items)
            given = table[[column]].dropna()
            values = numbers(f"`{column}`", given.reset_index(drop=True))[:, 0]
            found[name] = pd.Series(values).groupby(given.index.to_numpy()).mean().reindex(items)
    return found


def _texts(
    args: argparse.Namespace, tables: dict[str, pd.DataFrame], items: pd.Series
) -> dict[str, pd.DataFrame]:
    """Return what the sheet shows of each model: of repeated runs, the first."""
    found = {}
    for name in tables:
        texts = _named(args.show, name, tables) if args.show else _likely(args, name, tables)
        found[name] = texts.loc[~texts.index.duplicated(), ~texts.columns.duplicated()].reindex(
            items
        )
    shared = set.intersection(*(set(each) for each in found.values()))
    return {name: each[[n for n in each if n in shared]] for name, each in found.items()}


def _named(
    shown: list[tuple[str, str]], name: str, tables: dict[str, pd.DataFrame]
) -> pd.DataFrame:
    for model, column in shown:
        if model != column and model not in tables:
            raise ProtocolError(f"--show: no model is called `{model}`. {nearest(model, tables)}")
        require_columns({name: tables.get(model, tables[name])}, "show", column)
    own = {
        column: column if model == column else "output"
        for model, column in shown
        if model in (column, name)
    }
    return tables[name][list(own)].rename(columns=own)


def _likely(args: argparse.Namespace, name: str, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Keep the columns of text, but for those that name the model, never vary or are the
    judge's."""
    texts = tables[name].drop(columns=[args.id, args.long], errors="ignore")
    texts = texts[[each for each, dtype in texts.dtypes.items() if dtype.kind == "O"]]
    # Where models share a row, `old_answer` is the `answer` of the model `old`.
    owners = {each: [m for m in tables if _part(m).search(each)] for each in texts}
    own = [
        each
        for each in texts
        if max(owners[each], key=len, default=name) == name
        and texts[each].nunique() > 1
        and texts[each].head(200).astype(TEXT).map(_part(name).search, "ignore").notna().mean()
        < 0.9
        and not re.search("(?i)judge|grader|explanation", each)
    ]
    names = {
        each: _part(name).sub("", each).strip("_. -") or "output" for each in own if owners[each]
    }
    return texts[own].rename(columns=names)


def _part(model: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W_]){re.escape(model)}(?![^\W_])")
