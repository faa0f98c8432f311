"""MoE and QMoE against the CPU's kernels, and against numpy for what only the GPU's can do."""

import numpy as np
import pytest
from ml_dtypes import float4_e2m1fn, float8_e4m3fn, float8_e8m0fnu

from support.compare import assert_same_outputs
from support.packed_weights import (
    RNG,
    assert_lowers_packed,
    floats,
    interleaved,
    random_bytes,
    steps,
    unpacked,
)
from support.program import optimize
from support.runtime import run
from support.runtime_operators import assert_differentiates, assert_left, assert_lowers, single_node

EXPERTS, WIDTH, INNER = 4, 32, 64
MOE = ["x", "logits", "w1", "b1", "w2", "b2", "w3", "b3"]
QMOE = [*MOE[:2], *(f"{role}{number}" for number in "123" for role in "wsb")]
QMOE += ["z1", "z2", "z3", "given", "global1", "global2", "act_scale"]
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
CLAMPED = {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.7}


def tokens(batch=2, length=3, dtype=np.float32):
    x, logits = floats(batch, length, WIDTH), floats(batch * length, EXPERTS)
    return {"x": x.astype(dtype), "logits": logits.astype(dtype)}


def layer_sizes(attributes, third):
    rows = 2 * INNER if attributes.get("swiglu_fusion") else INNER
    sizes = {1: (rows, WIDTH), 2: (WIDTH, INNER)} | ({3: (INNER, WIDTH)} if third else {})
    return {number: (EXPERTS, *size) for number, size in sizes.items()}


def node(order, inputs, opset=14, **attributes):
    fed = ("x", "logits", "given")
    dims = {"x": ["batch", "length", WIDTH][-inputs["x"].ndim :]}
    while order[-1] not in inputs:
        order = order[:-1]
    return single_node(
        "MoE" if "s1" not in order else "QMoE",
        {name: inputs.get(name) for name in order},
        stored=[name for name in order if name not in fed],
        dims=dims
        | {name: ["tokens", inputs[name].shape[-1]] for name in fed[1:] if name in inputs},
        opset=opset,
        **{"k": 2} | attributes,
    )


def float_experts(attributes, third=False, biases=True):
    inputs = tokens()
    for number, sizes in layer_sizes(attributes, third).items():
        inputs[f"w{number}"] = floats(*sizes) / 6
        inputs[f"b{number}"] = floats(*sizes[:2]) / 4 if biases else None
    return inputs


