"""Recipes add a few nodes to a model. Importing a module registers its own."""

from . import control, elementwise, fusions, indexing, layers, movement, rare
from .registry import grow

__all__ = ["control", "elementwise", "fusions", "grow", "indexing", "layers", "movement", "rare"]
