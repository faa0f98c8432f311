"""OUT.safetensors, for a target whose runtime cannot feed an input that has a default."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from safetensors.numpy import load_file, save_file

import support
from support import onnxopt
from support.files import contents, fault_injector
from support.fitting import with_weights

TARGET = "target plain { has defaults_cannot_be_fed }"
JOINT = "loss(kind=mse),joint"
ADAM = "optimizer(kind=adam,lr=0.05)"
STEP = f"{JOINT},{ADAM}"


def normalized():
    graph = """g (float[5,4] x) => (float[5,3] y) {
      h = MatMul (x, w)
      y = BatchNormalization (h, scale, bias, mean, variance)
    }"""
    return with_weights(graph, w=(4, 3), scale=(3,), bias=(3,), mean=(3,), variance=(3,))


def linear(width=4):
    graph = f"g (float[5,{width}] x) => (float[5,3] y) {{ y = Gemm (x, w, b) }}"
    return with_weights(graph, w=(width, 3), b=(3,))


def halved():
    model = with_weights("g (float16[5,4] x) => (float16[5,3] y) { y = MatMul (x, w) }", w=(4, 3))
    weight = numpy_helper.to_array(model.graph.initializer.pop()).astype(np.float16)
    model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    return model


def tied():
    graph = """g (int64[5] x) => (float[5,16] y) {
      h = Gather ("embed.weight", x)
      y = MatMul (h, "onnx::MatMul_7")
    }"""
    model = with_weights(graph, **{"embed.weight": (16, 8)})
    copy = numpy_helper.to_array(model.graph.initializer[0]).T
    model.graph.initializer.append(numpy_helper.from_array(copy, "onnx::MatMul_7"))
    return model


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    Path("plain.target").write_text(TARGET)
    onnx.save(linear(), "model.onnx")
    return Path.cwd()


def make(pipeline, source, output, *options, status=0):
    arguments = ["--verify-each", "--target", "plain.target", "-p", pipeline, source, "-o", output]
    return onnxopt(*arguments, *options, status=status).stderr


def refusal(pipeline, source, output, status=1):
    before = contents(Path.cwd())
    error = make(pipeline, source, output, status=status)
    assert contents(Path.cwd()) == before
    return error


def defaults(path):
    graph = onnx.load(path).graph
    inputs = {value.name for value in graph.input}
    return {t.name: numpy_helper.to_array(t) for t in graph.initializer if t.name in inputs}


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_array_equal(actual[name], value, strict=True)


def batches(step):
    random = np.random.default_rng(1)
    types = {value.name: value.type.tensor_type for value in step.graph.input}
    for _ in range(4):
        yield {
            name: random.uniform(0, 3, [dim.dim_value for dim in types[name].shape.dim]).astype(
                onnx.helper.tensor_dtype_to_np_dtype(types[name].elem_type)
            )
            for name in ("x", "target")
        }


def trained(path):
    """The weights and the state after four runs."""
    step, beside = onnx.load(path), Path(f"{path}.safetensors")
    run, outputs = support.runner(step), support.signature(step)["outputs"]
    state = load_file(beside) if beside.exists() else {}
    for batch in batches(step):
        results = run(batch | state)
        state |= {entry["target"]: results[entry["name"]] for entry in outputs if entry["target"]}
    state.pop("lr", None)
    return state


STEPS = {
    "buffers": (normalized, f"mode(train=true),{STEP},simplify"),
    "momentum": (linear, f"{JOINT},optimizer(kind=sgd,momentum=0.9)"),
    "accumulate": (linear, f"{JOINT},optimizer(kind=adamw,accumulate=2),simplify"),
    "lora": (linear, f"lora(rank=2,on=w),{STEP}"),
    "master": (halved, STEP),
    "tied": (tied, STEP),
}


@pytest.mark.parametrize(("build", "pipeline"), STEPS.values(), ids=STEPS)
def test_the_inputs_are_plain_and_full_and_train_as_defaults_do(build, pipeline):
    onnx.save(build(), "model.onnx")
    onnxopt("-p", pipeline, "model.onnx", "-o", "usual.onnx")
    summary = make(pipeline, "model.onnx", "step.onnx")
    onnx.checker.check_model("step.onnx", full_check=True)
    usual, values = defaults("usual.onnx"), load_file("step.onnx.safetensors")
    assert f"initial values: {len(usual)} in step.onnx.safetensors\n" in summary
    assert defaults("step.onnx") == {}
    shapes = {
        value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in onnx.load("step.onnx").graph.input
    }
    assert shapes.keys() - values.keys() == {"x", "target"}
    assert_same(values, {name: np.broadcast_to(usual[name], shapes[name]) for name in usual})
    actual, expected = trained("step.onnx"), trained("usual.onnx")
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        assert actual[name].shape == tuple(shapes[name])
        np.testing.assert_allclose(actual[name], value, rtol=1e-5, atol=1e-7)


def test_binding_the_file_gives_the_defaults_back():
    make(STEP, "model.onnx", "step.onnx")
    done = onnxopt(
        "-q", "-p", "bind-weights(file=step.onnx.safetensors)", "step.onnx", "-o", "b.onnx"
    )
    assert done.stderr == ""
    assert_same(defaults("b.onnx"), load_file("step.onnx.safetensors"))


def test_trained_values_bind_into_the_original():
    make(f"{STEP},simplify", "model.onnx", "step.onnx")
    state = trained("step.onnx")
    save_file(state, "trained.safetensors")
    onnxopt("-p", "bind-weights(file=trained.safetensors)", "model.onnx", "-o", "b.onnx")
    weights = {t.name: numpy_helper.to_array(t) for t in onnx.load("b.onnx").graph.initializer}
    assert_same(weights, {name: state[name] for name in ("w", "b")})


def test_optional_state_that_a_checkpoint_lacks_starts_in_its_full_shape():
    make(STEP, "model.onnx", "other.onnx")
    make(f"{JOINT},optimizer(kind=adam,accumulate=2)", "model.onnx", "step.onnx")
    make("bind-weights(file=other.onnx.safetensors)", "step.onnx", "b.onnx")
    assert load_file("b.onnx.safetensors")["w.accumulated_grad"].shape == (4, 3)


@pytest.mark.parametrize("part", ["forward", "backward"])
def test_each_half_gets_the_values_of_its_own_inputs(part):
    make(f"{STEP},partition(part={part})", "model.onnx", "half.onnx")
    onnx.checker.check_model("half.onnx", full_check=True)
    inputs = support.signature(onnx.load("half.onnx"))["inputs"]
    stored = {e["name"] for e in inputs if e["kind"] in ("parameter", "optimizer_state")}
    values = load_file("half.onnx.safetensors")
    assert values.keys() - {"lr"} == stored
    assert all(values[name].shape == (4, 3) for name in values if name.startswith("w"))
    assert defaults("half.onnx") == {}


def test_stripped_state_fits_the_step_that_is_written():
    make(STEP, "model.onnx", "whole.onnx")
    summary = make(f"{STEP},strip-weights(file=w.safetensors)", "model.onnx", "step.onnx")
    assert "initial values: 1 in step.onnx.safetensors; 8 more are missing" in summary
    make("bind-weights(file=w.safetensors)", "step.onnx", "b.onnx")
    assert_same(load_file("b.onnx.safetensors"), load_file("whole.onnx.safetensors"))


def test_json_names_the_file():
    report = json.loads(make(JOINT, "model.onnx", "j.onnx", "--json"))
    assert (report["target"], report["initial_values"]) == ("plain.target", "j.onnx.safetensors")


def test_text_gets_the_file_too_and_a_picture_does_not():
    make(JOINT, "model.onnx", "j.onnxtxt")
    onnxopt("-p", "none", "j.onnxtxt", "-o", "j.onnx")
    assert defaults("j.onnx") == {}
    assert load_file("j.onnxtxt.safetensors").keys() == {"w", "b"}
    assert "initial values" not in make(JOINT, "model.onnx", "j.dot")
    assert not Path("j.dot.safetensors").exists()


def test_external_weights_go_to_the_file_and_frozen_ones_stay_external():
    graph = "g (float[5,32] x) => (float[5,32] y) { h = MatMul (x, v) y = MatMul (h, w) }"
    model = with_weights(graph, v=(32, 32), w=(32, 32))
    v, w = map(numpy_helper.to_array, model.graph.initializer)
    onnx.save(model, "model.onnx", save_as_external_data=True, location="model.onnx.data")
    make("loss(kind=mse),joint(freeze=v)", "model.onnx", "model.onnx")
    assert_same(load_file("model.onnx.safetensors"), {"w": w})
    assert Path("model.onnx.data").read_bytes() == v.tobytes()


@pytest.mark.parametrize("output", ["-", "/dev/stdout"])
def test_a_stream_is_refused_only_if_values_would_be_lost(output):
    assert "can only be saved to a file" in refusal(JOINT, "model.onnx", output, status=2)
    make(JOINT, "model.onnx", "j.onnx")
    for source in ("model.onnx", "j.onnx"):
        command = [support.PROGRAM, "-q", "--target", "plain.target", source, "-o", output]
        assert onnx.load_from_string(subprocess.check_output(command)).graph.node


def test_the_model_and_its_values_appear_together(tmp_path):
    make(STEP, "model.onnx", "out.onnx")
    new, faulty = contents(Path.cwd()), fault_injector(tmp_path, "fail")
    command = [support.PROGRAM, "--target", "plain.target", "-p", STEP, "model.onnx", "-oout.onnx"]
    failures = 0
    for call in range(1, 10):
        make(JOINT, "model.onnx", "out.onnx")
        old = contents(Path.cwd())
        failed = subprocess.run(command, env=faulty(call), capture_output=True).returncode != 0
        for name in ("out.onnx", "out.onnx.safetensors"):
            assert Path(name).read_bytes() == (old if failed else new)[name]
        failures += failed
    assert 4 <= failures < 9  # at least each file's sync and rename


def test_a_folder_in_the_way_of_the_values_leaves_no_model():
    os.mkdir("j.onnx.safetensors")
    assert "j.onnx.safetensors: error: cannot write" in make(
        JOINT, "model.onnx", "j.onnx", status=1
    )
    assert not Path("j.onnx").exists()


def test_a_step_that_was_made_without_a_target_takes_one_later():
    make(STEP, "model.onnx", "whole.onnx")
    onnxopt("-p", STEP, "model.onnx", "-o", "step.onnx")
    make("none", "step.onnx", "step.onnx")
    assert_same(load_file("step.onnx.safetensors"), load_file("whole.onnx.safetensors"))
    assert_same(trained("step.onnx"), trained("whole.onnx"))


@pytest.mark.parametrize("output", ["step.onnx", "j.onnx"])
def test_a_second_command_carries_the_values_over(output):
    make(STEP, "model.onnx", "whole.onnx")
    make(JOINT, "model.onnx", "j.onnx")
    assert "2 of them from j.onnx.safetensors" in make(ADAM, "j.onnx", output)
    make("simplify", output, output)
    assert_same(load_file(f"{output}.safetensors"), load_file("whole.onnx.safetensors"))


def test_values_that_were_left_behind_are_counted():
    make(JOINT, "model.onnx", "j.onnx")
    os.rename("j.onnx", "moved.onnx")
    assert "; 2 more are missing" in make(ADAM, "moved.onnx", "step.onnx")


@pytest.mark.parametrize("output", ["step.onnx", "j.onnx"])
@pytest.mark.parametrize(
    ("weight", "record", "why"),
    [
        (np.ones((2, 3), "f"), None, "is float[2,3] in the file, and float[4,3] in the model"),
        (np.ones((4, 3), "d"), None, "is double[4,3] in the file"),
        (np.ones((4, 3), "f"), {"onnxopt.rewritten": '{"w": 1}'}, "has been rewritten"),
    ],
)
def test_values_that_do_not_fit_are_refused(output, weight, record, why):
    make(JOINT, "model.onnx", "j.onnx")
    save_file({"w": weight, "b": np.ones(3, "f")}, "j.onnx.safetensors", record)
    error = refusal(ADAM, "j.onnx", output)
    assert 'the initial values in "j.onnx.safetensors" do not fit the model' in error
    assert f'"w" {why}' in error


def test_a_foreign_file_is_not_replaced_in_place():
    make(JOINT, "model.onnx", "j.onnx")
    save_file({"precious": np.ones(3, "f")}, "j.onnx.safetensors")
    assert 'would lose its tensor "precious"' in refusal(ADAM, "j.onnx", "j.onnx")


def test_a_model_that_had_its_weights_takes_nothing_from_a_file_beside_it():
    save_file({"w": np.ones((4, 3), "f")}, "model.onnx.safetensors")
    make(f"{JOINT},strip-weights(file=w.safetensors)", "model.onnx", "j.onnx")
    assert not Path("j.onnx.safetensors").exists()


def test_an_old_file_that_would_pass_for_this_models_gets_a_warning():
    make(JOINT, "model.onnx", "j.onnx")
    assert "is not from this run" in make(f"{JOINT},strip-weights", "model.onnx", "j.onnx")
    own = f"{JOINT},strip-weights(file=j.onnx.safetensors)"
    assert "warning" not in make(own, "model.onnx", "j.onnx")


def test_a_file_that_the_run_reads_is_replaced_only_if_nothing_is_lost():
    make(STEP, "model.onnx", "out.onnx")
    bind = "bind-weights(file=out.onnx.safetensors)"
    assert "would lose its tensor" in refusal(f"{bind},{JOINT}", "model.onnx", "out.onnx")
    values = load_file("out.onnx.safetensors")
    make(f"{bind},{STEP}", "model.onnx", "out.onnx")
    assert_same(load_file("out.onnx.safetensors"), values)


def test_a_checkpoint_binds_in_place():
    make(STEP, "model.onnx", "step.onnx")
    state = trained("step.onnx")
    save_file(state, "trained.safetensors")
    make("bind-weights(file=trained.safetensors)", "step.onnx", "step.onnx")
    assert_same(load_file("step.onnx.safetensors"), state | {"lr": np.array(0.05, "f")})
