"""simplify as a whole: on the zoo, on the traps, on ONNX's operator tests and on joint graphs.

test_fold.py runs the operator tests with all inputs constant.
"""

import csv
import json
import re
from functools import cache

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import support

ZOO = support.shared_files("zoo/*.onnx")
TRAPS = support.shared_files("traps/rewrite/*.onnxtxt")
PIPELINES = ["simplify", "decompose,simplify"]
HEADER = '<ir_version: 10, opset_import: ["" : 18]>'


def stem(path):
    return path.stem


@cache
def simplified(path, pipeline="simplify"):
    return support.optimize(path, pipeline)


def node_count(model):
    return sum(support.op_counts(model).values())


def best_peer(path):
    with open(path.parent / "peers.csv") as table:
        return next(int(r["best_peer"]) for r in csv.DictReader(table) if r["model"] == path.stem)


def names(values):
    return [value.name for value in values]


def stored_bytes(model):
    return sum(numpy_helper.to_array(tensor).nbytes for tensor in model.graph.initializer)


def zoo_feeds(path):
    """The stored inputs, then one item of them that is shorter where the model allows."""
    feeds = dict(np.load(path.with_suffix(".inputs.npz")))
    smaller = {}
    for value in onnx.load(path).graph.input:
        dims = value.type.tensor_type.shape.dim
        ends = [None if d.HasField("dim_value") else 5 if i else 1 for i, d in enumerate(dims)]
        smaller[value.name] = feeds[value.name][tuple(map(slice, ends))]
    return [feeds, smaller]


@pytest.mark.parametrize("path", ZOO, ids=stem)
def test_zoo(path):
    result = simplified(path)
    assert node_count(result) <= best_peer(path)
    assert support.optimize(result, "simplify") == result
    before, after = support.runner(path), support.runner(result)
    for feeds in zoo_feeds(path):
        support.assert_same_outputs(after(feeds), before(feeds))


@pytest.mark.skipif(not ZOO, reason="the zoo is absent")
def test_zoo_in_all():
    assert sum(node_count(simplified(path)) for path in ZOO) <= 0.65 * sum(map(best_peer, ZOO))


@pytest.mark.parametrize("path", ZOO, ids=stem)
def test_exact_changes_no_bit(path):
    # onnxruntime multiplies by a constant matrix in another order, so both sides are folded.
    before = support.runner(simplified(path, "inline,lift-constants,cse,fold"))
    after = support.runner(simplified(path, "simplify(exact=true)"))
    for feeds in zoo_feeds(path):
        support.assert_same_outputs(after(feeds), before(feeds), rtol=0, atol=0)


@pytest.mark.parametrize("path", ZOO, ids=stem)
def test_joint_graph_keeps_its_interface(path):
    joint = support.optimize(path, "decompose,joint")
    result = support.optimize(path, "decompose,joint,simplify")
    assert support.signature(result) == support.signature(joint)
    assert names(result.graph.input) == names(joint.graph.input)
    defaults = {tensor.name: tensor for tensor in result.graph.initializer}
    for tensor in joint.graph.initializer:
        assert tensor.name not in names(joint.graph.input) or defaults[tensor.name] == tensor
    assert support.optimize(result, "simplify") == result

    seed = np.load(path.with_suffix(".expected.npz"))["output.grad"]
    feeds = zoo_feeds(path)[0] | {"output.grad": seed}
    expected, actual = support.run(joint, feeds), support.run(result, feeds)
    assert list(actual) == list(expected)
    # A gradient that is zero in theory is what rounding leaves of sums as large as the others.
    largest = max(np.abs(value).max() for value in expected.values())
    support.assert_same_outputs(actual, expected, atol=1e-5 * largest)


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("path", TRAPS, ids=stem)
def test_trap(path, pipeline):
    model, result = support.as_model(path), simplified(path, pipeline)
    assert names(result.graph.input) == names(model.graph.input)
    defaults = set(names(model.graph.input)) & set(names(model.graph.initializer))
    support.assert_same_results(model, result, (3, 2, 4, 5))
    support.assert_same_results(model, result, ranges=dict.fromkeys(defaults, (2, 3)))
    assert result.ByteSize() < 16 << 10
    assert support.optimize(result, "simplify") == result
    if path.stem in ("fold-leaves-old-weight", "fold-quantized-weight"):
        assert stored_bytes(result) <= stored_bytes(model)
    if path.stem == "fold-quantized-weight":
        assert "DequantizeLinear" in support.op_counts(result)
    if path.stem == "keep-metadata":
        assert names(result.graph.node) == ["first_step", "last_step"]
        for field in ("doc_string", "domain", "model_version", "metadata_props"):
            assert getattr(result, field) == getattr(model, field)


