"""--check passes what is right, and names what is wrong."""

import json
import struct
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from support import ROOT, as_model, onnxopt, optimize, refusal, shared_files

pytestmark = pytest.mark.usefixtures("check_environment")

HEAD = '<ir_version: 10, opset_import: ["" : 18]>\n'
LIBRARY_FOLDER = Path(onnxruntime.__file__).parent / "capi"

LAYERS = """g (float[N,3] x) => (float[N,2] y)
    <float[3,2] w = {0.5, -1, 0.25, 2, -0.75, 1}, float[2] b = {0.1, -0.2}> {
    h = MatMul (x, w)
    s = Add (h, b)
    n = Neg (s)
    m = Neg (n)
    t = Tanh (m)
    r = Relu (t)
    o = Neg (r)
    p = Neg (o)
    y = Sin (p)
}"""
RIGHT_RULE = "rule two_negations exact { Neg(Neg(x)) => x }\n"
WRONG_RULE = "rule drop_relu exact { Relu(x) => x }\n"
WRONG_GRADIENTS = {
    "scaled": "grad y = Tanh(x) { x: d(y) * (1 - y * y) * 1.02 }",
    "negated": "grad y = Tanh(x) { x: d(y) * (y * y - 1) }",
    "zero": "grad y = Tanh(x) { x: d(y) * 0 }",
    "unsquared": "grad y = Tanh(x) { x: d(y) * (1 - y) }",
}


