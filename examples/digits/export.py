"""Writes an untrained classifier of 8x8 digits."""

import sys

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(1, 16, 3, padding=1, bias=False),
    nn.BatchNorm2d(16),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Flatten(),
    nn.Linear(16 * 4 * 4, 10),
)
torch.onnx.export(
    model.eval(),
    (torch.zeros(2, 1, 8, 8),),
    sys.argv[1],
    input_names=["images"],
    dynamic_shapes=({0: "batch"},),
)
