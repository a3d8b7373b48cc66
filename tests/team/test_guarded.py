"""A study on S3, behind a pooler and on servers that want a login, while each of them fails."""

import gzip
import os
import shutil
import signal
import time
import uuid
from dataclasses import replace

import pandas as pd
import pytest
from team.guarded import BUCKET, Guarded

import heldonce
from heldonce.adapters.sources.queries import read_query
from heldonce.adapters.sources.tables import read_table
from heldonce.adapters.storage import database, ledger
from heldonce.adapters.storage.store import Store
from heldonce.cli import main
from heldonce.core.tables.cells import Reading, tidy
from heldonce.errors import DataError, HeldonceError, LockError
from heldonce.protocols.schema import Source
from projects import Project, finish, part
from simulated import patients
from support import ROOT

ROLES = {"id": "visit", "time": "day", "exclude": ["patient"]}
LIVE = patients(620, seed=1, first=1810)
SAME = ("digests", "leaderboard", "scores", "comparisons", "verdict")


@pytest.fixture(scope="module")
def stack(tmp_path_factory, shared_store):
    with Guarded(tmp_path_factory.mktemp("guarded")) as stack:
        shutil.copy(shared_store.root / "mlflow" / "mlflow.db", stack.home("mlflow"))
        stack.start_s3()
        stack.start_prefect()
        stack.start_mlflow()
        stack.start_postgres()
        stack.start_pooler()
        stack.wait_for("s3", "mlflow", "prefect")
        stack.s3.create_bucket(Bucket=BUCKET)
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in stack.client_variables.items():
            patch.setenv(name, value)
        # The clients' own patience is minutes.
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        patch.setenv("PREFECT_CLIENT_MAX_RETRIES", "0")
        patch.setenv("AWS_MAX_ATTEMPTS", "1")
        yield stack
    assert Project(stack.folder).processes() == []


def csv(frame):
    return frame.to_csv(index=False).encode()


def machine(stack, folder, name="study", **changes):
    """A folder of its own, and so a store of its own, with the study's protocol."""
    project = Project(stack.home(folder))
    keys = {
        "name": name,
        "data": f"s3://{BUCKET}/{name}/data.csv",
        "columns": ROLES,
        "compare": {"baseline": "naive", "promote": f"{name}@champion"},
        "monitor": {"data": f"s3://{BUCKET}/{name}/live/*.csv", "tolerance": 0.1},
    }
    project.write(**keys | changes)
    return project


def succeeded(project, *words):
    done = project.run(*words, "study.yaml", "--json")
    assert done.code == 0, done.err
    return done.json


