"""PyTorch loads first: conda's build needs a newer C++ library than onnxruntime would bring in."""

import torch  # noqa: F401
