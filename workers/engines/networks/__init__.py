"""What the engines on torch share: a model with its loss, stacks of runs, the step, and scoring."""
