"""Einsum, Det, the Fourier transforms, the windows, and the operators of ai.onnx.ml."""

import numpy as np
import pytest

from support import as_model, assert_close, assert_same_outputs, op_counts, optimize, refusal, run
from support.gradient_cases import SEEDS, Case, Draw, Operand, build_model, check_drawn
from support.structured import check_structured


def einsum(draw: Draw) -> Case:
    sizes = {letter: draw.integer(1, 3) for letter in "abcd"}
    batch = draw.choice([], [], draw.shape(1, 2))
    terms, inputs = [], []
    for _ in range(draw.integer(1, 3)):
        letters = [draw.choice(*sizes) for _ in range(draw.integer(1, 3))]
        shape, at = [sizes[letter] for letter in letters], draw.integer(0, len(letters))
        if batch:
            letters[at:at], shape[at:at] = ["..."], [draw.choice(size, size, 1) for size in batch]
        terms.append("".join(letters))
        inputs.append(draw.floats(shape, -1, 1))
    kept = [letter for letter in sizes if letter in "".join(terms) and draw.flag()]
    kept += ["..."] if batch else []
    output = "".join(kept[index] for index in draw.permutation(len(kept)))
    return Case("Einsum", inputs, {"equation": ", ".join(terms) + draw.choice("", f" -> {output}")})


@pytest.mark.parametrize("seed", range(10 * len(SEEDS)))
def test_einsum_decomposition(seed):
    draw = Draw(seed, "einsum", 12, 25)
    case = einsum(draw)
    model, feeds = build_model(case, draw.opset, np.float32, seed)
    lowered = optimize(model, "decompose")
    assert "Einsum" not in op_counts(lowered)
    assert lowered.opset_import[0].version == draw.opset
    expected = np.einsum(case.attributes["equation"].replace(" ", ""), *feeds.values())
    assert_close(run(lowered, feeds)["y0"], expected)


def einsum_model(equation, a="?,?", b="?,?", y="?,?"):
    return f"""<ir_version: 10, opset_import: ["" : 18]>
      g (float[{a}] a, float[{b}] b) => (float[{y}] y)
        {{ y = Einsum <equation = "{equation}"> (a, b) }}"""


def test_implicit_output_has_capitals_first():
    feeds = {"a": np.float32([[1], [2]]), "b": np.float32([[3, 4, 5]])}
    result = run(optimize(einsum_model("aj,jZ"), "decompose"), feeds)
    assert_close(result["y"], np.einsum("aj,jZ", *feeds.values()))


def test_einsum_broadcasts_along_summed_axes():
    feeds = {"a": np.float32([[[1, 2, 3]]]), "b": np.float32([[[4], [5]]])}
    lowered = optimize(einsum_model("aij,bij->ab", "?,?,?", "?,?,?"), "decompose")
    assert run(lowered, feeds)["y"].tolist() == [[54]]


@pytest.mark.parametrize(
    "equation",
    ["ij", "ij,jk,kl", "ijk,jk->ik", "ij,jk->iq", "ij,jk->ii", "i..j,jk", "ij,jk-", "i1,jk"],
)
def test_malformed_equation(equation):
    assert "(Einsum)" in refusal(einsum_model(equation), "joint(wrt=a)")


def det(draw: Draw) -> Case:
    size = draw.integer(1, 4)
    matrices = draw.floats([*draw.shape(0, 2), size, size], -1, 1)
    if draw.flag():
        matrices[..., 0, :] = matrices[..., -1, :]
    return Case("Det", [matrices])


def dft(draw: Draw) -> Case:
    shape, inverse = [draw.integer(1, 2), *draw.shape(1, 2)], draw.flag()
    onesided = 0 if inverse else draw.flag()
    axis = draw.integer(1, len(shape) - 1)
    shape[axis] += 1
    length = draw.choice(None, Operand(np.int64(draw.integer(2, 6))))
    signal = draw.floats([*shape, 1 if onesided else draw.integer(1, 2)], -1, 1)
    along = Operand(np.int64(axis - draw.flag() * (len(shape) + 1)), "axis")
    return Case("DFT", [signal, length, along], {"inverse": inverse, "onesided": onesided})


def stft(draw: Draw) -> Case:
    width = draw.integer(2, 5)
    signal = draw.floats([draw.integer(1, 2), width + draw.integer(0, 5), 1], -1, 1)
    window = draw.choice(None, draw.floats([width], 0, 1))
    length = Operand(np.int64(width)) if window is None or draw.flag() else None
    step = Operand(np.int64(draw.integer(1, 3)))
    return Case("STFT", [signal, step, window, length], {"onesided": draw.flag()})


