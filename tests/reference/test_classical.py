"""The operators of ai.onnx.ml lower to standard ones, against onnxruntime's kernels."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support import assert_same_outputs, check_gradients, op_counts, optimize, run, runner
from support.gradients import signature
from support.program import warnings_of
from support.runtime_operators import assert_left, assert_standard

RNG = np.random.default_rng(0)
TRANSFORMS = ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"]
LABELS = {"classlabels_ints": [7, -1, 3, 5], "classlabels_strings": ["d", "a", "", "b"]}
KERNELS = ["LINEAR", "RBF", "POLY", "SIGMOID"]


@pytest.fixture(autouse=True)
def same_numbers_in_any_order():
    RNG.bit_generator.state = np.random.default_rng(1).bit_generator.state


def floats(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def numbers(count, scale=1.0):
    return (floats(count) * scale).tolist()


def classical(op, *inputs, opset=15, version=1, ranked=True, **attributes):
    """A model of one node, whose first axes are symbolic, and its feeds."""
    feeds = {f"x{index}": value for index, value in enumerate(inputs)}
    results = ["label", "y"] if op.endswith("Classifier") else ["y"]
    ports = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(v.dtype),
            (["N", *v.shape[1:]] if v.ndim > 1 else v.shape) if ranked else None,
        )
        for name, v in feeds.items()
    ]
    node = helper.make_node(op, list(feeds), results, domain="ai.onnx.ml", **attributes)
    graph = helper.make_graph([node], "g", ports, [onnx.ValueInfoProto(name=n) for n in results])
    imports = {"ai.onnx.ml": version} | ({"": opset} if opset else {})
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid(*item) for item in imports.items()], ir_version=8
    )
    return model, feeds


def with_outputs_declared(model, feeds):
    for output, value in zip(model.graph.output, run(model, feeds).values(), strict=True):
        dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
        output.CopyFrom(helper.make_tensor_value_info(output.name, dtype, [None] * value.ndim))
    return model


def assert_lowers(model, feeds, atol=1e-5):
    expected = run(with_outputs_declared(model, feeds), feeds)
    lowered = optimize(model, "decompose")
    assert_standard(lowered)
    for result in (lowered, optimize(lowered, "simplify")):
        assert_same_outputs(run(result, feeds), expected, atol=atol)
    return lowered


def parameters(joint):
    return {e["name"] for e in signature(joint)["inputs"] if e["kind"] == "parameter"}


def assert_trains(model, feeds, names, step=1e-2):
    seed = floats(*run(with_outputs_declared(model, feeds), feeds)["y"].shape)
    assert parameters(optimize(model, "joint")) == names
    parts = parameters(optimize(model, "decompose,simplify,joint"))
    assert {name.partition(".part_")[0] for name in parts} == names
    joint = optimize(model, "joint(wrt=@parameters, wrt=x0)", "--verify-each")
    assert_standard(joint)
    check_gradients(joint, feeds | {"y.grad": seed}, step=step, elements=6)


def weights(rows, transform):
    """PROBIT wants scores between 0 and 1."""
    scale, centre = (0.04, 0.5) if transform == "PROBIT" else (1, 0)
    return {
        "coefficients": numbers(rows * 3, scale),
        "intercepts": [centre + number for number in numbers(rows, scale)],
        "post_transform": transform,
    }


def tolerance(transform):
    """The kernel's PROBIT subtracts nearly equal floats, and takes the root of what is left."""
    return 1e-3 if transform == "PROBIT" else 1e-5


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("targets", [1, 2])
def test_linear_regressor(targets, transform):
    model, feeds = classical(
        "LinearRegressor", floats(5, 3), targets=targets, **weights(targets, transform)
    )
    assert_lowers(model, feeds, tolerance(transform))
    names = {"LinearRegressor.coefficients", "LinearRegressor.intercepts"}
    assert_trains(model, feeds, names)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize(("rows", "classes"), [(4, 4), (2, 2), (1, 2)])
def test_linear_classifier(rows, classes, kind, transform):
    attributes = weights(rows, transform) | {kind: LABELS[kind][:classes], "multi_class": 1}
    model, feeds = classical("LinearClassifier", floats(9, 3), **attributes)
    if (rows, classes, transform) == (1, 2, "PROBIT"):
        assert_left(with_outputs_declared(model, feeds), "post_transform")
    else:
        assert_lowers(model, feeds, tolerance(transform))


