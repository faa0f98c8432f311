"""CausalConvWithState and LinearAttention, against onnx.reference."""

import numpy as np
import pytest

from support import assert_same_outputs, check_gradients, op_counts, optimize, run, runner
from support.runtime import reference_runner
from support.runtime_operators import assert_left, single_node
from support.shapes import assert_describes, declared_types, infer, symbol_values
from support.stateful import (
    UPDATE_RULES,
    attention_operands,
    conv_operands,
    floats,
    given,
    symbolic,
    without_ranks,
)

SIZES = [(2, 4), (1, 1), (3, 0), (0, 2)]
CONV_DIMS = {"x": ["B", 4, "T"], "past": ["B", 4, None]}


def conv(operands, dims=None, **attributes):
    return single_node(
        "CausalConvWithState", operands, outputs=2, dims=dims, domain="", opset=29, **attributes
    )[0]


def attention(operands, *, dynamic=True, outputs=3, **attributes):
    dims = symbolic(operands, B=0, T=1) | {"past": ["B", None, 3, 2]} if dynamic else None
    attributes = {"q_num_heads": 2, "kv_num_heads": 2} | attributes
    return single_node(
        "LinearAttention", operands, outputs=outputs, dims=dims, domain="", opset=29, **attributes
    )[0]


def assert_converts(model, runs, opsets=(26, 11)):
    expect, types = reference_runner(model), declared_types(infer(model))
    pipelines = [f"convert-opset(to={to})" for to in opsets] + ["convert-opset(to=18),simplify"]
    lowered = [runner(optimize(model, pipeline)) for pipeline in pipelines]
    for feeds in map(given, runs):
        expected = expect(feeds)
        for name, value in expected.items():
            assert_describes(types[name], value, symbol_values(model, feeds), name)
        for result in lowered:
            assert_same_outputs(result(feeds), expected)


def assert_gradients(model, operands):
    """Differences come from the reference's own operator."""
    feeds, forward = given(operands), reference_runner(model)
    options = [f"wrt={name}" for name in feeds] + [f"seed={y.name}" for y in model.graph.output[1:]]
    joint = optimize(model, f"joint({','.join(options)}),convert-opset(to=21)")
    seeds = {f"{name}.grad": floats(*value.shape) for name, value in forward(feeds).items()}
    check_gradients(
        joint, feeds | seeds, elements=6, forward=lambda all: forward({n: all[n] for n in feeds})
    )


@pytest.mark.parametrize(
    ("taps", "dilation", "full", "activation"),
    [(3, 1, True, "silu"), (3, 2, False, "none"), (1, 3, True, "swish"), (1, 1, False, "none")],
)
def test_conv(taps, dilation, full, activation):
    runs = [conv_operands(*size, taps=taps, dilation=dilation, full=full) for size in SIZES[:3]]
    model = conv(runs[0], CONV_DIMS, dilation=dilation, activation=activation)
    assert_converts(model, runs)
    assert_gradients(model, runs[0])


def test_conv_of_unknown_channels_and_taps():
    runs = [conv_operands(2, length, taps=taps, dilation=2) for length, taps in [(3, 2), (0, 4)]]
    dims = {name: [None] * value.ndim for name, value in runs[0].items()}
    model = conv(runs[0], dims, dilation=2)
    assert_converts(model, runs)
    assert_gradients(model, runs[0])


@pytest.mark.parametrize("rule", UPDATE_RULES)
@pytest.mark.parametrize(
    ("heads", "options"),
    [((4, 2, 2), {"past": False}), ((2, 2, 6), {"per_key": True})],
    ids=["shared states", "shared keys"],
)
def test_linear_attention(rule, heads, options):
    runs = [attention_operands(*size, rule, heads, **options) for size in SIZES]
    model = attention(
        runs[0], q_num_heads=heads[0], v_num_heads=heads[2] * (heads[2] > 2), update_rule=rule
    )
    assert_converts(model, runs)
    assert_gradients(model, runs[0])


