"""Recipes add a few nodes to a model. Importing a module registers its own."""

from . import control, elementwise, fusions, indexing, layers, microsoft, movement, rare, recent
from .registry import grow

__all__ = [
    "control",
    "elementwise",
    "fusions",
    "grow",
    "indexing",
    "layers",
    "microsoft",
    "movement",
    "rare",
    "recent",
]
