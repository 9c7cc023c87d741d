task: {function: "loop.py:main", options: {width: 32}}
optimizers: [kate, adam]
seeds: 2
