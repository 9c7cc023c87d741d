# The paper's ResNet18 experiment as a step-size sweep. It needs a GPU cluster: 135 runs of 50 epochs.
name: ResNet18 on CIFAR-10
task: {model: resnet18, data: cifar10}
optimizers:
  - kate
  - {name: kate, label: kate-eta-0.001, eta: 1e-3}
  - {name: kate, label: kate-eta-0.1, eta: 0.1}
  - adagrad
  - adam
lr: {min: 1e-7, max: 10, points: 9}
seeds: 3
epochs: 50
batch_size: 500
metric: val_accuracy
resources: {gpu: 1}
