# A small character model, whose runs end at a validation loss near 1.88.
task: {model: gpt, data: shakespeare, layers: 4, heads: 4, width: 128, context: 64}
optimizers: [{name: adamw, beta2: 0.99, weight_decay: 0.1}]
lr: 1e-3
batch_size: 12
steps: 2000
seeds: 2
