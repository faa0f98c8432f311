"""Models that a session saved with their channels in blocks: the domain com.microsoft.nchwc.

The runtime judges the block size of this processor, and numpy lays out models for either.
"""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper

import support
from support.program import warnings_of
from support.runtime_operators import assert_differentiates, assert_left, assert_standard
from support.shapes import assert_describes, declared_types, infer, symbol_values

NCHWC = "com.microsoft.nchwc"


def parsed(signature, body, opset=17, **weights):
    imports = f'"" : {opset}, "{NCHWC}" : 1'
    text = f"<ir_version: 8, opset_import: [{imports}]> g {signature} {{ {body} }}"
    model = onnx.parser.parse_model(text.replace("nchwc.", f"{NCHWC}."))
    rng = np.random.default_rng(0)
    for name, value in weights.items():
        if isinstance(value, tuple):
            value = np.float32(rng.standard_normal(value) / np.sqrt(np.prod(value[1:])))
        model.graph.initializer.append(numpy_helper.from_array(value, name))
    return model


def saved_session(model, folder, level=ort.GraphOptimizationLevel.ORT_ENABLE_ALL):
    options = ort.SessionOptions()
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(folder / "saved.onnx")
    ort.InferenceSession(support.as_model(model).SerializeToString(), options)
    return onnx.load(folder / "saved.onnx")


def blocked_operators(model):
    return {node.op_type for node in support.all_nodes(model.graph) if node.domain == NCHWC}


@pytest.fixture(scope="module")
def block(tmp_path_factory):
    """That of this processor, to which a saved convolution's one filter is padded."""
    model = parsed("(float[1,1,2,2] x) => (float[1,1,2,2] y)", "y = Conv (x, w)", w=(1, 1, 1, 1))
    saved = saved_session(model, tmp_path_factory.mktemp("block"))
    if not blocked_operators(saved):
        pytest.skip("the runtime uses no blocks on this processor")
    return saved.graph.initializer[0].dims[0]


IMAGE = "(float[N,32,H,W] x) => (float[?,?,?,?] y)"
RESIZE = 'c = Conv (x, w) y = Resize <{}, coordinate_transformation_mode = "{}"> (c, "", scales)'
RESIZED = {"w": (32, 32, 1, 1), "scales": np.float32([1, 1, 2, 3])}
NORM = {"scale": (32,), "bias": (32,), "mean": (32,), "variance": np.ones(32, np.float32)}

