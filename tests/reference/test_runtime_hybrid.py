"""onnxruntime's causal convolutions, linear attention and gates, against its kernels."""

import numpy as np
import pytest

from support import optimize, runner
from support.gradients import GRADIENT_KINDS, signature
from support.runtime_operators import assert_differentiates, assert_left, assert_lowers, single_node
from support.stateful import (
    UPDATE_RULES,
    attention_operands,
    conv_operands,
    floats,
    given,
    symbolic,
)


def assert_works(op_type, runs, *, oracle=None, **options):
    """The first run makes the model, and has its gradients checked."""
    model, feeds = single_node(op_type, runs[0], **options)
    lowered = assert_lowers(model, *map(given, runs), oracle=oracle)
    assert lowered.opset_import[0].version == options.get("opset", 14)
    if not any(value.dtype == np.float16 for value in feeds.values()):
        wrt = [name for name, value in feeds.items() if value.dtype == np.float32]
        later = [output.name for output in model.graph.output[1:]]
        assert_differentiates(model, feeds, wrt, later, elements=6)


def halved(operands, *kept):
    return {
        name: x if x is None or name in kept or x.dtype != np.float32 else x.astype(np.float16)
        for name, x in operands.items()
    }


@pytest.mark.parametrize("activation", ["silu", "sigmoid"])
@pytest.mark.parametrize(("size", "dtype"), [(6, np.float32), (3, np.float32), (3, np.float16)])
def test_gated_rms_norm(activation, size, dtype):
    shapes = [{"x": (n, 2, 6), "scale": (size,), "gate": (n, 2, 6)} for n in (3, 0)]
    runs = [{name: floats(*s, dtype=dtype) for name, s in shape.items()} for shape in shapes]
    dims = symbolic(runs[0], B=0)
    assert_works("GatedRMSNorm", runs, dims=dims, opset=11, activation=activation, epsilon=0.01)


def test_gated_add():
    operands = {"x": floats(2, 3, 4), "y": floats(2, 3, 4), "gate": floats(2, 3, 1)}
    assert_works("GatedAdd", [operands])
    assert_works("GatedAdd", [halved(operands)])

    def projected(f):  # which only CUDA has
        return {"y0": f["x"] + f["y"] / (1 + np.exp(-f["gate"] @ f["w"]))}

    operands |= {"gate": floats(2, 3, 5), "w": floats(5, 1)}
    assert_works("GatedAdd", [operands], oracle=projected)


def test_linear_attention_gate():
    operands = {"a": floats(2, 3, 4), "bias": floats(4), "scale": floats(4), "b": floats(2, 3, 4)}
    large = operands | {"a": operands["a"] * 400}
    assert_works("LinearAttentionGate", [operands, large], outputs=2)
    assert_works("LinearAttentionGate", [halved(operands, "bias", "scale")], outputs=2)
    assert_works("LinearAttentionGate", [operands | {"b": None}])


def channels_last(operands):
    """With two axes of channels."""
    return operands | {
        name: x.swapaxes(1, 2).reshape(len(x), x.shape[2], 2, 2)
        for name, x in given(operands).items()
        if name in ("x", "past")
    }


@pytest.mark.parametrize("last", [0, 1])
@pytest.mark.parametrize(
    ("dilation", "full", "activation"), [(1, True, "silu"), (2, False, "none")]
)
def test_causal_conv(last, dilation, full, activation):
    runs = [conv_operands(*size, dilation=dilation, full=full) for size in [(2, 5), (1, 1), (2, 0)]]
    dims = {"x": ["B", 4, "T"], "past": ["B", 4, 2]}
    if last:
        runs, dims = [*map(channels_last, runs)], {"x": ["B", "T", 2, 2], "past": ["B", 2, 2, 2]}
    assert_works(
        "CausalConvWithState",
        runs,
        outputs=2,
        dims=dims,
        opset=11,
        activation=activation,
        dilation=dilation,
        channels_last=last,
    )


def windowed(op_type, operands, time_axis, window, **attributes):
    """Only CUDA has state_window. Each slot is the state that the CPU gives for a prefix."""
    dims = {name: [None] * value.ndim for name, value in operands.items()}
    kernel = runner(single_node(op_type, operands, outputs=2, dims=dims, **attributes)[0])
    sequences = {"x", "q", "k", "v", "decay", "beta"} & set(operands)

    def oracle(feeds):
        feeds = feeds | {"past": feeds["past"][-1]}
        whole = kernel(feeds)
        length = whole["y0"].shape[time_axis]
        slots = [
            kernel(feeds | {n: feeds[n].take(range(end), time_axis) for n in sequences})["y1"]
            if end > 0
            else np.zeros_like(whole["y1"])
            for end in range(length - window + 1, length + 1)
        ]
        return whole | {"y1": np.stack(slots)}

    return oracle


