# Tasks on which no default was chosen.
name: held-out tasks
tasks:
  - {name: deep mlp, model: mlp, data: splice, validation: 0.2, standardize: true, hidden: [32, 32, 32], steps: 300}
  - {name: regression, model: mlp, data: diabetes, objective: regression, validation: 0.2, standardize: true, hidden: [32], steps: 500}
  - {name: bytes, model: gpt, data: emotion, tokenizer: bytes, layers: 2, heads: 2, width: 16, context: 16, validation_rows: 256, steps: 150}
optimizers: [kate]
lr_schedule: {kind: cosine, warmup: 0.05, final: 0.1}
