# A simulated panel: 400 patients with eight similar visits each. The true signal is linear.
# `heldonce demo leakage` first runs this with `group` replaced by `exclude`, in by_row/, where
# boosting wins by recognising patients that it was trained on.
version: 1
data: leakage.csv
task: classification
target: ill
columns: {group: patient}
split: {holdout: 0.4}
metric: log_loss
also: [roc_auc]

candidates:
  linear: {estimator: sklearn.linear_model.LogisticRegression}
  boosted: {estimator: sklearn.ensemble.HistGradientBoostingClassifier}

compare:
  baseline: linear