@pytest.mark.parametrize("seed", range(2 * len(SEEDS)))
@pytest.mark.parametrize(("make", "since"), [(einsum, 12), (det, 11), (dft, 17), (stft, 17)])
def test_gradient(make, since, seed):
    # Opset 22 gives Det bfloat16, for which onnx.reference returns a double.
    check_drawn(make, seed, since, 21 if make is det else 25)


@pytest.mark.parametrize("length", [4, 5, 8])
def test_inverse_real_transform(length):
    """It is linear, so numpy gives the exact gradient from a basis."""
    model = f"""<ir_version: 10, opset_import: ["" : 20]>
      g (float[1,4,2] x) => (float[1,{length},1] y) <int64 n = {{{length}}}> {{
        y = DFT <inverse = 1, onesided = 1> (x, n) }}"""
    seed = np.linspace(-1, 2, length, dtype=np.float32) ** 2
    backward = optimize(model, "joint(wrt=x),extract(output=x.grad)")
    feeds = {"x": np.zeros((1, 4, 2), np.float32), "y.grad": seed.reshape(1, -1, 1)}
    result = run(backward, {value.name: feeds[value.name] for value in backward.graph.input})
    expected = [np.fft.irfft(np.eye(4) * unit, length) @ seed for unit in (1, 1j)]
    assert_close(result["x.grad"][0], np.float32(expected).T)


@pytest.mark.parametrize("op", ["HannWindow", "HammingWindow", "BlackmanWindow"])
@pytest.mark.parametrize("periodic", [0, 1])
@pytest.mark.parametrize(("name", "code"), [("float", 1), ("double", 11)])
def test_window(op, periodic, name, code):
    model = f"""<ir_version: 10, opset_import: ["" : 17]> g (int32 n) => ({name}[?] y) {{
      y = {op} <periodic = {periodic}, output_datatype = {code}> (n) }}"""
    lowered, feeds = optimize(model, "decompose"), {"n": np.array(9, np.int32)}
    assert op not in op_counts(lowered)
    assert_same_outputs(run(lowered, feeds), run(model, feeds), atol=1e-6)


@pytest.mark.parametrize("shape", [(3,), (2, 3)])
@pytest.mark.parametrize("imports", ["", ', "" : 13'])
@pytest.mark.parametrize(
    "call",
    [
        "Scaler <offset = [1.0, 2.0, 3.0], scale = [0.5, -1.0, 2.0]> (x)",
        "Scaler <offset = [1.0], scale = [0.5]> (x)",
        "LinearRegressor <coefficients = [1.0, 2.0, 3.0, -1.0, 0.5, 0.0], targets = 2,"
        " intercepts = [1.0, 2.0]> (x)",
        'Normalizer <norm = "MAX"> (x)',
        'Normalizer <norm = "L1"> (x)',
        'Normalizer <norm = "L2"> (x)',
        "ArrayFeatureExtractor (x, k)",
        "Binarizer <threshold = 0.1> (x)",
    ],
)
def test_classical(call, imports, shape):
    rank = 2 if call.startswith(("Linear", "Array")) else len(shape)
    model = as_model(f"""<ir_version: 8, opset_import: ["ai.onnx.ml" : 1{imports}]>
      g (float[{"N," * (len(shape) - 1)}3] x) => (float[{",".join("?" * rank)}] y)
      <int64[3] k = {{2, 0, 2}}> {{ y = ai.onnx.ml.{call} }}""")
    x = np.resize(np.float32([0.5, -0.7, 1.5, 2, 0.3]), shape)
    check_structured(model, [{"x": x}], ["x"], second_order=not call.startswith("Binarizer"))


@pytest.mark.parametrize("missing", ["nan", "2.0"])
def test_imputer(missing):
    model = f"""<ir_version: 8, opset_import: ["" : 13, "ai.onnx.ml" : 1]>
      g (float[2] x) => (float[2] y) {{
      y = ai.onnx.ml.Imputer
        <imputed_value_floats = [5.0], replaced_value_float = {missing}> (x) }}"""
    feeds = {"x": np.float32([1, float(missing)]), "y.grad": np.float32([3, 4])}
    assert run(optimize(model, "joint(wrt=x)"), feeds)["x.grad"].tolist() == [3, 0]
