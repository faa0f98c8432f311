"""scikit-learn's handwritten digits, with a quarter held out."""

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits


def load(*, held_out: bool) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    data = load_digits()
    order = np.random.default_rng(0).permutation(len(data.target))
    quarter = len(order) // 4
    chosen = order[:quarter] if held_out else order[quarter:]
    return (data.images[chosen, None] / 16).astype(np.float32), data.target[chosen].astype(np.int64)
