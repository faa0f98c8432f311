"""Runs a PyTorch module's forward and backward passes as two ONNX graphs."""

from ._module import Module, wrap

__all__ = ["Module", "wrap"]