@pytest.fixture
def write(tmp_path):
    def write_file(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write_file


@pytest.fixture
def findings(write, tmp_path):
    def check(model, pipeline, *options):
        path = model if isinstance(model, Path) else write("model.onnxtxt", HEAD + model)
        arguments = ["--check", "--json", "-p", pipeline, path, "-o", tmp_path / "out.onnx"]
        found = json.loads(onnxopt(*arguments, *options).stderr)["check"]
        assert all(entry["passes"] for entry in found)
        return found

    return check


def compared(found, against):
    return [e["output"] for e in found if e["compared"] and against in e["against"]]


# Rewrites.


def test_the_check_changes_neither_the_result_nor_the_summary(write, tmp_path):
    model, results = write("model.onnxtxt", HEAD + LAYERS), []
    for options in ([], ["--check"]):
        arguments = ["-p", "decompose,joint,simplify", model, "-o", tmp_path / "out.onnx"]
        summary = json.loads(onnxopt("--json", *arguments, *options).stderr)
        results.append((summary | {"check": None}, (tmp_path / "out.onnx").read_bytes()))
    assert results[0] == results[1]


@pytest.mark.parametrize("pipeline", ["{}", "cse,{},simplify", "repeat(dce,{})", "joint,{}"])
def test_a_wrong_rule_is_named_among_right_ones(write, pipeline):
    rules = write("my.rules", RIGHT_RULE + WRONG_RULE)
    error = refusal(HEAD + LAYERS, pipeline.format(f'rewrite(rules="{rules}")'), "--check")
    assert 'rule "drop_relu" of pass rewrite changes the results' in error
    assert "passes with --atol" in error


@pytest.mark.parametrize("pipeline", ["decompose,simplify", "joint"])
def test_a_wrong_decomposition_is_named(write, pipeline):
    model = """<ir_version: 10, opset_import: ["" : 18]>
        g (float[N,2] x) => (float[N,2] y) <float[2] w = {1, 2}> {
            m = Mul (x, w)
            y = LpNormalization (m)
        }"""
    rules = write("my.rules", "decompose LpNormalization(x) => x / 2")
    error = refusal(model, pipeline, "--check", "--rules", rules)
    assert f'LpNormalization" of pass {pipeline.split(",")[0]} changes' in error


def test_the_quoted_tolerance_passes(write, findings):
    rules = write("my.rules", "rule nearly exact { Sin(x) => x }")
    pipeline = f'rewrite(rules="{rules}")'
    error = refusal(HEAD + LAYERS, pipeline, "--check")
    atol = float(error.split("passes with --atol ")[1].split()[0])
    assert findings(LAYERS, pipeline, "--atol", str(atol))[0]["max_absolute_error"] > 0
    assert "nearly" in refusal(HEAD + LAYERS, pipeline, "--check", "--atol", str(atol * 0.9))
    assert findings(LAYERS, pipeline, "--rtol=0.5")


def test_a_rule_that_is_right_at_one_size_only_is_caught(write):
    model = HEAD + "g (float[A,B] x) => (float[A,B] y) { y = Softmax (x) }"
    rules = write("my.rules", "rule one_column exact { Softmax(x) => x * 0 + 1 }")
    assert "one_column" in refusal(model, f'rewrite(rules="{rules}")', "--check")


def test_a_rule_whose_result_does_not_run_is_named(write):
    model = HEAD + "g (float[A,B] x) => (float[A,B] y) { y = Relu (x) }"
    rules = write("my.rules", "rule square exact { Relu(x) => MatMul(x, x) }")
    error = refusal(model, f'rewrite(rules="{rules}")', "--check")
    assert '"square" of pass rewrite gives a model that onnxruntime does not run' in error


def test_both_branches_run(write):
    model = """g (bool c, float[4] x) => (float[4] y) {
        y = If (c) <then_branch = a () => (float[4] s) { s = Sin (x) },
                    else_branch = b () => (float[4] r) { r = Relu (x) }>
    }"""
    for operator in ("Sin", "Relu"):
        rules = write("my.rules", f"rule wrong exact {{ {operator}(x) => Neg(x) }}")
        assert '"wrong"' in refusal(HEAD + model, f'rewrite(rules="{rules}")', "--check")


def test_inputs_outside_a_domain_do_not_hide_a_difference(write):
    model = "g (float[8] x) => (float y) { l = Log (x)  y = ReduceSum <keepdims = 0> (l) }"
    rules = write("my.rules", "rule root exact { Log(x) => Sqrt(x) }")
    assert '"root"' in refusal(HEAD + model, f'rewrite(rules="{rules}")', "--check")


def test_random_outputs_are_compared_by_shape(findings):
    model = """g (float[N] x) => (float[N] noisy, float[N] y) {
        noise = RandomNormalLike (x)
        noisy = Add (x, noise)
        y = Relu (x)
    }"""
    found = findings(model, "simplify")
    assert [entry["compared"] for entry in found] == [False, True]


def test_containers_and_strings(findings):
    model = """g (seq(float[2]) s, string[N] t, optional(float[2]) o)
        => (seq(float[2]) longer, string[?] twice, optional(float[2]) nothing) {
        x = OptionalGetElement (o)
        longer = SequenceInsert (s, x)
        twice = Concat <axis = 0> (t, t)
        nothing = Optional <type = float[2]> ()
    }"""
    assert compared(findings(model, "simplify"), "input") == ["longer", "twice", "nothing"]


def test_nothing_is_written_under_the_home_folder(monkeypatch, tmp_path):
    """The runtime's telemetry would store a device id there."""
    home = tmp_path / "home"
    home.mkdir()
    for name in ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME", "CI"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home))
    optimize(HEAD + LAYERS, "joint", "--check")
    assert not list(home.iterdir())


@pytest.mark.newest_runtime("older ones stop at IR 11")
def test_narrow_types_keep_their_meaning_in_each_release(monkeypatch, write, older_library_folder):
    cases = [(older_library_folder, kind) for kind in ("uint2", "int2")]
    cases += [(LIBRARY_FOLDER, kind) for kind in ("uint2", "int2", "float8e8m0")]
    rules = write("my.rules", "rule first exact { Sub(a, b) => a }")
    for folder, kind in cases:
        monkeypatch.setenv("ONNXOPT_ONNXRUNTIME", str(folder))
        model = f"""<ir_version: 13, opset_import: ["" : 25]>
        g ({kind}[4] x) => (float[4] wide, {kind}[4] y)
            <float[4] a = {{1, 1, 1, 1}}, float[4] b = {{0, 0.75, 0.75, 0.75}}> {{
            wide = Cast <to = 1> (x)
            difference = Sub (a, b)
            y = Cast <to = {getattr(onnx.TensorProto, kind.upper())}> (difference)
        }}"""
        error = refusal(model, f'rewrite(rules="{rules}")', "--check")
        assert "wide: equal" in error
        assert "y: 3 of 4 elements differ" in error


@pytest.mark.parametrize(
    ("pipeline", "last"),
    [
        ("none", ["y"]),
        ("extract(input=s, output=r)", ["r"]),
        ("set-shapes(N=7),simplify", ["y"]),
        ("strip-weights,simplify", ["y"]),
        ("lift-constants(to=inputs)", ["y"]),
        ("loss(kind=cross-entropy),simplify", ["loss", "y"]),
        ("loss(kind=mse),joint,set-shapes(N=5)", ["loss", "y", "w.grad", "b.grad"]),
        ("loss(kind=mse),joint,optimizer(kind=adamw)", ["loss", "y"]),
        ("joint,partition(part=backward)", ["w.grad", "b.grad"]),
        ("joint,partition(part=backward),simplify", ["w.grad", "b.grad"]),
        ("joint(wrt=x),joint(loss=x.grad)", ["x.grad", "w.grad", "b.grad"]),
    ],
)
def test_passes_that_change_the_interface(findings, pipeline, last):
    found = findings(LAYERS, pipeline)
    assert compared(found, found[-1]["against"])[: len(last)] == last


def test_a_pass_that_changes_results_is_only_run(findings):
    model = "g (float[N,8] x) => (float[N,8] y) { y = Dropout (x) }"
    assert findings(model, "mode(train=true)") == []


def test_standard_input_and_external_data(tmp_path, findings):
    assert "y: equal" in onnxopt("--check", "-p", "none", "-", stdin=HEAD + LAYERS).stderr
    model = as_model(HEAD + "g (float[N,64] x) => (float[N,64] y) { y = MatMul (x, w) }")
    weight = np.arange(4096, dtype=np.float32).reshape(64, 64)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, tmp_path / "big.onnx", save_as_external_data=True, location="big.data")
    assert compared(findings(tmp_path / "big.onnx", "simplify"), "input") == ["y"]


