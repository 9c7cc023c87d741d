task: {model: "multi_task.py:points"}
optimizers: [kate, adamw, muon]
lr: [1e-3, 1e-2, 1e-1]
seeds: 1
steps: 100
