# The paper's BERT experiment as a step-size sweep. It needs a GPU cluster: 105 runs of 20 epochs.
name: BERT on emotion
task: {model: bert, data: emotion, pretrained: google-bert/bert-base-cased}
optimizers:
  - kate
  - {name: kate, label: kate-eta-0.001, eta: 1e-3}
  - {name: kate, label: kate-eta-0.1, eta: 0.1}
  - adagrad
  - adam
lr: {min: 1e-8, max: 1e-2, points: 7}
seeds: 3
epochs: 20
batch_size: 160
metric: val_accuracy
resources: {gpu: 1}
