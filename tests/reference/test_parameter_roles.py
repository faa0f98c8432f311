"""joint finds a parameter by the operand that it reaches, wherever the model keeps it."""

import re

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from safetensors.numpy import save_file

from support import (
    as_model,
    assert_same_results,
    check_gradients,
    make_inputs,
    onnxopt,
    optimize,
    run,
    shared_files,
    signature,
)
from support.published import weights_of
from support.training import train

EXPORTER_KIND = "pkg.torch.export.graph_signature.InputSpec.kind"
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def model_of(body, inputs="float[4,4] x", output="float[4,4] y", opset=18, **tensors):
    header = f'<ir_version: 10, opset_import: ["" : {opset}]>'
    model = as_model(f"{header} g ({inputs}) => ({output}) {{ {body} }}")
    for name, array in tensors.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def trained(joint):
    return {
        e["target"] for e in signature(joint)["outputs"] if e["kind"] == "gradient_to_parameter"
    }


def summary(model, pipeline, folder):
    onnx.save(model, folder / "in.onnx")
    return onnxopt("-p", pipeline, folder / "in.onnx", "-o", folder / "out.onnx").stderr


def assert_trains(model, names):
    for pipeline in ("joint", "decompose,joint"):
        assert trained(optimize(model, pipeline)) == set(names), pipeline
    assert trained(optimize(model, "simplify,joint")) <= set(names)
    for first in ("simplify", "lift-constants", "fold", "decompose,simplify"):
        assert trained(optimize(optimize(model, first), "joint")) <= set(names), first


def test_a_mark_on_one_weight_silences_no_other():
    body = "a = MatMul (x, val_1) b = Add (a, bias) y = Mul (b, val_2)"
    model = model_of(body, val_1=normal(4, 4), bias=normal(4), val_2=normal(4))
    mark = model.graph.value_info.add(name="bias")
    mark.type.CopyFrom(helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [4]))
    mark.metadata_props.add(key=EXPORTER_KIND, value="PARAMETER")
    assert_trains(model, ["val_1", "bias", "val_2"])


ANGLES = np.outer(np.arange(4), [1, 0.1, 0.01, 0.001]).astype(np.float32)
CAUSAL = np.tril(np.ones((4, 4), np.float32))
POSITIONS = "z = Constant <value = int64[4,1] {0, 1, 2, 3}> () p = Cast <to = 1> (z)"
LOWEST = np.finfo(np.float32).min

# What is done with h and the table t, the table, and the reason that the summary gives.
TABLES = {
    "infinite": ("s = Add (h, t) y = Softmax (s)", np.where(CAUSAL, 0, -np.inf), "masks"),
    "lowest": ("s = Add (h, t) y = Softmax (s)", np.where(CAUSAL, 0, LOWEST), "masks"),
    "windows": ("s = Add (h, t) y = Softmax (s)", np.where(CAUSAL, 0, -100), "masks"),
    "factor": ("y = Mul (h, t)", CAUSAL, "masks"),
    "condition": ("c = Cast <to = 9> (t) y = Where (c, h, x)", CAUSAL, "index tables"),
    "indices": (
        "i = Cast <to = 7> (t) y = GatherElements (h, i)",
        np.arange(16).reshape(4, 4) % 3,
        "index tables",
    ),
    "cosines": ("y = Mul (h, t)", np.cos(ANGLES), "rotary or other position tables"),
    "sines": ("y = Mul (h, t)", np.sin(ANGLES), "rotary or other position tables"),
    "frequencies": (
        f"{POSITIONS} a = Mul (p, t) c = Cos (a) y = Mul (h, c)",
        normal(4, 4),
        "rotary or other position tables",
    ),
    "timesteps": ("a = Mul (h, t) y = Sin (a)", ANGLES[1], None),
    "scalar": ("y = Mul (h, t)", np.float32(0.5), None),
    "scalar with an axis": ("y = Div (h, t)", [8], None),
}


@pytest.mark.parametrize("case", TABLES)
def test_tables_and_scalars_are_left_out(case, tmp_path):
    body, table, reason = TABLES[case]
    model = model_of(f"h = MatMul (x, w) {body}", w=normal(4, 4), t=np.float32(table))
    assert_trains(model, ["w"])
    if reason:
        assert f'left out, as {reason}: "t"' in summary(model, "joint", tmp_path)