def test_linear_attention_of_unknown_widths():
    runs = [attention_operands(2, 3, per_key=per_key) for per_key in (False, True)]
    dims = {name: [None] * value.ndim for name, value in runs[0].items()}
    model, _ = single_node(
        "LinearAttention",
        runs[0],
        outputs=3,
        dims=dims,
        domain="",
        opset=29,
        q_num_heads=2,
        kv_num_heads=2,
    )
    assert_converts(model, runs)
    assert_gradients(model, runs[1])


@pytest.mark.parametrize(
    ("make", "operands"), [(conv, conv_operands(2, 3)), (attention, attention_operands(2, 3))]
)
def test_operands_of_unknown_rank(make, operands):
    model = make(operands)
    hidden = without_ranks(model)
    expected = reference_runner(model)(operands)
    assert_same_outputs(
        run(optimize(hidden, "convert-opset(to=13)", check=False), operands), expected
    )
    step = f"joint({','.join(f'wrt={name}' for name in operands)}),convert-opset(to=21)"
    feeds = operands | {"y0.grad": floats(*expected["y0"].shape)}
    assert_same_outputs(
        run(optimize(hidden, step, check=False), feeds), run(optimize(model, step), feeds)
    )


def test_no_tokens_hand_the_gradient_on():
    operands = attention_operands(2, 0)
    joint = optimize(
        attention(operands, outputs=2), "joint(wrt=past,wrt=k,seed=y1),convert-opset(to=21)"
    )
    seeds = {"y0.grad": floats(2, 0, 4), "y1.grad": floats(2, 2, 3, 2)}
    results = run(joint, operands | seeds)
    np.testing.assert_array_equal(results["past.grad"], seeds["y1.grad"])
    assert results["k.grad"].shape == (2, 0, 6)


def test_a_single_token_needs_no_scan():
    operands = attention_operands(2, 1)
    model = attention(operands, dynamic=False, scale=0.3)
    assert "Scan" not in op_counts(optimize(model, "decompose"))
    assert_converts(model, [operands], opsets=[7])


@pytest.mark.parametrize("state", [np.float32, np.float16, None])
def test_half_operands_keep_the_type_of_their_state(state):
    operands = {name: value.astype(np.float16) for name, value in attention_operands(2, 5).items()}
    operands["past"] = operands["past"].astype(state) if state else None
    assert_converts(attention(operands), [operands], opsets=[13])


@pytest.mark.parametrize(
    ("make", "operands", "attributes", "stays"),
    [
        (conv, conv_operands(2, 3), {"dilation": 1}, True),
        (conv, conv_operands(2, 3, dilation=2), {"dilation": 2}, False),
        (attention, attention_operands(2, 3), {"v_num_heads": 2, "outputs": 2}, True),
        (
            attention,
            attention_operands(2, 3, heads=(2, 2, 6)),
            {"v_num_heads": 6, "outputs": 2},
            True,
        ),
        (attention, attention_operands(2, 3, heads=(2, 2, 4)), {"v_num_heads": 4}, False),
    ],
)
def test_opset_27_keeps_the_operator_where_it_can(make, operands, attributes, stays):
    model = make(operands, **attributes)
    older = optimize(model, "convert-opset(to=27)")
    assert (model.graph.node[0].op_type in op_counts(older)) == stays
    for result in (older, optimize(older, "convert-opset(to=29)")):
        assert_same_outputs(reference_runner(result)(operands), reference_runner(model)(operands))


def test_simplify_drops_only_the_optional_output():
    model = attention(attention_operands(2, 3))
    del model.graph.output[1:]
    assert len(optimize(model, "simplify").graph.node[0].output) == 2


@pytest.mark.parametrize(
    ("name", "value"),
    [("q_num_heads", 3), ("kv_num_heads", 0), ("v_num_heads", -2), ("update_rule", "sum")],
)
def test_bad_attributes_of_attention_are_named(name, value):
    assert_left(attention(attention_operands(2, 3), **{name: value}), name)


def test_other_bad_nodes_are_named():
    assert_left(attention(attention_operands(2, 3, "delta")), "decay")
    assert_left(conv(conv_operands(2, 3), dilation=0), "dilation")
    assert_left(conv(conv_operands(2, 3), activation="relu"), "activation")
