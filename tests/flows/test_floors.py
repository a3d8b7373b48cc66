"""One whole flow, which `make test-floors` also runs on the oldest pandas and scikit-learn."""

import numpy as np
import pandas as pd
import pytest

import heldonce
from simulated import patients

# Both sets of versions must give these.
DIGESTS = {
    "protocol": "4c8f390ca8ed0edb649a115aa96cb6b885d6ebfebfff70927b107c34465d702b",
    "data": "425476dc3040fd406d33e0c6c02347d92de55e24bc81eafee38598dfd9615839",
    "split": "e02a8aae96d60c4864b65f698c3db3300c8b3597a9f13185391e408e3fc8d1f7",
}
GAIN = (0.157275, 0.043455, 0.248763)


@pytest.mark.parametrize("source", ["data.csv", "data.parquet"])
def test_digests_split_and_verdict_are_those_of_every_supported_version(project, one_core, source):
    rows = patients(600)
    rows = rows.assign(
        x3=rows.x3.round(3).mask(rows.visit % 7 == 0),
        ward=rows.ward.mask(rows.visit % 11 == 0).replace("east", "Zürich"),
        urgent=rows.visit % 3 == 0,
        y=np.where(rows.y, "yes", "no"),
    ).round({"x1": 6, "x2": 6})
    rows.astype({"ward": "category"}).to_parquet(project.folder / "data.parquet")
    columns = {"group": "patient", "exclude": ["visit", "day"]}
    path = project.write(rows, data=source, columns=columns, slices=["ward"])
    result = heldonce.evaluate(path)
    found = result.to_dict()
    assert (found["digests"], result.verdict) == (DIGESTS, "pass")
    assert result.comparisons[["gain", "low", "high"]].iloc[0].tolist() == pytest.approx(GAIN, 1e-4)
    assert heldonce.verify(path).checks.status.isin(["passed", "skipped"]).all()
    assert len(result.model.predict(pd.read_csv(project.folder / "data.csv"))) == 600
