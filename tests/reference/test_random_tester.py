"""The random tester reports what is wrong, and excuses only what onnx.reference confirms."""

import sys
from collections import Counter

import numpy as np
import onnx
import pytest

from support import ROOT, as_model

sys.path.insert(0, str(ROOT))

from tools.random_programs import checks, runtime
from tools.random_programs.compare import differs
from tools.random_programs.generate import generate
from tools.random_programs.reference import Reference

X = np.array([[0.5, -1.25, 2], [1.5, 0.75, -0.25]], np.float32)
EMPTY = X[:0]


def model_of(body, opset=18, inputs="float[N,3] x", output="float[?,?] y"):
    head = f'<ir_version: 10, opset_import: ["" : {opset}]>'
    return as_model(f"{head} g ({inputs}) => ({output}) {{ {body} }}")


@pytest.fixture
def judge(monkeypatch):
    """The tester's notes on a stage, for which onnxopt is made to work on another model."""

    def check(original, substitute, stage, *arrays):
        data = original.SerializeToString()

        def optimize(model, pipeline, **options):
            source = substitute.SerializeToString() if model == data else model
            return runtime.optimize(source, pipeline, **options)

        monkeypatch.setattr(checks, "optimize", optimize)
        notes = Counter()
        subject = checks.admit(original, [{"x": x} for x in (X, X[:1], *arrays)], notes)
        with np.errstate(all="ignore"):
            checks.check_stage(subject, stage, notes)
        return " | ".join(notes)

    return check


def test_a_right_result_needs_no_excuse(judge):
    same = model_of("n = Neg (x)  y = Neg (n)")
    assert judge(model_of("y = Identity (x)"), same, "simplify", EMPTY) == "empty inputs tried"


def test_a_wrong_result_is_reported(judge):
    with pytest.raises(checks.Fault, match="other results"):
        judge(model_of("y = Relu (x)"), model_of("y = Abs (x)"), "simplify")


def test_a_result_that_is_wrong_only_when_empty_is_reported(judge):
    original = model_of("y = Size (x)", output="int64 y")
    wrong = model_of(
        "s = Size (x)  one = Constant <value_int = 1> ()  y = Max (s, one)", output="int64 y"
    )
    judge(original, wrong, "dce")
    with pytest.raises(checks.Fault, match="other results"):
        judge(original, wrong, "dce", EMPTY)


def test_a_result_that_does_not_run_when_empty_is_reported(judge):
    wrong = model_of("to = Constant <value_ints = [0, -1]> ()  y = Reshape (x, to)")
    with pytest.raises(checks.Fault, match="does not run"):
        judge(model_of("y = Identity (x)"), wrong, "dce", EMPTY)


def test_a_fault_of_the_runtime_is_excused_where_the_reference_confirms_the_result(
    judge, monkeypatch
):
    def total(axis):
        return model_of(f"axes = Constant <value_ints = [{axis}]> ()  y = ReduceSum (x, axes)")

    def like_release_1_24(subject, feeds):
        return subject.session(feeds) if feeds["x"].size else {"y": feeds["x"]}

    monkeypatch.setattr(checks, "_on_onnxruntime", like_release_1_24)
    assert "gets wrong on an empty input" in judge(total(1), total(-1), "dce", EMPTY)


def test_an_unstable_element_excuses_itself_alone(judge):
    def floor(offsets):
        return model_of(
            f"c = Constant <value_floats = {offsets}> ()  s = Add (x, c)  y = Floor (s)"
        )

    original = floor([0.0, 0.1, 0.0])
    assert "rounding moves" in judge(original, floor([0.0, 0.1, -2e-7]), "simplify")
    with pytest.raises(checks.Fault, match="other results"):
        judge(original, floor([0.0, 1.1, -2e-7]), "simplify")


def test_a_number_in_place_of_nan_is_reported(judge):
    with pytest.raises(checks.Fault, match="other results"):
        judge(model_of("y = Sqrt (x)"), model_of("a = Abs (x)  y = Sqrt (a)"), "simplify")


def nudged(first, factor):
    return model_of(f"{first}  c = Constant <value_float = {factor}> ()  y = Mul (v, c)")


def test_an_exact_pass_may_move_the_last_bits_of_a_kernel_alone(judge):
    exp = "v = Exp (x)"
    assert "depend on a kernel" in judge(nudged(exp, 1.0), nudged(exp, 1.0000001), "dce")
    with pytest.raises(checks.Fault, match="other results"):
        judge(nudged(exp, 1.0), nudged(exp, 1.00001), "dce")


@pytest.mark.parametrize(
    "first",
    ["n = Neg (x)  p = Less (x, n)  v = Where (p, n, x)", "unread = Exp (x)  v = Neg (x)"],
    ids=["Where", "a kernel elsewhere"],
)
def test_an_exact_pass_may_not_move_other_bits(judge, first):
    with pytest.raises(checks.Fault, match="other results"):
        judge(nudged(first, 1.0), nudged(first, 1.0000001), "dce")


