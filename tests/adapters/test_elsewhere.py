"""What goes wrong on the way to a team's database or cluster."""

from contextlib import closing

import cloudpickle
import pytest

from heldonce import HeldonceError, ProtocolError
from heldonce.adapters.compute import cluster
from heldonce.adapters.compute.cluster_worker import Parcel, fit_parcel
from heldonce.adapters.quiet import without_secrets
from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.store import Store
from projects import eventually


@pytest.mark.parametrize(
    "url", ["hunter2", "mysql://me:hunter2@127.0.0.1/db", "postgresql://me:a@hunter2@127.0.0.1/db"]
)
def test_a_ledger_url_that_cannot_be_meant_is_refused_without_being_shown(tmp_path, url):
    store = Store(tmp_path, url)
    with pytest.raises(ProtocolError, match="no PostgreSQL URL") as refused, ledger.reading(store):
        pass
    assert "hunter2" not in f"{refused.value} {store}"


@pytest.mark.parametrize("library", ["numpy", "python", "no-such-library"])
def test_a_worker_with_other_versions_fits_nothing(library):
    parcel = cloudpickle.dumps(Parcel(b"", {}, {library: "0.0.1"}))
    with pytest.raises(HeldonceError, match=f"{library} is .* on a Dask worker and 0.0"):
        fit_parcel(parcel, b"")


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://me:ab/cd@127.0.0.1/db", "postgresql://127.0.0.1/db"),
        ("http://token@127.0.0.1:5000/x", "http://127.0.0.1:5000/x"),
        ("sqlite:////home/a@b/mlflow.db", "sqlite:////home/a@b/mlflow.db"),
    ],
)
def test_a_url_is_shown_without_its_password(url, shown):
    assert without_secrets(url) == shown


def test_a_cluster_whose_last_worker_has_gone_is_not_waited_for(monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(cluster, "WAIT_SECONDS", 0.5)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=1, processes=False, **options) as dask:
        pool = cluster.Cluster(lambda: None, dask.scheduler_address, {}, {"numpy": "0"})
        with closing(pool):
            with pytest.raises(HeldonceError, match="on a Dask worker"):
                pool.run(print, None)
            dask.scale(0)
            eventually(lambda: not dask.scheduler.workers)
            with pytest.raises(HeldonceError, match="has no worker"):
                pool.run(print, None)
