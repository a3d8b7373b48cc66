# Do blood tests predict the progress of diabetes better than age, sex, weight and pressure alone?
# Data: B. Efron, T. Hastie, I. Johnstone and R. Tibshirani (2004), as scikit-learn ships it.
version: 1
data: diabetes.csv
task: regression
target: progression
split: {holdout: 0.5}

metric: rmse
also: [mae, r2]

candidates:
  without_blood_tests:
    estimator: sklearn.linear_model.Ridge
    features: [age, sex, bmi, bp]
    search: {alpha: {log_uniform: [0.01, 100]}}
    trials: 8
  with_blood_tests:
    estimator: sklearn.linear_model.Ridge
    search: {alpha: {log_uniform: [0.01, 100]}}
    trials: 8

compare:
  baseline: without_blood_tests
