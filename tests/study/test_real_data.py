import numpy as np
import pandas as pd
import pytest

import heldonce
import steps
from heldonce import ContractError
from projects import artifact, check_of, estimates
from simulated import LINEAR
from support import real_data

FOREST = {"estimator": "sklearn.ensemble.RandomForestClassifier", "params": {"n_estimators": 40}}
BOOSTED = {
    "estimator": "sklearn.ensemble.HistGradientBoostingClassifier",
    "params": {"max_iter": 30},
}
FIVE_FOLDS = {"outer": 5, "repeats": 1}


def test_german_credit_at_five_to_one(project):
    path = project.write(
        data=str(real_data("german_credit.csv")),
        target="class",
        positive=2,
        metric="expected_cost",
        costs={"false_positive": 1, "false_negative": 5},
        cv=FIVE_FOLDS,
        candidates={
            "linear": LINEAR | {"search": {"C": [0.1, 1]}},
            "forest": FOREST,
            "boosted": BOOSTED,
        },
    )
    result = steps.evaluate(path)
    assert 0.48 < min(estimates(result).values()) < 0.63
    assert estimates(result)["naive"] == pytest.approx(0.7)
    assert (result.leaderboard.low < result.leaderboard.high).all()
    assert result.to_dict()["split"]["holdout_rows"] == 200


def test_parkinsons_voice_scores_lower_on_new_subjects(project):
    frame = pd.read_csv(real_data("parkinsons_voice.csv"))
    common = {
        "target": "status",
        "metric": "roc_auc",
        "cv": FIVE_FOLDS,
        "candidates": {"forest": FOREST},
    }
    by_row, by_subject = (
        estimates(
            steps.develop(project.write(frame, columns=roles, split={"holdout": 0}, **common))
        )
        for roles in ({"exclude": ["name", "subject"]}, {"id": "name", "group": "subject"})
    )
    assert by_subject["forest"] <= by_row["forest"] - 0.1
    path = project.write(
        frame.assign(part=np.where(frame.index % 5, "train", "test")),
        columns={"id": "name", "group": "subject"},
        split={"by": "column", "column": "part", "holdout": {"value": "test"}},
        **common,
    )
    with pytest.raises(ContractError, match="group_overlap: 39 of 39"):
        steps.develop(path)


def test_bike_sharing_has_no_date_on_both_sides(project):
    source = real_data("bike_sharing.csv")
    path = project.write(
        data=str(source),
        task="regression",
        target="cnt",
        metric="mae",
        columns={"id": "instant", "time": "dteday", "exclude": ["casual", "registered"]},
        candidates={"boosted": {"estimator": "sklearn.ensemble.HistGradientBoostingRegressor"}},
    )
    result = steps.evaluate(path)
    dates = pd.read_csv(source).dteday.groupby(artifact(result, "split").side)
    assert dates.max()["development"] < dates.min()["holdout"]
    assert (result.verdict, result.to_dict()["bootstrap"]["units"]) == ("pass", 120)


def test_glass_is_multiclass(project):
    path = project.write(
        data=str(real_data("glass.csv")),
        target="Type",
        metric="accuracy",
        also=["roc_auc", "f1"],
        columns={"id": "Id"},
        cv=FIVE_FOLDS,
        candidates={"forest": FOREST},
    )
    found = estimates(steps.develop(path))
    assert 0.68 < found["forest"] < 0.86
    assert found["naive"] == pytest.approx(76 / 214, abs=0.01)


def test_red_wine_keeps_its_copies_with_their_originals(project):
    source = real_data("wine_red.csv")
    ridge = {"ridge": {"estimator": "sklearn.linear_model.Ridge"}}
    result = steps.develop(
        project.write(
            data=str(source), task="regression", target="quality", metric="r2", candidates=ridge
        )
    )
    frame = pd.read_csv(source, sep=";")
    places = artifact(result, "split").groupby([frame[name] for name in frame])
    assert places[["side", "fold_0"]].nunique().max().max() == 1
    assert check_of(result, "duplicates")["count"] == 240


def test_mammographic_twins_are_chance(bare):
    result = heldonce.check(bare.write(data=str(real_data("mammographic.csv")), target="severity"))
    found = check_of(result, "duplicates")
    assert (found["status"], found["count"], "chance" in found["message"]) == ("passed", 272, True)
