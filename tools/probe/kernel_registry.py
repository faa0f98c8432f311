"""onnxruntime's own operators have no reference to judge them, so its kernels are the evidence."""

from __future__ import annotations

from collections import defaultdict

import onnx

from .models import schema_in
from .writing import Entries


def _is_probed(name: str, opset: int) -> bool:
    newest = onnx.defs.onnx_opset_version()
    return bool(schema_in(name, newest) and schema_in(name, opset))


def own_operators(opsets: range) -> Entries:
    from onnxruntime.capi._pybind_state import get_all_opkernel_def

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
            unprobed[kernel.op_name] |= {n for n in covered if not _is_probed(kernel.op_name, n)}
    entries: Entries = defaultdict(list)
    for name, versions in sorted(unprobed.items()):
        if versions:
            bounds = (f"opset <= {max(versions)}",) * (max(versions) < opsets[-1])
            entries[bounds].append(name if onnx.defs.has(name) else f"ai.onnx.{name}")
    entries[()] += [name for _, names in sorted(by_domain.items()) for name in sorted(names)]
    return entries
