# A simulated clinic. The model is evaluated on 2023 and 2024, then monitored over 2025.
# In July 2025 a new assay begins to read `marker` too high.
version: 1
data: drift.csv
task: classification
target: readmitted
columns: {id: visit, time: day, label_delay: 30d}
metric: log_loss

candidates:
  without_marker:
    estimator: sklearn.linear_model.LogisticRegression
    features: [age, admission]
  with_marker:
    estimator: sklearn.linear_model.LogisticRegression

compare:
  baseline: without_marker

monitor:
  data: drift_live.csv
  window: month
  tolerance: 0.01
  horizon: 12
