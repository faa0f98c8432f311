"""Whatever is forbidden, `legalize` either keeps a model's results or refuses it cleanly.

ONNXOPT_LEGALIZE_SHARE=1 tries all of ONNX's operator tests, and as many more random programs.
"""

import os
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

import onnx
import pytest
from onnx import numpy_helper

from support import ROOT, assert_same_outputs, node_tests, onnxopt, op_counts, run
from support.legalizing import only, write_target
from support.runtime import reference_runner

sys.path.insert(0, str(ROOT))

from tools.random_programs.checks import Fault, Inconclusive, admit, check_stage
from tools.random_programs.generate import generate

ONE_IN = int(os.environ.get("ONNXOPT_LEGALIZE_SHARE", 16))
PARTS = 4
COMMON = """Abs Add And Cast Clip Concat ConstantOfShape Div Equal Exp Expand Flatten Floor Gather
    GatherElements Greater Identity IsNaN Less Log MatMul Max Min Mod Mul Neg Not Or Pad Pow Range
    Reciprocal ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu Reshape ScatterElements
    Shape Sigmoid Slice Split Sqrt Squeeze Sub Tanh Tile Transpose Unsqueeze Where""".split()  # noqa: SIM905


def with_fixed_settings(test):
    """The tests feed axes, shapes and pads, where most models store them."""
    model, feeds = onnx.ModelProto(), dict(test.inputs)
    model.CopyFrom(test.model)
    for value in list(model.graph.input)[1:]:
        given = feeds.get(value.name)
        if getattr(given, "dtype", None) in ("int64", "int32") and given.ndim < 2:
            model.graph.initializer.append(
                numpy_helper.from_array(feeds.pop(value.name), value.name)
            )
            model.graph.input.remove(value)
    model.ir_version = max(model.ir_version, 4)
    return model, feeds


def lowered_or_refused(model, forbidden):
    with tempfile.TemporaryDirectory() as name:
        source, output = Path(name) / "in.onnx", Path(name) / "out.onnx"
        onnx.save(model, source)
        target = write_target(Path(name), f"lacks {', '.join(forbidden)}")
        arguments = ["-q", "-p", "none", "--target", target, "--verify-each", source, "-o", output]
        result = onnxopt(*arguments, status=None)
        if result.returncode == 0:
            return onnx.load(output)
    assert result.returncode == 1 and "not supported by small" in result.stderr, result.stderr
    return None


def assert_passes(test, lowered, feeds):
    """onnx.reference stands in where onnxruntime has no kernel, or mishandles an empty tensor."""
    onnx.checker.check_model(lowered, full_check=True)
    halves = any(getattr(v, "dtype", None) == "float16" for v in test.outputs.values())
    limits = {"rtol": 1e-2, "atol": 2e-3} if halves else {"rtol": 1e-3, "atol": 1e-5}
    try:
        assert_same_outputs(run(lowered, feeds, fallback=True), test.outputs, **limits)
    except Exception:
        if all(getattr(value, "size", 1) for value in feeds.values()):
            raise
        assert_same_outputs(reference_runner(lowered)(feeds), test.outputs, **limits)


def outcome_of(test):
    rng = random.Random(test.name)
    own = {node.op_type for node in test.model.graph.node if not node.domain} - {"Constant"}
    if not own or own & {"Bernoulli", "Dropout"} or not test.passes_on_onnxruntime:
        return "untried"
    forbidden = rng.sample(sorted(own), min(len(own), 2)) + rng.sample(
        COMMON, rng.choice([0, 4, 12])
    )
    model, feeds = with_fixed_settings(test) if rng.random() < 0.75 else (test.model, test.inputs)
    try:
        lowered = lowered_or_refused(model, sorted(set(forbidden)))
        if lowered is None:
            return "refused"
        assert not set(forbidden) & set(op_counts(lowered))
        assert_passes(test, lowered, feeds)
    except Exception as error:
        return f"{test} without {' '.join(forbidden)}: {error}"
    return "lowered"


def assert_no_fault(outcomes):
    faults = [text for text in outcomes if text not in ("lowered", "refused", "untried")]
    assert not faults, "\n".join(faults)
    assert outcomes["lowered"] > outcomes["refused"] / 2, outcomes


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("part", range(PARTS))
def test_operator_tests_without_their_operator(part):
    tests = [test for test in node_tests() if "expanded" not in test.name]
    assert_no_fault(Counter(map(outcome_of, tests[part * ONE_IN :: PARTS * ONE_IN])))


def is_ordinary(values):
    """What NaN or an overflow does to a fused kernel is not defined. The rules' cases try those."""
    floats = [value for value in values if value.dtype.kind == "f"]
    return all((abs(value) < 1e4).all() for value in floats)


def outcome_of_program(seed):
    program, rng = generate(seed), random.Random(seed)
    if not is_ordinary(map(numpy_helper.to_array, program.model.graph.initializer)):
        return "untried"
    feeds = [feed for feed in program.feeds if is_ordinary(feed.values())]
    own = sorted(op_counts(program.model).keys() - {"Constant"})
    forbidden = rng.sample(own, min(len(own), 3)) + rng.sample(COMMON, rng.choice([0, 4, 12]))
    stage = only(*sorted({*own, *COMMON} - set(forbidden)), partial="true")
    try:
        subject = admit(program.model, feeds, Counter())
        result = check_stage(subject, stage, Counter()).model
    except Inconclusive:
        return "untried"
    except Fault as fault:
        return f"seed {seed} without {' '.join(forbidden)}: {fault}"
    return "refused" if set(forbidden) & set(op_counts(result)) else "lowered"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("part", range(PARTS))
def test_random_programs_without_some_operators(part):
    assert_no_fault(Counter(map(outcome_of_program, range(part, 1600 // ONE_IN, PARTS))))