def test_a_study_goes_on_across_stores_and_through_the_loss_of_each_service(stack, shared_store):
    from mlflow import MlflowClient

    stack.upload("study/data.csv", csv(patients(1810)))
    ann, bob = machine(stack, "ann"), machine(stack, "bob")
    first = succeeded(ann, "evaluate")
    assert (first["look"]["status"], first["promotion"]["version"]) == ("first", "1")
    stack.upload("study/live/1.csv", csv(LIVE[:310]))
    assert len(succeeded(bob, "monitor")["windows"]) == 1
    assert {each["status"] for each in succeeded(bob, "verify")["checks"]} == {"passed"}
    client = MlflowClient(registry_uri=os.environ["MLFLOW_TRACKING_URI"])
    assert client.get_run(first["tracking"]["run_id"]).info.artifact_uri.startswith("s3://")
    assert client.search_registered_models() == []  # they are in the registry apart

    # A second study, whose one evaluation meets each outage a step later than the last.
    stack.upload("second/data.csv", csv(patients(seed=2, first=20_000)))
    keys = {"columns": {"id": "visit", "exclude": ["patient", "day"]}, "monitor": None}
    cut = machine(stack, "cut", "second", **keys)
    outages = [
        ("s3", "heldonce.protocols.files.download", "S3 failed on s3://team/second"),
        ("pooler", "heldonce.study.look.claim._standing", "The ledger at"),
        ("postgres", "heldonce.study.look.finish.with_views", "The ledger at"),
        ("s3", "mlflow.MlflowClient.log_artifacts", "MLflow's artifact store at s3://"),
        ("mlflow", "mlflow.MlflowClient.log_batch", "MLflow at http"),
        ("prefect", "mlflow.MlflowClient.set_terminated", "Prefect at http"),
    ]
    for service, step, named in outages:
        process = stack.processes[service]
        action = f"quit {process.pid}" if service == "postgres" else str(process.pid)
        done = finish(cut.fork("evaluate", "study.yaml", strike=(action, "before", step)))
        assert (done.code, "Traceback" in done.err) == (1, False), done.err
        assert named in done.err.splitlines()[-1], done.err
        assert not any(
            secret in done.err for secret in stack.variables.values() if len(secret) > 20
        )
        stack.restart(service)
    last = succeeded(cut, "evaluate")

    alone = machine(stack, "alone", "second", **keys)
    shutil.copytree(shared_store.root / "mlflow", alone.folder / ".heldonce" / "mlflow")
    apart = dict.fromkeys(("HELDONCE_LEDGER_URL", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"))
    undisturbed = alone.run("evaluate", "study.yaml", "--json", "--no-prefect", **apart).json
    assert [last[key] for key in SAME] == [undisturbed[key] for key in SAME]
    assert list(part(heldonce.status(cut.folder / "study.yaml"), "looks").status) == ["first"]
    assert set(part(heldonce.verify(cut.folder / "study.yaml"), "checks").status) == {"passed"}


@pytest.mark.parametrize(
    ("variable", "value", "named"),
    [
        ("MLFLOW_TRACKING_PASSWORD", "hunter2", "refused the login"),
        ("PREFECT_API_AUTH_STRING", "admin:hunter2", "refused the login"),
        ("AWS_SECRET_ACCESS_KEY", "hunter2", "MLflow's artifact store at s3://"),
        ("MLFLOW_REGISTRY_URI", "postgres://mlflow:hunter2@127.0.0.1:{pooler}/mlflow", "registry"),
    ],
)
def test_a_wrong_password_is_one_line_before_any_fit(stack, variable, value, named):
    counted = {"m": {"estimator": "own_model.Counted", "features": ["x1", "x2"]}}
    project = machine(stack, variable, "refused", data="data.csv", candidates=counted)
    shutil.copy(ROOT / "tests" / "counted.py", project.folder / "own_model.py")
    patients(seed=3, first=30_000).to_csv(project.folder / "data.csv", index=False)
    done = project.run("evaluate", "study.yaml", **{variable: value.format_map(stack.ports)})
    line, *more = [each for each in done.err.splitlines() if not each.startswith("Waiting")]
    assert (done.code, named in line, "hunter2" in line, more) == (1, True, False, []), done.err
    assert not (project.folder / "fits").exists()


@pytest.mark.parametrize("status", ["FINISHED", "RUNNING"])
def test_a_look_whose_files_cannot_be_read_refuses_another(stack, status, monkeypatch, tmp_path):
    """Its artifacts are on the disk of the machine that took it."""
    from mlflow import MlflowClient

    from heldonce.adapters.mlflow import shared_looks

    monkeypatch.setattr(shared_looks, "LOGGING_SECONDS", 0)
    client = MlflowClient()
    experiment = client.create_experiment(status, (tmp_path / "elsewhere").as_uri())
    tags = {"heldonce.id": status} | shared_looks.column_tag([status])
    run = client.create_run(experiment, tags=tags).info.run_id
    client.update_run(run, status)
    with pytest.raises(HeldonceError, match=f"{run} records a look.*elsewhere.*cannot be read"):
        shared_looks.foreign_looks(Store(tmp_path), "study", (), [status])


def test_a_lock_outlasts_idleness_and_once_lost_stops_the_work(stack, tmp_path):
    store = Store.near(tmp_path)
    event = ledger.Event("locked", "page", 0, "now")

    def write(step):
        with ledger.writing(store) as book:
            book.add(replace(event, step=step))

    with pytest.raises(LockError, match="dropped the connection"), ledger.exclusive(store, "a"):
        time.sleep(1.5)
        write(1)
        stack.restart("pooler")
        write(2)
    with ledger.reading(store) as book:
        assert [each.step for each in book.all(ledger.Event, watch="locked")] == [1]


def test_a_scheduled_run_starts_anew_after_a_restart_and_repeats_nothing(
    stack, webhook, monkeypatch
):
    from mlflow import MlflowClient
    from prefect import get_client, settings
    from prefect.events.worker import EventsWorker
    from prefect.flow_engine import run_flow
    from prefect.logging.handlers import APILogWorker

    from heldonce.flows.monitor import monitor
    from heldonce.tasks import engine
    from heldonce.tasks import monitor as steps

    log = patients(1200, seed=4)
    log["said"] = ((log.x1 + log.x2 > 0.3) ^ (log.index >= 900)).astype(int)
    keys = {"data": stack.upload("log.csv", csv(log)), "predictions": "said", "tolerance": 0.05}
    keys |= {"reference": {"rows": 600}, "window": 100, "notify": {"url_env": "HOOK"}}
    path = Project(stack.home("scheduled")).folder / "log.yaml"
    path.write_text(
        "version: 1\ntask: classification\ntarget: y\nmetric: accuracy\n"
        f"columns: {ROLES}\nmonitor: {keys}\n"
    )
    assess, assessed = steps.assess_window, []

    def interrupted(reference, stale):
        assessed.append(stale.batch.window.start)
        if len(assessed) == 3:
            stack.restart("pooler")
        return assess(reference, stale)

    monkeypatch.setattr(steps, "assess_window", interrupted)
    monkeypatch.setattr(engine, "RETRY_SECONDS", [0.1])
    names = ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING")
    theirs = {getattr(settings, name): os.environ[name] for name in names}
    with settings.temporary_settings(theirs), get_client(sync_client=True) as client:
        deployment = client.create_deployment(client.create_flow(monitor), "daily")
        run = client.create_flow_run_from_deployment(deployment)
        result = run_flow(
            monitor, run, {"protocol_path": str(path), "as_of": "2025-05-01"}
        ).to_dict()
        assert client.read_flow_run(run.id).state.is_completed()
        EventsWorker.drain_all(timeout=30, at_exit=True)
        APILogWorker.drain_all(timeout=30, at_exit=True)
    starts = [each["start"] for each in result["windows"]]
    assert len(starts) > 3
    assert assessed == [*starts[:3], *starts[2:]]
    points = MlflowClient().get_metric_history(result["tracking"]["run_id"], "window/rows")
    assert (len(points), len(webhook.received)) == (len(starts), 1)


def read(tmp_path, store=None, **keys):
    return read_table(Source(**keys), tmp_path, Reading(), store).cells.to_dict("list")


def test_files_globs_and_folders_on_s3_are_read_as_on_a_disk(stack, tmp_path):
    one = pd.DataFrame({"y": [1, 2]})
    assert read(tmp_path, path=stack.upload("t/a b[1].csv.gz", gzip.compress(csv(one)))) == {
        "y": [1, 2]
    }
    for key in ("year=2025/a.parquet", "year=2026/a.parquet", "_temporary/a.parquet"):
        stack.upload(f"t/spark/{key}", one.to_parquet())
    expected = {"y": [1, 2, 1, 2], "year": [2025, 2025, 2026, 2026]}
    for path in ("t/spark", "t/spark/", "t/spark/year=*/*.parquet"):
        assert read(tmp_path, path=f"s3://{BUCKET}/{path}") == expected
    for key in ("a/1.csv", ".checkpoints/1.csv", "a/.1.csv"):
        stack.upload(f"t/.exports/{key}", csv(one))
    assert read(tmp_path, path=f"s3://{BUCKET}/t/.exports/**/*.csv") == {"y": [1, 2]}
    for path in (f"{BUCKET}/absent.csv", f"{BUCKET}/t/*.tsv", "no-bucket/a.csv"):
        with pytest.raises(DataError, match="No file matches"):
            read(tmp_path, path=f"s3://{path}")


def test_a_long_list_of_objects_is_fetched_again_only_where_it_changed(
    stack, tmp_path, monkeypatch
):
    from heldonce.protocols import files

    store, path, fetched = Store(tmp_path), f"s3://{BUCKET}/days/*.csv", []
    for day in range(40):
        stack.upload(f"days/{day:02}.csv", f"y\n{day}\n".encode())
    assert read(tmp_path, store, path=path) == {"y": list(range(40))}
    stack.upload("days/39.csv", b"y\n93\n")
    download = files.download
    monkeypatch.setattr(files, "download", lambda *a: (fetched.append(a), download(*a)))
    assert read(tmp_path, store, path=path) == {"y": [*range(39), 93]}
    assert 0 < len(fetched) < 40


def test_init_keeps_an_address_on_s3(stack, tmp_path, capfd):
    url = stack.upload("start.csv", csv(patients()))
    assert main(["init", url, "--target", "y", "--out", str(tmp_path / "p.yaml")]) == 0
    assert heldonce.load(tmp_path / "p.yaml").data.path == url


def test_postgres_types_give_the_cells_of_the_same_frame(stack, tmp_path, monkeypatch):
    monkeypatch.setenv("DB", stack.pooled("heldonce"))
    ids = [str(uuid.UUID(int=number)) for number in (1, 2**127)]
    sql = f"""select * from (values
        ('{ids[0]}'::uuid, 1.50::numeric(8, 2), 12345678901234567891::numeric, 7::numeric, true,
         '2026-03-29 00:30+01'::timestamptz, '2026-03-29'::date),
        ('{ids[1]}', null, 12345678901234567892, 8, false, '2026-03-29 09:30+02', null)
    ) as t(id, price, account, count, paid, at, day)"""
    reading = Reading(keys=("id", "account"), time="at")
    table = read_table(Source(sql=sql, url_env="DB"), tmp_path, reading)
    expected = {
        "id": ids,
        "price": [1.5, None],
        "account": ["12345678901234567891", "12345678901234567892"],
        "count": [7, 8],
        "paid": [True, False],
        "at": pd.to_datetime(["2026-03-28 23:30Z", "2026-03-29 07:30Z"]),
        "day": pd.to_datetime(["2026-03-29", None]),
    }
    pd.testing.assert_frame_equal(table.cells, tidy(pd.DataFrame(expected), reading).cells)
    assert table.given.price.dtype == float
    assert table.given["at"].tolist() == expected["at"].tolist()
    assert table.given.id.tolist() == ids
    assert table.given.account.nunique() == 2

    sql = f"select (g / 50001) * {2**53}::numeric + g as id from generate_series(1, 50100) g"
    assert read_table(Source(sql=sql, url_env="DB"), tmp_path, Reading()).given.id.is_unique
    for batch in read_query("select 1 as id", "DB"):
        time.sleep(1.5)  # longer than the server lets a transaction idle
        assert batch.id.tolist() == [1]


def test_a_ledger_that_freezes_is_given_up(stack, monkeypatch):
    monkeypatch.setattr(database, "SILENCE_SECONDS", 1)
    pooler = stack.processes["pooler"]
    try:
        with (
            pytest.raises(HeldonceError, match="no answer came in 1 seconds"),
            database.transaction(stack.pooled("heldonce")) as connection,
        ):
            pooler.send_signal(signal.SIGSTOP)
            connection.exec_driver_sql("select 1")
    finally:
        pooler.send_signal(signal.SIGCONT)