# The same operators with what is learned.
LEARNED = {
    "bias of scores": ("s = Add (h, t) y = Softmax (s)", normal(4, 4)),
    "fresh scale": ("y = Mul (h, t)", np.ones(4)),
    "fresh positions": ("y = Add (h, t)", np.zeros((4, 4))),
    "embedding with a padding row": ("y = Mul (h, t)", np.r_[np.zeros((1, 4)), normal(3, 4) / 50]),
    "sine layer": ("a = MatMul (h, t) y = Sin (a)", normal(4, 4)),
    "identity matrix": ("y = MatMul (h, t)", np.eye(4)),
    "bias of one output": ("y = Add (h, t)", [0.5]),
    "slope": ("y = PRelu (h, t)", [0.25]),
}


@pytest.mark.parametrize("case", LEARNED)
def test_weights_that_resemble_them_are_trained(case):
    body, weight = LEARNED[case]
    model = model_of(f"h = MatMul (x, w) {body}", w=normal(4, 4), t=np.float32(weight))
    assert_trains(model, ["w", "t"])


def test_the_tables_of_a_rotary_operator_and_a_zero_state_are_left_out():
    body = """r = RotaryEmbedding <num_heads = 1> (x, c, s)
              o, y = RNN <hidden_size = 2> (r, w, u, , , start)"""
    weights = {
        "w": normal(1, 2, 4),
        "u": normal(1, 2, 2),
        "c": normal(1, 3, 2),
        "s": normal(1, 3, 2),
    }
    for start, extra in [(np.zeros((1, 3, 2), np.float32), []), (normal(1, 3, 2), ["start"])]:
        model = model_of(body, "float[1,3,4] x", "float[1,3,2] y", 23, start=start, **weights)
        assert_trains(model, ["w", "u", *extra])


@pytest.mark.parametrize(
    "body",
    [
        """q, s, z = DynamicQuantizeLinear (x) i = MatMulInteger (q, levels, z)
           f = Cast <to = 1> (i) both = Mul (s, scales) h = Mul (f, both)""",
        "w = DequantizeLinear (levels, scales) h = MatMul (x, w)",
        "f = Cast <to = 1> (levels) w = Mul (f, scales) h = MatMul (x, w)",
    ],
    ids=["dynamic", "dequantized", "by hand"],
)
def test_the_scales_of_a_quantised_matrix_are_left_out(body):
    levels = RANDOM.integers(-127, 127, (4, 4), np.int8)
    model = model_of(f"{body} y = Add (h, bias)", levels=levels, scales=normal(4), bias=normal(4))
    assert_trains(model, ["bias"])


def in_constant_nodes(model):
    nodes = [helper.make_node("Constant", [], [t.name], value=t) for t in model.graph.initializer]
    graph = helper.make_graph(
        [*nodes, *model.graph.node], "g", model.graph.input, model.graph.output
    )
    return helper.make_model(graph, ir_version=8, opset_imports=model.opset_import)


def convolutional():
    body = """a = Conv (x, kernel) b = BatchNormalization (a, scale, shift, m, v)
              c = Mul (b, half) d = Add (c, first) e = Tanh (d) y = Add (e, second)"""
    zeros = np.zeros((2, 1), np.float32)
    tensors = {"kernel": normal(2, 2, 1), "scale": normal(2), "shift": normal(2), "m": normal(2)}
    tensors |= {"v": np.float32([1, 2]), "half": np.float32([0.5]), "first": zeros, "second": zeros}
    return model_of(body, "float[N,2,3] x", "float[N,2,3] y", 15, **tensors)


def test_a_model_that_keeps_all_its_weights_in_constant_nodes():
    model = in_constant_nodes(convolutional())
    assert_trains(model, ["kernel", "scale", "shift", "first", "second"])
    joint = optimize(model, "decompose,joint")
    check_gradients(joint, make_inputs(joint))
    assert trained(optimize(model, "joint(wrt=k*)")) == {"kernel"}


