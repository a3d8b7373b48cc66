# A simulated shop. The model is evaluated on 2024, and `maintain` then looks after it over 2025.
# In March the effect of `discount` turns round. In April `price` arrives blank.
version: 1
data: loop.csv
task: classification
target: returned
columns: {id: order, time: day}
metric: roc_auc

candidates:
  linear:
    estimator: sklearn.linear_model.LogisticRegression

compare:
  baseline: naive
  promote: returns@champion

monitor:
  data: loop_live.csv
  window: month
  tolerance: 0.02
  horizon: 12
