"""The two halves of a joint graph agree with each other, and together compute what it does."""

import json

import numpy as np
import onnx
import pytest

from support import (
    all_nodes,
    as_model,
    assert_close,
    make_inputs,
    op_counts,
    optimize,
    refusal,
    run,
    shared_files,
    signature,
)
from support.halves import Halves

HEAD = '<ir_version: 10, opset_import: ["" : 18, "acme" : 1]>\n'
EXPENSIVE = ["MatMul", "Gemm", "Conv", "ConvTranspose", "Einsum", "LSTM", "Loop", "If"]
LEVELS = ["none", "cheap", "more"]

LAYERS = """g (float[N,8] x, float[8,16] w, float[16] scale, float[16,4] v) => (float[N,4] y) {
    h = MatMul (x, w)
    s = Sin (h)
    n = LayerNormalization (s, scale)
    p = Softmax (n)
    y = MatMul (p, v)
}"""
BRANCH = """g (float[N,4] x, float[4,4] w, bool c) => (float[N,4] y) {
    h = MatMul (x, w)
    y = If (c) <
        then_branch = a () => (float[N,4] s) { s = Sin (h) },
        else_branch = b () => (float[N,4] m) { m = MatMul (h, w) }>
}"""
LOOP = """g (float[N,4] x, float[4,4] w, int64 trips) => (float[N,4] y) {
    h = MatMul (x, w)
    y = Loop (trips, "", x) <body = b (int64 i, bool c, float[N,4] s) => (bool d, float[N,4] t) {
        d = Identity (c)
        m = Mul (s, h)
        t = Tanh (m)
    }>
}"""
SEQUENCE = """g (float[N,4] x, float[4,4] w, int64 trips) => (float[?,4] y) {
    empty = SequenceEmpty <dtype = 1> ()
    items = Loop (trips, "", empty) <
        body = b (int64 i, bool c, seq(float) s) => (bool d, seq(float) t) {
            d = Identity (c)
            m = MatMul (x, w)
            e = Sin (m)
            t = SequenceInsert (s, e)
        }>
    y = ConcatFromSequence <axis = 0> (items)
}"""
UNRANKED = """g (float[N,4] x, float[4,4] w, bool c) => (float loss) {
    h = MatMul (x, w)
    u = If (c) <
        then_branch = a () => (float[N,4] s) { s = Neg (h) },
        else_branch = b () => (float[?] m) {
            flat = Constant <value_ints = [-1]> ()
            m = Reshape (h, flat)
        }>
    e = Sin (u)
    loss = ReduceSum <keepdims = 0> (e)
}"""
GRADIENT_IS_FORWARD = """g (float[4] w) => (float loss) {
    e = Exp (w)
    loss = ReduceSum <keepdims = 0> (e)
}"""
DROPOUT = """g (float[N,64] x, float[64] w) => (float[N,64] y)
    <float ratio = {0.5}, bool training = {1}> {
    h = Mul (x, w)
    y = Dropout (h, ratio, training)
}"""


def assert_halves_make_the_whole(joint, halves, feeds):
    expected = run(joint, feeds)
    early = halves.run_forward(feeds)
    results = {k: v for k, v in early.items() if k not in halves.saved}
    results |= halves.run_backward(feeds, early)
    assert list(results) == list(expected)
    for name, value in expected.items():
        np.testing.assert_array_equal(results[name], value, err_msg=name)


def assert_signature_is_true(half, joint):
    for side, values in (("inputs", half.graph.input), ("outputs", half.graph.output)):
        entries = signature(half)[side]
        assert [entry["name"] for entry in entries] == [value.name for value in values]
        assert all(e["kind"] == "saved" or e in signature(joint)[side] for e in entries)


def saved_declarations(values, halves):
    return [value for value in values if value.name in halves.saved]


@pytest.mark.parametrize("pipeline", ["joint", "decompose,loss(kind=mean),joint,simplify"])
@pytest.mark.parametrize("path", shared_files("zoo/*.onnx"), ids=lambda path: path.stem)
def test_zoo(path, pipeline):
    joint = optimize(path, pipeline)
    halves = Halves(joint)
    feeds = dict(np.load(path.with_suffix(".inputs.npz")))
    if pipeline == "joint":
        feeds["output.grad"] = np.load(path.with_suffix(".expected.npz"))["output.grad"]
    assert_halves_make_the_whole(joint, halves, feeds)

    whole, first, second = map(op_counts, (joint, halves.forward, halves.backward))
    assert all(first[op] + second[op] <= whole[op] for op in EXPENSIVE)
    assert_signature_is_true(halves.forward, joint)
    assert_signature_is_true(halves.backward, joint)
    read = {name for node in all_nodes(halves.backward.graph) for name in node.input}
    assert {value.name for value in halves.backward.graph.input} <= read

    # A half that is cut in the same run as joint fits one that is cut from the file.
    direct = optimize(path, f"{pipeline},partition(part=forward)")
    assert saved_declarations(direct.graph.output, halves) == saved_declarations(
        halves.backward.graph.input, halves
    )
    assert signature(direct) == signature(halves.forward)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("after", ["", ",simplify"])