def test_info_counts_the_parameters_in_constant_nodes(tmp_path):
    onnx.save(in_constant_nodes(convolutional()), tmp_path / "m.onnx")
    assert re.search(r"parameters +5 tensors", onnxopt("info", tmp_path / "m.onnx").stdout)


def test_beside_initializers_a_constant_node_is_a_literal(tmp_path):
    numbers = ", ".join(map(str, normal(16)))
    body = f"c = Constant <value = float[4,4] {{{numbers}}}> () a = MatMul (x, c)"
    body += " b = Tanh (a) y = Mul (b, w)"
    model = model_of(body, w=normal(4))
    assert_trains(model, ["w"])
    for pipeline in ("joint", "lift-constants,joint"):
        assert 'as constants of the model\'s code: "c"' in summary(model, pipeline, tmp_path)
    assert trained(optimize(model, "joint(wrt=@parameters,wrt=c)")) == {"w", "c"}


BRANCHES = """<ir_version: 10, opset_import: ["" : 18]>
g (float[1,2] x, bool c) => (float[1,2] y) <float[2] bias = {1, 2}> {
  h = If (c) <
    then_branch = left () => (float[1,2] a) <float[2,2] w = {1, 2, 3, 4}> { a = MatMul (x, w) },
    else_branch = right () => (float[1,2] b) <float[2,2] w = {5, 6, 7, 9}> { b = MatMul (x, w) }>
  y = Add (h, bias)
}"""


def test_weights_inside_subgraphs_are_trained_and_bound_back(tmp_path):
    assert_trains(as_model(BRANCHES), ["bias", "w", "right.w"])
    joint = optimize(BRANCHES, "joint")
    step = optimize(BRANCHES, "loss(kind=mean),joint,optimizer(kind=sgd,lr=1)")
    batches = [{"x": np.float32([[1, 2]]), "c": np.array(c)} for c in (True, False)]
    *_, (_, state) = train(step, batches)
    save_file(state, tmp_path / "w.safetensors")
    bound = optimize(BRANCHES, f'bind-weights(file="{tmp_path}/w.safetensors")')
    for batch in batches:
        check_gradients(joint, batch | {"y.grad": np.float32([[3, 4]])})
        assert run(bound, batch)["y"].tolist() == run(step, batch | state)["y"].tolist()
        assert run(bound, batch)["y"].tolist() != run(BRANCHES, batch)["y"].tolist()


CUTS = {
    "split": "p, q = Split <num_outputs = 2> (w)",
    "slices": "p = Slice (w, zero, four) q = Slice (w, four, eight)",
    "gathers": "r = Reshape (w, pair) p = Gather (r, first) q = Gather (r, second)",
    "cut twice": """p, r = Split <num_outputs = 2> (w) s, t = Split <num_outputs = 2, axis = 1> (r)
        u = MatMul (x, s) v = Transpose (t) q = MatMul (u, v)""",
}


@pytest.mark.parametrize("first", ["fold", "simplify", "decompose,simplify"])
@pytest.mark.parametrize("cut", CUTS)
def test_every_part_that_is_cut_from_a_weight_is_trained(cut, first):
    body = f"{CUTS[cut]} a = MatMul (x, p) b = Tanh (a) y = MatMul (b, q)"
    numbers = {"zero": [0], "four": [4], "eight": [8], "pair": [2, 4, 4], "first": 0, "second": 1}
    model = model_of(body, w=normal(8, 4), **numbers)
    assert_all_of_it_is_trained(model, first, "w")


def test_every_third_of_a_packed_bias_is_trained():
    model = as_model("""<ir_version: 10, opset_import: ["" : 17, "com.microsoft" : 1]>
        g (float[N,3,4] q, float[N,3,4] k, float[N,3,4] v) => (float[N,3,4] y) {
            y = com.microsoft.MultiHeadAttention <num_heads = 2> (q, k, v, bias) }""")
    model.graph.initializer.append(numpy_helper.from_array(normal(12), "bias"))
    assert_all_of_it_is_trained(model, "decompose,simplify", "bias")


