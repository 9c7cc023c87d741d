# cifar10.yaml cut down to minutes on two cores.
name: ResNet18 on part of CIFAR-10
task: {model: resnet18, data: cifar10, train_rows: 3200, validation_rows: 500}
optimizers: [kate, adam]
lr: [1e-4, 1e-3]
seeds: 1
epochs: 1
batch_size: 32
lr_schedule: cosine
metric: val_accuracy