@pytest.mark.parametrize("name", ["LAYERS", "BRANCH", "LOOP", "UNRANKED", "GRADIENT_IS_FORWARD"])
def test_structures(name, after, level):
    joint = optimize(HEAD + globals()[name], f"joint(wrt=w){after}")
    halves = Halves(joint, options=f", recompute={level}")
    for seed in range(4):
        feeds = make_inputs(joint, seed + 1, seed=seed, ranges={"trips": (2, 3)})
        feeds |= {"c": np.array(seed % 2 == 0)} if "c" in feeds else {}
        assert_halves_make_the_whole(joint, halves, feeds)


def test_a_sequence_is_saved_as_one():
    joint = optimize(HEAD + SEQUENCE, "joint(wrt=w)")
    halves = Halves(joint)
    feeds = make_inputs(joint, {"N": 2, "": 6}, ranges={"trips": (3, 3)})
    feeds["y.grad"] = np.arange(24, dtype=np.float32).reshape(6, 4)
    assert_halves_make_the_whole(joint, halves, feeds)
    assert any(value.type.HasField("sequence_type") for value in halves.forward.graph.output)


def test_more_recomputation_saves_less():
    joint = optimize(HEAD + LAYERS, "joint(wrt=w, wrt=scale, wrt=v)")
    feeds = make_inputs(joint, 64)
    none, cheap, more = (
        Halves(joint, options=f", recompute={level}").saved_bytes(feeds) for level in LEVELS
    )
    assert none > cheap > more == 64 * 16 * 4


def test_nominal_size_decides_between_static_and_dynamic():
    model = """g (float[N,1] x, float[1,1] a, float[8,1] b, float[N,8] w) => (float[N,8] y) {
        column = MatMul (x, a)
        other = MatMul (b, a)
        row = Transpose (other)
        outer = Add (column, row)
        y = Mul (outer, w)
    }"""
    joint = optimize(HEAD + model, "joint(wrt=w)")
    assert Halves(joint).saved == ["column", "row"]
    assert Halves(joint, options=", nominal=1").saved == ["outer"]


def test_two_forward_runs_before_their_backward_runs():
    joint = optimize(HEAD + LAYERS, "joint(wrt=w, wrt=x)")
    halves = Halves(joint)
    batches = [make_inputs(joint, size, seed=size) for size in (2, 5)]
    results = [halves.run_forward(feeds) for feeds in batches]
    for feeds, early in zip(batches, results, strict=True):
        expected = run(joint, feeds)
        for name, value in halves.run_backward(feeds, early).items():
            np.testing.assert_array_equal(value, expected[name])


@pytest.mark.parametrize("level", LEVELS)
def test_dropout_is_drawn_once(level):
    halves = Halves(HEAD + DROPOUT, "joint(wrt=x),", f", recompute={level}")
    assert "Dropout" not in op_counts(halves.backward)
    feeds = make_inputs(halves.forward) | {"y.grad": np.ones((3, 64), np.float32)}
    results = [halves.run_forward(feeds) for _ in range(2)]
    assert not np.array_equal(results[0]["y"], results[1]["y"])
    for early in results:
        gradient = halves.run_backward(feeds, early)["x.grad"]
        assert_close(gradient, np.where(early["y"] != 0, 2 * feeds["w"], np.float32(0)))
    assert halves.saved_bytes(feeds) == 3 * 64


def test_a_mutated_buffer_may_be_updated_between_the_halves():
    model = """g (float[4] x, float[4] state, float[4] w) => (float[4] next, float[4] y) {
        next = Add (state, x)
        y = Mul (state, w)
    }"""
    joint = optimize(HEAD + model, "mutate(output=next, target=state),joint(loss=y, wrt=w)")
    halves = Halves(joint)
    assert signature(halves.forward)["outputs"][0] == signature(joint)["outputs"][0]
    feeds = make_inputs(joint)
    early = halves.run_forward(feeds)
    late = halves.run_backward(feeds | {"state": early["next"]}, early)
    assert list(late) == ["w.grad"]
    assert_close(late["w.grad"], feeds["state"] * feeds["y.grad"])


def test_the_update_step_goes_to_the_backward_half():
    model = """g (float[N,2] x) => (float[N,2] y) <float[2,2] w = {1, 2, 3, 4}> {
        h = MatMul (x, w)
        y = Sin (h)
    }"""
    step = optimize(HEAD + model, "loss(kind=mse),joint,optimizer(kind=adam)")
    assert_halves_make_the_whole(step, Halves(step), make_inputs(step))


def test_a_value_without_a_type_cannot_be_saved():
    model = as_model(
        HEAD
        + """g (float[4] x, float[4] w) => (float[4] y, float[4] g) {
            u = acme.Warp (x)
            y = Mul (u, w)
            g = acme.Unwarp (u)
        }"""
    )
    outputs = [{"name": "g", "kind": "gradient_to_user_input", "target": "w"}]
    roles = {"version": 1, "inputs": [], "outputs": outputs}
    onnx.helper.set_model_props(model, {"onnxopt.signature": json.dumps(roles)})
    assert 'cannot save "u"' in refusal(model, "partition(part=forward)")


def test_a_half_is_no_joint_graph():
    for part in ("forward", "backward"):
        pipeline = f"joint(wrt=w),partition(part={part}),partition(part=forward)"
        assert "needs a joint graph" in refusal(HEAD + LAYERS, pipeline)
