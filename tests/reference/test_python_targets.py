"""`target=` in Python, and training with a target."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from safetensors.numpy import load_file, save_file

import onnxopt
import support
from onnxopt import graph, testing
from support.fitting import Job, labelled, linear

MODEL = b"""<ir_version: 10, opset_import: ["" : 18]>
g (float[N,2] x) => (float[N,2] y)
<float[2,2] w = {0.5, -0.3, 0.2, 0.8}, float[2] scale = {1, 2}, float[2] bias = {0, 0.5},
 float[2] mean = {0, 0}, float[2] variance = {1, 1}> {
  h = MatMul (x, w)
  n = BatchNormalization (h, scale, bias, mean, variance)
  y = Softsign (n)
}"""
ACME = """target acme {
  opsets 13 to 17
  has defaults_cannot_be_fed
  lacks Softsign, BatchNormalization
}
rule softsign_by_hand exact { Softsign(x) => x / (Abs(x) + 1) }
"""
STEP = "mode(train=true),loss(kind=mse),joint,optimizer(kind=adam,lr=0.05),simplify"
SGD = "loss(kind=mse),joint,optimizer(kind=sgd,lr=0.05),dce"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("acme.target").write_text(ACME)


def suits_acme(model):
    lacked = {"Softsign", "BatchNormalization"} & support.op_counts(model).keys()
    return not lacked and model.opset_import[0].version == 17


def batch(seed, dtype=np.float32):
    x = np.random.default_rng(seed).normal(size=(8, 2)).astype(dtype)
    return {"x": x, "target": np.tanh(x[:, ::-1])}


def trained(model=MODEL, pipeline=STEP, **options):
    trainer = onnxopt.Trainer(model, pipeline, threads=1, **options)
    for seed in range(3):
        trainer.step(batch(seed))
    return trainer


def test_the_built_in_targets_are_listed_and_taken_by_name():
    targets = onnxopt.targets()
    assert list(targets) == ["iree", "onnxruntime", "openvino", "tract", "tvm"]
    assert targets["onnxruntime"].feeds_defaults and not targets["tract"].feeds_defaults
    for name, target in targets.items():
        facts = onnxopt.summary(MODEL, target=name)
        assert any(f"supported by {name}" in note for note in facts["notes"])
        assert target.first_opset <= facts["after"]["opset"] <= target.last_opset


def test_a_path_is_never_a_name():
    os.rename("acme.target", "tract")
    assert suits_acme(onnx.load_from_string(onnxopt.run(MODEL, target=Path("tract"))))
    with pytest.raises(onnxopt.Error, match='unknown target "acme"') as caught:
        onnxopt.run(MODEL, target="acme")
    assert caught.value.kind == "usage"


def test_every_entry_takes_a_target():
    assert "Softsign" in onnxopt.dot(MODEL)
    assert "Softsign" not in onnxopt.dot(MODEL, target="acme.target")
    assert "legalize" in onnxopt.html(MODEL, target="acme.target")
    assert onnxopt.explain(MODEL, "softsign_by_hand", target="acme.target").matched == 1
    assert onnxopt.check(MODEL, output="checked.onnx", target="acme.target").passed
    assert suits_acme(onnx.load("checked.onnx"))
    with graph.load(MODEL) as model:
        model.set_target("acme.target")
        model.run("none")
        assert suits_acme(onnx.load_from_string(model.to_bytes()))


def test_initial_values_need_an_output():
    with pytest.raises(onnxopt.Error, match="can only be saved to a file"):
        onnxopt.run(MODEL, STEP, target="acme.target")
    facts = onnxopt.summary(MODEL, STEP, "step.onnx", target="acme.target")
    assert facts["initial_values"] == "step.onnx.safetensors"
    count = len(load_file("step.onnx.safetensors"))
    assert facts["notes"][-1] == f"initial values: {count} in step.onnx.safetensors"


def test_a_model_from_memory_takes_no_values_from_a_file():
    onnxopt.run(MODEL, "joint", "j.onnx", target="acme.target")
    os.rename("j.onnx.safetensors", "<memory>.safetensors")
    onnxopt.run(Path("j.onnx").read_bytes(), "none", "again.onnx", target="acme.target")
    assert not Path("again.onnx.safetensors").exists()


def test_a_dry_run_writes_nothing():
    facts = onnxopt.summary(MODEL, "strip-weights(file=w.safetensors)", "out.onnx", dry_run=True)
    assert facts["after"]["initializers"] == 0
    assert os.listdir() == ["acme.target"]


def test_a_trainer_learns_the_same_and_exports_for_its_target():
    usual, aimed = trained(), trained(target="acme.target")
    testing.assert_weights_close(aimed, usual)
    testing.assert_optimizer_state_close(aimed, usual)
    testing.assert_outputs_close(aimed.evaluate(batch(9)), usual.evaluate(batch(9)))
    exported = onnx.load(aimed.export("aimed.onnx"))
    assert suits_acme(exported)
    assert [value.name for value in exported.graph.input] == ["x"]
    assert not Path("aimed.onnx.safetensors").exists()
    actual = support.run(exported, {"x": batch(9)["x"]})
    testing.assert_outputs_close(actual["y"], usual.evaluate(batch(9))["y"])


def test_a_step_that_the_target_cannot_run_is_refused():
    Path("few.target").write_text("target few { supports MatMul }")
    with pytest.raises(onnxopt.Error, match="not supported by few"):
        onnxopt.Trainer(MODEL, STEP, target="few.target")


def test_a_dropout_that_the_target_has_lowered_is_off_in_evaluation():
    Path("dice.target").write_text("""target dice { lacks Dropout }
    rule dice exact { y, mask = Dropout<...>(x, ratio, training)
      let kept = Greater(RandomUniformLike(x), ratio)
      => x * cast(kept, float) / (1 - ratio), kept }
    rule no_dice exact { y, mask = Dropout<...>(x, ratio) => x, Equal(x, x) }""")
    model = b"""<ir_version: 10, opset_import: ["" : 18]>
    g (float[N,2] x) => (float[N,2] y) <float[2,2] w = {1, 0, 0, 1}, float ratio = {0.5}> {
      h = MatMul (x, w)
      y = Dropout (h, ratio)
    }"""
    trainer = onnxopt.Trainer(model, STEP, target="dice.target")
    np.testing.assert_array_equal(trainer.evaluate(batch(0))["y"], batch(0)["x"])
    assert (trainer.step(batch(0))["y"] == 0).any()


def test_a_trainer_runs_the_operators_of_its_target_as_their_decompositions():
    model = b"""<ir_version: 10, opset_import: ["" : 18]>
    g (float[N,2] x) => (float[N,2] y) <float[2,2] w = {0.5, -0.3, 0.2, 0.8}> {
      h = MatMul (x, w)
      y = Softsign (h)
    }"""
    others = onnxopt.summary(model, SGD)["after"]["operators"].keys() - {"Softsign"}
    Path("own.target").write_text(f"""target own {{ supports com.acme.Squash, {", ".join(others)} }}
    operator com.acme.Squash(x) => x / (Abs(x) + 1)
    rule squash exact {{ Softsign(x) => com.acme.Squash(x) }}""")
    aimed = trained(model, SGD, target="own.target")
    testing.assert_weights_close(aimed, trained(model, SGD))
    assert "Squash" in [node.op_type for node in onnx.load(aimed.export("out.onnx")).graph.node]


def test_a_trainer_runs_types_that_only_its_target_has():
    Path("choosy.target").write_text("""target choosy { lacks And }
    rule by_choice exact { And(a, b) => Where(a, b, false) }""")
    model = b"""<ir_version: 10, opset_import: ["" : 18]>
    g (float[N,2] x) => (float[N,2] y) <float[2,2] w = {0.5, -0.3, 0.2, 0.8}, float zero = {0}> {
      h = MatMul (x, w)
      first = Greater (x, zero)
      second = Greater (h, zero)
      both = And (first, second)
      y = Where (both, x, h)
    }"""
    assert onnxopt.summary(model, SGD, target="choosy.target")["rules"]["by_choice"]
    testing.assert_weights_close(trained(model, SGD, target="choosy.target"), trained(model, SGD))


@pytest.mark.parametrize("targets", [(None, "acme.target"), ("acme.target", None)])
def test_a_checkpoint_serves_with_and_without_the_target(targets):
    first = trained(target=targets[0])
    first.save("saved.safetensors")
    second = onnxopt.Trainer(MODEL, STEP, target=targets[1])
    second.load("saved.safetensors")
    testing.assert_outputs_close(second.step(batch(5)), first.step(batch(5)))
    testing.assert_weights_close(second, first)


def test_half_weights_load_without_their_master_copies():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 17]>
        g (float16[N,2] x) => (float16[N,2] y) { y = MatMul (x, w) }""")
    model.graph.initializer.append(numpy_helper.from_array(np.ones((2, 2), np.float16), "w"))
    trainer = onnxopt.Trainer(model, SGD, target="acme.target")
    weight = np.eye(2, dtype=np.float16)
    trainer.load_state_dict({"w": weight})
    data = batch(0, np.float16)
    np.testing.assert_array_equal(trainer.step(data)["y"], data["x"])


