# Your own model and your own rule, beside two built-in methods.
name: spirals
task: {model: "my_model.py:spirals", options: {width: 32}}
optimizers: [kate, adam, "my_rule.py:lion"]
lr: {min: 1e-5, max: 1, points: 11}
steps: 1000
