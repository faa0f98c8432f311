"""`append` computes what two models do in turn, and keeps what each says of itself."""

import json

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from support import as_model, check_gradients, onnxopt, optimize, refusal, run, signature
from support.training import train

pytestmark = pytest.mark.usefixtures("check_environment")

RANDOM = np.random.default_rng(0)
X, WANTED = RANDOM.standard_normal((2, 4, 3)).astype(np.float32)


def header(opset=18, ir=8, imports=""):
    return f'<ir_version: {ir}, opset_import: ["" : {opset}{imports}]>\n'


BODY = """g (float[N,3] x) => (float[N,3] y) <float[3,3] w = {1, 2, 0, -1, 1, 3, 2, -2, 1}> {
    h = MatMul (x, w)
    y = Tanh (h)
}"""
FIRST = header() + BODY
LOSS = """g (float[B,C] pred, float[B,C] wanted) => (float error) <float[3] w = {1, 2, 3}> {
    h = Sub (pred, wanted)
    y = Mul (h, w)
    squares = Mul (y, y)
    error = ReduceMean <keepdims = 0> (squares)
}"""


@pytest.fixture
def append(tmp_path):
    """Saves a second model, and gives the pass that appends it."""

    def spell(second, options="pred=y"):
        path = tmp_path / f"second{len(list(tmp_path.glob('second*')))}.onnxtxt"
        path.write_text(second if second.startswith("<") else header() + second)
        return f"append(file={path}{options and ', '}{options})"

    return spell


def names(values):
    return [value.name for value in values]