@pytest.mark.parametrize("target", [None, "acme.target"])
def test_a_trainer_finds_the_values_beside_a_step(target):
    onnxopt.run(MODEL, STEP, "step.onnx", target="acme.target")
    usual, later = trained(), trained("step.onnx", "none", target=target)
    testing.assert_weights_close(later, usual)
    actual = support.run(onnx.load(later.export("out.onnx")), {"x": batch(9)["x"]})
    testing.assert_outputs_close(actual["y"], usual.evaluate(batch(9))["y"])

    save_file({"w": np.ones(3, np.float32)}, "step.onnx.safetensors")
    with pytest.raises(onnxopt.Error, match="do not fit the model"):
        onnxopt.Trainer("step.onnx", target=target)
    os.remove("step.onnx.safetensors")
    with pytest.raises(onnxopt.Error, match="has no value"):
        onnxopt.Trainer("step.onnx", target=target)


def test_the_statistics_of_a_step_for_another_runtime_are_not_written_over():
    Path("plain.target").write_text("target plain { has defaults_cannot_be_fed }")
    onnxopt.run(MODEL, STEP, "step.onnx", target="plain.target")
    later = trained("step.onnx", "none")
    before = later.weights()
    later.step({"x": np.full((8, 2), np.nan, np.float32), "target": batch(0)["target"]})
    testing.assert_weights_close(later, before, rtol=0, atol=0)
    testing.assert_weights_close(later, trained())


@pytest.mark.usefixtures("check_environment")
def test_the_train_command_takes_a_target(tmp_path):
    Path("acme.target").write_text(ACME.replace("lacks", "lacks Gemm,"))
    pipeline = "loss(kind=cross-entropy),joint,optimizer(kind=adamw)"
    job = Job(tmp_path, linear(), labelled(16), pipeline)
    assert "--target" not in job.run("--epochs 2").stderr
    expected = support.run(onnx.load(job.output), {"x": labelled(4)["x"]})

    assert "supported by acme" in job.run("--target acme.target").stderr
    assert "the model has changed" in job.refusal("--resume --epochs 2")
    job.run("--target acme.target --resume --epochs 2")
    result = onnx.load(job.output)
    assert suits_acme(result) and "Gemm" not in support.op_counts(result)
    testing.assert_outputs_close(support.run(result, {"x": labelled(4)["x"]}), expected)
