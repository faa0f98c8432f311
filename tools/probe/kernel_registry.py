"""onnxruntime's own operators have no reference to judge them, so its kernels are the evidence."""

from __future__ import annotations

from collections import defaultdict

import onnx

from .forms import Family
from .models import schema_in
from .writing import Entries


def own_operators(opsets: range, families: list[Family]) -> Entries:
    """Also the versions of standard operators that are too old for the catalog."""
    from onnxruntime.capi._pybind_state import get_all_opkernel_def

    probed = {(f.base.op, n) for f in families for n in opsets if n >= f.base.since}
    probed = {(op, opset) for op, opset in probed if schema_in(op, opset)}
    by_domain: dict[str, set[str]] = defaultdict(set)
    unprobed: dict[str, set[int]] = defaultdict(set)
    for kernel in get_all_opkernel_def():
        if kernel.provider != "CPUExecutionProvider":
            continue
        first, last = kernel.version_range
        if kernel.domain:
            by_domain[kernel.domain].add(f"{kernel.domain}.{kernel.op_name}")
        else:
            covered = (opset for opset in opsets if first <= opset <= last)
            unprobed[kernel.op_name] |= {n for n in covered if (kernel.op_name, n) not in probed}
    entries: Entries = defaultdict(list)
    for name, versions in sorted(unprobed.items()):
        if versions:
            bounds = (f"opset <= {max(versions)}",) * (max(versions) < opsets[-1])
            entries[bounds].append(name if onnx.defs.has(name) else f"ai.onnx.{name}")
    entries[()] += [name for _, names in sorted(by_domain.items()) for name in sorted(names)]
    return entries