def test_softmax_zero_leaves_zeros_out():
    x = np.float32([[1, 0, 2], [0, -3, 0]])
    eye = {"coefficients": np.eye(3).ravel().tolist(), "targets": 3}
    assert_lowers(*classical("LinearRegressor", x, post_transform="SOFTMAX_ZERO", **eye))


def test_probit_has_its_slope_at_the_centre():
    x = np.float32([[0.5]])
    model, feeds = classical("LinearRegressor", x, coefficients=[1.0], post_transform="PROBIT")
    joint = optimize(with_outputs_declared(model, feeds), "joint(wrt=x0)")
    slope = run(joint, feeds | {"y.grad": np.float32([[1]])})["x0.grad"]
    assert slope.item() == pytest.approx(np.sqrt(2 * np.pi))


@pytest.mark.parametrize("opset", [None, 1, 7, 9, 12, 21])
@pytest.mark.parametrize(
    "x", [floats(3), floats(0, 3), np.float64(floats(2, 3)), np.int64([[1, -2, 3]])]
)
def test_any_input_and_opset(x, opset):
    attributes = weights(3, "SOFTMAX") | {"classlabels_ints": [4, 5, 6]}
    assert_lowers(*classical("LinearClassifier", x, opset=opset, **attributes))


@pytest.mark.parametrize("x", [floats(3), floats(2, 3)])
def test_an_input_of_unknown_rank(x):
    model, feeds = classical("LinearRegressor", x, ranked=False, **weights(1, "NONE"))
    lowered = optimize(with_outputs_declared(model, feeds), "decompose", check=False)
    assert "LinearRegressor" not in op_counts(lowered)
    assert_same_outputs(run(lowered, feeds), run(model, feeds))


def machine(kernel, vectors):
    return {
        "kernel_type": kernel,
        "kernel_params": [0.3, 0.5, 3.0],
        "support_vectors": numbers(vectors * 3),
    }


@pytest.mark.parametrize("one_class", [0, 1])
@pytest.mark.parametrize("kernel", [*KERNELS, None])
def test_svm_regressor(kernel, one_class):
    vectors = machine(kernel, 4) | {"n_supports": 4} if kernel else {"kernel_params": [0.0] * 3}
    model, feeds = classical(
        "SVMRegressor",
        floats(6, 3),
        coefficients=numbers(4 if kernel else 3),
        rho=[0.2],
        one_class=one_class,
        **vectors,
    )
    assert_lowers(model, feeds)
    if not one_class:
        assert_trains(model, feeds, {"SVMRegressor.coefficients", "SVMRegressor.rho"})


