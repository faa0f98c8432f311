"""loss, optimizer, mode and mutate, on models that no exporter is needed for."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import (
    as_model,
    assert_close,
    assert_same_results,
    onnxopt,
    op_counts,
    optimize,
    refusal,
    run,
    runner,
    shared_files,
    signature,
)
from support.training import train

STEP = "loss(kind=mse),joint,optimizer(kind=adamw, lr=0.05)"
X = np.random.default_rng(0).standard_normal((5, 2)).astype(np.float32)
BATCH = {"x": X, "target": 2 * X[:, ::-1]}


def model(body, weights="", outputs="float[N,2] y", inputs="float[N,2] x", opset=18):
    return f"""<ir_version: 8, opset_import: ["" : {opset}]>
        g ({inputs}) => ({outputs}) {f"<{weights}>" if weights else ""} {{ {body} }}"""


def linear(opset=18):
    return model(
        "h = MatMul (x, w) y = Add (h, b)",
        "float[2,2] w = {1, 2, -1, 0.5}, float[2] b = {0.5, -1}",
        opset=opset,
    )


def retyped(text, element):
    """The model in another float type."""
    result = as_model(text)
    dtype = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(element))
    for value in [*result.graph.input, *result.graph.output]:
        value.type.tensor_type.elem_type = dtype
    for tensor in result.graph.initializer:
        values = numpy_helper.to_array(tensor).astype(element)
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    return result


def kinds(result, side):
    return [(entry["name"], entry["kind"], entry["target"]) for entry in signature(result)[side]]


def last_state(step, batch=BATCH, steps=6):
    return list(train(step, [batch] * steps))[-1][1]


def assert_states_close(actual, expected, tolerance=1e-5):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, tolerance, tolerance, err_msg=name)


# loss


def test_joint_takes_no_constant_of_the_loss_for_a_parameter():
    for kind in ("mse", "l1", "cross-entropy", "bce", "sum", "mean"):
        inputs = kinds(optimize(linear(), f"loss(kind={kind}),simplify,joint"), "inputs")
        assert [name for name, kind, _ in inputs if kind == "parameter"] == ["w", "b"]


def test_taken_names_get_a_suffix():
    text = model("loss = Add (x, target)", "", "float[N,2] loss", "float[N,2] x, float[2] target")
    result = optimize(text, "loss(kind=mse)")
    assert [value.name for value in result.graph.input] == ["x", "target", "target_1"]
    assert [value.name for value in result.graph.output] == ["loss_1", "loss"]
    assert signature(result) is None


def test_a_loss_on_a_gradient():
    text = model("y = Mul (x, w)", "float[2] w = {1, 2}")
    pipeline = "loss(kind=sum),joint(wrt=x),loss(kind=mse, output=x.grad),joint,optimizer"
    state = last_state(
        optimize(text, f"{pipeline}(kind=sgd, lr=1)"), {"x": X, "target": np.full_like(X, 7)}, 1
    )
    assert state["w"].tolist() == pytest.approx([7, 7])


def test_the_output_of_an_unknown_operator_has_its_declared_type():
    text = model("y = acme.Warp (x)").replace('"" : 18', '"" : 18, "acme" : 1')
    target = optimize(text, "loss(kind=cross-entropy)").graph.input[-1]
    assert onnx.helper.printable_type(target.type) == "INT64, N"


# optimizer


@pytest.mark.parametrize("opset", [7, 9, 12, 23])
@pytest.mark.parametrize("kind", ["sgd, momentum=0.9, dampening=0.1", "adam", "lamb"])
def test_every_opset_gives_the_same_step(kind, opset):
    pipeline = f"loss(kind=mse),joint,optimizer(kind={kind}, lr=0.05, clip-norm=1)"
    step = optimize(linear(opset), pipeline)
    assert opset < 9 or step.opset_import[0].version == opset
    assert_states_close(last_state(step), last_state(optimize(linear(), pipeline)))


@pytest.mark.parametrize(("element", "tolerance"), [("float64", 1e-5), ("float16", 1e-2)])
@pytest.mark.parametrize("kind", ["sgd, momentum=0.9", "adamw", "lamb"])
def test_other_float_types(kind, element, tolerance):
    pipeline = f"loss(kind=mse),joint,optimizer(kind={kind}, lr=0.05, clip-norm=1)"
    batch = {name: value.astype(element) for name, value in BATCH.items()}
    state = last_state(optimize(retyped(linear(), element), pipeline), batch)
    assert state["w"].dtype == element
    for name in ("w", "b") if element == "float16" else ():
        assert np.array_equal(state.pop(f"{name}.master").astype(element), state[name])
    assert_states_close(state, last_state(optimize(linear(), pipeline)), tolerance)


@pytest.mark.parametrize("after", ["", ",simplify"])
@pytest.mark.parametrize("element", ["float16", "bfloat16"])
def test_updates_below_half_precision_add_up(element, after):
    dtype = np.dtype(getattr(ml_dtypes, element, np.float16))
    text = retyped(model("y = Mul (x, w)", "float[2] w = {1, 0}"), dtype)
    step = optimize(text, f"loss(kind=sum),joint,optimizer(kind=sgd, lr=1e-4){after}")
    step_once, feeds = runner(step, fallback=True), {"x": np.ones((1, 2), dtype)}
    for _ in range(200):
        results = step_once(feeds)
        feeds |= {name: results[f"{name}.new"] for name in ("w", "w.master")}
    np.testing.assert_allclose(feeds["w.master"], [0.98, -0.02], rtol=1e-5)
    assert np.array_equal(feeds["w"], np.array([0.98, -0.02], dtype))
    replaced = step_once(feeds | {"w": np.array([3, 0], dtype)})
    np.testing.assert_allclose(replaced["w.master.new"], [3 - 1e-4, -1e-4], rtol=1e-6)


def test_a_zero_gradient_in_float16_gives_no_nan():
    batch = {name: np.zeros_like(value, np.float16) for name, value in BATCH.items()}
    assert np.isfinite(last_state(optimize(retyped(linear(), "float16"), STEP), batch)["w"]).all()


@pytest.mark.parametrize(
    "pipeline",
    [
        f"{STEP},simplify",
        f"{STEP},decompose,infer-shapes,simplify(skip=fuse)",
        f"{STEP},convert-opset(to=11)",
        STEP.replace("joint", "joint,simplify"),
    ],
)
def test_other_passes_keep_a_step_right(pipeline):
    assert_states_close(
        last_state(optimize(linear(), pipeline)), last_state(optimize(linear(), STEP))
    )


def test_each_pass_can_run_on_the_file_of_the_one_before():
    result = linear()
    for name in ("loss(kind=mse)", "joint", "optimizer(kind=adamw, lr=0.05)", "simplify"):
        result = optimize(result, name)
    assert_states_close(last_state(result), last_state(optimize(linear(), STEP)))


def test_only_what_is_fed_back_has_a_target():
    step = optimize(linear(), "loss(kind=mse),joint(wrt=w, wrt=x),optimizer(kind=sgd, momentum=1)")
    assert kinds(step, "outputs") == [
        ("loss", "loss_output", None),
        ("y", "user_output", None),
        ("x.grad", "user_output", None),
        ("w.new", "parameter_mutation", "w"),
        ("w.momentum_buffer.new", "optimizer_state", "w.momentum_buffer"),
        ("skipped_steps.new", "optimizer_state", "skipped_steps"),
    ]


@pytest.mark.parametrize("between", ["", "simplify,"])
def test_decay_spares_the_named_and_the_unused(between):
    text = model(
        "h = Mul (x, w) y = Add (h, b) z = Mul (x, u)",
        "float[2] w = {1, 2}, float[2] b = {3, 4}, float[2] u = {5, 6}",
        "float[N,2] y, float[N,2] z",
    )
    options = "kind=sgd, lr=0.5, weight-decay=1, no-decay=b"
    step = optimize(text, f"loss(kind=mse),joint,{between}optimizer({options})")
    state = last_state(step, {"x": 0 * X, "target": 0 * X + np.float32([3, 4])}, 1)
    assert {name: value.tolist() for name, value in state.items()} == {
        "w": [0.5, 1],
        "b": [3, 4],
        "u": [5, 6],
        "skipped_steps": 0,
    }


def test_scalar_parameters_and_lamb_at_zero():
    text = model("h = Mul (x, w) y = Add (h, b)", "float w = {2}, float[1] b = {0}")
    step = optimize(text, "loss(kind=sum),joint(wrt=w, wrt=b),optimizer(kind=lamb, lr=0.25)")
    state = last_state(step, {"x": np.abs(X)}, 1)
    assert state["w"].shape == state["w.exp_avg"].shape == ()
    assert [state["w"], *state["b"]] == pytest.approx([1.5, -0.25])


def large_linear():
    result = as_model(model("y = MatMul (x, w)", "", "float[N,256] y", "float[N,256] x"))
    result.graph.initializer.append(numpy_helper.from_array(np.eye(256, dtype=np.float32), "w"))
    return result


@pytest.mark.parametrize("element", ["float32", "float16"])
def test_zero_state_costs_the_file_little(element):
    source = retyped(large_linear(), element)
    plain = STEP.replace("lr=", "skip-nonfinite=false, lr=")
    assert optimize(source, plain).ByteSize() < source.ByteSize() + 5000
    step = optimize(source, STEP.replace("lr=", "accumulate=2, lr="))
    assert [t.name for t in step.graph.initializer if np.prod(t.dims) > 2] == ["w"]


def test_absent_external_data_is_not_needed(tmp_path):
    onnx.save(large_linear(), tmp_path / "in.onnx", save_as_external_data=True, location="data")
    (tmp_path / "data").unlink()
    step = optimize(tmp_path / "in.onnx", f"mode(train=true),{STEP},strip-weights")
    assert ("w.new", "parameter_mutation", "w") in kinds(step, "outputs")


# mode

STATISTICS = "float[2] s = {1, 2}, float[2] b = {3, 4}, float[2] m = {5, 6}, float[2] v = {7, 8}"


def normalized(opset=18):
    return model(
        "y = BatchNormalization <momentum = 0.75> (x, s, b, m, v)", STATISTICS, opset=opset
    )


def assert_trains_statistics(training, x, tolerance=1e-5, **weights):
    results = run(training, {"x": x} | weights)
    x = x.astype(np.float64)
    expected = {
        "m.new": 0.75 * np.array([5, 6]) + 0.25 * x.mean(0),
        "v.new": 0.75 * np.array([7, 8]) + 0.25 * x.var(0, ddof=1),
        "y": (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5) * [1, 2] + [3, 4],
    }
    assert_states_close(results, expected, tolerance)


@pytest.mark.parametrize("after", ["", ",simplify", ",decompose", ",mode(train=true)"])
@pytest.mark.parametrize("opset", [7, 9, 14, 15])
def test_running_statistics_are_pytorchs(opset, after):
    assert_trains_statistics(optimize(normalized(opset), f"mode(train=true){after}"), X)


@pytest.mark.parametrize(("element", "tolerance"), [("float64", 1e-7), ("float16", 3e-3)])
def test_statistics_in_other_float_types(element, tolerance):
    training = optimize(retyped(normalized(), element), "mode(train=true)")
    assert_trains_statistics(training, X.astype(element), tolerance)


@pytest.mark.parametrize("after", ["", ",simplify", ",decompose,simplify"])
@pytest.mark.parametrize("count", [0, 1])
def test_too_few_elements_for_a_variance_fail_the_run(count, after):
    training = optimize(normalized(), f"mode(train=true){after}")
    assert_trains_statistics(training, X[:2])
    with pytest.raises(Exception, match="needs two elements" if count else "ONNXRuntimeError"):
        run(training, {"x": X[:count]})


def test_a_constant_batch_of_one_has_no_variance():
    assert "put set-shapes before mode" in refusal(normalized(), "set-shapes(N=1),mode(train=true)")
    with pytest.raises(Exception, match="needs two elements"):
        run(optimize(normalized(), "mode(train=true),set-shapes(N=1),simplify"), {"x": X[:1]})


def test_statistics_of_a_weightless_model():
    weights = {t.name: numpy_helper.to_array(t) for t in as_model(normalized()).graph.initializer}
    assert_trains_statistics(optimize(normalized(), "strip-weights,mode(train=true)"), X, **weights)


def test_statistics_in_a_function():
    text = model("y = local.Norm (x, s, b, m, v)", STATISTICS)
    text = f"""{text.replace('"" : 18', '"" : 18, "local" : 1')}
        <domain: "local", opset_import: ["" : 18]>
        Norm (x, s, b, m, v) => (y) {{
            y = BatchNormalization <momentum = 0.75> (x, s, b, m, v)
        }}"""
    assert_trains_statistics(optimize(text, "mode(train=true)"), X)


SHARED = model(
    "h = BatchNormalization (x, s, b, m, v) y = BatchNormalization (h, s, b, m, v)", STATISTICS
)
BRANCHED = model(
    """y = If (c) <then_branch = t () => (float[N,2] p) { p = BatchNormalization (x, s, b, m, v) },
                   else_branch = e () => (float[N,2] q) { q = Dropout (x) }>""",
    f"{STATISTICS}, bool c = {{1}}",
)


@pytest.mark.parametrize("after", ["", ",simplify"])
def test_a_run_does_not_write_over_shared_statistics(after):
    """onnxruntime updates them in place where the new value is not a graph output."""
    step = runner(optimize(SHARED, f"mode(train=true){after}"))
    first = step({"x": X})
    assert list(first) == ["m.new", "v.new", "y"]
    mean = 0.9 * (0.9 * np.array([5, 6]) + 0.1 * X.mean(0)) + 0.1 * np.array([3, 4])
    np.testing.assert_allclose(first["m.new"], mean, rtol=1e-6)
    np.testing.assert_equal(step({"x": X}), first)


def test_statistics_in_a_subgraph_stay_with_a_warning():
    assert "are not updated" in onnxopt("-p", "mode(train=true)", "-", stdin=BRANCHED).stderr
    results = run(optimize(BRANCHED, "mode(train=true)"), {"x": X})
    np.testing.assert_allclose(results["y"].mean(0), [3, 4], rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "pipeline"),
    [
        (BRANCHED, "mode(train=true)"),
        (
            model("y, p, q = BatchNormalization <training_mode = 1> (x, s, b, m, v)", STATISTICS),
            "none",
        ),
    ],
    ids=["subgraph", "exported in training mode"],
)
def test_a_step_that_would_leave_statistics_stale_is_refused(text, pipeline):
    assert "nothing updates the running ones" in refusal(text, f"{pipeline},{STEP}")
    assert "s.new" in run(optimize(text, f"mode(train=false),{STEP}"), BATCH)


@pytest.mark.parametrize("between", ["none", "simplify", "set-shapes(N=3),simplify"])
@pytest.mark.parametrize("text", [normalized(), SHARED], ids=["one", "shared"])
def test_evaluation_undoes_decomposed_training(text, between):
    training = optimize(text, f"mode(train=true),decompose,{between}")
    result = optimize(training, "mode(train=false)")
    assert "ReduceMean" not in op_counts(result) and signature(result) is None
    assert_states_close(run(result, {"x": X[:3]}), run(text, {"x": X[:3]}))
    for node in training.graph.node:
        node.ClearField("metadata_props")
    assert "cannot be switched" in refusal(training, "mode(train=false)")


def in_training(before, mean="m", after=""):
    layer = f"y, p, q = BatchNormalization <training_mode = 1> (x, s, b, {mean}, v)"
    weights = f"{STATISTICS}, float fifth = {{0.2}}, float[2,2] means = {{4, 5, 6, 7}}"
    return model(f"{before} {layer} {after}", f"{weights}, int64[1] rows = {{0}}")


@pytest.mark.parametrize(
    "text",
    [
        in_training("", after="unread = Neg (p)"),
        in_training("mean = ReduceMean <keepdims = 0> (means, rows)", "mean"),
    ],
    ids=["the new mean reaches no output", "the mean is computed from weights"],
)
def test_statistics_that_only_seem_to_be_fresh_are_refused(text):
    assert "nothing updates the running ones" in refusal(text, STEP)


@pytest.mark.parametrize(
    "nodes",
    [
        "mean = ReduceMean <keepdims = 0> (x, rows)",
        "total = ReduceSum <keepdims = 0> (x, rows) mean = Mul (fifth, total)",
    ],
)
def test_a_layer_without_running_statistics_trains(nodes):
    results = run(optimize(in_training(nodes, "mean"), STEP), BATCH)
    np.testing.assert_allclose(results["y"].mean(0), [3, 4], rtol=1e-6)
    np.testing.assert_allclose(results["b.new"], np.array([3, 4]) * (1 - 0.0005) - 0.05, rtol=1e-5)


def test_a_layer_that_no_output_depends_on_may_have_stale_statistics():
    dead = "d, p, q = BatchNormalization <training_mode = 1> (x, s, b, m, v)"
    text = model(f"{dead} y = Mul (x, s)", STATISTICS)
    assert_close(run(optimize(text, STEP), BATCH)["y"], X * np.float32([1, 2]))


def test_a_variance_that_is_only_recorded_does_not_stop_evaluation():
    body = """mean = ReduceMean (x) d = Sub (x, mean) squares = Mul (d, d)
        var = ReduceMean (squares) total = Add (sum, var) most = Max (peak, var) y = Neg (x)"""
    outputs = "float[N,2] y, float[1,1] total, float[1,1] most"
    text = model(body, "float[1,1] sum = {1}, float[1,1] peak = {0}", outputs)
    pipeline = "mutate(output=total, target=sum, output=most, target=peak),mode(train=false)"
    results = run(optimize(text, pipeline), {"x": X})
    np.testing.assert_allclose(results["total"], [[1 + X.var()]], rtol=1e-6)


def test_decomposed_layers_that_were_merged_are_refused():
    text = model(
        """p = BatchNormalization (x, s, b, m, v) q = BatchNormalization (x, b, s, m2, v2)
           y = Add (p, q)""",
        f"{STATISTICS}, float[2] m2 = {{0, 1}}, float[2] v2 = {{2, 3}}",
    )
    assert "cannot be switched" in refusal(text, "mode(train=true),decompose,cse,mode(train=false)")


def test_a_statistic_merged_with_a_weight_gets_a_copy():
    text = model(
        "y = BatchNormalization (x, s, b, b, s)", "float[2] s = {1, 1}, float[2] b = {0, 0}"
    )
    inputs = kinds(optimize(text, "mode(train=true),joint"), "inputs")
    assert [entry[:2] for entry in inputs[:4]] == [
        ("s", "parameter"),
        ("b", "parameter"),
        ("y.running_mean", "buffer"),
        ("y.running_var", "buffer"),
    ]


@pytest.mark.parametrize("between", ["none", "simplify", "set-shapes(N=3),simplify"])
@pytest.mark.parametrize("text", [normalized(), SHARED], ids=["one", "shared"])
def test_evaluation_undoes_training(text, between):
    result = optimize(optimize(text, f"mode(train=true),{between}"), "mode(train=false)")
    assert op_counts(result) == op_counts(as_model(text))
    assert signature(result) is None
    assert [value.name for value in result.graph.input] == ["x"]
    assert_states_close(run(result, {"x": X[:3]}), run(text, {"x": X[:3]}))


@pytest.mark.parametrize("opset", [7, 10, 12, 22])
def test_dropout(opset):
    body = "y = Dropout <ratio = 0.25> (x)" if opset < 12 else "y = Dropout (x, ratio)"
    text = model(body, "float ratio = {0.25}", opset=opset)
    training = optimize(text, "mode(train=true),simplify")
    y = run(training, {"x": np.full((4000, 2), 3, np.float32)})["y"]
    assert set(y.flat) == {0, 4} and np.mean(y == 0) == pytest.approx(0.25, abs=0.04)
    assert_same_results(text, optimize(training, "mode(train=false)"))


def test_mode_says_when_there_is_nothing_to_switch():
    said = onnxopt("-p", "mode(train=true)", "-", stdin=linear()).stderr
    assert "no Dropout and no BatchNormalization" in said


# mutate

STATEFUL = model(
    "h = Mul (x, w) y = Add (h, b) next = Add (x, y) more = Add (count, one)",
    "float[2] w = {1, 2}, float[2] b = {3, 4}, float[1] count = {0}, float one = {1}",
    "float[N,2] y, float[N,2] next, float[1] more",
)
MUTATIONS = "mutate(output=next, target=x, output=more, target=count)"


@pytest.mark.parametrize(
    "pipeline",
    [
        f"{MUTATIONS},loss(kind=sum),joint",
        f"loss(kind=sum),{MUTATIONS},joint,simplify",
        f"strip-weights,{MUTATIONS},loss(kind=sum),joint",
    ],
)
def test_the_signature_in_full(pipeline):
    joint = optimize(STATEFUL, pipeline)
    assert kinds(joint, "inputs") == [
        ("w", "parameter", None),
        ("b", "parameter", None),
        ("count", "buffer", None),
        ("x", "user_input", None),
    ]
    assert kinds(joint, "outputs") == [
        ("more", "buffer_mutation", "count"),
        ("next", "user_input_mutation", "x"),
        ("loss", "loss_output", None),
        ("y", "user_output", None),
        ("w.grad", "gradient_to_parameter", "w"),
        ("b.grad", "gradient_to_parameter", "b"),
    ]


def test_mutations_are_fed_back_with_the_rest():
    step = optimize(
        STATEFUL, f"{MUTATIONS},loss(kind=sum),joint,optimizer(kind=sgd, lr=0),simplify"
    )
    state = last_state(step, {"x": 0 * X}, 2)
    assert (state["count"].tolist(), state["x"][0].tolist()) == ([2], [9, 16])


@pytest.mark.parametrize(
    ("pipeline", "status", "words"),
    [
        ("loss", 2, "kind"),
        ("loss(kind=mse, axis=1)", 2, "does not apply to kind=mse"),
        ("loss(kind=cross-entropy, soft=true, ignore-index=1)", 2, "does not apply"),
        ("loss(kind=cross-entropy, axis=2)", 1, "has no axis 2"),
        ("loss(kind=mse, output=*e*)", 1, 'matches both "next" and "more"'),
        ("loss(kind=mse, output=nest)", 1, '"next"'),
        ("optimizer(kind=sgd)", 1, "put joint first"),
        ("joint,optimizer(kind=sgd),optimizer(kind=sgd)", 1, "a training step already"),
        ("joint,optimizer(kind=adam, momentum=0.9)", 2, "does not apply to kind=adam"),
        ("joint,optimizer(kind=adam, beta2=1)", 2, "below 1"),
        ("joint,optimizer(kind=adam, lr=-1)", 2, "at least 0"),
        ("joint,optimizer(kind=sgd, nesterov=true)", 2, "needs a momentum"),
        ("joint,optimizer(kind=sgd, no-decay=bias)", 1, "bias"),
        ("joint,mode(train=true)", 1, "put mode before joint"),
        ("mutate(output=more, target=w)", 1, "cannot be fed back"),
        ("mutate(output=y, output=next, target=x)", 2, "one target= for each"),
        ("mutate(output=y, target=x),mutate(output=next, target=x)", 1, "already the target"),
        ("mutate(output=y, target=x),mutate(output=y, target=x)", 1, "already has the kind"),
        ("joint(wrt=count),mutate(output=more, target=count)", 1, "put mutate before joint"),
    ],
)
def test_refusals(pipeline, status, words):
    assert words in refusal(STATEFUL, pipeline, status=status)


# Fine-tuning


def test_only_what_the_chosen_parameters_need_is_built_and_saved():
    text = model(
        "p = MatMul (x, w1) q = Tanh (p) r = MatMul (q, w2) s = Tanh (r) y = MatMul (s, w3)",
        ", ".join(f"float[2,2] w{i} = {{{i}, 1, -1, 0.5}}" for i in (1, 2, 3)),
    )
    feeds = {"x": X, "y.grad": X}
    full = run(optimize(text, "joint"), feeds)
    for options, products, saved in [
        ("wrt=w?", 8, 2),
        ("freeze=w1", 6, 2),
        ("wrt=w3", 4, 1),
        ("freeze=w1, freeze=w2", 4, 1),
    ]:
        joint = optimize(text, f"joint({options})")
        assert op_counts(joint)["MatMul"] == products
        results = run(joint, feeds)
        assert_states_close(results, {name: full[name] for name in results})
        outputs = kinds(optimize(joint, "partition(part=forward)"), "outputs")
        assert [kind for _, kind, _ in outputs].count("saved") == saved


@pytest.mark.parametrize("path", shared_files("zoo/*.onnx"), ids=lambda path: path.stem)
def test_a_small_step_lowers_the_loss_of_each_zoo_model(path):
    batch = dict(np.load(path.with_suffix(".inputs.npz")))
    batch["target"] = np.ones_like(next(iter(run(path, batch).values())))
    step = optimize(path, "loss(kind=mse),joint,optimizer(kind=adamw, lr=1e-5),simplify")
    first, second = (loss for loss, _ in train(step, [batch] * 2))
    assert second < first