@pytest.mark.parametrize(
    ("op_type", "make", "time_axis", "attributes"),
    [
        ("CausalConvWithState", conv_operands, 2, {}),
        (
            "CausalConvWithState",
            lambda *s: channels_last(conv_operands(*s)),
            1,
            {"channels_last": 1},
        ),
        ("LinearAttention", attention_operands, 1, {"q_num_heads": 2, "kv_num_heads": 2}),
    ],
)
def test_state_window(op_type, make, time_axis, attributes):
    runs = [make(2, length) for length in (5, 3, 1)]
    oracle = windowed(op_type, runs[0], time_axis, 3, **attributes)
    runs = [run | {"past": floats(3, *run["past"].shape)} for run in runs]
    dims = {
        name: ["T" if axis == time_axis else size for axis, size in enumerate(value.shape)]
        for name, value in runs[0].items()
        if name not in ("w", "bias", "past")
    }
    assert_works(op_type, runs, oracle=oracle, outputs=2, dims=dims, state_window=3, **attributes)


@pytest.mark.parametrize(
    ("rule", "heads", "options"),
    [
        ("gated_delta", (2, 2, 4), {}),
        ("gated", (4, 2, 2), {"per_key": True}),
        ("delta", (4, 1, 2), {"per_key": True, "past": False}),
        ("linear", (1, 2, 4), {"past": False}),
    ],
)
def test_linear_attention(rule, heads, options):
    runs = [attention_operands(*size, rule, heads, **options) for size in [(2, 4), (1, 1), (2, 0)]]
    assert_works(
        "LinearAttention",
        runs,
        outputs=2,
        dims=symbolic(runs[0], B=0, T=1) | {"past": ["B", heads[2], 3, 2]},
        opset=11,
        q_num_heads=heads[0],
        kv_num_heads=heads[2],
        update_rule=rule,
        scale=float(rule == "gated_delta"),
    )


def offsets_of(lengths):
    return np.cumsum([0, *lengths], dtype=np.int32)


def varlen_operands(lengths, dilation=1, capacity=0):
    return {
        "x": floats(sum(lengths), 4),
        "w": floats(4, 1, 3),
        "offsets": offsets_of(lengths),
        "bias": None if capacity else floats(4),
        "past": floats(len(lengths), 4, 2 * dilation),
        "counts": np.int32([2, 9, -1][: len(lengths)]) if capacity else None,
    }


@pytest.mark.parametrize(
    ("dilation", "capacity", "change"), [(1, 0, dict), (2, 3, dict), (1, 3, halved)]
)
def test_varlen_causal_conv(dilation, capacity, change):
    runs = [change(varlen_operands(n, dilation, capacity)) for n in ([5, 1, 2], [1], [1, 6])]
    assert_works(
        "VarlenCausalConvWithState",
        runs,
        outputs=3 if capacity else 2,
        dims={"x": ["N", 4], "offsets": ["M"], "past": ["B", 4, 2 * dilation], "counts": ["B"]},
        activation="silu",
        dilation=dilation,
        state_update_capacity=capacity,
    )


def delta_operands(layout, lengths, rule="gated_delta", *, packed=False, per_key=False):
    tokens = (len(lengths), lengths[0]) if layout == "rows" else (sum(lengths),)
    return {
        "q": floats(*tokens, 20) if packed else floats(*tokens, 2, 3),
        "k": None if packed else floats(*tokens, 2, 3),
        "v": None if packed else floats(*tokens, 4, 2),
        "offsets": offsets_of(lengths) if layout == "ragged" else None,
        "decay": -np.abs(floats(*tokens, 4, *[3] * per_key)) if "gated" in rule else None,
        "beta": np.abs(floats(*tokens, 4)) if "delta" in rule else None,
        "past": floats(len(lengths), 4, 2, 3),
        "a_log": None,
        "dt_bias": None,
        "counts": None,
        "active": None,
    }


def assert_delta_net_works(runs, **options):
    first, second = given(runs[0]), given(runs[1])
    dims = {
        name: [a if a == b else None for a, b in zip(x.shape, second[name].shape, strict=True)]
        for name, x in first.items()
    }
    assert_works("GatedDeltaNet", runs, dims=dims, **{"outputs": 2} | options)