def sizes(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


def parameters(joint):
    return {entry["name"] for entry in signature(joint)["inputs"] if entry["kind"] == "parameter"}


@pytest.mark.parametrize("value", ["x", "h", "y", "0", "w"])
def test_any_value_feeds_the_second_model(append, value):
    first = run(FIRST, {"x": X})
    w = onnx.numpy_helper.to_array(as_model(FIRST).graph.initializer[0])
    pred = {"x": X, "h": X @ w, "w": w}.get(value, first["y"])
    wanted = WANTED[: len(pred)]
    joined = optimize(FIRST, append(LOSS, f"pred={value}"), "--check")
    results = run(joined, {"x": X, "wanted": wanted})
    assert list(results) == ["y", "error"] and names(joined.graph.input) == ["x", "wanted"]
    np.testing.assert_array_equal(results["y"], first["y"])
    expected = run(header() + LOSS, {"pred": pred, "wanted": wanted})["error"]
    np.testing.assert_allclose(results["error"], expected, rtol=1e-6)


@pytest.mark.parametrize("joint", ["joint", "joint(loss=error)", "simplify,joint"])
def test_an_appended_loss_trains(append, joint):
    feeds = {"x": X, "wanted": WANTED}
    saved = optimize(FIRST, append(LOSS))
    gradients = optimize(saved, joint)
    assert parameters(gradients) == {"w", "w_1"}
    check_gradients(gradients, feeds, step=1e-3)
    step = optimize(FIRST, f"{append(LOSS)},{joint},optimizer(kind=adam,lr=0.05)", "--check")
    losses = [loss for loss, _ in train(step, [feeds] * 10)]
    assert losses[-1] < 0.8 * losses[0]


def test_check_chooses_inputs_that_suit_the_second_model(append):
    """The first model broadcasts its inputs, and onnxruntime would take too few labels."""
    first = FIRST.replace("[N,3] x", "[N,3] x, float[N,3] shift").replace(
        "Tanh (h", "Add (h, shift"
    )
    second = """g (float[B,C] pred, int64[B] labels) => (float error) {
        error = SoftmaxCrossEntropyLoss (pred, labels) }"""
    assert parameters(optimize(first, f"{append(second)},joint", "--check")) == {"w"}
    pairs = """g (float[B,3] pred) => (float[K,6] pairs) <int64[2] shape = {-1, 6}> {
        pairs = Reshape (pred, shape) }"""
    assert run(optimize(FIRST, append(pairs), "--check"), {"x": X})["pairs"].shape == (2, 6)


def test_loss_takes_the_appended_output_and_joint_takes_the_loss(append):
    head = "g (float[B,3] pred) => (int64[B,1] best, float[B,3] z) { z = Neg (pred) best = ArgMax <axis = 1> (z) }"  # noqa: E501
    joint = optimize(FIRST, f"{append(head)},loss(kind=sum),joint")
    results = run(joint, {"x": X})
    assert list(results) == ["loss", "y", "best", "z", "w.grad"]
    assert results["loss"] == pytest.approx(results["z"].sum())
    assert signature(joint)["outputs"][0]["kind"] == "loss_output"


@pytest.mark.parametrize(
    "versions", [((11, 6), (18, 8)), ((18, 8), (11, 6)), ((8, 3), (8, 3)), ((21, 10), (8, 3))]
)
def test_opsets_and_ir_versions_meet(append, versions):
    """Softmax changed its meaning in opset 13, and IR 3 lists initializers as inputs."""

    def model(version, x, y, w):
        listed = f", float[3] {w}" if version[1] == 3 else ""
        return f"""{header(*version)} g (float[N,2,3] {x}{listed}) => (float[N,2,3] {y})
            <float[3] {w} = {{1, 2, 3}}> {{ h = Mul ({x}, {w}) {y} = Softmax <axis = 1> (h) }}"""

    first, second = model(versions[0], "x", "y", "a"), model(versions[1], "pred", "z", "b")
    joined = optimize(first, append(second))
    assert joined.opset_import[0].version == max(opset for opset, _ in versions)
    assert names(joined.graph.input) == ["x"]
    x = X.reshape(2, 2, 3)
    expected = run(second, {"pred": run(first, {"x": x})["y"]})["z"]
    np.testing.assert_allclose(run(joined, {"x": x})["z"], expected, rtol=1e-5)


def test_other_domains(append):
    def model(version, x, y, op="ai.onnx.ml.Binarizer"):
        domain = op.rpartition(".")[0]
        imports = f', "{domain}" : {version}'
        return f"{header(18, 8, imports)} g (float[N,3] {x}) => (float[N,3] {y}) {{ {y} = {op} ({x}) }}"  # noqa: E501

    for ours, theirs in [(1, 3), (3, 1)]:
        joined = optimize(model(ours, "x", "y"), append(model(theirs, "pred", "z")))
        assert {i.domain: i.version for i in joined.opset_import} == {"": 18, "ai.onnx.ml": 3}
    gelu = optimize(FIRST, append(model(1, "pred", "z", "com.microsoft.Gelu")))
    assert run(gelu, {"x": X})["z"].shape == X.shape
    error = refusal(model(1, "x", "y", "acme.Warp"), append(model(2, "pred", "z", "acme.Warp")))
    assert 'the domain "acme" at versions 1 and 2, in which "Warp" may differ' in error


def test_functions_and_subgraphs_keep_their_own_meaning(append):
    def model(x, y, op, opset):
        function = f'<domain: "local", opset_import: ["" : {opset}, "local" : 1]>'
        return f"""{header(opset, 8, ', "local" : 1')}
            g (float[N,3] {x}) => (float[N,3] {y}) <bool yes = {{1}}> {{
                h = local.Outer ({x})
                {y} = If (yes) <
                    then_branch = a () => (float[N,3] t) {{ u = local.F (h) t = Add (u, {x}) }},
                    else_branch = b () => (float[N,3] t) {{ t = Neg (h) }}>
            }}
            {function} Outer (a) => (b) {{ b = local.F (a) }}
            {function} F (a) => (b) {{ b = {op} (a) }}"""

    first, second = model("x", "y", "Sin", 18), model("pred", "t", "Exp", 15)
    second = second.replace("[N,3] t) <", "[N,3] u2) <").replace("t = If", "u2 = If")
    joined = optimize(first, append(second), "--check")
    y = np.sin(np.sin(X)) + X
    np.testing.assert_allclose(run(joined, {"x": X})["u2"], np.exp(np.exp(y)) + y, rtol=1e-4)


def test_a_renamed_function_keeps_its_backward_function(append):
    def model(x, y, slope):
        function = '<domain: "local", opset_import: ["" : 18]'
        return f"""{header(18, 10, ', "local" : 1')}
            g (float[N,3] {x}) => (float[N,3] {y}) {{ {y} = local.F ({x}) }}
            {function}, metadata_props: ["onnxopt.backward" : "local.B"]>
            F (a) => (b) {{ b = Round (a) }}
            {function}> B (a, b, g) => (d) {{ k = Constant <value_float = {slope}> () d = Mul (g, k) }}"""  # noqa: E501

    pipeline = f"{append(model('pred', 'z', 3.0))},loss(kind=sum),joint(wrt=x)"
    joint = optimize(model("x", "y", 2.0), pipeline)
    np.testing.assert_array_equal(run(joint, {"x": X})["x.grad"], np.full_like(X, 6))


def test_the_second_models_interface_and_weights_take_inner_names(append):
    first = FIRST.replace("y = Tanh (h)", "a = Neg (h) b = Neg (a) y = Tanh (b)")
    second = """g (float[B,3] pred, float[B,3] a) => (float[B,3] h) <float[3] b = {1, 2, 3}> {
        x = Mul (a, b) h = Add (pred, x) }"""
    joined = optimize(first, append(second), "--check")
    assert names(joined.graph.initializer) == ["w", "b"]
    results = run(joined, {"x": X, "a": WANTED})
    np.testing.assert_allclose(results["h"], results["y"] + WANTED * [1, 2, 3], atol=1e-6)


def test_ports_that_clash_are_refused_with_a_way_out(append):
    second = "g (float[N,3] pred, float[N,3] x) => (float[N,3] y) { y = Add (pred, x) }"
    error = refusal(FIRST, append(second))
    assert 'has an input "x", and the model has an input' in error and '"x"="x"' in error
    error = refusal(FIRST, append(second, "pred=y, x=x"))
    assert 'has an output "y"' in error and "prefix=" in error
    results = run(optimize(FIRST, append(second, "pred=y, x=x, prefix=new.")), {"x": X})
    np.testing.assert_array_equal(results["new.y"], results["y"] + X)
    assert names(optimize(FIRST, append(second, "pred=y, prefix=new.")).graph.input) == [
        "x",
        "new.x",
    ]


def test_inputs_named_like_options_with_defaults_or_returned_as_they_are(append):
    second = """g (float[N,3] file, float[N,3] prefix, float[3] fed, float[3] kept)
        => (float[N,3] z, float[N,3] file) <float[3] fed = {1, 1, 1}, float[3] kept = {1, 2, 3}> {
        z = Sum (file, prefix, fed, kept) }"""
    first = FIRST.replace("<float[3,3]", "<float[3] v = {5, 5, 5}, float[3,3]")
    joined = optimize(first, append(second, '"file"=y, prefix=x, fed=v'))
    assert names(joined.graph.input) == ["x", "kept"]
    results = run(joined, {"x": X})
    np.testing.assert_array_equal(results["file"], results["y"])
    np.testing.assert_allclose(results["z"], results["y"] + X + [6, 7, 8], rtol=1e-6)


@pytest.mark.parametrize(
    ("second", "options", "words"),
    [
        (LOSS, "prde=y", 'has no input "prde"'),
        (LOSS, "pred=yy", 'pred="yy" matches no value'),
        (LOSS, "pred=*", "matches both"),
        (LOSS.replace("[B,C] pred", "[B,4] pred"), "pred=y", "is float[N,3], but the input"),
        (LOSS.replace("float", "double"), "pred=y", "is double[B,C]"),
        (LOSS.replace("Sub (", "Sub (("), "pred=y", "second0.onnxtxt:"),
    ],
)
def test_refusals(append, second, options, words):
    assert words in refusal(FIRST, append(second, options))


def test_a_repeated_input_a_missing_file_and_a_joint_graph_are_refused(append, tmp_path):
    assert "only once" in refusal(FIRST, append(LOSS, 'pred=y, "pred"=h'), status=2)
    assert "absent.onnx" in refusal(FIRST, f"append(file={tmp_path}/absent.onnx)")
    onnx.save(optimize(header() + LOSS, "joint"), tmp_path / "joint.onnx")
    assert "backward pass" in refusal(FIRST, f"append(file={tmp_path}/joint.onnx, pred=y)")
    assert "in.onnxtxt: error" in refusal(FIRST, f"{append(LOSS)},joint(wrt=absent)")


@pytest.mark.parametrize("after", ["", ",simplify", ",joint,simplify"])
def test_a_fixed_size_is_still_required(append, after):
    mean = """g (float[4,3] pred) => (float mean) <float count = {12}> {
        sum = ReduceSum <keepdims = 0> (pred) mean = Div (sum, count) }"""
    joined = optimize(FIRST, append(mean) + after)
    results = run(joined, {"x": X})
    assert results["mean"] == pytest.approx(results["y"].mean(), abs=1e-6)
    with pytest.raises(Exception, match=r"must be float\[4,3\]"):
        run(joined, {"x": X[:3]})


def test_sizes_of_one_name_are_not_taken_for_equal(append):
    second = """g (float[B,C] pred, float[N,C] table, float["2*N",C] twice)
        => (float[B,N] scores, float[N,C] rows) {
        negated = Neg (table) rows = Neg (negated)
        columns = Transpose (rows) scores = MatMul (pred, columns) }"""
    joined = optimize(FIRST, f"{append(second)},assume(equal=*),simplify,infer-shapes")
    assert [sizes(i) for i in joined.graph.input] == [["N", 3], ["N_1", 3], ["2*N_1", 3]]
    assert sizes(joined.graph.output[1]) == ["N", "N_1"]
    session = ort.InferenceSession(joined.SerializeToString())
    y, scores, _ = session.run(None, {"x": X, "table": WANTED[:2], "twice": WANTED})
    np.testing.assert_allclose(scores, y @ WANTED[:2].T, atol=1e-6)


def test_weights_are_what_they_were_on_their_own(append):
    """Constant nodes hold weights only in a model that has no others."""
    second = """g (float[B,3] pred) => (float[B,1] z) {
        m = Constant <value = float[3,1] {1, 2, 3}> () z = MatMul (pred, m) }"""
    assert parameters(optimize(FIRST, f"{append(second)},joint")) == {"w", "m"}
    alone = header() + second
    layer = append(BODY, "x=z, prefix=new.").replace("x=z", "x=pred")
    assert parameters(optimize(alone, f"{layer},joint(loss=z)")) == {"m", "new.w"}


def test_weights_are_parameters_beside_a_signature(append, tmp_path):
    frozen = FIRST.replace("<float[3,3]", "<float[3] b = {1, 2, 3}, float[3,3]").replace(
        "y = Tanh (h)", "y = Add (h, b)"
    )
    assert parameters(optimize(frozen, f"joint(wrt=b),{append(LOSS)},joint")) == {"b", "w_1"}
    assert parameters(optimize(frozen, f"strip-weights,{append(LOSS)},joint")) == {"b", "w", "w_1"}
    onnx.save(optimize(header() + BODY, "strip-weights"), tmp_path / "bare.onnx")
    joint = optimize(FIRST, f"append(file={tmp_path}/bare.onnx, x=y, prefix=new.),joint")
    assert parameters(joint) == {"w", "new.w"}


def test_weights_are_parameters_after_lora_and_frozen_before_it(append):
    adapters = {"w.lora_A", "w.lora_B"}
    joined = optimize(FIRST, f"lora(rank=2,on=w),{append(LOSS)}")
    assert names(joined.graph.input) == ["x", "wanted"]
    assert parameters(optimize(joined, "joint")) == adapters | {"w_1"}
    assert parameters(optimize(FIRST, f"{append(LOSS)},lora(rank=2,on=w),joint")) == adapters


@pytest.mark.parametrize("prefix", ["", ", prefix=new."])
def test_the_second_models_adapters_can_still_be_merged(prefix, tmp_path):
    second = optimize(header() + BODY.replace("y", "z"), "lora(rank=2,on=w)")
    (b,) = (tensor for tensor in second.graph.initializer if tensor.name == "w.lora_B")
    b.CopyFrom(onnx.numpy_helper.from_array(X[:3, :2], b.name))
    onnx.save(second, tmp_path / "second.onnx")
    merged = optimize(FIRST, f"append(file={tmp_path}/second.onnx, x=y{prefix}),merge-lora")
    assert len(merged.graph.initializer) == 2
    y, z = run(merged, {"x": X}).values()
    np.testing.assert_array_equal(y, run(FIRST, {"x": X})["y"])
    np.testing.assert_allclose(z, run(second, {"x": y})["z"], atol=1e-5)


def test_buffers_and_the_record_of_rewritten_weights_follow_their_new_names(tmp_path):
    second = f"""{header()} g (float[B,3] pred) => (float[B,3] z, float[3] next)
        <float[3] total = {{0, 0, 0}}, float[3] v = {{1, 2, 3}}, float one = {{1}}> {{
        z = Mul (pred, v) next = Add (total, one) }}"""
    marked = optimize(second, "mutate(output=next, target=total)")
    marked.metadata_props.add(key="onnxopt.rewritten", value='{"v": 2}')
    onnx.save(marked, tmp_path / "second.onnx")
    joined = optimize(FIRST, f"append(file={tmp_path}/second.onnx, pred=y, prefix=new.)")
    mutation = {"name": "new.next", "kind": "buffer_mutation", "target": "new.total"}
    assert signature(joined)["outputs"][0] == mutation
    notes = {entry.key: entry.value for entry in joined.metadata_props}
    assert json.loads(notes["onnxopt.rewritten"]) == {"new.v": 2}
    assert parameters(optimize(joined, "joint")) == {"w", "new.v"}


def test_external_data_is_read_from_its_own_folder_and_never_overwritten(tmp_path):
    folder, first = tmp_path / "other", tmp_path / "first.onnx"
    folder.mkdir()
    second, data = folder / "second.onnx", folder / "out.onnx.data"
    model = as_model(header() + LOSS)
    w = onnx.numpy_helper.to_array(model.graph.initializer[0])
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(w, "w"))
    onnx.save(model, second, save_as_external_data=True, location=data.name, size_threshold=0)
    onnx.save(as_model(FIRST), first)
    before = second.read_bytes(), data.read_bytes()
    pipeline = f"append(file={second}, pred=y)"
    for output in (second, data, folder / "out.onnx"):
        result = onnxopt("-p", pipeline, first, "-o", output, status=None)
        assert "would overwrite" in result.stderr or output.name == "out.onnx"
        assert (second.read_bytes(), data.read_bytes()) == before
    onnxopt("-p", pipeline, first, "-o", first)
    results = run(onnx.load(first), {"x": X, "wanted": WANTED})
    assert results["error"] == pytest.approx((((results["y"] - WANTED) * w) ** 2).mean())