def test_a_model_that_does_not_run_cannot_be_checked():
    model = """<ir_version: 10, opset_import: ["" : 18, "acme" : 1]>
        g (float[2] x) => (float[2] y) { y = acme.Warp (x) }"""
    error = refusal(model, "none", "--check")
    assert "does not run the input model" in error
    assert "Warp" in error


# Gradients.


@pytest.mark.parametrize("pipeline", ["joint", "loss(kind=mse),joint,simplify", "joint(detach=h)"])
@pytest.mark.parametrize("fault", WRONG_GRADIENTS)
def test_a_wrong_gradient_is_named(write, fault, pipeline):
    rules = write("my.rules", WRONG_GRADIENTS[fault])
    error = refusal(HEAD + LAYERS, pipeline, "--check", "--rules", rules)
    assert 'Tanh" of pass joint gives a wrong gradient for' in error


@pytest.mark.parametrize(
    "body",
    [
        "t = Tanh (m)  y = Dropout (t, ratio, yes)",
        """y = If (c) <then_branch = a () => (float[N,4] s) { n = Neg (m)  s = Tanh (n) },
                       else_branch = b () => (float[N,4] r) { r = Sin (m) }>""",
        "y = local.Squash (m)",
    ],
    ids=["random", "branch", "function"],
)
def test_a_wrong_gradient_is_found_in_any_place(write, body):
    model = f"""<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (float[N,4] x, bool c) => (float[N,4] y)
        <float[4] w = {{1, 2, -1, 0.5}}, float ratio = {{0.5}}, bool yes = {{1}}> {{
            m = Mul (x, w)
            {body}
        }}
        <domain: "local", opset_import: ["" : 18]> Squash (a) => (b) {{ b = Tanh (a) }}"""
    optimize(model, "joint", "--check")
    rules = write("my.rules", WRONG_GRADIENTS["unsquared"])
    assert 'Tanh" of pass joint' in refusal(model, "joint", "--check", "--rules", rules)


