# Tune each method's other options first, on the same budget, and then compare step-size curves.
name: tuned on breast cancer
task: {model: logistic, data: breast_cancer, validation: 0.2}
optimizers: [kate, adam, sgd]
seeds: 3
search:
  kind: optuna
  trials: 40
  space:
    eta: [0, auto]
    beta1: {min: 0, max: 0.99}
    momentum: {min: 0, max: 0.99}
    weight_decay: {min: 1e-8, max: 1e-1}
