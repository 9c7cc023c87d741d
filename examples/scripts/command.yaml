task:
  command: python train.py --lr {lr} --seed {seed} --features {features}
  options: {features: 20}
  parse:
    step: 'epoch (\d+)'
    val_loss: 'val loss (\S+)'
seeds: 2
