"""Operators that need a graph around them, and random ones."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..forms import Family, family, floats, spread

_IF = """(bool c, float[2,3] x) => (float[2,3] y) {
  y = If(c) <then_branch = yes () => (float[2,3] a) { a = Add(x, x) },
             else_branch = no () => (float[2,3] b) { b = Mul(x, x) }>
}"""
_LOOP = """(float[2] x{inputs}) => (float[2] y{outputs}) <{constants}> {{
  y{steps} = Loop({count}, {go}, x) <body = step (int64 i, bool go_in, float[2] s)
      => (bool go_out, float[2] t{step}) {{
    go_out = Identity(go_in)
    t = Add(s, x)
    {keep}
  }}>
}}"""
_SCAN = """(float[3] s, float[3,3] xs) => (float[3] y, float[3,3] ys) {{
  y, ys = Scan(s, xs) <num_scan_inputs = 1{}, body = step (float[3] a, float[3] x)
      => (float[3] b, float[3] c) {{
    b = Add(a, x)
    c = Mul(a, x)
  }}>
}}"""
_PAIR = (
    "(float[2,3] a, float[2,3] b) => ({}) <int64 one = {{1}}> {{ s = SequenceConstruct(a, b) {} }}"
)
_STACKED = "y = ConcatFromSequence<axis = 0>(t)"


def _loop(stacks: bool = False, is_fed: bool = False, go: str = "yes") -> str:
    return _LOOP.format(
        inputs=", int64 n" * is_fed,
        outputs=", float[3,2] ys" * stacks,
        constants="bool yes = {1}" + ", int64 n = {3}" * (not is_fed),
        steps=", ys" * stacks,
        count="n",
        go=go,
        step=", float[2] u" * stacks,
        keep="u = Mul(s, x)" * stacks,
    )


def _control_flow() -> Iterator[Family]:
    yield family("If", text=_IF, c=np.array(False))
    yield (
        family("Loop", text=_loop(), since=11)
        .unless("m == none or is_constant(m)", text=_loop(is_fed=True), n=np.array(3))
        .unless("cond != none", text=_loop(go='""'), reference_errs=True)
        .unless("len(v_final_and_scan_outputs) == len(v_initial)", text=_loop(stacks=True))
    )
    scan = family("Scan", text=_SCAN.format(""), since=9)
    for name in ("input_directions", "output_directions", "input_axes", "output_axes"):
        scan.unless(
            f"@scan_{name} == none or all([i == 0 for i in @scan_{name}])",
            text=_SCAN.format(f", scan_{name} = [1]"),
        )
    yield scan


def _constants() -> Iterator[Family]:
    text = "(float[2] x) => (float[2] y) {{ c = Constant<{}>() y = Add(x, c) }}"
    yield family("Constant", text=text.format("value = float[2] {1, 2}"))


def _containers() -> Iterator[Family]:
    bodies = {
        "SequenceConstruct": ("float[2,3] y", "y = SequenceAt(s, one)"),
        "SequenceAt": ("float[2,3] y", "y = SequenceAt(s, one)"),
        "SequenceLength": ("int64 y", "y = SequenceLength(s)"),
        "ConcatFromSequence": ("float[4,3] y", "y = ConcatFromSequence<axis = 0>(s)"),
        "SequenceInsert": ("float[6,3] y", f"t = SequenceInsert(s, b) {_STACKED}"),
        "SequenceErase": ("float[2,3] y", f"t = SequenceErase(s, one) {_STACKED}"),
        "SequenceMap": (
            "float[4,3] y",
            "t = SequenceMap(s) <body = each (float[2,3] v) => (float[2,3] w) { w = Neg(v) }> "
            + _STACKED,
        ),
    }
    for op, parts in bodies.items():
        yield family(op, text=_PAIR.format(*parts))
    single = "(float[2,3] a) => ({}) <int64 one = {{1}}> {{ {} }}"
    bodies = {
        "SequenceEmpty": (
            "float[2,3] y",
            f"s = SequenceEmpty() t = SequenceInsert(s, a) {_STACKED}",
        ),
        "SplitToSequence": ("float[1,3] y", "s = SplitToSequence(a, one) y = SequenceAt(s, one)"),
        "Optional": ("float[2,3] y", "o = Optional(a) y = OptionalGetElement(o)"),
        "OptionalGetElement": ("float[2,3] y", "o = Optional(a) y = OptionalGetElement(o)"),
        "OptionalHasElement": ("bool y", "o = Optional(a) y = OptionalHasElement(o)"),
    }
    for op, parts in bodies.items():
        yield family(op, text=single.format(*parts), reference_errs="Optional" in op)


def _random() -> Iterator[Family]:
    like = spread(64, 64, low=0.1, high=0.5)
    for op, parameters in {
        "RandomNormal": {"mean": 1.0, "scale": 0.5},
        "RandomUniform": {"low": 1.0, "high": 3.0},
    }.items():
        attributes = ", ".join(f"{name} = {value}" for name, value in parameters.items())
        text = f"""(float[64,64] x) => (float[64,64] y) {{
          noise = {op}<shape = [64, 64], seed = 1.0, {attributes}>() y = Add(x, noise)
        }}"""
        yield family(op, text=text, x=like, is_random=True)
        yield family(f"{op}Like", input=like, seed=1.0, is_random=True, **parameters)
    yield family("Bernoulli", input=like, seed=1.0, is_random=True)
    yield family("Multinomial", input=floats([[0, 1]]), sample_size=4096, seed=1.0, is_random=True)


def families() -> Iterator[Family]:
    for group in (_control_flow, _constants, _containers, _random):
        yield from group()
