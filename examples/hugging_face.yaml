task: {model: "hugging_face.py:reviews"}
optimizers: [adamw]
lr: [1e-5, 1e-4, 1e-3]
seeds: 1
steps: 10
clip_norm: 1.0
groups: [{match: "*.bias", weight_decay: 0}, {match: "*LayerNorm*", weight_decay: 0}]
lr_schedule: {kind: linear, warmup: 0.1}
