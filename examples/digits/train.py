"""Runs a training step in a loop, and saves the weights and the optimizer's state."""

import json
import sys
from typing import Any

import digits
import numpy as np
import onnxruntime as ort
from safetensors.numpy import save_file

EPOCHS, BATCHES, PEAK_LR = 12, 40, 0.01

step_file, checkpoint_file = sys.argv[1:]
ort.set_default_logger_severity(3)  # it would warn of every input that has a default
session = ort.InferenceSession(step_file)
signature = json.loads(session.get_modelmeta().custom_metadata_map["onnxopt.signature"])
targets = {entry["name"]: entry["target"] for entry in signature["outputs"] if entry["target"]}

images, labels = digits.load(held_out=False)
rng = np.random.default_rng(0)
state: dict[str, Any] = {}  # at first the defaults stand in
for epoch in range(EPOCHS):
    lr = np.array(PEAK_LR * (1 - epoch / EPOCHS), np.float32)
    losses = []
    for batch in np.array_split(rng.permutation(len(labels)), BATCHES):
        feeds = {"images": images[batch], "target": labels[batch], "lr": lr}
        loss, *values = session.run(["loss", *targets], feeds | state)
        state = dict(zip(targets.values(), values, strict=True))
        losses.append(loss)
    print(f"epoch {epoch + 1:2}: loss {np.mean(losses):.4f}")
save_file(state, checkpoint_file)