def test_the_parts_of_a_constant_stay_constants():
    body = (
        "p, q = Split <num_outputs = 2> (w) a = MatMul (x, p) b = MatMul (a, q) y = Add (b, bias)"
    )
    model = model_of(body, w=normal(8, 4), bias=normal(4))
    entry = model.graph.value_info.add(name="w")
    entry.metadata_props.add(key="onnxopt.kind", value="constant")
    assert trained(optimize(model, "simplify,joint")) == {"bias"}


def assert_all_of_it_is_trained(model, first, name):
    """Each element has the gradient that it has without the first passes, under whatever name."""

    def gradients_by_value(joint):
        results, weights = run(joint, feeds), weights_of(joint)
        assert all(part == name or part.startswith(f"{name}.part_") for part in trained(joint))
        pairs = [np.stack([weights[p], results[f"{p}.grad"]], -1) for p in trained(joint)]
        pairs = np.concatenate([pair.reshape(-1, 2) for pair in pairs])
        return pairs[pairs[:, 0].argsort()]

    feeds = make_inputs(model)
    np.testing.assert_allclose(
        gradients_by_value(optimize(optimize(model, first), "loss(kind=sum),joint")),
        gradients_by_value(optimize(model, "loss(kind=sum),joint")),
        rtol=1e-4,
        atol=1e-5,
    )


def layered(names):
    model = model_of(
        'a = MatMul (x, "onnx::MatMul_1") b = Tanh (a)'
        ' y = Gemm (b, "onnx::Gemm_2", "onnx::Gemm_3")',
        **{"onnx::MatMul_1": normal(4, 4), "onnx::Gemm_2": normal(4, 4), "onnx::Gemm_3": normal(4)},
    )
    for node, name in zip(model.graph.node[::2], names, strict=True):
        if name.startswith("["):
            node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=name)
        else:
            node.name = name
    return model


@pytest.mark.parametrize("first", ["", "decompose,", "simplify,"])
@pytest.mark.parametrize(
    "names",
    [
        ["/encoder/layers/layers.0/dense/MatMul", "/head/Gemm"],
        ["['', 'encoder', 'encoder.layers.0.dense', 'linear']", "['', 'head', 'linear']"],
    ],
    ids=["names", "metadata"],
)
def test_a_layer_names_its_renamed_weights(names, first):
    model, head = layered(names), {"onnx::Gemm_2", "onnx::Gemm_3"}
    for options, expected in [
        ("freeze=encoder.*", head),
        ("wrt=head.*", head),
        ("wrt=encoder.layers.0.dense.weight", {"onnx::MatMul_1"}),
        ("freeze=*.bias", {"onnx::MatMul_1", "onnx::Gemm_2"}),
    ]:
        assert trained(optimize(model, f"{first}joint({options})")) == expected, options


def test_the_summary_names_what_the_options_leave_out(tmp_path):
    text = summary(convolutional(), "joint(wrt=kernel,wrt=s*,freeze=shift)", tmp_path)
    assert 'as not named by wrt=: "first"\n' in text
    assert 'as named by freeze=: "shift"' in text
    assert 'as running statistics or other buffers: "m", "v"' in text


# What exporters do to weights that are equal, or tied.


def aliased(second_layer):
    body = f"""[Identity_0] "onnx::MatMul_2" = Identity ("onnx::MatMul_1")
        ["/first/MatMul"] a = MatMul (x, "onnx::MatMul_1") b = Tanh (a)
        ["/{second_layer}/MatMul"] y = MatMul (b, "onnx::MatMul_2")"""
    return model_of(body, **{"onnx::MatMul_1": normal(4, 4)})


@pytest.mark.parametrize("first", ["", "decompose,", "strip-weights,"])
def test_equal_weights_train_apart_and_a_layer_that_is_called_twice_as_one(first):
    both = {"onnx::MatMul_1", "onnx::MatMul_2"}
    assert trained(optimize(aliased("second"), f"{first}joint")) == both
    assert trained(optimize(aliased("first_1"), f"{first}joint")) == {"onnx::MatMul_1"}