def test_the_sign_of_a_zero_is_excused_only_where_the_reference_keeps_it(judge):
    choice = model_of("n = Neg (x)  p = Equal (x, x)  y = Where (p, n, x)")
    zeros = np.zeros_like(X)
    assert "depend on a kernel" in judge(choice, model_of("y = Neg (x)"), "dce", zeros)
    difference = model_of("z = Constant <value_float = 0.0> ()  t = Tanh (x)  y = Sub (z, t)")
    with pytest.raises(checks.Fault, match="other results"):
        judge(model_of("t = Tanh (x)  y = Neg (t)"), difference, "dce", zeros)


def test_a_joint_that_fails_is_reported(judge):
    model = model_of("y = Relu (x)")
    foreign = as_model("""<ir_version: 10, opset_import: ["" : 18, "acme" : 1]>
        g (float[N,3] x) => (float[N,3] y) { y = acme.Warp (x) }""")
    with pytest.raises(checks.Fault, match="refused: cannot differentiate"):
        judge(model, foreign, "joint")


def test_convert_opset_may_decline_only_what_the_target_defines_otherwise(judge):
    newer = model_of("y = NonZero (x)", output="int64[?,?] y")
    with pytest.raises(checks.Inconclusive, match="declines"):
        judge(newer, newer, "convert-opset(to=7)")
    with pytest.raises(checks.Fault, match="refused"):
        judge(model_of("y = Relu (x)"), newer, "convert-opset(to=7)")


@pytest.mark.parametrize(
    "wrong",
    [
        # Each has the values of x, which are multiples of a quarter, and not its slope.
        "q = Constant <value_float = 4.0> ()  m = Mul (x, q)  w = Floor (m)  y = Div (w, q)",
        "z = Sub (x, x)  r = Sqrt (z)  y = Add (x, r)",
    ],
    ids=["zero", "NaN"],
)
def test_a_wrong_gradient_is_reported(judge, wrong):
    with pytest.raises(checks.Fault, match="wrong gradient"):
        judge(model_of("y = Identity (x)"), model_of(wrong), "joint")


def test_a_kink_is_excused_where_the_gradient_is_right_nearby(judge):
    model = model_of("y = Relu (x)")
    assert "kink" in judge(model, model, "joint", np.zeros_like(X))


def test_the_reference_stacks_the_rows_of_a_loop():
    model = model_of(
        """n = Constant <value_int = 2> ()  yes = Constant <value = bool {1}> ()
        last, y = Loop (n, yes, x) <body = b (int64 i, bool c, float[?,3] h)
          => (bool d, float[?,3] next, float[?,3] row)
          { d = Identity (c)  next = Add (h, h)  row = Neg (h) }>""",
        output="float[?,?,?] y",
    )
    assert not differs(Reference(model)({"x": X})["y"], np.stack([-X, -2 * X]), 0)


def named_sizes(model, feeds):
    return {
        (dim.dim_param, size)
        for value in model.graph.input
        if value.name in feeds
        for dim, size in zip(value.type.tensor_type.shape.dim, feeds[value.name].shape, strict=True)
        if dim.dim_param
    }


def test_seeds_give_empty_inputs_and_two_sizes_under_one_name():
    programs = [generate(seed) for seed in range(60)]
    sizes = [named_sizes(program.model, feeds) for program in programs for feeds in program.feeds]
    assert sum(0 in dict(each).values() for each in sizes) > 5
    assert sum(len(each) > len(dict(each)) for each in sizes) > 5


# What the recipes avoid because of onnxruntime: an opset, the shape of x, and the nodes.
AVOIDED = {
    "Pow of int64": (
        18,
        [1],
        """a = Constant <value_ints = [9007199254740993]> ()  b = Constant <value_ints = [1]> ()
        p = Pow (a, b)  d = Sub (p, a)  y = Cast <to = 1> (d)""",
    ),
    "Resize to the same shape": (
        18,
        [1, 1, 4],
        """s = Constant <value_floats = [1.0, 1.0, 1.125]> ()
        y = Resize <mode = "linear"> (x, "", s)""",
    ),
}


@pytest.mark.parametrize("name", AVOIDED)
def test_each_avoided_form_is_one_that_onnxruntime_gets_wrong(name):
    opset, shape, body = AVOIDED[name]
    model = model_of(body, opset, f"float{shape} x", f"float[{','.join('?' * len(shape))}] y")
    feeds = {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}
    assert differs(runtime.Session(model)(feeds)["y"], Reference(model)(feeds)["y"], 1e-3)


def test_onnxruntime_refuses_the_avoided_pad():
    body = 'p = Constant <value_ints = [3, 0]> ()  y = Pad <mode = "reflect"> (x, p)'
    with pytest.raises(runtime.RuntimeRefusal, match="exceeds"):
        runtime.Session(model_of(body, 18, "float[2] x", "float[?] y"))({"x": X[0, :2]})


def test_onnx_infers_a_wrong_size_for_the_avoided_einsum():
    body = 'y = Einsum <equation = "bij,bjk->bik"> (a, x)'
    model = model_of(body, inputs="float[1,3,3] a, float[2,3,3] x", output="float[?,?,?] y")
    inferred = onnx.shape_inference.infer_shapes(model).graph.output[0]
    feeds = {"a": np.ones((1, 3, 3), np.float32), "x": np.ones((2, 3, 3), np.float32)}
    assert inferred.type.tensor_type.shape.dim[0].dim_value != len(Reference(model)(feeds)["y"])
