"""What holds of a runtime as a whole: its opsets, its IR version and its precision."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import onnx

from .forms import Form
from .models import Probe
from .trials import Trials

_USUAL_OPSET = 17
_DIFFERENCE = """({0}[2] a, {0}[2] b) => (float[2] y) {{
  difference = Sub(a, b)
  y = Cast<to = 1>(difference)
}}"""


@dataclass(frozen=True)
class Limits:
    opsets: range
    newest_ir_version: int
    keeps_double: bool
    keeps_int64: bool


def _respelled_operators(opset: int) -> Form:
    def with_axes(op: str, since: int, operand: str) -> str:
        return f"{op}({operand}, axes)" if opset >= since else f"{op}<axes = [1]>({operand})"

    text = f"""(float[2,3,4] x) => (float[2,1,4] y) {"<int64[1] axes = {1}>" * (opset >= 13)} {{
      sums = {with_axes("ReduceSum", 13, "x")}
      flat = {with_axes("Squeeze", 13, "sums")}
      tall = {with_axes("Unsqueeze", 13, "flat")}
      product = Mul(x, tall)
      y = {with_axes("ReduceMean", 18, "product")}
    }}"""
    return Form("Mul", {}, text=text)


def _keeps_all_bits(trials: Trials, opset: int, dtype: str, low: np.generic, step: float) -> bool:
    """A difference of two numbers is lost if they are rounded or cut to half their width."""
    b = np.full(2, low)
    form = Form("Sub", {"a": b + type(low)(step), "b": b}, text=_DIFFERENCE.format(dtype))
    return bool(trials.holds(Probe(form, opset, None)))


def find_limits(trials: Trials) -> Limits:
    opsets = range(trials.subject.oldest_opset, onnx.defs.onnx_opset_version() + 1)
    probes = {opset: Probe(_respelled_operators(opset), opset, None) for opset in opsets}
    if not trials.holds(usual := probes[_USUAL_OPSET]):
        raise RuntimeError(f"it fails the simplest model: {trials.faults[usual]}")
    first = last = _USUAL_OPSET
    while first - 1 in opsets and trials.holds(probes[first - 1]):
        first -= 1
    while last + 1 in opsets and trials.holds(probes[last + 1]):
        last += 1
    ir_version = next(
        version
        for version in range(onnx.IR_VERSION, 0, -1)
        if trials.holds(Probe(usual.form, usual.opset, None, version))
    )
    return Limits(
        range(first, last + 1),
        ir_version,
        keeps_double=_keeps_all_bits(trials, _USUAL_OPSET, "double", np.float64(1), 2**-40),
        keeps_int64=_keeps_all_bits(trials, _USUAL_OPSET, "int64", np.int64(1), 2**40),
    )
