# The best step size against width, with and without μP.
name: widths
task: {model: gpt, data: shakespeare, layers: 2, context: 32, base_width: 32, validation_rows: 256}
optimizers: [adamw]
grid:
  task.parametrization: [standard, mup]
  task.width: [32, 64, 128]
lr: {min: 4.64e-4, max: 4.64e-2, points: 7}
steps: 200
batch_size: 8
