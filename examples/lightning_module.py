"""A Lightning module, through its own `training_step`."""

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader

from stepsweep.workers import Task


class Autoencoder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(16, 4), nn.Tanh(), nn.Linear(4, 16))

    def training_step(self, batch, batch_idx):
        loss = nn.functional.mse_loss(self.layers(batch), batch)
        self.log("loss", loss)
        return loss


def autoencoder():
    rows = torch.randn(512, 3) @ torch.randn(3, 16)
    return Task(
        model=Autoencoder,
        train=DataLoader(rows, batch_size=32),
        batch_loss=lambda model, batch: model.training_step(batch, 0),
        baseline={"train_loss": rows.var(0).mean()},
    )