def test_a_frozen_weight_does_not_follow_the_one_that_it_equalled(tmp_path):
    model = aliased("second")
    model.graph.initializer.append(numpy_helper.from_array(normal(4), "unused"))
    step = optimize(model, "loss(kind=mean),joint(wrt=first.*),optimizer(kind=sgd,lr=1)")
    batch = make_inputs(model)
    ((_, state),) = train(step, [batch])
    save_file(state, tmp_path / "w.safetensors")
    bound = optimize(model, f'bind-weights(file="{tmp_path}/w.safetensors")')
    np.testing.assert_array_equal(run(bound, batch)["y"], run(step, batch | state)["y"])


TABLE = normal(6, 4)
EMBED = "e = Gather (table, ids) h = Tanh (e) "
TOKENS = {"inputs": "int64[3] ids", "output": "float[3,6] y", "table": TABLE}
TIED = model_of(EMBED + "t = Transpose (table) y = MatMul (h, t)", **TOKENS)
TWICE = model_of(
    EMBED + 'y = MatMul (h, "onnx::MatMul_1")', **TOKENS, **{"onnx::MatMul_1": TABLE.T}
)
IDS = {"ids": np.int64([0, 5, 2])}


@pytest.mark.parametrize("pipeline", ["joint", "simplify,joint", "strip-weights,joint"])
def test_both_copies_of_a_tied_weight_get_its_gradient(pipeline):
    feeds = IDS | {"y.grad": normal(3, 6), "table": TABLE}
    expected = check_gradients(optimize(TIED, "joint"), feeds)["table.grad"]
    results = run(optimize(TWICE, pipeline), feeds | {"onnx::MatMul_1": TABLE.T.copy()})
    np.testing.assert_allclose(results["table.grad"], expected, rtol=1e-5, atol=1e-6)
    np.testing.assert_array_equal(results["onnx::MatMul_1.grad"], results["table.grad"].T)


@pytest.mark.parametrize("kind", ["adamw", "lamb", "sgd,clip-norm=0.01"])
def test_the_copies_train_as_the_tied_weight_does(kind):
    pipeline = f"loss(kind=cross-entropy),joint(wrt=table),optimizer(kind={kind},lr=0.1)"
    batches = [IDS | {"target": np.int64([1, 1, 4])}] * 3
    *_, (_, expected) = train(optimize(TIED, pipeline), batches)
    *_, (_, state) = train(optimize(TWICE, pipeline), batches)
    np.testing.assert_allclose(state["table"], expected["table"], rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(state["onnx::MatMul_1"].T, expected["table"], rtol=1e-5, atol=1e-6)


def test_a_named_head_is_tied_to_an_embedding_alone():
    def copies(body):
        model = model_of(f"{body} y = MatMul (h, head)", head=TABLE.T, **TOKENS)
        return [e["name"] for e in signature(optimize(model, "joint"))["inputs"] if e["target"]]

    assert copies(EMBED) == ["head", "y.grad"]
    hot = "n = Constant <value_int = 6> () v = Constant <value_floats = [0.0, 1.0]> ()"
    assert copies(f"{hot} o = OneHot (ids, n, v) h = MatMul (o, table)") == ["y.grad"]


def test_a_tie_can_be_cut():
    joint = optimize(TWICE, "joint(tie=false)")
    check_gradients(joint, IDS | {"y.grad": normal(3, 6)})


def test_binding_a_tied_weight_renews_its_copy(tmp_path):
    save_file({"table": normal(6, 4)}, tmp_path / "w.safetensors")
    pipeline = f'bind-weights(file="{tmp_path}/w.safetensors")'
    assert_same_results(optimize(TIED, pipeline), optimize(TWICE, pipeline))


@pytest.mark.parametrize("path", shared_files("zoo/*.onnx"), ids=lambda path: path.stem)
def test_simplify_adds_no_parameter_to_a_real_model(path):
    assert trained(optimize(path, "simplify,joint")) <= trained(optimize(path, "joint"))


def test_a_published_decoder_trains_all_but_its_frequencies(shared):
    path = shared / "published" / "llama.cache.onnx"
    floats = {t.name for t in onnx.load(path).graph.initializer if t.data_type == 1 and t.dims}
    assert floats - trained(optimize(path, "decompose,joint")) == {
        "model.model.rotary_emb.inv_freq"
    }