def svm_classifier(counts, kernel="LINEAR", kind="classlabels_ints", **attributes):
    n = len(counts)
    return classical(
        "SVMClassifier",
        floats(12, 3),
        vectors_per_class=counts,
        coefficients=numbers((n - 1) * sum(counts)),
        rho=numbers(n * (n - 1) // 2),
        **machine(kernel, sum(counts)) | {kind: LABELS[kind][:n]} | attributes,
    )


@pytest.mark.parametrize("counts", [[2, 3], [1, 3, 2], [2, 1, 2, 3]], ids=str)
@pytest.mark.parametrize(
    ("kernel", "kind", "transform"),
    list(zip(KERNELS, [*LABELS] * 2, TRANSFORMS, strict=False)),
)
def test_svm_classifier(counts, kernel, kind, transform):
    assert_lowers(*svm_classifier(counts, kernel, kind, post_transform=transform))


def test_an_svm_classifier_trains_all_but_its_support_vectors():
    names = {"SVMClassifier.coefficients", "SVMClassifier.rho"}
    assert_trains(*svm_classifier([1, 3, 2], "RBF"), names)


def test_distances_between_far_points_keep_their_digits():
    far = {"support_vectors": [5000.5, 7000.0, -3000.0, 0.0], "kernel_params": [1.0, 0.0, 0.0]}
    x = np.float32([[5000, 7000.25], [-3000.125, 1]])
    settings = {"kernel_type": "RBF", "n_supports": 2, "coefficients": [1.0, 2.0], "rho": [0.0]}
    assert_lowers(*classical("SVMRegressor", x, **settings | far))


ROWS = np.float32([[1, -2, 1.5], [0, 0, 0], [-4, -1, -2], [2, 0.5, -7]])
GAPS = np.float32([[np.nan, 2, 1], [2, np.nan, np.nan]])
WORDS = np.array([["b", "c"], ["", "a"]], object)
CODES = np.int64([[3, 4], [-1, 2**40]])
PREPARATIONS = [
    ("Scaler", [ROWS], {"offset": [1.0, 2.0, 3.0], "scale": [0.5, -1.0, 2.0]}),
    ("Scaler", [np.float64(ROWS) + 1e9], {"offset": [1e9], "scale": [2.0]}),
    ("Scaler", [np.int32(ROWS[0])], {"offset": [0.5], "scale": [2.0]}),
    *[
        ("Normalizer", [x], {"norm": norm})
        for norm in ["MAX", "L1", "L2"]
        for x in [ROWS, np.int64(ROWS[0]), ROWS[:0]]
    ],
    ("Binarizer", [ROWS], {"threshold": 1.0}),
    ("Imputer", [GAPS], {"imputed_value_floats": [7.0, 8.0, 9.0], "replaced_value_float": np.nan}),
    ("Imputer", [GAPS], {"imputed_value_floats": [7.0], "replaced_value_float": 2.0}),
    ("Imputer", [CODES], {"imputed_value_int64s": [7, 8], "replaced_value_int64": -1}),
    ("ArrayFeatureExtractor", [ROWS, np.int64([2, 0, 2])], {}),
    ("ArrayFeatureExtractor", [ROWS[0], np.int64([[2], [0]])], {}),
    ("ArrayFeatureExtractor", [WORDS, np.array(1)], {}),
    ("FeatureVectorizer", [ROWS, ROWS, ROWS], {"inputdimensions": [3, 2, 5]}),
    ("FeatureVectorizer", [CODES[0], CODES[1]], {"inputdimensions": [2, 1]}),
    ("OneHotEncoder", [CODES], {"cats_int64s": [4, 2**40, 3]}),
    ("OneHotEncoder", [ROWS], {"cats_int64s": [0, 1, -2]}),
    ("OneHotEncoder", [WORDS], {"cats_strings": ["a", "", "b", "c"], "zeros": 0}),
    ("CategoryMapper", [WORDS], {"cats_strings": ["a", "b"], "cats_int64s": [5, 3]}),
    ("CategoryMapper", [CODES], {"cats_strings": ["a", "b"], "cats_int64s": [4, 3]}),
    ("LabelEncoder", [WORDS], {"keys_strings": ["a", "b"], "values_floats": [0.5, 3.0]}),
    ("LabelEncoder", [CODES], {"keys_int64s": [3], "values_strings": ["x"], "default_string": "?"}),
    ("LabelEncoder", [GAPS], {"keys_floats": [np.inf, 2.0], "values_int64s": [4, 5]}),
]


@pytest.mark.parametrize("opset", [9, 18])
@pytest.mark.parametrize(("op", "inputs", "attributes"), PREPARATIONS)
def test_preparing_features(op, inputs, attributes, opset):
    assert_lowers(*classical(op, *inputs, opset=opset, version=2, **attributes))


@pytest.mark.parametrize("x", [WORDS, CODES])
def test_the_first_label_encoder(x):
    assert_lowers(*classical("LabelEncoder", x, classes_strings=["a", "c", "x", "y"]))


def test_nan_is_a_key_since_version_4():
    attributes = {"keys_floats": [np.nan, 2.0], "values_int64s": [4, 5]}
    assert_lowers(*classical("LabelEncoder", GAPS, version=4, **attributes))
    assert_left(classical("LabelEncoder", GAPS, version=2, **attributes)[0], "keys_floats")


def test_a_label_encoder_of_tensors():
    tensors = {
        "keys_tensor": np.array(["a", "b"], object),
        "values_tensor": np.int16([3, 4]),
        "default_tensor": np.int16([9]),
    }
    attributes = {name: numpy_helper.from_array(value) for name, value in tensors.items()}
    assert_lowers(*classical("LabelEncoder", WORDS, version=4, **attributes))


def test_an_unknown_category_still_fails_the_run():
    model, feeds = classical("OneHotEncoder", CODES[:1], cats_int64s=[4, 3], zeros=0)
    assert_lowers(model, feeds)
    with pytest.raises(Exception, match="out of data bounds"):
        runner(optimize(model, "decompose,simplify"))({"x0": CODES})


@pytest.mark.parametrize(
    ("op", "attributes", "name"),
    [
        ("LinearRegressor", {"coefficients": [1.0] * 3, "targets": 0}, "targets"),
        ("LinearRegressor", {"coefficients": [1.0] * 3, "targets": 2**62}, "targets"),
        ("LinearRegressor", {"coefficients": [1.0] * 4}, "features"),
        ("LinearRegressor", {"coefficients": [1.0] * 3, "intercepts": [1.0] * 2}, "intercepts"),
        ("LinearRegressor", {"coefficients": [1.0] * 3, "post_transform": "X"}, "post_transform"),
        ("SVMRegressor", {"coefficients": [1.0], "rho": [0.0], "n_supports": 2}, "support_vectors"),
        ("Scaler", {"offset": [1.0] * 2, "scale": [1.0] * 2}, "offset"),
        ("Normalizer", {"norm": "L3"}, "norm"),
        ("Imputer", {"imputed_value_int64s": [1]}, "imputed_value_floats"),
        ("FeatureVectorizer", {"inputdimensions": [1, 2]}, "inputdimensions"),
        ("OneHotEncoder", {"cats_int64s": [1, 1]}, "cats_int64s"),
        ("LabelEncoder", {"keys_floats": [0.0, -0.0], "values_floats": [1.0] * 2}, "keys_floats"),
        ("LabelEncoder", dict.fromkeys(["keys_floats", "values_floats"], np.arange(5e3)), "4096"),
    ],
)
def test_what_cannot_be_lowered_is_named(op, attributes, name):
    assert_left(classical(op, ROWS, version=2, **attributes)[0], name)


def test_calibrated_probabilities_are_left():
    assert_left(svm_classifier([2, 3], prob_a=[1.0], prob_b=[0.5])[0], "prob_a")


def test_a_model_in_a_branch_is_trained_too():
    text = """<ir_version: 8, opset_import: ["" : 15, "ai.onnx.ml" : 1]>
      g (float[N,2] x, bool which) => (float[N,1] y) { y = If (which) <
        then_branch = a () => (float[N,1] p)
          { p = ai.onnx.ml.LinearRegressor <coefficients = [1.0, 2.0]> (x) },
        else_branch = b () => (float[N,1] q)
          { q = ai.onnx.ml.LinearRegressor <coefficients = [1.0, 2.0]> (x) }> }"""
    for before in ("", "decompose,"):
        joint = optimize(text, f"{before}joint")
        assert len(parameters(joint)) == 2
        check_gradients(joint, {"x": floats(3, 2), "which": np.array(True), "y.grad": floats(3, 1)})


PIPELINE = """<ir_version: 3, opset_import: ["ai.onnx.ml" : 1]>
  g (float[N,2] x) => (int64[N] label, seq(map(int64, float)) maps) {
    filled = ai.onnx.ml.Imputer <imputed_value_floats = [1.0, 2.0]> (x)
    scaled = ai.onnx.ml.Scaler <offset = [1.0, 2.0], scale = [0.5, 3.0]> (filled)
    [fit] label, scores = ai.onnx.ml.LinearClassifier <classlabels_ints = [0, 1],
      coefficients = [1.0, 2.0, -1.0, 0.5], intercepts = [0.0, 0.0],
      post_transform = "SOFTMAX"> (scaled)
    shares = ai.onnx.ml.Normalizer <norm = "L1"> (scores)
    maps = ai.onnx.ml.ZipMap <classlabels_int64s = [0, 1]> (shares)
  }"""


def test_zip_map_stays_and_the_warning_says_how_to_drop_it():
    lowered = optimize(PIPELINE, "decompose")
    assert [node.op_type for node in lowered.graph.node if node.domain] == ["ZipMap"]
    assert {opset.domain for opset in lowered.opset_import} == {"", "ai.onnx.ml"}
    advice = warnings_of(PIPELINE, "decompose").partition("begin with ")[2].splitlines()[0]
    assert_standard(optimize(PIPELINE, f"{advice},decompose"))
    assert "ZipMap" not in warnings_of(PIPELINE, "decompose(keep=ZipMap)")


@pytest.mark.parametrize("before", ["decompose,", "decompose,simplify,"])
def test_a_pipeline_trains_its_model_and_not_its_statistics(before):
    model = optimize(PIPELINE, "extract(output=shares)")
    joint = optimize(model, f"{before}loss(kind=cross-entropy),joint")
    assert parameters(joint) == {"fit.coefficients", "fit.intercepts"}
    feeds = {"x": floats(4, 2), "target": np.int64([0, 1, 1, 0])}
    results = check_gradients(joint, feeds, step=1e-3)
    likelihoods = run(model, {"x": feeds["x"]})["shares"][range(4), feeds["target"]]
    assert results["loss"] == pytest.approx(-np.log(likelihoods).mean(), rel=1e-5)
