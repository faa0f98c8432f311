"""fuse makes one LSTM node of the cells that an exporter unrolled, and of nothing else."""

import numpy as np
import pytest
from onnx import numpy_helper

import support

STEPS, INPUTS, HIDDEN = 4, 3, 5


def unrolled(
    *,
    batch="N",
    reverse=False,
    flip=False,
    gates="ifgo",
    bias=True,
    zeros=False,
    outputs="all h c",
    edit=None,
):
    times = range(STEPS)[:: -1 if reverse else 1]
    pieces = ", ".join(f"x{t}" for t in range(STEPS))
    lines = ["xw = MatMul (x, w)", "xb = Add (xw, wb)" if bias else "xb = Identity (xw)"]
    lines += ["xs = Slice (xb, back, far, first, back)" if flip else "xs = Identity (xb)"]
    split = ", ".join(pieces.split(", ")[:: -1 if flip else 1])
    lines += [f"{split} = Split <num_outputs = {STEPS}> (xs)"]
    h, c = "h_in", "c_in"
    for t in times:
        lines += [
            f"hr{t} = MatMul ({h}, r)",
            f"hb{t} = Add (hr{t}, rb)" if bias else f"hb{t} = Identity (hr{t})",
            f"flat{t} = Squeeze (x{t}, first)",
            f"sum{t} = Add (hb{t}, flat{t})",
            ", ".join(f"{g}{t}" for g in gates) + f" = Split <axis = 2, num_outputs = 4> (sum{t})",
            *(f"s{g}{t} = {'Tanh' if g == 'g' else 'Sigmoid'} ({g}{t})" for g in gates),
            f"old{t} = Mul (sf{t}, {c})",
            f"new{t} = Mul (si{t}, sg{t})",
            f"c{t} = Add (old{t}, new{t})",
            f"tc{t} = Tanh (c{t})",
            f"h{t} = Mul (so{t}, tc{t})",
        ]
        h, c = f"h{t}", f"c{t}"
    lines += [f"all = Concat <axis = 0> ({pieces.replace('x', 'h')})"]
    lines += [f"h = Identity ({h})", f"c = Identity ({c})"]
    body = "\n".join(lines)
    assert not edit or edit[0] in body
    state = f"float[1,{batch},{HIDDEN}]"
    inputs = f"float[{STEPS},{batch},{INPUTS}] x" + (
        "" if zeros else f", {state} h_in, {state} c_in"
    )
    results = ", ".join(f"float[?,{batch},{HIDDEN}] {name}" for name in outputs.split())
    model = support.as_model(
        f'<ir_version: 10, opset_import: ["" : 18]> g ({inputs}) => ({results})'
        " <int64[1] first = {0}, int64[1] back = {-1}, int64[1] far = {-99}>"
        f" {{ {body.replace(*edit) if edit else body} }}"
    )
    rng, width = np.random.default_rng(0), 4 * HIDDEN
    shapes = {"w": (INPUTS, width), "r": (HIDDEN, width), "r2": (HIDDEN, width)}
    arrays = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    arrays |= {name: rng.normal(size=width) for name in ("wb", "rb")}
    arrays |= {name: np.zeros((1, batch, HIDDEN)) for name in ("h_in", "c_in") if zeros}
    for name, array in arrays.items():
        model.graph.initializer.append(numpy_helper.from_array(array.astype(np.float32), name))
    return model


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    "form",
    [
        {},
        {"gates": "gofi"},
        {"flip": True},
        {"bias": False},
        {"batch": 2, "zeros": True},
        {"outputs": "all"},
        {"outputs": "h"},
    ],
    ids=str,
)
def test_cells_become_one_node(form, reverse):
    model = unrolled(reverse=reverse, **form)
    result = support.optimize(model, "assume(equal=*,nonzero=*),simplify")
    assert support.op_counts(result).keys() - {"Squeeze"} == {"LSTM"}
    support.assert_same_results(model, result)


def test_an_empty_batch_still_runs():
    model = unrolled()
    result = support.optimize(model, "assume(equal=*),simplify")
    assert support.op_counts(result)["LSTM"] == 1
    support.assert_same_results(model, result, (3, 1, 0))


def test_states_that_may_be_broadcast_stay():
    assert "LSTM" not in support.op_counts(support.optimize(unrolled(), "simplify"))


@pytest.mark.parametrize(
    "form",
    [
        {"outputs": "all c1"},
        {"outputs": "all h1"},
        {"edit": ("MatMul (h1, r)", "MatMul (h1, r2)")},
        {"edit": ("Add (hr2, rb)", "Add (hr2, wb)")},
        {"edit": ("Mul (sf2, c1)", "Mul (sf2, c0)")},
        {"edit": ("i1, f1", "f1, i1")},
        {"edit": ("Sigmoid (o1)", "Tanh (o1)")},
        {"edit": ("(h0, h1, h2", "(h0, h2, h1")},
        {"edit": ("x0, x1, x2", "x0, x2, x1")},
        {"edit": ("Add (hr0, rb)", "Add (hr0, wb)"), "batch": 2, "zeros": True},
    ],
    ids=str,
)
def test_other_recurrences_stay(form):
    model = unrolled(**form)
    result = support.optimize(model, "assume(equal=*),simplify")
    assert "LSTM" not in support.op_counts(result)
    support.assert_same_results(model, result)


def test_lowered_model_stays_lowered():
    model = unrolled(batch=2)
    assert "LSTM" not in support.op_counts(support.optimize(model, "simplify(skip=fuse)"))
