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
    dropout := nn.Dropout(0.2),
    nn.Linear(16 * 4 * 4, 10),
)
model.eval()
dropout.train()  # or the exporter removes it
torch.onnx.export(
    model,
    (torch.zeros(2, 1, 8, 8),),
    sys.argv[1],
    input_names=["images"],
    output_names=["logits"],
    dynamic_shapes=({0: "batch"},),
    external_data=False,
    optimize=False,  # keeps BatchNormalization, and the names of the weights
    verbose=False,
)
