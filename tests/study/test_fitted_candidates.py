import mlflow.sklearn
import pytest
from mlflow import MlflowClient
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import FixedThresholdClassifier

import heldonce
import steps
from heldonce import ContractError, ProtocolError
from heldonce.adapters.mlflow.client import tracking_uri
from heldonce.adapters.storage.store import Store
from projects import artifact, check_of, estimates
from simulated import TREE, patients

ROLES = {"id": "visit", "exclude": ["patient", "day"]}


def register(project, features):
    frame = patients(seed=9)
    model = LogisticRegression().fit(frame[features], frame.y)
    folder = project.folder / "-".join(features)
    mlflow.sklearn.save_model(
        model, folder, serialization_format="cloudpickle", pip_requirements=[]
    )
    uri = tracking_uri(Store(project.folder / ".heldonce"))
    client = MlflowClient(uri, uri)
    if not client.search_registered_models():
        client.create_registered_model("risk")
    version = client.create_model_version("risk", str(folder)).version
    client.set_registered_model_alias("risk", "champion", version)
    return model


def test_a_registered_model_is_pinned_on_first_use_and_never_chosen_by_its_score(project):
    first, frame = register(project, ["x1", "x2"]), patients()
    candidates = {"current": {"model": "models:/risk@champion"}, "tree": TREE}
    developed = steps.develop(project.write(frame, columns=ROLES, candidates=candidates))
    assert developed.leaderboard.iloc[0][["model", "possibly_in_sample"]].tolist() == [
        "current",
        True,
    ]
    assert developed.to_dict()["challenger"] == "tree"
    assert check_of(developed, "provenance")["status"] == "warned"

    path = project.write(columns=ROLES, candidates=candidates, compare={"baseline": "current"})
    steps.develop(path)
    register(project, ["x3"])
    result = steps.evaluate(path)
    holdout = frame[artifact(result, "split").side == "holdout"]
    expected = log_loss(holdout.y, first.predict_proba(holdout[["x1", "x2"]]))
    assert result.scores.set_index("model").estimate["current"] == pytest.approx(expected)


def test_a_model_that_was_trained_on_holdout_rows_fails_the_contract(project):
    earlier = steps.evaluate(project.write(patients(), columns=ROLES))
    candidates = {"current": {"model": earlier.to_dict()["artifacts"]["model"]}}
    path = project.write(columns=ROLES, candidates=candidates)
    assert check_of(heldonce.check(path), "provenance")["status"] == "passed"
    path = project.write(columns=ROLES, candidates=candidates, split={"holdout": 0.5})
    with pytest.raises(ContractError, match="holdout rows were training data of current"):
        heldonce.check(path, resplit="More power.")


def test_a_model_that_does_not_exist_is_a_protocol_error(project):
    path = project.write(patients(), candidates={"current": {"model": "models:/nothing@champion"}})
    with pytest.raises(ProtocolError, match="cannot fetch the model"):
        steps.develop(path)


OWN = """\
from sklearn.linear_model import LogisticRegression

class Own(LogisticRegression):
    def predict_proba(self, X):
        return super().predict_proba(X * {})
"""


@pytest.mark.parametrize("name", ["a_before", "z_after"])
def test_a_stored_model_and_a_candidate_each_run_their_own_version_of_a_module(project, name):
    (project.folder / "two_versions.py").write_text(OWN.format(0))
    own = {name: {"estimator": "two_versions.Own"}}
    earlier = steps.evaluate(project.write(patients(), columns=ROLES, candidates=own))
    (project.folder / "two_versions.py").write_text(OWN.format(1))
    candidates = own | {"champion": {"model": earlier.to_dict()["artifacts"]["model"]}}
    path = project.write(patients(seed=1), columns=ROLES, metric="roc_auc", candidates=candidates)
    found = estimates(steps.develop(path))
    assert (found["champion"], found[name] > 0.7) == (0.5, True)


def test_a_fitted_model_keeps_its_own_threshold(project):
    frame, features = patients(), ["x1", "x2"]
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.1).fit(
        frame[features], frame.y
    )
    mlflow.sklearn.save_model(
        model, project.folder / "m", serialization_format="cloudpickle", pip_requirements=[]
    )
    costs = {"false_positive": 1, "false_negative": 1}
    path = project.write(
        frame, metric="recall", costs=costs, split={"holdout": 0}, candidates={"m": {"model": "m"}}
    )
    expected = recall_score(frame.y, model.predict(frame[features]))
    assert estimates(steps.develop(path))["m"] == pytest.approx(expected)