def with_constant_operands(case):
    """Only the first input stays one, so rules and not the folder meet each operator."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    model.ir_version = max(model.ir_version, 4)
    feeds = dict(case.inputs)
    for value in list(model.graph.input[1:]):
        if value.type.HasField("tensor_type") and value.name in feeds:
            array = np.asarray(feeds.pop(value.name))
            model.graph.initializer.append(numpy_helper.from_array(array, value.name))
            model.graph.input.remove(value)
    return model, feeds


@pytest.mark.parametrize("case", support.node_tests(), ids=str)
def test_node_test_with_constant_operands(case):
    model, feeds = with_constant_operands(case)
    result = support.optimize(model, "simplify", "--verify-each", check=False)
    case.check_rewrite(model, result, feeds)


def test_goldens_fire_every_rule(tmp_path):
    rules = set()
    for path in (support.ROOT / "patterns/rules/canonicalize").iterdir():
        rules.update(re.findall(r"^rule (\w+)", path.read_text(), re.MULTILINE))
    for path in (support.ROOT / "passes/simplify/canonicalize").iterdir():
        rules.update(re.findall(r'"(\w+)", "canonicalize"', path.read_text()))
    for path in (support.ROOT / "tests/golden/canonicalize").iterdir():
        pipeline = "assume(equal=*,nonzero=*)," * ("assume(" in path.read_text()) + "canonicalize"
        arguments = ["-p", pipeline, "--stats", "--json", path, "-o", tmp_path / "out.onnx"]
        rules -= json.loads(support.onnxopt(*arguments).stderr)["rules"].keys()
    assert not rules


@pytest.mark.parametrize("name", ["simplify", "canonicalize"])
def test_unknown_skip_shows_the_nearest(name):
    model = HEADER + "g (float[N] x) => (float[N] y) { y = Relu (x) }"
    assert '"share_dimension"' in support.refusal(model, f"{name}(skip=share_dimensions)")
    assert "matches no" in support.refusal(model, f"{name}(skip=0)")


@pytest.mark.parametrize("name", ["dce", "eliminate-casts", "fold", "cse", "canonicalize", "fuse"])
def test_skip_takes_the_rules_that_help_lists(name):
    model = HEADER + "g (float[N] x) => (float[N] y) { y = Relu (x) }"
    rules = support.onnxopt("--help", name).stdout.split("Rules:")[1].split()
    assert len(set(rules)) == len(rules) > 1
    skips = ",".join(f"skip={rule}" for rule in rules)
    assert node_count(support.optimize(model, f"{name}({skips}),simplify({skips})")) == 1
    assert f'"{rules[-1]}"' in support.refusal(model, f"{name}(skip={rules[-1]}x)")
    assert "matches no rule" in support.refusal(model, f"{name}(skip=0)")


def test_every_cast_rule_can_be_skipped(tmp_path):
    def fired(path, pipeline):
        arguments = ["-p", pipeline, "--stats", "--json", path, "-o", tmp_path / "out.onnx"]
        return json.loads(support.onnxopt(*arguments).stderr)["rules"]

    pending = set(support.onnxopt("--help", "eliminate-casts").stdout.split("Rules:")[1].split())
    for path in sorted((support.ROOT / "tests/golden/eliminate-casts").iterdir()):
        for rule in pending & fired(path, "eliminate-casts").keys():
            assert rule not in fired(path, f"simplify(skip={rule})")
            pending.remove(rule)
    assert not pending


def test_a_branch_may_return_a_replaced_value_from_outside():
    text = (
        HEADER + "g (float[3] x, bool c) => (float[3] y) { a = Neg (x) b = Neg (a) y = If (c) <"
        "then_branch = t () => (float[3] b) {}, else_branch = e () => (q) { q = Abs (x) }> }"
    )
    printed = support.onnxopt("--verify-each", "-", stdin=text).stdout
    assert "t () => (float[3] x)" in printed
    assert "Neg" not in printed


def test_a_rule_declines_what_contradicts_a_type():
    text = HEADER + "g (double[2] x) => (y) <float one = {1}> { a = Mul (one, x) y = Neg (a) }"
    assert "Mul (one, x)" in support.onnxopt("-", stdin=text).stdout


def test_marked_parameter_is_no_unit():
    model = support.as_model(
        HEADER + "g (float[N,2] x) => (float[N,2] y) <float[2] gain = {1, 1}, float bias = {0}>"
        "{ a = Mul (x, gain) b = Add (a, bias) y = Tanh (b) }"
    )
    assert node_count(support.optimize(model, "simplify")) == 1
    for tensor in model.graph.initializer:
        info = onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        info.metadata_props.add(
            key="pkg.torch.export.graph_signature.InputSpec.kind", value="PARAMETER"
        )
        model.graph.value_info.append(info)
    assert names(support.optimize(model, "simplify").graph.initializer) == ["gain", "bias"]


@pytest.mark.parametrize("name", ["clips", "units_exact", "logic_kept", "noops"])
def test_special_values(name):
    path = support.ROOT / f"tests/golden/canonicalize/{name}.onnxtxt"
    feeds = support.make_inputs(path, 8)
    specials = np.array([np.nan, np.inf, -np.inf, -0.0, 0.0, 1, -1], np.float32)
    feeds["x"] = np.resize(specials, feeds["x"].shape)
    expected = support.run(path, feeds)
    support.assert_same_outputs(support.run(simplified(path), feeds), expected)
    for output, value in support.run(simplified(path, "simplify(exact=true)"), feeds).items():
        assert value.tobytes() == expected[output].tobytes(), output
