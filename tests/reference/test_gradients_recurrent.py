"""LSTM, GRU and RNN: their decompositions against onnxruntime's kernels, and their gradients."""

import numpy as np
import pytest

from support import assert_same_outputs, op_counts, optimize, run
from support.gradient_cases import SEEDS, Case, Draw, Operand, build_model, check_drawn

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
# How many of alpha and beta each takes.
SMOOTH = {"Tanh": 0, "Sigmoid": 0, "Softsign": 0, "Softplus": 0, "Affine": 2, "ScaledTanh": 2}
KINKED = {"Relu": 0, "LeakyRelu": 1, "ThresholdedRelu": 1, "Elu": 1, "HardSigmoid": 2}


def activations(draw, op, directions, known):
    names = [draw.choice(*known) for _ in range(directions * ACTIVATIONS[op])]
    if op == "RNN":  # onnxruntime wants one of each parameter a direction, used or not
        names = names[:1] * directions
    counts = [2 if op == "RNN" else known[name] for name in names]
    return {
        "activations": names,
        "activation_alpha": [draw.choice(0.3, 0.6) for n in counts if n > 0] or None,
        "activation_beta": [draw.choice(0.4, 0.7) for n in counts if n > 1] or None,
    }


def layer(draw: Draw, op: str, smooth: bool) -> Case:
    def maybe(value):
        return draw.choice(value, value, None)

    steps, batch, features, hidden = (draw.integer(1, 4) for _ in range(4))
    direction = draw.choice("forward", "reverse", "bidirectional")
    ways, width = 1 + (direction == "bidirectional"), GATES[op] * hidden
    shortest = 1 if op == "RNN" else 0  # onnxruntime's RNN leaves an empty sequence's state unset
    lengths = draw.rng.integers(shortest, steps, batch, np.int32, endpoint=True)
    inputs = [
        draw.floats([steps, batch, features], -1, 1),
        draw.floats([ways, width, features], -0.7, 0.7),
        draw.floats([ways, width, hidden], -0.7, 0.7),
        maybe(draw.floats([ways, 2 * width], -0.5, 0.5)),
        draw.choice(Operand(lengths), None),
        maybe(draw.floats([ways, batch, hidden], -1, 1)),
    ]
    attributes = {"hidden_size": hidden, "direction": direction}
    if op == "LSTM":
        inputs.append(maybe(draw.floats([ways, batch, hidden], -1, 1)))
        inputs.append(maybe(draw.floats([ways, 3 * hidden], -0.5, 0.5)))
        attributes["input_forget"] = draw.flag()
    if op == "GRU":
        attributes["linear_before_reset"] = draw.flag()
    if not smooth:
        attributes["clip"] = draw.choice(None, 0.5)
    if draw.flag():
        attributes |= activations(draw, op, ways, SMOOTH if smooth else SMOOTH | KINKED)
    return Case(op, inputs, attributes, draw.integer(1, 3 if op == "LSTM" else 2))


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("seed", range(5 * len(SEEDS)))
def test_decomposition(op, seed):
    draw = Draw(seed, op, 7, 22)
    case = layer(draw, op, smooth=False)
    model, feeds = build_model(case, draw.opset, np.float32, seed)
    lowered = optimize(model, "decompose")
    assert op not in op_counts(lowered)
    assert lowered.opset_import[0].version <= max(draw.opset, 9)
    assert_same_outputs(run(lowered, feeds), run(model, feeds))


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("seed", SEEDS)
def test_batch_first(op, seed):
    """onnxruntime has no layout=1, so the judge is the same layer with its operands transposed."""
    case = layer(Draw(seed, op, 14, 22), op, smooth=True)
    model, feeds = build_model(case, 14, np.float32, seed)
    expected = run(model, feeds)
    model.graph.node[-1].attribute.add(name="layout", i=1, type="INT")
    for value in model.graph.input:
        if value.name in ("x0", "x5", "x6"):
            feeds[value.name] = feeds[value.name].swapaxes(0, 1)
            value.type.tensor_type.shape.dim.insert(0, value.type.tensor_type.shape.dim.pop(1))
    expected = {name: np.moveaxis(value, -2, 0) for name, value in expected.items()}
    assert_same_outputs(run(optimize(model, "decompose"), feeds), expected)


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("seed", SEEDS)
def test_gradient(op, seed):
    check_drawn(lambda draw: layer(draw, op, smooth=True), seed, name=op)


def test_padding_reaches_no_gradient():
    model = """<ir_version: 10, opset_import: ["" : 18]>
      g (float[2,1,1] x, float[1,3,1] w, float[1,3,1] r) => (float[2,1,1,1] y) <int32[1] n = {1}> {
        y = GRU <hidden_size = 1, direction = "reverse"> (x, w, r, "", n) }"""
    joint, weight = optimize(model, "joint(wrt=x, wrt=w)"), np.ones((1, 3, 1), np.float32)
    feeds = {"w": weight, "r": weight, "y.grad": np.ones((2, 1, 1, 1), np.float32)}
    clean, dirty = (run(joint, feeds | {"x": np.float32([[[1]], [[v]]])}) for v in (0, np.nan))
    assert_same_outputs(dirty, clean)
    assert clean["x.grad"][0] != 0 == clean["x.grad"][1]