@pytest.mark.parametrize("pipeline", ["joint", "joint(detach=b)"])
@pytest.mark.parametrize("flaw", ["nan", "inf"])
def test_a_gradient_that_is_not_finite_fails(write, flaw, pipeline):
    rules = write("my.rules", f"grad y = Tanh(x) {{ x: d(y) * {flaw} }}")
    error = refusal(HEAD + LAYERS, pipeline, "--check", "--rules", rules)
    assert 'Tanh" of pass joint gives a wrong gradient for' in error
    assert "NaN or infinite in 6 of 6 elements" in error


@pytest.mark.parametrize("pipeline", ["joint(wrt=x)", "joint(wrt=x, detach=c)"])
def test_a_nan_at_the_given_point_fails_though_no_rule_is_wrong(tmp_path, pipeline):
    model = """g (float[3] x) => (float[3] y) {
        s = Mul (x, x)  f = Mul (s, s)  r = Sqrt (f)  c = Cos (x)  y = Add (r, c)
    }"""
    np.savez(tmp_path / "a.npz", x=np.float32([1, 0, -2]))
    error = refusal(HEAD + model, pipeline, "--check", "--check-inputs", tmp_path / "a.npz")
    assert "NaN or infinite in 1 of 3 elements" in error


@pytest.mark.parametrize("body", ["y = Sqrt (x)", "a = Abs (x)  y = Sqrt (a)", "y = Log (x)"])
def test_a_true_pole_is_not_settled(tmp_path, findings, body):
    np.savez(tmp_path / "a.npz", x=np.float32([1, 0, 2]))
    model = f"g (float[3] x) => (float[3] y) {{ {body} }}"
    found = findings(model, "joint(wrt=x)", "--check-inputs", tmp_path / "a.npz")
    assert [entry["compared"] for entry in found if entry["output"] == "x.grad"] == [False]


def test_a_wrong_backward_function_is_named():
    def model(factor):
        proto = as_model(f"""<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
            g (float[N] x) => (float[N] y) {{ s = local.Square (x)  y = Sin (s) }}
            <domain: "local", opset_import: ["" : 18]> Square (a) => (b) {{ b = Mul (a, a) }}
            <domain: "local", opset_import: ["" : 18]> Back (a, b, db) => (da) {{
                factor = Constant <value_float = {factor}> ()
                slope = Mul (a, factor)
                da = Mul (db, slope)
            }}""")
        proto.functions[0].metadata_props.add(key="onnxopt.backward", value="local.Back")
        return proto

    optimize(model(2.0), "joint(wrt=x)", "--check")
    assert "(local.Square)" in refusal(model(3.0), "joint(wrt=x)", "--check")


def test_a_wrong_gradient_of_a_foreign_operator_is_named(write):
    model = """<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1]>
        g (float[N] x) => (float[N] y) { y = com.microsoft.QuickGelu <alpha = 1.0> (x) }"""
    rule = "grad y = com.microsoft.QuickGelu<alpha = @a>(x) { x: d(y) * (Sigmoid(x) + SECOND) }"
    rules = write("my.rules", rule.replace("SECOND", "y * (1 - Sigmoid(x))"))
    optimize(model, "joint(wrt=x)", "--check", "--rules", rules)
    rules = write("my.rules", rule.replace("SECOND", "y"))
    assert 'Gelu" of pass joint' in refusal(model, "joint(wrt=x)", "--check", "--rules", rules)


