"""A small, seeded run of benchmarks/coverage.py."""

import pytest
from threadpoolctl import threadpool_limits

from benchmarks import coverage


@pytest.fixture
def study():
    with threadpool_limits(1):
        yield coverage.study


@pytest.mark.parametrize("design", ["20-groups", "AR(0.8)"])
def test_intervals_cover_where_the_row_bootstrap_does_not(study, design):
    names = ("expected_cost", "roc_auc", "rmse")
    for name, cell in study(design, 250, names=names, population=500_000).items():
        assert cell.meets_target(errors=2), (name, cell)
        assert cell.row_bootstrap < 0.85 * cell.judged, (name, cell)


def test_intervals_cover_with_a_rare_class(study):
    names = ("expected_cost", "log_loss")
    for name, cell in study("5%-prevalence", 200, names=names, population=500_000).items():
        assert cell.meets_target(errors=2), (name, cell)
