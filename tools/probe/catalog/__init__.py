"""The probes. An operator that has none of its own gets them from the standard's node tests."""

from __future__ import annotations

from pathlib import Path

import onnx

from ..forms import Family
from . import elementwise, layers, movement, node_tests, programs


def families_of(operators: list[str] | None = None, cache: Path | None = None) -> list[Family]:
    """By default, of every standard operator."""
    schemas = onnx.defs.get_all_schemas()
    wanted = set(operators or (s.name for s in schemas if not s.domain and not s.deprecated))
    own = [
        family
        for module in (elementwise, movement, layers, programs)
        for family in module.families()
        if family.base.op in wanted
    ]
    others = wanted - {family.base.op for family in own}
    return own + (node_tests.families(others, cache) if others else [])