def test_a_loss_and_a_seeded_output_are_differentiated_together(findings):
    model = """g (float[N,3] x) => (float first, float[N,3] second) {
        s = Sin (x)
        first = ReduceSum <keepdims = 0> (s)
        second = Tanh (x)
    }"""
    assert compared(findings(model, "joint(wrt=x, seed=second)"), "finite") == ["x.grad"]


def test_many_ties_raise_no_alarm(tmp_path, findings):
    model = """g (float[1,8,32,32] x) => (float[1,8,16,16] y) {
        y = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
    }"""
    np.savez(tmp_path / "a.npz", x=np.zeros((1, 8, 32, 32), np.float32))
    assert findings(model, "joint(wrt=x)", "--check-inputs", tmp_path / "a.npz")


def test_a_joint_graph_as_input_has_its_gradients_checked(write):
    assert optimize(optimize(HEAD + LAYERS, "joint"), "none", "--check")
    wrong = optimize(HEAD + LAYERS, "joint", "--rules", write("r", WRONG_GRADIENTS["negated"]))
    assert "own gradients are wrong" in refusal(wrong, "none", "--check")


def test_kinks_and_detached_values_raise_no_alarm(findings):
    model = """g (float[N,8] x, float[N,8] w) => (float[N,8] y) {
        again = Identity (w)
        zero = Sub (w, again)
        r = Relu (x)
        m = Mul (r, w)
        a = Abs (m)
        tied = Max (a, r, zero)
        y = Add (tied, m)
    }"""
    assert findings(model, "joint(wrt=w, wrt=x)")
    assert findings(model, "joint(wrt=w, detach=again, detach=a)")


ZOO = [path for path in shared_files("zoo/*.onnx") if ".ts" in path.suffixes]


@pytest.mark.parametrize("path", ZOO, ids=lambda path: path.stem)
def test_zoo(findings, path):
    found = findings(path, "simplify,joint,simplify")
    assert compared(found, "the input") == ["output"]
    assert compared(found, "finite differences")


@pytest.mark.parametrize("path", shared_files("zoo/bert.ts.onnx"), ids=lambda path: path.stem)
def test_a_wrong_gradient_in_a_real_model(write, path):
    rules = write("my.rules", "grad y = Erf(x) { x: d(y) * Exp(-(x * x)) }")
    assert 'Erf" of pass joint' in refusal(path, "joint", "--check", "--rules", rules)


# The user's inputs.

RESHAPE = """g (float[A,B] x, int64[2] shape) => (float[?,?] y) {
    r = Reshape (x, shape)
    y = Relu (r)
}"""


def save_safetensors(path, **arrays):
    header, data = {}, b""
    for name, array in arrays.items():
        dtype = {"float32": "F32", "int64": "I64"}[array.dtype.name]
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


@pytest.mark.parametrize(
    ("name", "save"),
    [("a.npz", np.savez), ("a.npz", np.savez_compressed), ("a.safetensors", save_safetensors)],
)
def test_given_inputs_are_the_ones_used(tmp_path, write, findings, name, save):
    pipeline, path = f'rewrite(rules="{write("my.rules", WRONG_RULE)}")', tmp_path / name
    x = np.arange(77, dtype=np.float32).reshape(7, 11)
    save(path, x=x, shape=np.array([11, 7]))
    assert findings(RESHAPE, pipeline, "--check-inputs", path)[0]["elements"] == 77
    save(path, x=x - 3, shape=np.array([11, 7]))
    assert "3 of 77 elements differ" in refusal(HEAD + RESHAPE, pipeline, "--check-inputs", path)


