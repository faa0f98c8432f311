"""Prints a model's accuracy on the digits that training never saw."""

import sys

import digits
import numpy as np
import onnxruntime as ort

images, labels = digits.load(held_out=True)
(logits,) = ort.InferenceSession(sys.argv[1]).run(None, {"images": images})
print(f"held-out accuracy: {np.mean(logits.argmax(axis=1) == labels):.1%}")
