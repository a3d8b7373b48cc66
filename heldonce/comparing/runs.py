"""`heldonce compare --qrels`: from TREC runs to the ranks of the judged documents."""

import argparse

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from heldonce.adapters.sources.trec import QRELS, RUN, read_trec
from heldonce.comparing.columns import columns_from
from heldonce.comparing.join import names_of
from heldonce.comparing.queries import Ranked, Ranking, scored_rankings
from heldonce.comparing.settings import Settings
from heldonce.core.arrays import Floats, Integers
from heldonce.core.metrics.retrieval import ranks_within
from heldonce.errors import DataError, ProtocolError, counted

_OF_TABLES = ["model", "target", "id", "long", "query", "group", "pair", "site", "time", "weight"]
_OF_TABLES += ["slice", "where", "interval", "per", "event", "origin", "series", "human", "draw"]


def run_names(args: argparse.Namespace) -> list[str]:
    for flag in (flag for flag in _OF_TABLES if getattr(args, flag)):
        raise ProtocolError(f"--{flag}: has no effect with `--qrels`, where each file is a run.")
    return names_of(args.files)


def ranked_runs(args: argparse.Namespace, settings: Settings) -> Ranked:
    qrels = (
        read_trec(args.qrels, QRELS)
        .group_by(["query", "document", "value"], use_threads=False)
        .aggregate([])
    )
    names, documents = (pc.unique(qrels[each]) for each in ("query", "document"))
    names = names.sort()
    queries = _places(qrels["query"], names)
    judged = pd.Index(queries * len(documents) + _places(qrels["document"], documents))
    if not judged.is_unique:
        twice = counted(int(judged.duplicated().sum()), "document")
        raise DataError(f"{args.qrels} gives {twice} two grades for one query. Keep one of each.")
    grades, rankings, notes = qrels["value"].to_numpy(), {}, []
    for name, path in zip(run_names(args), args.files, strict=True):
        run = read_trec(path, RUN)
        run = run.append_column("number", pa.array(_places(run["query"], names)))
        if extra := len(pc.unique(run["query"].filter(pc.less(run["number"], 0)))):
            notes.append(f"Left out of `{name}`: {counted(extra, 'query')} without judgements.")
            run = run.filter(pc.greater_equal(run["number"], 0))
        own = run["number"].to_numpy()
        known = _places(run["document"], documents)
        places = np.full(len(run), -1)
        places[known >= 0] = judged.get_indexer((own * len(documents) + known)[known >= 0])
        if not (places >= 0).any():
            raise DataError(
                f"No document of {path} is judged for its query. Check that both files spell the "
                "ids alike."
            )
        if len(run.group_by(["number", "document"]).aggregate([])) < len(run):
            raise DataError(f"{path} lists a document twice for one query. Keep one of each.")
        rankings[name] = _ranking(run, places, grades, len(names))
    columns = columns_from(None, dict.fromkeys(rankings, np.zeros(len(names))))
    return scored_rankings(columns, settings, queries, grades, rankings, notes)


def _places(values: pa.ChunkedArray, among: pa.Array) -> Integers:
    return np.asarray(pc.index_in(values, among).fill_null(-1), np.int64)


def _ranking(run: pa.Table, places: Integers, grades: Floats, count: int) -> Ranking:
    """`places` are the rows' among the judgements. As in trec_eval, the file's ranks are ignored,
    scores have single precision, and of tied documents the later name comes first."""
    run = run.set_column(2, "value", run["value"].cast(pa.float32(), safe=False))
    keys = [("number", "ascending"), ("value", "descending"), ("document", "descending")]
    order = np.asarray(pc.sort_indices(run.combine_chunks(), keys), np.int64)
    queries, scores, places = (
        run["number"].to_numpy()[order],
        run["value"].to_numpy()[order],
        places[order],
    )
    ties = np.cumsum(np.r_[True, (queries[1:] != queries[:-1]) | (scores[1:] != scores[:-1])])
    found = np.flatnonzero(places >= 0)
    first = np.searchsorted(queries, queries[found])
    starts, ends = (np.searchsorted(ties, ties[found], side) for side in ("left", "right"))
    own = grades[places[found]]
    ahead = ranks_within(ties[found], own, own)
    ranks = np.full((3, len(grades)), np.inf)
    ranks[:, places[found]] = np.array([found + 1, starts + ahead, ends + 1 - ahead]) - first
    return Ranking(ranks[0], ranks[1], ranks[2], np.bincount(queries, minlength=count))