def integer_experts(attributes, zeros=False, third=False, dtype=np.float32):
    """The inputs, and the same with the weights in float."""
    inputs, block = tokens(dtype=dtype), attributes.get("block_size")
    weights = {}
    for number, (*lead, length) in layer_sizes(attributes, third).items():
        bits = attributes.get(
            f"fc{number}_expert_weight_bits", attributes.get("expert_weight_bits", 4)
        )
        blocks = [*lead, length // block] if block else lead
        w = inputs[f"w{number}"] = random_bytes(*lead, length * bits // 8)
        scales = inputs[f"s{number}"] = steps(*blocks, size=0.6 / 2**bits, dtype=dtype)
        inputs[f"b{number}"] = floats(*lead, dtype=dtype) / 4
        middle = np.full(blocks, 2 ** (bits - 1), "f")
        if zeros:
            inputs[f"z{number}"] = random_bytes(*blocks[:-1], -(-blocks[-1] * bits // 8))
            middle = unpacked(inputs[f"z{number}"], bits)[..., : blocks[-1]]
        levels = unpacked(w, bits).reshape(*blocks, -1)
        weights[f"w{number}"] = ((levels - middle[..., None]) * scales[..., None]).reshape(
            *lead, -1
        )
    return inputs, inputs | weights


def softmax(logits):
    powers = np.exp(logits - logits.max())
    return powers / powers.sum()


def hidden_units(first, third, attributes):
    kind, fusion = attributes.get("activation_type", "relu"), attributes.get("swiglu_fusion")
    if fusion:
        first, third = (first[::2], first[1::2]) if fusion == 1 else np.split(first, 2)
    if kind == "swiglu":
        limit, alpha = attributes.get("swiglu_limit", np.inf), attributes.get("activation_alpha", 1)
        gate = first if attributes.get("swiglu_limit_after_activation") else first.clip(max=limit)
        linear = third.clip(-limit, limit) + attributes.get("activation_beta", 0)
        return (gate / (1 + np.exp(-alpha * gate))).clip(max=limit) * linear
    gelu = first / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (first + 0.044715 * first**3)))
    results = {"relu2": first.clip(0) ** 2, "silu": first / (1 + np.exp(-first)), "geglu": gelu}
    return results[kind] * (1 if third is None else third)


def shares_of(logits, chosen, attributes):
    if not attributes.get("use_sparse_mixer"):
        normalizes = attributes.get("normalize_routing_weights") == 1
        return softmax(logits[chosen]) if normalizes else softmax(logits)[chosen]
    shares = []
    for place, expert in enumerate(chosen):
        far = logits[expert] - logits > 0.02 * np.maximum(abs(logits), logits[expert])
        far[chosen[:place]] = True
        shares.append(softmax(np.where(far, -np.inf, logits))[expert])
    return shares


def by_numpy(inputs, attributes):
    def layer(number, expert, x):
        if f"w{number}" not in inputs:
            return None
        return inputs[f"w{number}"][expert].astype("d") @ x + inputs[f"b{number}"][expert]

    def token(x, logits):
        chosen = np.argsort(-logits)[:2]
        units = [hidden_units(layer(1, e, x), layer(3, e, x), attributes) for e in chosen]
        results = [layer(2, e, hidden) for e, hidden in zip(chosen, units, strict=True)]
        return np.dot(shares_of(logits.astype("d"), chosen, attributes), results)

    def oracle(feeds):
        x = feeds["x"]
        rows = [token(*pair) for pair in zip(x.reshape(-1, WIDTH), feeds["logits"], strict=True)]
        return {"y0": np.reshape(rows, x.shape).astype(x.dtype)}

    return oracle


def label(value):
    return "-".join(map(str, value.values())) if isinstance(value, dict) else None


@pytest.mark.parametrize(
    "attributes",
    [
        {"k": 1},
        {"activation_type": "gelu", "k": 4},
        {"activation_type": "silu", "normalize_routing_weights": 1} | CLAMPED,
        {"activation_type": "identity", "k": 3},
        {"normalize_routing_weights": 2},  # the kernel takes only 1 for true
        SWIGLU,
        SWIGLU | CLAMPED | {"normalize_routing_weights": 1},
    ],
    ids=label,
)
def test_moe(attributes):
    model, feeds = node(MOE, float_experts(attributes), **attributes)
    tied = tokens() | {"logits": np.zeros((6, EXPERTS), "f")}
    lowered = assert_lowers(model, feeds, tokens(1, 1), tokens(0, 3), tied)
    assert lowered.opset_import[0].version == 14


def test_moe_on_packed_tokens_without_biases_in_an_old_opset():
    inputs = float_experts({}, biases=False) | {"x": floats(6, WIDTH)}
    assert assert_lowers(*node(MOE, inputs, opset=11)).opset_import[0].version == 11


def test_weights_with_the_sizes_of_older_models():
    inputs = float_experts({})
    inputs |= {
        name: inputs[name].reshape(EXPERTS, -1, inputs[name].shape[1]) for name in MOE[2:5:2]
    }
    assert_lowers(*node(MOE, inputs))


def test_an_overflow_in_an_expert_that_is_not_chosen_does_not_show():
    inputs = float_experts({})
    inputs["b2"][0], inputs["logits"][:, 0] = np.inf, -9
    assert_lowers(*node(MOE, inputs))


def close_logits():
    """Some within the sparse mixer's 2% of each other, and none near that border."""
    rows = [[1, 1.01, 0.995, 0.2], [-1, 2, -1.01, -3], [0.5, -0.2, 3, 1]] * 2
    return np.array([RNG.permutation(row) for row in rows], "f")


@pytest.mark.parametrize(
    ("attributes", "third"),
    [
        ({"activation_type": "relu2"}, False),
        ({"activation_type": "silu", "normalize_routing_weights": 1}, True),
        ({"activation_type": "silu", "use_sparse_mixer": 1}, True),
        ({"activation_type": "swiglu"} | CLAMPED, True),
        (SWIGLU | CLAMPED | {"swiglu_fusion": 2}, False),
        (SWIGLU | CLAMPED | {"swiglu_limit_after_activation": 1}, False),
        (SWIGLU | {"activation_type": "geglu"}, False),
    ],
    ids=label,
)
def test_moe_beyond_the_cpu(attributes, third):
    inputs = float_experts(attributes, third) | {"logits": close_logits()}
    assert_lowers(*node(MOE, inputs, **attributes), oracle=by_numpy(inputs, attributes))


@pytest.mark.parametrize(
    ("attributes", "third"),
    [
        ({"activation_type": "gelu"}, False),
        (SWIGLU | {"normalize_routing_weights": 1}, False),
        ({"activation_type": "silu", "use_sparse_mixer": 1}, True),
    ],
    ids=label,
)
def test_gradients_reach_the_router_and_the_experts(attributes, third):
    inputs = float_experts(attributes, third)
    if third:
        inputs["logits"] = close_logits() * 10
    model, feeds = node(MOE, inputs, **attributes)
    assert_differentiates(model, feeds, inputs)
    trained = [port.name for port in optimize(model, "joint").graph.output[1:]]
    assert trained == [f"{name}.grad" for name in MOE[2:] if name in inputs]


@pytest.mark.parametrize(
    ("attributes", "zeros"),
    [
        ({}, False),
        ({"activation_type": "gelu"}, True),
        ({"expert_weight_bits": 8}, True),
        ({"expert_weight_bits": 2}, True),
        (SWIGLU | CLAMPED | {"block_size": 32, "normalize_routing_weights": 1}, False),
        (SWIGLU | {"block_size": 32}, True),
        (SWIGLU | {"block_size": 16, "expert_weight_bits": 2}, True),
    ],
    ids=label,
)
def test_qmoe(attributes, zeros):
    model, feeds = node(QMOE, integer_experts(attributes, zeros)[0], **attributes)
    assert_lowers_packed(model, feeds, tokens(1, 1))


def test_qmoe_in_half_floats():
    attributes = SWIGLU | {"block_size": 32}
    inputs, _ = integer_experts(attributes, dtype=np.float16)
    assert_lowers_packed(*node(QMOE, inputs, **attributes))


@pytest.mark.parametrize("normalizes", [0, 1])
def test_shares_that_are_given(normalizes):
    given = steps(6, EXPERTS, size=1)
    given[0], given[1, ::2] = 0, -0.1
    inputs = integer_experts({})[0] | {"given": given}
    model, feeds = node(QMOE, inputs, normalize_routing_weights=normalizes)
    assert_lowers_packed(model, feeds)
    assert_differentiates(model, feeds | {"given": steps(6, EXPERTS, size=1)}, ["given"])


@pytest.mark.parametrize(
    ("attributes", "third"),
    [
        # The CPU's kernel rounds the activations for these.
        (
            SWIGLU | {"block_size": 32, "expert_weight_bits": 8, "normalize_routing_weights": 1},
            False,
        ),
        (SWIGLU | {"block_size": 32, "accuracy_level": 4, "normalize_routing_weights": 1}, False),
        (SWIGLU | {"block_size": 32, "fc2_expert_weight_bits": 8}, False),
        ({"activation_type": "silu", "use_sparse_mixer": 1}, True),
    ],
    ids=label,
)
def test_qmoe_beyond_the_cpu(attributes, third):
    inputs, in_float = integer_experts(attributes, zeros=True, third=third)
    assert_lowers_packed(*node(QMOE, inputs, **attributes), oracle=by_numpy(in_float, attributes))


@pytest.mark.usefixtures("check_environment")
@pytest.mark.parametrize(
    ("bits", "block", "said"), [(4, 32, -1), (8, 0, -1), (4, 0, 1), (2, 64, -1)]
)
def test_experts_that_are_interleaved_for_cuda(monkeypatch, bits, block, said):
    """The second layer is square, as in GPT-OSS, so only the first one's shape tells."""
    monkeypatch.setitem(globals(), "WIDTH", 64)
    attributes = SWIGLU | {"expert_weight_bits": bits, "normalize_routing_weights": 1}
    attributes |= {"block_size": block} if block else {}
    inputs, in_float = integer_experts(attributes)
    for name in ("w1", "w2"):
        inputs[name] = interleaved(inputs[name], bits).reshape(EXPERTS, 64, -1)
    model, feeds = node(QMOE, inputs, weights_prepacked=said, **attributes)
    assert_lowers_packed(model, feeds, oracle=by_numpy(in_float, attributes))
    optimize(model, "decompose", "--check", check=False)


@pytest.mark.usefixtures("check_environment")
def test_the_rounding_of_the_kernel_for_8_bits_fails_no_check():
    attributes = SWIGLU | {"block_size": 32, "expert_weight_bits": 8}
    model, _ = node(QMOE, integer_experts(attributes)[0], **attributes)
    optimize(model, "decompose", "--check", check=False)


def test_square_experts_must_say_whether_they_are_interleaved(monkeypatch):
    monkeypatch.setitem(globals(), "WIDTH", 64)
    attributes = {"activation_type": "silu", "normalize_routing_weights": 1}
    inputs, in_float = integer_experts(attributes, third=True)
    assert_left(node(QMOE, inputs, **attributes)[0], "weights_prepacked")
    said = node(QMOE, inputs, weights_prepacked=0, **attributes)
    assert_lowers_packed(*said, oracle=by_numpy(in_float, attributes))


def test_three_bits():
    attributes = SWIGLU | {"block_size": 32, "expert_weight_bits": 3, "weights_prepacked": 0}
    inputs, _ = integer_experts(attributes, dtype=np.float16)
    assert_lowers_packed(*node(QMOE, inputs, **attributes))


@pytest.mark.parametrize("by_rows", [False, True], ids=["columns", "rows"])
@pytest.mark.parametrize(
    ("kind", "block", "dtype"), [("fp4", 32, float8_e8m0fnu), ("nvfp4", 16, float8_e4m3fn)]
)
def test_float4_experts(kind, block, dtype, by_rows):
    attributes = SWIGLU | {"quant_type": kind, "block_size": block}
    inputs, weights = float_experts(attributes), {}
    for number, (_, rows, length) in layer_sizes(attributes, False).items():
        w = inputs[f"w{number}"] = random_bytes(EXPERTS, length, rows // 2)
        scales = inputs[f"s{number}"] = steps(EXPERTS, rows, length // block, size=4).astype(dtype)
        # Under any factor but a power of two, the kernel rounds about as bfloat16 does.
        factor = inputs[f"global{number}"] = (0.5 ** RNG.integers(5, 8, EXPERTS)).astype("f")
        numbers = unpacked(w, 4).astype(np.uint8).view(float4_e2m1fn).astype("f").swapaxes(1, 2)
        weights[f"w{number}"] = (
            numbers * scales.astype("f").repeat(block, 2) * factor[:, None, None]
        )
    oracle = None if by_rows else by_numpy(inputs | weights, attributes)
    model, feeds = node(QMOE, inputs, 24, weights_prepacked=int(by_rows), **attributes)
    model.ir_version = 12
    assert_lowers_packed(model, feeds, oracle=oracle)


@pytest.mark.parametrize("block", [0, 48])
def test_float8_experts(block):
    attributes = SWIGLU | {"quant_type": "fp8", "block_size": block}
    inputs, weights = float_experts(attributes), {}
    for number, (_, rows, length) in layer_sizes(attributes, False).items():
        w = inputs[f"w{number}"] = floats(EXPERTS, rows, length).astype(float8_e4m3fn)
        size = block or max(rows, length)
        scales = steps(EXPERTS, -(-rows // size), -(-length // size))
        inputs |= {f"s{number}": scales} if block else {f"global{number}": scales.ravel()}
        spread = scales.repeat(size, 1).repeat(size, 2)[:, :rows, :length]
        weights[f"w{number}"] = w.astype("f") * spread
    model, feeds = node(QMOE, inputs, 21, **attributes)
    assert_lowers_packed(model, feeds, oracle=by_numpy(inputs | weights, attributes))


@pytest.mark.parametrize("attributes", [{"activation_type": "silu"}, SWIGLU | {"block_size": 32}])
def test_quantised_experts_train_only_their_biases(attributes):
    model, feeds = node(QMOE, integer_experts(attributes, zeros=True)[0], **attributes)
    assert_differentiates(model, feeds, ["x", "logits", "b1", "b2"])
    for pipeline in ("joint", "decompose,simplify,joint"):
        joint = optimize(model, pipeline)
        assert [port.name for port in joint.graph.output] == ["y0", "b1.grad", "b2.grad"]


def test_unknown_ranks():
    model, feeds = node(MOE, float_experts({}))
    for port in [*model.graph.input, *model.graph.output]:
        port.type.tensor_type.ClearField("shape")
    assert_same_outputs(run(optimize(model, "decompose", check=False), feeds), run(model, feeds))


@pytest.mark.parametrize(
    ("attributes", "given", "name"),
    [
        ({"k": 5}, {}, "k is"),
        ({"k": -(2**63)}, {}, "k is"),
        ({"activation_type": "tanh"}, {}, "activation_type"),
        ({"activation_type": "swiglu"}, {}, "swiglu_fusion"),
        (SWIGLU, {}, "fc1_experts_weights"),
        ({"use_sparse_mixer": 1}, {}, "use_sparse_mixer"),
        ({}, {"logits": floats(6, 3)}, "router_probs"),
        ({}, {"b1": floats(EXPERTS, 1)}, "fc1_experts_bias"),
        ({}, {"b3": floats(EXPERTS, INNER)}, "fc3_experts_bias"),
        ({}, {"w2": floats(WIDTH, INNER)}, "experts_weights"),
    ],
)
def test_refusals_of_moe(attributes, given, name):
    assert_left(node(MOE, float_experts({}) | given, **attributes)[0], name)


@pytest.mark.parametrize(
    ("attributes", "given", "name"),
    [
        ({"weights_prepacked": 1}, {}, "weights_prepacked"),
        ({}, {"w1": random_bytes(EXPERTS, WIDTH, INNER // 2)}, "weights_prepacked"),
        ({"quant_type": "wfp4afp8"}, {}, "quant_type"),
        ({"quant_type": "fp8"}, {"b1": None, "b2": None}, "quant_type"),
        ({"expert_weight_bits": 0}, {}, "expert_weight_bits"),
        ({"block_size": 2**62}, {}, "block_size"),
        ({}, {"s1": None}, "fc1_scales"),
        ({}, {"s2": steps(EXPERTS, WIDTH, 2)}, "scales"),
        ({}, {"z1": random_bytes(EXPERTS, 1)}, "fc1_zero_points"),
        ({}, {"global1": steps(EXPERTS)}, "fc1_global_scale"),
        ({}, {"act_scale": steps(1)}, "fc1_act_scale"),
    ],
)
def test_refusals_of_qmoe(attributes, given, name):
    assert_left(node(QMOE, integer_experts({})[0] | given, **attributes)[0], name)
