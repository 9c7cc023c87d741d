task: {model: "lightning_module.py:autoencoder"}
optimizers: [kate, adamw]
lr: [1e-3, 1e-2, 1e-1]
seeds: 1
steps: 100
