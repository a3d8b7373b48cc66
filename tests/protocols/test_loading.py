import pickle
from importlib.resources import files

import pytest
from sklearn.linear_model import LogisticRegression

import heldonce
from heldonce import ProtocolError
from heldonce.errors import SettingError
from simulated import LINEAR, protocol

SMALLEST = """\
version: 1
data: churn.csv
task: classification
target: churned
metric: log_loss
candidates:
  linear:
    estimator: sklearn.linear_model.LogisticRegression
"""


def load(tmp_path, text):
    (tmp_path / "p.yaml").write_text(text, encoding="utf-8", newline="")
    return heldonce.load(tmp_path / "p.yaml")


def test_yaml_is_read_as_users_mean_it(tmp_path):
    text = "\ufeff" + SMALLEST + "    params: {tol: 1e-3}\npositive: no\n"
    found = load(tmp_path, text.replace("\n", "\r\n"))
    assert (found.positive, found.candidates["linear"].params) == ("no", {"tol": 0.001})


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ("sead: 1\n", "line 9: sead: unknown key. Did you mean `seed`"),
        ("    serch: {C: [1]}\n", "line 9: candidates.linear.serch: unknown key.*`search`"),
        ("columns:\n  Group: a\n", "line 10: columns.Group: unknown key.*`group`"),
        ("task: regression\n", "line 9.*duplicate key.*Merge"),
        ("split: {holdout: 20}\n", "line 9: split.holdout.*less than 1"),
        ("split: {by: group}\n", "needs `columns.group`"),
        ("split: {holdout: {from: 2026-04-01}}\n", "with `by: random`, give a fraction"),
        ("columns: {group: a, time: b}\n", "split.by: is required"),
        ("columns: {label_delay: 3d}\n", "has no effect without `columns.time`"),
        ("split: {holdout: 0}\nmonitor: {data: a, tolerance: 1}\n", "line 10: monitor: has no eff"),
        ("    trials: 3\n", "has no effect without `search`"),
        ("    features: [churned]\n", "is the target"),
        ("compare: {baseline: liner}\n", "Did you mean `linear`"),
        ("compare: {resamples: 1000000000}\n", "less than or equal to 20000"),
        ("cv: {repeats: often}\n", "line 9: cv.repeats: should be"),
        ("also: [roc_acu]\n", "line 9: also.0: unknown metric.*`roc_auc`"),
        ("contract: {waive: {group_overlap: ' '}}\n", "waive.group_overlap"),
        ("contract: {waive: {group_overlp: why}}\n", "Did you mean `group_overlap`"),
        ("costs: {false_positive: 1}\n", "give `false_positive` and `false_negative`"),
        ("\tseed: 1\n", "not valid YAML"),
        ("seed: !!python/object/apply:os.getpid []\n", "not valid YAML"),
    ],
)
def test_a_fault_is_reported_with_its_line_and_a_way_on(tmp_path, extra, expected):
    with pytest.raises(ProtocolError, match=expected):
        load(tmp_path, SMALLEST + extra)


def test_all_faults_come_at_once(tmp_path):
    with pytest.raises(ProtocolError, match=r"(?s)metric: is required.*metrik: unknown key"):
        load(tmp_path, SMALLEST.replace("metric", "metrik"))


@pytest.mark.parametrize("text", ["", "a,b\n1,2\n", SMALLEST.replace("1", "2")])
def test_what_is_no_version_1_protocol_is_refused(tmp_path, text):
    with pytest.raises(ProtocolError, match="version"):
        load(tmp_path, text)


def test_a_url_in_place_of_a_variable_is_not_echoed(tmp_path):
    source = "{sql: select 1, url_env: 'postgresql://u:hunter2@localhost/db'}"
    with pytest.raises(ProtocolError, match="name of a variable") as caught:
        load(tmp_path, SMALLEST.replace("churn.csv", source))
    assert "hunter2" not in str(caught.value)


ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (ALIASES, "100,000 values"),
        ("a: &a [*a]\n", "30 levels"),
        ("a: " + "[" * 600 + "]" * 600, "30 levels"),
        ("#" * 250_001, "250,000 bytes"),
    ],
    ids=["aliases", "cycle", "nesting", "size"],
)
def test_input_past_a_limit_is_refused(tmp_path, text, limit):
    with pytest.raises(ProtocolError, match=limit):
        load(tmp_path, text)


def test_a_protocol_made_in_python_is_validated_too():
    with pytest.raises(ProtocolError, match="built-in baseline"):
        protocol(candidates={"naive": LINEAR})


def test_errors_survive_the_trip_from_a_worker():
    back = pickle.loads(pickle.dumps(SettingError(("cv", "inner"), "too many.")))
    assert (back.key, str(back)) == (("cv", "inner"), "cv.inner: too many.")


def test_the_example_protocols_load():
    examples = [
        each for each in files("heldonce.protocols").iterdir() if each.name.endswith("yaml")
    ]
    assert {heldonce.load(each).task for each in examples} == {
        "classification",
        "forecast",
        "regression",
    }


def test_a_key_is_known_by_its_documented_name_alone():
    with pytest.raises(ProtocolError, match="start: unknown key"):
        protocol(columns={"time": "day"}, split={"holdout": {"start": "2025-01-01"}})


def test_a_candidate_may_be_an_estimator_object_but_no_bare_name():
    model = LogisticRegression(max_iter=7)
    assert protocol(candidates={"a": model}).candidates["a"].estimator is model
    with pytest.raises(ProtocolError, match=r"candidates\.a: .* such as `\{estimator: NAME\}`"):
        protocol(candidates={"a": LINEAR["estimator"]})
