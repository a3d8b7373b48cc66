"""A store of each released format must open, whole, in every later release."""

import tarfile
from pathlib import Path

import pandas as pd
import pytest

import heldonce
from heldonce import HoldoutUsedError
from heldonce.adapters.storage import store
from projects import part

# Every store holds the same study.
DIGESTS = {
    "protocol": "e089d27b03cd2136b7d3ad41ef3133f9ae29cbcac3fe857e9c42dc631b8bf65e",
    "data": "09d936a421fc45f0768c4e741ecc9b54e3e97daa47921d4a9cc655e2f32151ee",
    "split": "886c71f756d96828f9c5b5c2b4c384741d38e811ca1ecfa3ff5c0897c06010fa",
}


@pytest.mark.parametrize("prefect", [True, False])
@pytest.mark.parametrize("version", range(1, store.FORMAT + 1))
def test_a_store_replays_verifies_monitors_and_still_guards_its_rows(project, version, prefect):
    with tarfile.open(Path(__file__).with_name(f"format-{version}.tar.xz")) as archive:
        archive.extractall(project.folder, filter="data")
    path = project.folder / "study.yaml"
    assert heldonce.check(path).to_dict()["digests"] == DIGESTS
    result = heldonce.evaluate(path, prefect=prefect)
    assert (result.to_dict()["look"]["status"], result.to_dict()["digests"]) == (
        "replayed",
        DIGESTS,
    )
    assert set(part(heldonce.verify(path), "checks").status) == {"passed"}
    [study] = heldonce.status(path).to_dict()["studies"]
    assert study["serving"]["reference"]["look"] == result.to_dict()["id"]
    live = pd.read_csv(project.folder / "live.csv")
    assert (result.model.predict(live) == live.y).mean() > 0.65
    watched = heldonce.monitor(path, as_of="2025-04-01", prefect=prefect).to_dict()
    assert (len(watched["windows"]), watched["new_windows"], watched["updated_windows"]) == (
        1,
        0,
        0,
    )
    path.write_text(path.read_text() + "seed: 1\n")
    with pytest.raises(HoldoutUsedError):
        heldonce.evaluate(path, prefect=prefect)


def test_an_older_store_is_migrated_once_and_an_interrupted_migration_is_run_again(
    tmp_path, monkeypatch
):
    old, calls = store.Store(tmp_path).create(), []

    def migrate(each):
        calls.append(each.root)
        if len(calls) == 1:
            raise KeyboardInterrupt

    monkeypatch.setitem(store.MIGRATIONS, store.FORMAT, migrate)
    monkeypatch.setattr(store, "FORMAT", store.FORMAT + 1)
    with pytest.raises(KeyboardInterrupt):
        old.checked()
    old.checked().checked()
    assert (calls, int((tmp_path / "format").read_text())) == ([tmp_path] * 2, store.FORMAT)


def test_cached_work_whose_class_has_moved_is_done_again(tmp_path, monkeypatch):
    kept = store.Store(tmp_path).create()
    kept.remember("key", kept)
    assert kept.recall("key") == kept
    monkeypatch.delattr(store, "Store")
    assert kept.recall("key") is None


def test_an_alarm_that_release_1_posted_is_not_posted_again(project, webhook):
    with tarfile.open(Path(__file__).with_name("format-1-alarm.tar.xz")) as archive:
        archive.extractall(project.folder, filter="data")
    result = heldonce.monitor(project.folder / "study.yaml", as_of="2025-07-01").to_dict()
    assert [(each["kind"], each["model"]) for each in result["alarms"]] == [
        ("feed", "current"),
        ("performance", "current"),
        ("performance", "rival"),
    ]
    assert (result["new_windows"], result["updated_windows"], webhook.received) == (0, 0, [])


def test_a_store_of_format_2_knows_what_serves_and_posts_only_what_is_new(project, webhook):
    """Its model was promoted, decayed from April and was posted, and then a `--fresh` failed."""
    with tarfile.open(Path(__file__).with_name("format-2-alarm.tar.xz")) as archive:
        archive.extractall(project.folder, filter="data")
    path = project.folder / "study.yaml"
    [study] = heldonce.status(path).to_dict()["studies"]
    assert (study["serving"]["version"], study["serving"]["reference"]["look"]) == (
        "1",
        "d333e5f2dc7c",
    )
    result = heldonce.monitor(path, as_of="2025-06-01", prefect=False).to_dict()
    assert (result["alarm"]["window"], result["new_windows"]) == ("2025-04-01", 0)
    assert webhook.received == []
    heldonce.monitor(path, as_of="2025-07-01", prefect=False)
    assert [(each["kind"], each["opened"]) for each in webhook.received] == [
        ("blind", "2025-06-01")
    ]