LAYERS = {
    "narrow input and padded output": (
        "(float[N,3,H,W] x) => (float[?,?,?,?] y)",
        "c = Conv <pads = [1, 0, 1, 2], strides = [2, 1]> (x, w, b) y = Tanh (c)",
        {"w": (10, 3, 3, 2), "b": (10,)},
        "Conv",
    ),
    "padded input": (
        "(float[N,20,H,W] x) => (float[?,?,?,?] y)",
        "c = Conv <group = 20> (x, w) s = Sigmoid (c) y = Conv (s, v)",
        {"w": (20, 1, 2, 2), "v": (5, 20, 1, 1)},
        "ReorderInput",
    ),
    "groups, a sum and an activation": (
        IMAGE,
        """a = Conv <group = 2, dilations = [2, 1], pads = [2, 1, 2, 1]> (x, w)
           c = Conv (a, v) s = Add (c, a) y = Tanh (s)""",
        {"w": (32, 16, 3, 3), "v": (32, 32, 1, 1)},
        "Conv",
    ),
    "channels last": (
        "(float[N,H,W,32] x) => (float[?,?,?,?] y)",
        """t = Transpose <perm = [0, 3, 1, 2]> (x) c = Conv (t, w)
           y = Transpose <perm = [0, 2, 3, 1]> (c)""",
        {"w": (12, 32, 2, 2)},
        "ReorderOutput",
    ),
    "a sum that broadcasts": (
        IMAGE,
        "c = Conv (x, w) p = GlobalAveragePool (c) y = Add (c, p)",
        {"w": (32, 32, 1, 1)},
        "GlobalAveragePool",
    ),
    "concatenation and product": (
        IMAGE,
        """a = Conv (x, w) s = Sigmoid (a) m = Mul (a, s) c = Concat <axis = 1> (m, a)
           y = GlobalMaxPool (c)""",
        {"w": (16, 32, 1, 1)},
        "GlobalMaxPool",
    ),
    "normalisation": (
        IMAGE,
        """p = MaxPool <kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1> (x)
           y = BatchNormalization (p, scale, bias, mean, variance)""",
        NORM,
        "MaxPool",
    ),
    "averages": (
        IMAGE,
        """p = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1> (x)
           y = AveragePool <kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1> (p)""",
        {},
        "AveragePool",
    ),
    "nearest": (
        IMAGE,
        RESIZE.format('nearest_mode = "floor"', "asymmetric"),
        RESIZED,
        "Upsample",
    ),
    **{
        mode: (IMAGE, RESIZE.format('mode = "linear"', mode), RESIZED, "Upsample")
        for mode in ("asymmetric", "half_pixel", "align_corners")
    },
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_saved_session(name, block, tmp_path):
    signature, body, weights, expected_operator = LAYERS[name]
    plain = parsed(signature, body, **weights)
    saved = saved_session(plain, tmp_path)
    assert expected_operator in blocked_operators(saved)
    lowered = support.optimize(saved, f"decompose(channel-block={block})")
    assert {node.domain for node in lowered.graph.node} == {""}
    assert NCHWC not in [opset.domain for opset in lowered.opset_import]
    sizes = [{"N": 2, "H": 6, "W": 5}, {"N": 1, "H": 3, "W": 4}]
    support.assert_same_results(saved, lowered, sizes)
    support.assert_same_results(plain, support.optimize(lowered, "simplify"), sizes)

    described = infer(saved)
    described.graph.output.extend(described.graph.value_info)
    feeds, types = support.make_inputs(saved, sizes[0]), declared_types(described)
    for value, result in support.run(described, feeds).items():
        assert_describes(types[value], result, symbol_values(saved, feeds), value)


def test_dilated_pools(block, tmp_path):
    body = """p = MaxPool <kernel_shape = [2, 2], dilations = [2, 1]> (x)
              y = AveragePool <kernel_shape = [2, 2], dilations = [1, 2]> (p)"""
    saved = saved_session(parsed(IMAGE, body, opset=19), tmp_path)
    assert {"MaxPool", "AveragePool"} <= blocked_operators(saved)
    support.assert_same_results(saved, support.optimize(saved, "decompose"), [5])


def in_blocks(weights, size):
    """Filters in the order of a processor with blocks of this size."""
    filters, depth, *window = weights.shape
    inner = size if depth >= size else 1
    split = weights.reshape(filters // size, size, depth // inner, inner, *window)
    return split.transpose(0, 2, 4, 5, 3, 1).reshape(weights.shape)


def convolution(size, depth, filters, channels="C"):
    """One convolution, plain and as a processor with blocks of this size saves it."""
    signature = f"(float[N,{channels},3,3] x) => (float[N,{filters},2,2] y)"
    plain = parsed(signature, "y = Conv (x, w)", w=(filters, depth, 2, 2))
    padding = [(0, -filters % size), (0, -depth % size if depth >= size else 0), (0, 0), (0, 0)]
    weights = in_blocks(np.pad(numpy_helper.to_array(plain.graph.initializer[0]), padding), size)
    body = f"""r = {"nchwc.ReorderInput" if depth >= size else "Identity"} (x)
               c = nchwc.Conv (r, w)
               y = nchwc.ReorderOutput <channels = {filters}> (c)"""
    return plain, parsed(signature, body, w=weights)


@pytest.mark.parametrize(
    "size, depth, filters",
    [(8, 16, 24), (8, 24, 16), (8, 20, 16), (16, 16, 24), (16, 12, 16), (16, 3, 2)],
)
@pytest.mark.parametrize("is_static", [True, False])
def test_channels_prove_the_size_of_a_block(size, depth, filters, is_static):
    plain, blocked = convolution(size, depth, filters, depth if is_static else "C")
    lowered = support.optimize(blocked, "decompose")
    assert_standard(lowered)
    support.assert_same_results(plain, lowered, [{"N": 2, "C": depth}])


@pytest.mark.parametrize("size, depth", [(8, 16), (16, 16), (16, 8)])
def test_a_size_that_is_not_proven_is_asked_for(size, depth):
    plain, blocked = convolution(size, depth, 32, depth)
    assert_left(blocked, "channel-block")
    assert blocked_operators(support.optimize(blocked, "decompose")) == blocked_operators(blocked)
    assert "channel-block" in support.refusal(blocked, "joint")
    lowered = support.optimize(blocked, f"decompose(channel-block={size})")
    assert_standard(lowered)
    support.assert_same_results(plain, lowered)


def test_a_size_that_the_graph_contradicts_is_refused():
    _, blocked = convolution(8, 16, 24)
    assert "do not fit blocks of 16" in warnings_of(blocked, "decompose(channel-block=16)")


def test_the_stored_weights_stay_the_parameters():
    plain, blocked = convolution(8, 8, 8, 8)
    feeds = support.make_inputs(plain)
    joint = assert_differentiates(blocked, feeds, ["x", "w"], elements=4)
    assert not blocked_operators(joint)
    roles = support.signature(support.optimize(blocked, "joint"))
    assert [e["name"] for e in roles["inputs"] if e["kind"] == "parameter"] == ["w"]


def test_inside_a_branch(block, tmp_path):
    branch = "g () => (float[?,?,?,?] {0}) {{ {0} = MaxPool <kernel_shape = [2, 2]> (x) }}"
    body = f"y = If (c) <then_branch = {branch.format('a')}, else_branch = {branch.format('b')}>"
    plain = parsed("(float[2,32,3,3] x, bool c) => (float[?,?,?,?] y)", body)
    saved = saved_session(plain, tmp_path)
    assert "MaxPool" in blocked_operators(saved)
    lowered = support.optimize(saved, "decompose")
    assert not blocked_operators(lowered)
    support.assert_same_results(plain, lowered)


@pytest.mark.parametrize(
    "middle, named",
    [
        ("m = Softmax <axis = 1> (r)", "plain order"),
        ("m = Mul (r, x)", "another order"),
        ("p = nchwc.GlobalMaxPool (r) m = Mul (r, p)", "another order or shape"),
        ("m = nchwc.GlobalMaxPool (x)", "ReorderInput"),
        ("m = nchwc.Conv <group = 0> (r, w)", "group"),
        ("m = nchwc.Conv (r, x)", "W has no fixed shape"),
        ("m = nchwc.Conv <sharpness = 2> (r, w)", "sharpness"),
        ("m = nchwc.Upsample <scales = [1, 2, 1, 1]> (r)", "scales"),
        ('m = nchwc.Upsample <scales = [1, 1, 1, 1], mode = "cubic"> (r)', "mode"),
        (
            "m = nchwc.AveragePool <kernel_shape=[2, 2], ceil_mode=1, count_include_pad=1> (r)",
            "count_include_pad",
        ),
    ],
)
def test_what_has_no_plain_order_is_named(middle, named):
    body = f"r = nchwc.ReorderInput (x) {middle} y = nchwc.ReorderOutput <channels = 8> (m)"
    model = parsed("(float[N,8,H,W] x) => (float[N,8,?,?] y)", body, w=(8, 8, 1, 1))
    assert named in warnings_of(model, "decompose(channel-block=8)")


def test_an_output_in_blocks_is_refused():
    model = parsed("(float[1,16,2,2] x) => (float[1,16,2,2] y)", "y = nchwc.ReorderInput (x)")
    assert_left(model, "leaves the graph in blocks")


def test_they_are_listed_as_decomposed():
    rows = [line.split() for line in support.onnxopt("--list-operators").stdout.splitlines()]
    assert [row[3] for row in rows if row and row[0].startswith(NCHWC)] == ["yes"] * 8


def test_they_are_lowered_together_or_not_at_all():
    _, blocked = convolution(8, 16, 24)
    assert "all together" in warnings_of(blocked, "decompose(keep=ReorderInput)")
    assert not warnings_of(blocked, "decompose(ops=Gemm)")


@pytest.mark.parametrize(
    "name", ["mobilenet_v3_small.ts", "resnet18.ts", "unet.ts", "swin.dynamo", "llama.ts"]
)
def test_a_saved_model_of_the_zoo(name, block, shared, tmp_path):
    source = shared / "zoo" / f"{name}.onnx"
    saved, feeds = saved_session(source, tmp_path), dict(np.load(source.with_suffix(".inputs.npz")))
    lower = f"decompose(channel-block={block})"
    lowered = support.optimize(saved, lower)
    assert {node.domain for node in support.all_nodes(lowered.graph)} == {""}
    support.assert_same_outputs(support.run(lowered, feeds), support.run(source, feeds))


@pytest.mark.parametrize("name", ["unet.ts", "llama.ts", "convnext_tiny.dynamo"])
def test_the_literals_that_a_session_lifts_are_not_trained(name, shared, tmp_path):
    def trained_elements(model):
        joint = support.optimize(model, "joint", check=False)
        outputs = {output.name for output in joint.graph.output}
        return sum(np.prod(t.dims) for t in joint.graph.initializer if f"{t.name}.grad" in outputs)

    source = shared / "zoo" / f"{name}.onnx"
    saved = saved_session(source, tmp_path, ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED)
    assert trained_elements(saved) == trained_elements(source)
