task: {function: "hugging_face.py:main"}
optimizers: [kate, adamw]
lr: [1e-4, 1e-3, 1e-2, 1e-1]
seeds: 1
