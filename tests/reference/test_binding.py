"""bind-weights takes checkpoints as people have them, and binds rightly or refuses."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from safetensors.numpy import save_file

from support import as_model, assert_same_results, onnxopt, optimize, refusal, run
from support.training import train

HEADER = '<ir_version: 10, opset_import: ["" : 18]>'


def weights(seed, **shapes):
    random = np.random.default_rng(seed)
    return {
        name: random.uniform(0.5, 2, shape).astype(np.float32) for name, shape in shapes.items()
    }


def model_of(body, tensors, shape="2,3"):
    model = as_model(f"{HEADER} g (float[{shape}] x) => (float[{shape}] y) {{ {body} }}")
    model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in tensors.items())
    return model


def stored(model):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


@pytest.fixture
def bind(tmp_path):
    def pipeline(tensors, options=""):
        save_file(tensors, tmp_path / "w.safetensors")
        return f'bind-weights(file="{tmp_path}/w.safetensors"{options})'

    return pipeline


NORM = dict.fromkeys(["scale", "shift", "mean", "variance"], (3,))
REWRITTEN = {
    "transposed": ("t = Transpose (w) y = MatMul (x, t)", {"w": (3, 3)}),
    "scaled": (
        "c = Constant <value = float[3] {1, 2, 3}> () s = Mul (w, c) y = MatMul (x, s)",
        {"w": (3, 3)},
    ),
    "normalized": (
        "a = Gemm (x, w, b) y = BatchNormalization (a, scale, shift, mean, variance)",
        {"w": (3, 3), "b": (3,)} | NORM,
    ),
    "copied": ("a = Mul (x, w) b = Tanh (a) s = Sqrt (w) y = Add (b, s)", {"w": (3,)}),
}


@pytest.mark.parametrize("first", ["simplify", "simplify,strip-weights", "decompose,fold,fuse"])
@pytest.mark.parametrize("case", REWRITTEN)
def test_original_weights_are_not_bound_over_rewritten_ones(case, first, bind):
    body, shapes = REWRITTEN[case]
    model, checkpoint = model_of(body, weights(0, **shapes)), weights(1, **shapes)
    for error in (
        refusal(optimize(model, first), bind(checkpoint)),
        refusal(model, f"{first},{bind(checkpoint)}"),
    ):
        assert "would give a wrong model" in error
        assert '"w"' in error or '"scale"' in error
        assert "bind into the original model" in error
    assert_same_results(model_of(body, checkpoint), optimize(model, f"{bind(checkpoint)},simplify"))


def test_a_bias_of_zeros_that_was_dropped_is_not_bound_in_vain(bind):
    tensors = weights(0, w=(3, 3)) | {"b": np.zeros(3, np.float32)}
    small = optimize(model_of("y = Gemm (x, w, b)", tensors), "simplify")
    assert '"b"' in refusal(small, bind(weights(1, w=(3, 3), b=(3,))))


def test_weights_that_simplify_left_alone_or_found_dead_still_bind(bind):
    body = "d = Mul (x, dead) i = Identity (x) y = MatMul (i, w)"
    shapes = {"w": (3, 3), "dead": (3,)}
    small = optimize(model_of(body, weights(0, **shapes)), "simplify")
    assert not small.metadata_props
    checkpoint = weights(1, **shapes)
    assert_same_results(model_of(body, checkpoint), optimize(small, bind(checkpoint)))


@pytest.mark.parametrize("case", REWRITTEN)
def test_rewritten_weights_fit_their_own_model_alone(case, bind, tmp_path):
    body, shapes = REWRITTEN[case]
    model, file = model_of(body, weights(0, **shapes)), tmp_path / "own.safetensors"
    small = optimize(model, "simplify")
    bare = optimize(small, f'strip-weights(file="{file}")')
    assert_same_results(model, optimize(bare, f'bind-weights(file="{file}")'))
    if case != "copied":  # there the file has the original weight
        assert "had rewritten" in refusal(model, f'bind-weights(file="{file}")')
    trained = {name: array + 1 for name, array in stored(small).items()}
    np.testing.assert_equal(stored(optimize(small, bind(trained, ",rewritten=true"))), trained)


def test_weights_trained_after_simplify_do_not_bind_into_the_original(bind):
    body = "a = Conv (x, w) y = BatchNormalization (a, scale, shift, mean, variance)"
    model = model_of(body, weights(0, w=(3, 3, 1), **NORM), "1,3,2")
    trained = stored(optimize(model, "simplify"))
    assert '"shift"' in refusal(model, bind(trained))
    assert stored(optimize(model, bind(trained, ",partial=true"))).keys() == stored(model).keys()


def own_loop(model, pipeline):
    """The state after a few steps, and what the step then gives."""
    step = optimize(model, f"{pipeline},optimizer(kind=sgd,lr=0.001)")
    *_, (_, state) = train(step, [BATCH] * 3)
    return state, run(step, BATCH | state)["y"]


def assert_gives(model, expected):
    np.testing.assert_allclose(run(model, BATCH)["y"], expected, rtol=1e-5)


BATCH = weights(2, x=(2, 3))
BUILT_IN = {name: REWRITTEN[name] for name in ("transposed", "scaled", "normalized")} | {
    "gain": ("a = MatMul (x, w) y = Mul (a, gain)", {"w": (3, 3), "gain": (3,)}),
    "factor": (
        "c = Constant <value = float {3}> () a = MatMul (x, w) y = Mul (a, c)",
        {"w": (3, 3)},
    ),
    "two biases": ("a = Gemm (x, w, b) y = Add (a, c)", {"w": (3, 3), "b": (3,), "c": (3,)}),
}
AFTER_PASSES = [("simplify", *case) for case in BUILT_IN.values()]
AFTER_PASSES.append(("decompose,simplify", "y = Gemm <transB = 1> (x, w)", {"w": (3, 3)}))


@pytest.mark.parametrize(("first", "body", "shapes"), AFTER_PASSES)
def test_a_loops_checkpoint_binds_only_into_the_model_that_it_trained(first, body, shapes, bind):
    model = model_of(body, weights(0, **shapes))
    state, expected = own_loop(model, f"{first},loss(kind=mean),joint")
    error = refusal(model, bind(state))
    assert "would give a wrong model" in error
    assert "bind into the simplified model" in error
    assert_gives(optimize(model, f"{first},{bind(state, ',rewritten=true')}"), expected)
    for chosen in ("@parameters", "w"):
        state, expected = own_loop(model, f"loss(kind=mean),joint(wrt={chosen})")
        assert_gives(optimize(model, bind(state)), expected)


def test_a_file_that_lacks_what_simplify_builds_in_needs_partial_if_it_is_near_neither(bind):
    body, shapes = BUILT_IN["gain"]
    tensors = weights(0, **shapes)
    model, far = model_of(body, tensors), {"w": -9 * weights(1, w=(3, 3))["w"]}
    assert 'the file lacks "gain"' in refusal(model, bind(far))
    assert_same_results(model_of(body, tensors | far), optimize(model, bind(far, ",partial=true")))


def test_a_rewrite_inside_a_function_is_seen_and_the_model_left_as_it_is(bind):
    model = as_model(
        """<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (float[2,3] x) => (float[2,3] y) { y = local.Dense (x, w) }
        <domain: "local", opset_import: ["" : 18]>
        Dense (a, m) => (b) { t = Transpose (m) i = Identity (a) b = MatMul (i, t) }"""
    )
    w = weights(0, w=(3, 3))["w"]
    model.graph.initializer.append(numpy_helper.from_array(w, "w"))
    assert "wrong model" in refusal(model, bind({"w": w.T.copy()}))
    assert optimize(model, bind({"w": w + 1})).functions == model.functions


def with_equal_weights():
    body = "[Identity_0] v = Identity (w) a = MatMul (x, w) y = MatMul (a, v)"
    return model_of(body, weights(0, w=(3, 3)))


TRAININGS = {
    "false": "loss(kind=mean),joint(freeze=v)",
    "true": "simplify,loss(kind=mean),joint",
}


@pytest.mark.parametrize("merged", TRAININGS)
def test_a_loops_checkpoint_must_say_whether_merged_weights_were_frozen(merged, bind):
    model = with_equal_weights()
    state, expected = own_loop(model, TRAININGS[merged])
    assert state.keys() == {"w", "skipped_steps"}
    error = refusal(model, bind(state))
    assert 'what became of "v"' in error
    assert "merged=false" in error
    assert_gives(optimize(model, bind(state, f",merged={merged}")), expected)


@pytest.mark.parametrize("merged", TRAININGS)
def test_the_record_of_a_saved_step_says_whether_merged_weights_were_frozen(merged, bind, tmp_path):
    model, file = with_equal_weights(), f'file="{tmp_path}/own.safetensors"'
    state, expected = own_loop(model, TRAININGS[merged])
    step = optimize(model, f"{TRAININGS[merged]},optimizer(kind=sgd)")
    optimize(step, f"{bind(state)},strip-weights({file})")
    assert_gives(optimize(model, f"bind-weights({file})"), expected)


def test_a_record_that_either_training_would_give_does_not_decide(bind, tmp_path):
    body = "[Identity_0] v = Identity (w) a = MatMul (x, w) s = Sqrt (v) y = MatMul (a, s)"
    model, file = model_of(body, weights(0, w=(3, 3))), f'file="{tmp_path}/own.safetensors"'
    state, expected = own_loop(model, TRAININGS["false"])
    step = optimize(model, f"{TRAININGS['false']},optimizer(kind=sgd),simplify")
    optimize(step, f"{bind(state)},strip-weights({file})")
    assert 'what became of "v"' in refusal(model, f"bind-weights({file})")
    assert_gives(optimize(model, f"bind-weights({file},merged=false)"), expected)


def test_a_file_that_leaves_a_merged_weight_as_it_is_needs_no_option(bind):
    model = with_equal_weights()
    assert_same_results(model, optimize(model, bind(stored(model))))


def test_a_malformed_record_is_an_error(bind):
    model = model_of("y = Mul (x, w)", weights(0, w=(3,)))
    onnx.helper.set_model_props(model, {"onnxopt.rewritten": '{"w": "often"}'})
    assert "onnxopt.rewritten is malformed" in refusal(model, bind(weights(1, w=(3,))))


@pytest.mark.parametrize("kernel", ["conv.weight", "onnx::Conv_5"])
def test_a_normalization_that_the_exporter_folded_is_not_ignored(kernel, bind):
    model = model_of(f'y = Conv (x, "{kernel}")', weights(0, **{kernel: (2, 2, 1)}), "1,2,3")
    parts = ["weight", "bias", "running_mean", "running_var"]
    checkpoint = weights(1, **{"conv.weight": (2, 2, 1)}, **{f"bn.{part}": (2,) for part in parts})
    error = refusal(model, bind(checkpoint))
    assert "seems to have folded" in error
    assert '"bn.running_mean"' in error


LINEAR = {"net.fc.weight": (3, 3), "net.fc.bias": (3,)}
LAYER = 'y = Gemm (x, "net.fc.weight", "net.fc.bias")'


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("first", ["", "strip-weights,"])
def test_a_half_precision_checkpoint_fills_a_float_model(dtype, first, bind):
    shapes = {"w": (3, 5000), "v": (5000, 3)}
    model = model_of("a = MatMul (x, w) y = MatMul (a, v)", weights(0, **shapes))
    halves = {name: array.astype(dtype) for name, array in weights(1, **shapes).items()}
    bound = stored(optimize(model, first + bind(halves)))
    assert {array.dtype for array in bound.values()} == {np.dtype(np.float32)}
    np.testing.assert_equal(bound, {name: a.astype(np.float32) for name, a in halves.items()})


@pytest.mark.parametrize(
    "prefix", ["module.net.", "module._orig_mod.net.", "a.b.net.", "", "module."]
)
def test_names_may_differ_by_a_prefix(prefix, bind):
    checkpoint = weights(1, **LINEAR)
    renamed = {name.replace("net.", prefix): array for name, array in checkpoint.items()}
    bound = optimize(model_of(LAYER, weights(0, **LINEAR)), bind(renamed))
    np.testing.assert_equal(stored(bound), checkpoint)


def test_a_prefix_is_never_guessed(bind):
    model, checkpoint = model_of(LAYER, weights(0, **LINEAR)), weights(1, **LINEAR)
    both = {f"{who}.{name}": a for who in ("teacher", "student") for name, a in checkpoint.items()}
    error = refusal(model, bind(both))
    assert '"teacher."' in error
    assert '"student."' in error
    other = {name.replace("net.", "other."): array for name, array in checkpoint.items()}
    assert "do not fit" in refusal(model, bind(other))


def test_a_prefix_hides_no_rewritten_weight(bind):
    body, shapes = REWRITTEN["transposed"]
    small = optimize(model_of(body, weights(0, **shapes)), "simplify")
    assert "wrong model" in refusal(small, bind(weights(1, **{"module.w": (3, 3)})))


def test_shards_in_half_precision_with_a_prefix(tmp_path):
    checkpoint = {name: a.astype(np.float16) for name, a in weights(1, **LINEAR).items()}
    shards = {f"module.{name}": f"{index}.safetensors" for index, name in enumerate(checkpoint)}
    for name, shard in shards.items():
        save_file({name: checkpoint[name.removeprefix("module.")]}, tmp_path / shard)
    (tmp_path / "index.json").write_text(json.dumps({"weight_map": shards}))
    onnx.save(model_of(LAYER, weights(0, **LINEAR)), tmp_path / "m.onnx")
    command = ["-p", "bind-weights(file=index.json)", "m.onnx", "-o", "out.onnx"]
    assert "bound 2 weights; 0 missing, 0 extra" in onnxopt(*command, cwd=tmp_path).stderr
    np.testing.assert_equal(stored(onnx.load(tmp_path / "out.onnx")), checkpoint)
