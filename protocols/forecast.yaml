# Simulated daily sales of twelve shops, forecast a week ahead. Promotions are planned, so they are
# known ahead. `naive` repeats the last week.
version: 1
data: forecast.csv
task: forecast
target: sales
columns: {time: day, series: shop}
forecast: {horizon: 7, season: 7, known: [promotion]}
split: {holdout: {origins: 12}}
metric: mase
also: [mae, bias]

candidates:
  linear:
    estimator: sklearn.linear_model.Ridge
    lags: [7, 14, 21, 28]
  trees:
    estimator: sklearn.ensemble.HistGradientBoostingRegressor
    params: {early_stopping: false}
    lags: [7, 14, 21, 28]

compare:
  baseline: naive
  margin: 0.05
  guardrails:
    - {metric: mase, slice: {step: 1}, margin: 0}