LENGTHS = {"rows": [[3, 3], [1]], "uniform": [[3, 3], [1]], "ragged": [[3, 0, 1], [1, 4]]}


@pytest.mark.parametrize(
    ("layout", "rule", "packed"),
    [(layout, "gated_delta", True) for layout in LENGTHS]
    + [(layout, rule, False) for layout, rule in zip(LENGTHS, UPDATE_RULES, strict=False)],
)
def test_gated_delta_net_and_its_captured_updates(layout, rule, packed):
    runs = [
        delta_operands(layout, lengths, rule, packed=packed, per_key=not packed)
        | {"counts": np.int32([1, 9, -1][: len(lengths)]), "active": np.int32([active])}
        for active in (1, 0)
        for lengths in LENGTHS[layout]
    ]
    assert_delta_net_works(runs, outputs=3, update_rule=rule, state_update_capacity=2, scale=0.7)


@pytest.mark.parametrize(
    ("layout", "gate", "bias", "change"),
    [
        ("rows", "qwen", (4,), dict),
        ("ragged", "softplus", (12,), dict),
        ("rows", "kda", (4, 3), dict),
        ("ragged", "sigmoid", (4,), lambda operands: halved(operands, "a_log", "dt_bias")),
    ],
)
def test_gated_delta_net_with_activations(layout, gate, bias, change):
    runs = [
        change(
            delta_operands(layout, lengths, per_key=bias != (4,))
            | {"past": None, "a_log": floats(4), "dt_bias": floats(*bias)}
        )
        for lengths in LENGTHS[layout]
    ]
    tiny = [runs[1] | {"q": runs[1]["q"] * size} for size in (1e-3, 1e-6, 0)]  # to show epsilon
    assert_delta_net_works(
        runs + tiny,
        opset=13,
        gate_activation=gate,
        gate_lower_bound=-2.0,
        beta_activation="sigmoid",
        qk_l2_norm=1,
    )


def test_a_sequence_does_not_spoil_its_neighbours():
    operands = delta_operands("ragged", [1, 3, 2])
    operands["v"][[1, 5]] = np.nan
    model, feeds = single_node("GatedDeltaNet", operands, outputs=3)
    results = runner(assert_lowers(model, feeds))(feeds)
    assert np.isfinite(results["y1"][0]).all()


@pytest.mark.parametrize("pipeline", ["joint", "decompose,joint"])
@pytest.mark.parametrize(
    ("op_type", "operands", "attributes", "trained"),
    [
        ("CausalConvWithState", conv_operands(2, 3), {"outputs": 2}, ["w", "bias"]),
        ("VarlenCausalConvWithState", varlen_operands([2, 1]), {"outputs": 2}, ["w", "bias"]),
        ("GatedRMSNorm", {"x": floats(2, 6), "w": floats(3), "gate": floats(2, 6)}, {}, ["w"]),
        ("LinearAttentionGate", {"a": floats(1, 2, 3), "b": floats(3), "w": floats(3)}, {}, "bw"),
        (
            "GatedDeltaNet",
            delta_operands("rows", [2, 2]) | {"a_log": floats(4), "dt_bias": floats(4)},
            {"gate_activation": "qwen"},
            ["a_log", "dt_bias"],
        ),
    ],
)
def test_parameters(pipeline, op_type, operands, attributes, trained):
    if "past" in operands:
        operands = operands | {"past": np.zeros_like(operands["past"])}
    model, _ = single_node(op_type, operands, stored=[*trained, "past"], **attributes)
    outputs = signature(optimize(model, pipeline))["outputs"]
    assert {entry["target"] for entry in outputs if entry["kind"] in GRADIENT_KINDS} == set(trained)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ndim", 2),
        ("input_channels", 2),
        ("input_channel_offset", 1),
        ("state_length", 4),
        ("state_channels_last", 1),
        ("state_update_capacity", 2),
        ("state_window", 1 << 40),
    ],
)
def test_refused_attributes_of_the_convolution(name, value):
    model, _ = single_node("CausalConvWithState", conv_operands(2, 3), outputs=2, **{name: value})
    assert_left(model, name)


def test_other_refusals():
    dynamic = {"kernel_delta": floats(3, 2, 4), "previous_mask": floats(3, 1)}
    model, _ = single_node("VarlenCausalConvWithState", varlen_operands([3]) | dynamic, outputs=2)
    assert_left(model, "kernel_delta")
    for name, value in [("gate_activation", "relu"), ("state_update_capacity", 2)]:
        model, _ = single_node("GatedDeltaNet", delta_operands("rows", [2]), **{name: value})
        assert_left(model, name)
