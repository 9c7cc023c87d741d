name: digits
task: {model: mlp, data: digits, hidden: 64, validation: 0.2}
optimizers: [kate, adagrad, adam, sgd]
steps: 1000
