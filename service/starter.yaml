# How carefully must each optimizer's step size be tuned on this task?
# Train it with `stepsweep run`, or see the plan first with `stepsweep check`.
name: breast cancer
task:
  model: logistic       # or linear, mlp, cnn, resnet18, bert, my_file.py:my_task
  data: breast_cancer   # a known name, an uploaded name, or a file beside this one
optimizers:
  - kate
  - adagrad
  - adam
  - sgd
  # KATE and AdaGrad decay their steps by themselves, so the others also get a schedule.
  - {name: adam, label: adam-linear, lr_schedule: linear}
  - {name: sgd, label: sgd-linear, lr_schedule: linear}
lr: auto                # or a list, or {min: 1e-7, max: 1e3, points: 21}
seeds: 5
steps: 5000
batch_size: 10
