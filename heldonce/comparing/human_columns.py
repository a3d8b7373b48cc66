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
from heldonce.errors import ProtocolError, nearest


def sheet_among(args: argparse.Namespace) -> str | None:
    """Return the filled sheet that `--human` names, if it names a file."""
    given = [text for name, text in args.human or () if name == text and Path(text).is_file()]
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
    items = pd.Series(first.index if args.id else np.arange(len(first))).astype("str")
    tables = {}
    for name in joined.models:
        table = files.get(name, files.get(name.rpartition(".")[0]))
        if table is None:
            table = next(iter(files.values()))
        if args.long:
            table = table[(as_text(table[args.long]) == name).to_numpy()]
        tables[name] = table.set_axis(as_text(table[args.id]) if args.id else items)
    scores = {} if sheet is not None else _scores(args, files, tables, items)
    return Labelling(items, scores, sheet, _texts(args, tables, items) if args.draw else {})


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
    """Keep the columns of text, except any that would give the model away."""
    found = {}
    for name, table in tables.items():
        texts = table.drop(columns=[args.id, args.long], errors="ignore")
        texts = texts[[each for each, dtype in texts.dtypes.items() if dtype.kind == "O"]]
        # Where models share a row, `old_answer` is the `answer` of the model `old`.
        owners = {each: [m for m in tables if _part(m).search(each)] for each in texts}
        own = [each for each in texts if max(owners[each], key=len, default=name) == name]
        names = {
            each: _part(name).sub("", each).strip("_. -") or "output"
            for each in own
            if owners[each]
        }
        texts = texts[own].rename(columns=names)
        found[name] = texts.loc[~texts.index.duplicated(), ~texts.columns.duplicated()].reindex(
            items
        )
    shared = set.intersection(*(set(each) for each in found.values()))
    telling = {n for n in shared if all(each[n].nunique() <= 1 for each in found.values())}
    return {name: each[[n for n in each if n in shared - telling]] for name, each in found.items()}


def _part(model: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W_]){re.escape(model)}(?![^\W_])")
