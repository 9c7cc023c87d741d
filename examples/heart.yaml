# KATE is unmoved by rescaled features, and AdaGrad and Adam are not.
name: heart
task: {model: logistic, data: heart}
optimizers:
  - kate
  - {name: kate, label: kate-paper, eta: auto, delta: 1e-6}
  - adagrad
  - adam
lr: {min: 1e-7, max: 1e3, points: 21}
seeds: 5
steps: 5000
batch_size: 10
grid: {task.feature_scale: [0, 10]}
