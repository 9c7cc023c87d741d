# emotion.yaml cut down to minutes on two cores, with a smaller encoder.
name: MiniLM on part of emotion
task: {model: bert, data: emotion, pretrained: sentence-transformers/all-MiniLM-L6-v2, train_rows: 6400, validation_rows: 500}
optimizers: [kate, adam]
lr: [1e-5, 1e-4]
seeds: 1
epochs: 1
batch_size: 32
metric: val_accuracy
