# A leaderboard over four small tasks. Add your own optimizer to the list, or later with `stepsweep extend`.
name: suite
tasks:
  - {name: logistic, model: logistic, data: breast_cancer, standardize: true, steps: 1000}
  - {name: mlp, model: mlp, data: digits, validation: 0.2, steps: 500}
  - {name: cnn, model: cnn, data: digits, validation: 0.2, channels: [8, 16], steps: 150, batch_size: 32}
  - {name: gpt, model: gpt, data: shakespeare, layers: 1, heads: 2, width: 32, context: 16, validation_rows: 512, steps: 200}
optimizers: [kate, adamw, lion, adagrad]
lr_schedule: {kind: cosine, warmup: 0.05, final: 0.1}
seeds: 3
