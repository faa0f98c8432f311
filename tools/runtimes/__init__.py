"""Running models on the runtimes that onnxopt has targets for."""

from .isolation import RuntimeFault, isolated
from .sessions import NAMES, Session, Tensors, load, open_session, release

__all__ = [
    "NAMES",
    "RuntimeFault",
    "Session",
    "Tensors",
    "isolated",
    "load",
    "open_session",
    "release",
]
