import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heldonce.core.hashing import frame_hashes
from heldonce.core.splitting.recognition import fingerprint, recognise
from heldonce.core.tables.cells import Reading, tidy
from simulated import patients
from support import real_data


def match(new, old, **roles):
    prints = (fingerprint(tidy(each, Reading()).cells, target="y", **roles) for each in (new, old))
    return recognise(*prints)


def coarse(rows, seed, levels=(2, 3, 4, 5)):
    rng = np.random.default_rng(seed)
    columns = {f"c{n}": rng.integers(level, size=rows) for n, level in enumerate(levels)}
    return pd.DataFrame(columns | {"y": rng.integers(2, size=rows)})


EDITS = {
    "none": lambda f: f,
    "column added": lambda f: f.assign(more=f.x1 * f.x2),
    "column dropped": lambda f: f.drop(columns="x2"),
    "all renamed": lambda f: f.rename(columns=lambda name: name if name == "y" else f"new{name}"),
    "one rescaled": lambda f: f.assign(x1=f.x1 * 100),
    "two rescaled": lambda f: f.assign(x1=f.x1 * 100, x3=f.x3.round(1)),
    "float32": lambda f: f.astype(dict.fromkeys(["x1", "x2", "x3"], "float32")),
    "renumbered": lambda f: f.assign(visit=np.arange(len(f))),
    "labels corrected": lambda f: f.assign(y=f.y.where(f.x3 < 1, 1 - f.y)),
    "time coarsened": lambda f: f.assign(day=f.day.dt.to_period("M").dt.start_time),
    "labels recoded, one rescaled": lambda f: f.assign(y=f.y.map({0: "no", 1: "yes"}), x1=f.x1 * 2),
    "scattered cells": lambda f: f.assign(
        **{name: f[name].mask(f.visit % 50 == n, 0.5) for n, name in enumerate(["x1", "x2", "x3"])}
    ),
    "one cell": lambda f: f.assign(x1=f.x1.mask(f.visit == 7, 0.5)),
    "blanks": lambda f: f.assign(x2=f.x2.where(f.x3 < 1)),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("roles", [{}, {"id": "visit"}, {"time": "day"}], ids=str)
def test_shuffled_rows_are_recognised_after_an_edit(edit, roles):
    old = patients()
    new = old.sample(frac=1, random_state=0)
    assert list(match(EDITS[edit](new), old, **roles)) == list(new.index)


@pytest.mark.parametrize("kept", [1, 40, 400])
def test_old_rows_among_new_ones_are_found_exactly(kept):
    old = patients()
    new = pd.concat([patients(300, seed=1, first=400), old[:kept]])
    assert list(match(new, old)) == [-1] * 300 + list(range(kept))


def test_ids_outlast_the_rescaling_of_every_feature():
    old = patients()[["visit", "x1", "x2", "x3", "y"]]
    new = old.assign(x1=old.x1 * 2, x2=old.x2 * 2, x3=old.x3 * 2)
    assert (match(new, old, id="visit") == old.index).all()


@given(st.integers(1, 10**6), st.sampled_from([{}, {"id": "visit"}, {"time": "day"}]))
def test_an_unrelated_table_with_the_same_numbering_and_dates_is_not(seed, roles):
    other = patients(seed=seed)
    assert (match(other, patients(), **roles) < 0).all()
    assert (match(other[["visit", "day", "ward", "y"]], patients()) < 0).all()


@given(st.integers(1, 10**6), st.sampled_from([(2, 2), (2, 3, 4, 5), (50, 50, 50)]))
def test_new_rows_of_a_coarse_table_are_new(seed, levels):
    assert (match(coarse(300, seed, levels), coarse(500, 0, levels)) < 0).all()


@pytest.mark.parametrize("levels", [(2, 2), (2, 3, 4, 5), (50, 50, 50)])
def test_a_coarse_table_is_recognised_when_shuffled_or_grown(levels):
    old = coarse(500, 0, levels)
    assert sorted(match(old.sample(frac=1, random_state=0), old)) == list(range(500))
    grown = pd.concat([old, coarse(300, 1, levels)])
    assert list(match(grown, old)) == list(range(500)) + [-1] * 300


def test_chance_twins_in_real_data_are_not_taken_for_known_rows():
    table = pd.read_csv(real_data("mammographic.csv")).rename(columns={"severity": "y"})
    table = table.sample(frac=1, random_state=0)
    assert (match(table[600:], table[:600]) < 0).all()
    assert (match(table.sample(frac=1, random_state=1), table[:600]) >= 0).sum() == 600


def test_hashes_ignore_the_type_but_not_the_last_digit():
    def hashes(values):
        return list(frame_hashes(pd.DataFrame({"a": values})))

    assert hashes([1, 0]) == hashes([1.0, -0.0]) == hashes([True, False])
    assert hashes([0.1]) != hashes([np.nextafter(0.1, 1)])
    assert hashes([2**60]) != hashes([2**60 + 1])


def test_tables_that_share_only_constants_and_a_pattern_of_labels_are_unrelated():
    common = {"site": "oslo", "year": 2024, "y": np.arange(400) % 2}
    first = patients()[["x1", "x2"]].assign(**common)
    second = patients(seed=1)[["x3", "ward"]].assign(**common)
    assert (match(second, first) < 0).all()
