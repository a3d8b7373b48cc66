# Should a support vector machine replace the decision tree that reads handwritten digits?
# Data: Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak (UCI Machine
# Learning Repository), as scikit-learn ships it.
version: 1
data: digits.csv
task: classification
target: digit
split: {holdout: 0.3}
cv: {repeats: 1}

contract:
  expect:
    - {type: expect_column_values_to_be_between, column: pixel_3_3, min_value: 0, max_value: 16}

metric: error_rate

candidates:
  tree:
    estimator: sklearn.tree.DecisionTreeClassifier
  svm:
    estimator: sklearn.svm.SVC
    search: {C: [1, 10]}

compare:
  baseline: tree
  margin: 0.03  # worth a change only with 3 fewer mistakes in 100

diagnostics: {importance: true}