def test_a_column_major_array_keeps_its_meaning(tmp_path, write, findings):
    model = "g (float[2,3,4] x, float[2,3,4] z) => (float[2,3,4] y) { y = Max (x, z) }"
    rules = write("my.rules", "rule least exact { Max(x, z) => Min(x, z) }")
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    np.savez(tmp_path / "a.npz", x=x, z=np.asfortranarray(x))
    found = findings(model, f'rewrite(rules="{rules}")', "--check-inputs", tmp_path / "a.npz")
    assert found[0]["text"] == "equal"


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"xx": np.zeros((2, 3), np.float32)}, 'did you mean "x"'),
        ({"x": np.zeros((2, 3))}, "on the given inputs"),
        ({"x": np.zeros((2, 4), np.float32)}, "on the given inputs"),
        ({"x": np.zeros((2, 3), ">f4")}, "little-endian"),
        ({"x": np.array([None])}, "its elements are not"),
        ({}, "holds no arrays"),
    ],
)
def test_unusable_inputs(tmp_path, arrays, words):
    np.savez(tmp_path / "a.npz", **arrays)
    assert words in refusal(HEAD + LAYERS, "none", "--check-inputs", tmp_path / "a.npz")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damaged_archives_never_crash(tmp_path, write, save):
    path, model = tmp_path / "a.npz", write("model.onnxtxt", HEAD + LAYERS)
    save(path, x=np.ones((2, 3), np.float32))
    whole = path.read_bytes()
    path.write_bytes(whole[:-30])
    assert "truncated" in refusal(model, "none", "--check-inputs", path)
    for at in np.random.default_rng(0).permutation(len(whole))[:40]:
        path.write_bytes(whole[:at] + b"\xff" + whole[at + 1 :])
        assert onnxopt("--check-inputs", path, model, status=None).returncode in (0, 1)


@pytest.mark.parametrize("options", [["--rtol", "1"], ["--check", "--atol=-1"]])
def test_wrong_usage(options):
    assert "--atol need" in refusal(HEAD + LAYERS, "none", *options, status=2)


# Finding onnxruntime.


def test_a_missing_library_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv("ONNXOPT_ONNXRUNTIME", str(tmp_path / "absent.so"))
    error = refusal(HEAD + LAYERS, "none", "--check")
    assert "absent.so" in error
    assert "pip install onnxruntime" in error


@pytest.mark.parametrize("variable", ["ONNXOPT_ONNXRUNTIME", "VIRTUAL_ENV", "CONDA_PREFIX", "PATH"])
def test_the_python_package_is_found(monkeypatch, variable):
    for name in ("ONNXOPT_ONNXRUNTIME", "VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", "/nonexistent")
    place = Path(sys.executable).parent if variable == "PATH" else LIBRARY_FOLDER.parents[4]
    monkeypatch.setenv(variable, str(place))
    assert "y: equal" in onnxopt("--check", "-p", "none", "-", stdin=HEAD + LAYERS).stderr


# Goldens.


def test_a_blessed_golden_with_a_wrong_rule_fails_the_check(write):
    write("my.rules", WRONG_RULE)
    golden = write("a.onnxtxt", f"# RUN: onnxopt -p 'rewrite(rules=my.rules)' %s\n{HEAD}{LAYERS}\n")
    onnxopt("test", "--bless", golden)
    onnxopt("test", golden)
    assert '"drop_relu"' in onnxopt("test", "--check", golden, status=1).stdout


def test_the_examples_pass_the_check():
    onnxopt("test", "--check", ROOT / "examples" / "rules", ROOT / "tests" / "golden" / "partition")


def test_messages_call_standard_input_by_one_name(tmp_path):
    np.savez(tmp_path / "inputs.npz", unknown=[1])
    options = ["--check", "--check-inputs", tmp_path / "inputs.npz", "-p", "none", "-"]
    result = onnxopt(*options, stdin=HEAD + LAYERS, status=1)
    assert result.stderr.startswith('<stdin>: error: --check-inputs gives "unknown"')
