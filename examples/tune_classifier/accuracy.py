"""Measures a classifier on onnxruntime: accuracy.py MODEL DATA"""

import sys

import numpy as np
import onnxruntime
from safetensors.numpy import load_file

model, data = sys.argv[1:]
arrays = load_file(data)
labels = arrays.pop("target")
(logits,) = onnxruntime.InferenceSession(model).run(["logits"], arrays)
commonest = np.bincount(labels).max() / len(labels)
print(f"held-out accuracy: {np.mean(logits.argmax(axis=1) == labels):.1%}", end=" ")
print(f"(always choosing the commonest class: {commonest:.1%})")
