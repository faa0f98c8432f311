"""Which runs of a step update: gradients that are not finite, and accumulation."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper
from safetensors.numpy import save_file

from support import all_nodes, onnxopt, op_counts, optimize, refusal, run, signature
from support.program import warnings_of
from support.training import train
from test_partition import Halves
from test_training import SHARED, STATISTICS, X, assert_states_close, linear, model, retyped

pytestmark = pytest.mark.usefixtures("check_environment")

KINDS = ["sgd, momentum=0.9, dampening=0.1, weight-decay=0.1", "adam", "adamw, clip-norm=1", "lamb"]
BATCHES = [
    {"x": x, "target": target}
    for x, target in np.random.default_rng(1).standard_normal((6, 2, 5, 2)).astype(np.float32)
]
NORMALIZED = model("y = BatchNormalization (x, s, b, m, v)", STATISTICS)
# The gradient of w under loss(kind=sum) is x itself.
PRODUCT = model("y = Mul (x, w)", "float[3] w = {1, -0.0, 3}", "float[3] y", "float[3] x")


def step_of(source, options, after="", before=""):
    return optimize(source, f"{before}loss(kind=mse),joint,optimizer(kind={options}){after}")


def spoiled(batch, value=np.nan):
    target = batch["target"].copy()
    target[2, 1] = value
    return batch | {"target": target}


def states(step, batches):
    return [state for _, state in train(step, batches)]


def bits(state, *, but=("skipped_steps",)):
    return {name: (v.shape, v.tobytes()) for name, v in state.items() if name not in but}


def defaults(step):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in step.graph.initializer}


def in_type(batches, element):
    return [{name: value.astype(element) for name, value in b.items()} for b in batches]


# Skipping


@pytest.mark.parametrize("element", ["float32", "float16", "float64"])
@pytest.mark.parametrize("after", ["", ",simplify", ",decompose"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_skipped_step_changes_no_bit(kind, after, element):
    source, batches = retyped(NORMALIZED, element), in_type(BATCHES, element)
    step = step_of(source, kind, after, "mode(train=true),")
    bad = [spoiled(batches[4], value) for value in (np.nan, np.inf, -np.inf)]
    seen = states(step, [bad[0], batches[0], bad[1], bad[2], batches[1]])
    assert [state["skipped_steps"] for state in seen] == [1, 1, 2, 3, 3]
    assert bits(seen[1]) == bits(seen[2]) == bits(seen[3])
    assert bits(seen[4]) == bits(states(step, batches[:2])[1])
    for name, value in bits(seen[0]).items():
        assert (
            value == bits({name: np.broadcast_to(defaults(step)[name], seen[1][name].shape)})[name]
        )


@pytest.mark.parametrize("element", ["float32", "float16"])
@pytest.mark.parametrize("source", [NORMALIZED, SHARED], ids=["one", "shared"])
@pytest.mark.parametrize("kind", KINDS)
def test_finite_gradients_give_the_bits_of_a_step_that_never_skips(kind, source, element):
    source, batches = retyped(source, element), in_type(BATCHES, element)
    guarded = step_of(source, kind, before="mode(train=true),")
    plain = step_of(source, f"{kind}, skip-nonfinite=false", before="mode(train=true),")
    assert "If" not in op_counts(plain) and "skipped_steps" not in defaults(plain)
    assert bits(states(guarded, batches)[-1]) == bits(states(plain, batches)[-1])


@pytest.mark.parametrize("opset", [8, 9, 11, 13, 21])
def test_skipping_and_accumulating_need_no_newer_opset(opset):
    pipeline = "loss(kind=sum),joint,optimizer(kind=adamw, accumulate=2)"
    step = optimize(PRODUCT.replace(": 18", f": {opset}"), pipeline)
    assert step.opset_import[0].version == opset
    assert {node.domain for node in all_nodes(step.graph)} == {""}
    batches = [{"x": np.float32([1, value, 2])} for value in (1, np.inf, np.nan, 2)]
    last = states(step, batches)[-1]
    assert (last["skipped_steps"], last["step"]) == (2, 1)


@pytest.mark.parametrize("options", ["", ", clip-norm=1", ", accumulate=2"])
@pytest.mark.parametrize("after", ["", ",simplify"])
def test_a_huge_gradient_is_finite(options, after):
    step = optimize(PRODUCT, f"loss(kind=sum),joint,optimizer(kind=sgd, lr=1e-30{options}){after}")
    last = states(step, [{"x": np.full(3, 3e38, np.float32)}] * 2)[-1]
    assert last["skipped_steps"] == 0 and np.isfinite(last["w"]).all()
    assert "clip" in options or last["w"][0] < -2e8


@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_EXTENDED"])
@pytest.mark.parametrize(("half", "skipped"), [(32752, 0), (32768, 1), (-32768, 1)])
def test_overflow_in_float16(half, skipped, level):
    """onnxruntime sums in float, and need not round the sum before it is widened again."""
    text = model("y = Mul (x, w)", "float[2] w = {0, 0}")
    step = optimize(retyped(text, "float16"), "loss(kind=sum),joint,optimizer(kind=sgd)")
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    session = ort.InferenceSession(step.SerializeToString(), options)
    w, count = session.run(["w.new", "skipped_steps.new"], {"x": np.full((2, 2), half, "float16")})
    assert count == skipped and w.any() != skipped


@pytest.mark.parametrize("after", ["", ",simplify", ",set-shapes(N=5),simplify"])
def test_a_run_does_not_write_over_the_statistics_that_it_is_fed(after):
    step = step_of(NORMALIZED, "sgd", after, "mode(train=true),")
    session = ort.InferenceSession(step.SerializeToString())
    fed = {"m": np.float32([1, 2]), "v": np.float32([3, 4])}
    session.run(None, BATCHES[0] | fed)
    kept = session.run(["m.new", "v.new"], spoiled(BATCHES[0]) | fed)
    assert np.array_equal(kept, [[1, 2], [3, 4]]) and np.array_equal(kept, list(fed.values()))


def test_a_buffer_is_kept_and_the_state_of_an_input_moves_on():
    text = model(
        "more = Add (count, one) h = Mul (x, w) y = Add (h, more) next = Neg (x)",
        "float[2] w = {1, 2}, float[1] count = {0}, float one = {1}",
        "float[N,2] y, float[N,2] next, float[1] more",
    )
    before = "mutate(output=next, target=x, output=more, target=count),"
    step = step_of(text, "sgd", before=before)
    assert run(step, BATCHES[0])["more"] == 1
    results = run(step, spoiled(BATCHES[0]))
    assert results["more"] == 0 and np.array_equal(results["next"], -BATCHES[0]["x"])
    assert np.array_equal(results["y"], BATCHES[0]["x"] * np.float32([1, 2]) + 1)


def test_the_inference_model_can_be_cut_from_a_step():
    step = step_of(NORMALIZED, "adam", ",simplify", "mode(train=true),")
    result = optimize(step, "extract(output=y),mode(train=false)")
    assert op_counts(result) == {"BatchNormalization": 1}
    assert_states_close(run(result, {"x": X}), run(NORMALIZED, {"x": X}))


# Accumulating


@pytest.mark.parametrize("more", ["", ", skip-nonfinite=false"])
@pytest.mark.parametrize("after", ["", ",simplify"])
@pytest.mark.parametrize("kind", KINDS)
def test_accumulating_is_a_step_on_the_joined_batches(kind, after, more):
    step = step_of(linear(), f"{kind}, lr=0.05, accumulate=3{more}", after)
    rates = [{"lr": np.array(rate, np.float32)} for rate in (9, 9, 0.05, 9, 9, 0.02)]
    seen = states(step, [batch | rate for batch, rate in zip(BATCHES, rates, strict=True)])
    joined = [
        {name: np.concatenate([b[name] for b in BATCHES[i : i + 3]]) for name in BATCHES[0]}
        | rates[i + 2]
        for i in (0, 3)
    ]
    assert [state["accumulated_steps"] for state in seen] == [1, 2, 0, 1, 2, 0]
    window = ("accumulated_steps", "w.accumulated_grad", "b.accumulated_grad")
    assert bits(seen[2], but=window) == bits(seen[3], but=window) == bits(seen[4], but=window)
    for actual, expected in zip(
        seen[2::3], states(step_of(linear(), kind + more), joined), strict=True
    ):
        assert not any(actual.pop(name).any() for name in window)
        assert_states_close(actual, expected)


def test_a_bad_run_leaves_the_window_as_it_was():
    step = step_of(NORMALIZED, "adamw, accumulate=2", before="mode(train=true),")
    bad = spoiled(BATCHES[5])
    seen = states(step, [bad, BATCHES[0], bad, BATCHES[1], BATCHES[2], bad, BATCHES[3]])
    clean = states(step, BATCHES[:4])
    assert seen[-1]["skipped_steps"] == 3 and bits(seen[-1]) == bits(clean[-1])
    assert not np.array_equal(clean[2]["m"], clean[1]["m"])


def test_half_precision_gradients_are_summed_in_float():
    pipeline = "loss(kind=sum),joint,optimizer(kind=sgd, lr=1, accumulate=2)"
    step = optimize(retyped(PRODUCT, "float16"), pipeline)
    batches = [{"x": np.float16([60000, 2048, 0])}, {"x": np.float16([60000, 1, 0])}]
    assert states(step, batches)[-1]["w.master"].tolist() == [-59999, -1024.5, 3]


def test_the_rate_says_how_many_runs_make_an_update():
    for options, notes in [("sgd", {}), ("sgd, accumulate=4", {"onnxopt.accumulate": "4"})]:
        (lr,) = (i for i in step_of(linear(), options, ",simplify").graph.input if i.name == "lr")
        assert {entry.key: entry.value for entry in lr.metadata_props} == notes


@pytest.mark.parametrize("count", ["0", "-1", "99999999999"])
def test_a_count_out_of_range_is_refused(count):
    pipeline = f"joint,optimizer(kind=sgd, accumulate={count})"
    assert "accumulate= must be from 1" in refusal(linear(), pipeline, status=2)


# Other passes


@pytest.mark.parametrize("before", ["", "strip-weights,"])
@pytest.mark.parametrize("taken", [0, 1])
def test_a_window_resumes(taken, before, tmp_path):
    """Without a run, the file has the single zeros that the state starts as."""
    step = step_of(linear(), "adamw, accumulate=3")
    whole = states(step, BATCHES)
    saved = whole[0] if taken else {name: defaults(step)[name] for name in whole[0]}
    save_file(saved, tmp_path / "state")
    resumed = optimize(step, f'{before}bind-weights(file="{tmp_path / "state"}")')
    assert bits(states(resumed, BATCHES[taken:])[-1]) == bits(whole[-1])


@pytest.mark.parametrize("before", ["", "strip-weights,"])
@pytest.mark.parametrize("more", ["", ", accumulate=2"])
def test_a_checkpoint_may_lack_the_counters_and_sums(more, before, tmp_path):
    plain = states(step_of(linear(), "adamw, skip-nonfinite=false"), BATCHES[:2])
    save_file(plain[0], tmp_path / "state")
    step = step_of(linear(), f"adamw{more}")
    binding = f'{before}bind-weights(file="{tmp_path / "state"}")'
    assert warnings_of(step, binding) == ""
    last = states(optimize(step, binding), [BATCHES[1]] * (2 if more else 1))[-1]
    assert last["skipped_steps"] == 0
    assert_states_close({name: last[name] for name in plain[1]}, plain[1])


@pytest.mark.parametrize("after", ["", ",simplify"])
@pytest.mark.parametrize("more", ["", ", accumulate=2"])
def test_the_backward_half_decides_on_the_buffers(more, after):
    step = step_of(NORMALIZED, f"adam{more}", after, "mode(train=true),")
    halves = Halves(step)
    forward = optimize(step, "partition(part=forward)")
    assert "If" not in op_counts(forward)
    assert not any(entry["target"] for entry in signature(forward)["outputs"])
    for batch in (BATCHES[0], spoiled(BATCHES[0])):
        early = halves.run_forward(batch)
        results = early | halves.run_backward(batch, early)
        for name, value in run(step, batch).items():
            np.testing.assert_array_equal(results[name], value, err_msg=name)


def test_check_passes(tmp_path):
    onnx.save(retyped(NORMALIZED, "float32"), tmp_path / "model.onnx")
    step = "loss(kind=mse),joint,optimizer(kind=adamw, accumulate=2, group=b, group-lr=1)"
    pipeline = f"mode(train=true),{step},simplify"
    said = onnxopt("--check", "-p", pipeline, tmp_path / "model.onnx", "-o", tmp_path / "out.onnx")
    assert "b.accumulated_grad.new: equal" in said.stderr


def test_check_allows_for_a_skipped_run(tmp_path):
    text = model("h = BatchNormalization (x, s, b, m, v) y = Mul (h, k)", STATISTICS)
    text = text.replace("float[N,2] x", "float[5,2] x, float[2] k").replace("[N,", "[5,")
    joint = optimize(text, "mode(train=true),loss(kind=mse),joint")
    onnx.save(joint, tmp_path / "joint.onnx")
    np.savez(tmp_path / "inputs.npz", **BATCHES[0], k=np.float32([1, np.inf]))
    options = ["--check-inputs", tmp_path / "inputs.npz", "-o", tmp_path / "out.onnx"]
    said = onnxopt("-p", "optimizer(kind=sgd)", tmp_path / "joint.onnx", *options)
    assert "0 failed" in said.stderr
