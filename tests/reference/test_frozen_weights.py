"""A quantised weight is in float only while a product uses it, also on a default session."""

import json

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper

from support.models import all_nodes, op_counts
from support.packed_weights import RNG, floats, random_bytes, run_optimized, steps, stored_bytes
from support.program import optimize
from support.runtime import run
from support.runtime_operators import assert_standard, single_node

WIDTH, LAYERS = 128, 3
COUNT = WIDTH * WIDTH


def signed(*shape):
    return RNG.integers(-127, 128, shape, np.int8)


def n_bits(bits):
    settings = f"K = {WIDTH}, N = {WIDTH}, bits = {bits}, block_size = 32, accuracy_level = 4"
    return (
        f"out = com.microsoft.MatMulNBits<{settings}>(in, w#, s#)",
        lambda: {
            "w": random_bytes(WIDTH, WIDTH // 32, 4 * bits),
            "s": steps(WIDTH, WIDTH // 32, size=0.2 / 2**bits),
        },
    )


def int8():
    return {"w": signed(WIDTH, WIDTH), "s": np.float32(0.001), "z": np.int8(1)}


# The text of a layer from `in` to `out`, and its tensors. A layer's number replaces each #.
FORMS = {
    "4 bits": n_bits(4),
    "8 bits": n_bits(8),
    "bnb4": (
        f"out = com.microsoft.MatMulBnb4<K = {WIDTH}, N = {WIDTH}, block_size = 64, quant_type = 1>"
        "(in, w#, s#)",
        lambda: {"w": random_bytes(COUNT // 2), "s": steps(COUNT // 64, size=0.2)},
    ),
    "integers": (
        """q#, t#, u# = DynamicQuantizeLinear(in)  i# = MatMulInteger(q#, w#, u#, z#)
        f# = Cast<to = 1>(i#)  m# = Mul(t#, s#)  out = Mul(f#, m#)""",
        int8,
    ),
    "symmetric": (
        """q#, t#, u# = DynamicQuantizeLinear(in)  i# = MatMulInteger(q#, w#, u#)
        f# = Cast<to = 1>(i#)  m# = Mul(t#, s#)  out = Mul(f#, m#)""",
        int8,
    ),
    "qlinear": (
        """q# = QuantizeLinear(in, t#, u#)  i# = QLinearMatMul(q#, t#, u#, w#, s#, z#, t#, u#)
        out = DequantizeLinear(i#, t#, u#)""",
        lambda: int8() | {"t": np.float32(0.05), "u": np.uint8(128)},
    ),
    "dequantized": ("f# = DequantizeLinear(w#, s#, z#)  out = MatMul(in, f#)", int8),
}


def network(form, opset=21):
    layer, tensors = FORMS[form]
    body = "".join(
        layer.replace("(in", f"(x{i}").replace("out", f"x{i + 1}").replace("#", str(i)) + "\n"
        for i in range(LAYERS)
    )
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1]>
        g (float[B,T,{WIDTH}] x0) => (float[B,T,{WIDTH}] x{LAYERS}) {{ {body} }}"""
    )
    for i in range(LAYERS):
        for name, value in tensors().items():
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), f"{name}{i}"))
    return model


def feeds(batch=2):
    return {"x0": floats(batch, 3, WIDTH), f"x{LAYERS}.grad": floats(batch, 3, WIDTH)}


def observed(model, folder):
    """What a default session makes of the model, and the kernels that it runs, in order."""
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.optimized_model_filepath = str(folder / "loaded.onnx")
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    session = ort.InferenceSession(model.SerializeToString(), options)
    session.run(None, feeds())
    events = json.loads((folder / session.end_profiling()).read_text())
    kernels = [event["args"] for event in events if event["name"].endswith("_kernel_time")]
    return onnx.load(folder / "loaded.onnx"), kernels


def has_float_matrix(ports):
    return any(np.prod(port.get("float", 0)) >= COUNT for port in ports)


@pytest.mark.parametrize("tail", ["", ",simplify"])
@pytest.mark.parametrize(
    ("form", "head"), [*((form, "") for form in FORMS), ("4 bits", "decompose,")]
)
def test_one_matrix_at_a_time_is_in_float(form, head, tail, tmp_path):
    model = network(form)
    joint = optimize(model, f"{head}joint(wrt=x0){tail}")
    assert stored_bytes(joint) < 1.2 * stored_bytes(model)
    loaded, kernels = observed(joint, tmp_path)
    assert stored_bytes(loaded) < 1.3 * stored_bytes(model)
    events = ""
    for kernel in kernels:
        if "MatMul" in kernel["op_name"] and has_float_matrix(kernel["input_type_shape"]):
            events += "used "
        elif has_float_matrix(kernel["output_type_shape"]):
            events += "" if has_float_matrix(kernel["input_type_shape"]) else "made "
    assert events.count("made") >= LAYERS
    assert "made made" not in events


@pytest.mark.parametrize(
    "form", ["4 bits", "8 bits", "bnb4", "integers", "symmetric", "dequantized"]
)
def test_a_default_session_does_not_round_the_gradient(form):
    """These networks are linear, so how the forward pass rounds hardly counts."""
    joint, given = optimize(network(form), "joint(wrt=x0),simplify"), feeds()
    expected = run(joint, given)["x0.grad"]
    np.testing.assert_allclose(run_optimized(joint, given)["x0.grad"], expected, 1e-4, 1e-6)


@pytest.mark.parametrize("form", ["4 bits", "8 bits", "bnb4"])
def test_the_forward_pass_is_that_of_the_model(form):
    model, given = network(form, opset=14), feeds()
    joint = optimize(model, "joint(wrt=x0)")
    assert joint.opset_import[0].version == 14
    assert [node for node in joint.graph.node if node.domain] == list(model.graph.node)
    expected = run_optimized(model, {"x0": given["x0"]})[f"x{LAYERS}"]
    np.testing.assert_array_equal(run_optimized(joint, given)[f"x{LAYERS}"], expected)
    assert_standard(optimize(model, "decompose,joint(wrt=x0)"))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("zeros", [None, "packed", "float"])
@pytest.mark.parametrize(("bits", "k"), [(2, 80), (4, 64), (4, 37), (8, 40)])
def test_the_gradient_has_the_matrix_of_the_decomposition(bits, k, zeros, dtype):
    n, blocks = 5, -(-k // 16)
    inputs = {
        "x": np.eye(k, dtype=dtype),
        "w": random_bytes(n, blocks, 2 * bits),
        "scales": steps(n, blocks, dtype=dtype),
        "zeros": {
            None: None,
            "packed": random_bytes(n, -(-blocks * bits // 8)),
            "float": steps(n, blocks, dtype=dtype, size=2**bits),
        }[zeros],
    }
    settings = {"K": k, "N": n, "bits": bits, "block_size": 16}
    model, given = single_node("MatMulNBits", inputs, stored=("w", "scales", "zeros"), **settings)
    matrix = run(optimize(model, "decompose"), given)["y0"]
    joint = optimize(model, "joint(wrt=x)")
    assert op_counts(joint)["MatMulNBits"] == 1
    assert "Transpose" not in op_counts(joint)
    backward = optimize(joint, "partition(part=backward)")
    gradient = run(backward, {"y0.grad": np.eye(k, n, dtype=dtype)})["x.grad"]
    np.testing.assert_array_equal(gradient[:n], matrix.T)


@pytest.mark.parametrize("form", ["4 bits", "dequantized"])
def test_waiting_for_the_gradient_changes_no_weight(form):
    joint, given = optimize(network(form), "joint(wrt=x0),simplify"), feeds()
    expected = run(joint, given)["x0.grad"]
    for first in (np.nan, np.inf):
        given[f"x{LAYERS}.grad"][0, 0, 0] = first
        np.testing.assert_array_equal(run(joint, given)["x0.grad"][1], expected[1])
    assert run(joint, feeds(batch=0))["x0.grad"].shape == (0, 3, WIDTH)


def test_weights_wait_in_the_branches_of_an_if():
    branch = "g () => (float[B,T,128] r) { f = DequantizeLinear(w0, s0, z0)  r = MatMul(x0, f) }"
    model = network("dequantized")
    graph = onnx.parser.parse_graph(
        f"""g (float[B,T,128] x0, bool c) => (float[B,T,128] x{LAYERS})
        {{ x{LAYERS} = If<then_branch = {branch}, else_branch = {branch}>(c) }}"""
    )
    graph.initializer.extend(model.graph.initializer[:3])
    model.graph.CopyFrom(graph)
    joint, given = optimize(model, "joint(wrt=x0)"), feeds() | {"c": np.array(True)}
    assert sum(node.op_type == "Less" for node in all_nodes(joint.graph)) == 4
    matrix = (numpy_helper.to_array(graph.initializer[0]).astype("f") - 1) * 0.001
    expected = given[f"x{LAYERS}.grad"] @ matrix.T
    np.testing.assert_allclose(run_optimized(joint, given)["x0.grad"], expected, 1e-4, 1e-5)


@pytest.mark.parametrize("form", FORMS)
def test_no_matrix_is_saved_for_the_backward_half(form):
    forward = optimize(network(form), "joint(wrt=x0),simplify,partition(part=forward)")
    saved = run(forward, {"x0": feeds()["x0"]})
    assert max(value.size for value in saved.values()) < COUNT
