"""Running models on the runtimes that onnxopt has targets for."""

from .isolation import RuntimeFault, isolated
from .sessions import NAMES, Session, Tensors, open_session, release

__all__ = ["NAMES", "RuntimeFault", "Session", "Tensors", "isolated", "open_session", "release"]
