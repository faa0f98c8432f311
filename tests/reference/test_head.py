"""`head` pools as it says, and adds a linear layer that trains."""

import numpy as np
import onnx
import pytest

from support import check_gradients, optimize, refusal, run, signature
from support.program import warnings_of
from support.training import train

pytestmark = pytest.mark.usefixtures("check_environment")

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((4, 5, 6)).astype(np.float32)
MASK = np.array([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0], [0, 0, 0, 1, 1], [0, 0, 0, 0, 0]])
ATTENTION = ", int64[N,S] attention_mask"
POOLS = {"mean": lambda x: x.mean(0), "first": lambda x: x[0], "last": lambda x: x[-1]}


def model(shape="N,S,6", inputs=ATTENTION, opset=18, element="float", output="y"):
    return f"""<ir_version: {6 if opset < 13 else 8}, opset_import: ["" : {opset}]>
        g ({element}[{shape}] x{inputs}) => ({element}[{shape}] {output})
        <{element}[1] w = {{{15360 if element == "float16" else 1}}}> {{
            h = Mul (x, w) {output} = Identity (h) }}"""


def weights(result):
    stored = {t.name: onnx.numpy_helper.to_array(t) for t in result.graph.initializer}
    return stored["classifier.weight"], stored["classifier.bias"]


def assert_classifies(result, feeds, features, tolerance=1e-5):
    weight, bias = weights(result)
    logits = run(result, feeds)["logits"]
    assert logits.dtype == feeds["x"].dtype
    np.testing.assert_allclose(logits, features @ weight.T + bias, atol=tolerance)


def pooled(pool, x=X):
    rows = [sample[kept == 1] for sample, kept in zip(x, MASK, strict=True)]
    return np.stack([POOLS[pool](row) if len(row) else np.zeros(6) for row in rows])


@pytest.mark.parametrize("opset", [9, 11, 13, 21])
@pytest.mark.parametrize("pool", POOLS)
def test_padding_on_either_side_does_not_count(pool, opset):
    result = optimize(model(opset=opset), f"head(classes=3, pool={pool})")
    assert [output.name for output in result.graph.output] == ["y", "logits"]
    padded = np.where(MASK[..., None], X, np.nan)
    assert_classifies(result, {"x": padded, "attention_mask": MASK}, pooled(pool))
    one = {"x": X[:1, :1], "attention_mask": MASK[:1, :1]}
    assert_classifies(result, one, X[:1, 0])


@pytest.mark.parametrize("pool", POOLS)
def test_without_a_mask_every_position_counts(pool):
    features = POOLS[pool](X.swapaxes(0, 1))
    assert_classifies(
        optimize(model(inputs=""), f"head(classes=3,pool={pool})"), {"x": X}, features
    )
    result = optimize(model(), f"head(classes=3, pool={pool}, mask=none)")
    assert_classifies(result, {"x": X, "attention_mask": MASK}, features)


def test_a_decoders_mask_covers_its_cache():
    inputs = ", int64[N,T] attention_mask, float[N,1,P,2] past_key"
    result = optimize(model(inputs=inputs), "head(classes=3, pool=last)")
    for past in (0, 2):
        mask, cache = np.pad(MASK, [(0, 0), (past, 0)], constant_values=1), np.ones((4, 1, past, 2))
        feeds = {"x": X, "attention_mask": mask, "past_key": cache.astype("f")}
        assert_classifies(result, feeds, pooled("last"))


@pytest.mark.parametrize(
    ("shape", "options", "features"),
    [
        ("N,6", "", lambda x: x),
        ("N,S,6", ", pool=none", lambda x: x),
        ("N,6,T", ", axis=1", lambda x: x.mean(2)),
        ("N,6,H,W", "", lambda x: x.mean((2, 3))),
        ("N,H,W,6", ", axis=-1", lambda x: x.mean((1, 2))),
        ("N,6,H,W", ", pool=none", lambda x: np.moveaxis(x, 1, -1)),
        ("N,6", ", from=x", lambda x: x),
    ],
)
def test_other_shapes(shape, options, features):
    sizes = [6 if size == "6" else 2 + i for i, size in enumerate(shape.split(","))]
    x = RANDOM.standard_normal(sizes).astype(np.float32)
    assert_classifies(
        optimize(model(shape, ""), f"head(classes=3{options})"), {"x": x}, features(x)
    )


def test_a_long_half_sequence_does_not_overflow():
    x = np.full((1, 4096, 6), 30, np.float16)
    result = optimize(model(element="float16"), "head(classes=3)")
    feeds = {"x": x, "attention_mask": np.ones((1, 4096), int)}
    assert_classifies(result, feeds, np.full((1, 6), 30.0), tolerance=0.05)


def test_the_start_is_seeded_and_that_of_a_linear_layer():
    def start(options=""):
        return weights(optimize(model("N,400", ""), f"head(classes=200{options})"))

    weight, bias = start()
    assert (weight.shape, bias.shape) == ((200, 400), (200,))
    assert 0.0499 < np.abs(weight).max() <= 0.05 and 0.045 < np.abs(bias).max() <= 0.05
    assert weight.std() == pytest.approx(0.05 / 3**0.5, rel=0.01) and abs(weight.mean()) < 5e-4
    assert not np.array_equal(bias, weight[0, :200])
    assert np.array_equal(start(", seed=0")[0], weight)
    assert abs(np.corrcoef(start(", seed=1")[0].ravel(), weight.ravel())[0, 1]) < 0.02


@pytest.mark.parametrize("pool", POOLS)
def test_it_trains(pool):
    feeds = {"x": X, "attention_mask": MASK, "target": np.array([0, 1, 2, 1])}
    pipeline = f"head(classes=3, pool={pool}),loss(kind=cross-entropy),joint"
    check_gradients(optimize(model(), pipeline), feeds)
    step = optimize(model(), f"{pipeline}(wrt=classifier.*),optimizer(kind=adam,lr=0.1)", "--check")
    losses = [loss for loss, _ in train(step, [feeds] * 20)]
    assert losses[-1] < losses[0] / 2


def test_its_weights_are_parameters_beside_a_signature():
    joint = optimize(model("N,6", ""), "joint,head(classes=1),joint")
    kinds = {entry["name"]: entry["kind"] for entry in signature(joint)["inputs"]}
    assert kinds["classifier.weight"] == kinds["classifier.bias"] == "parameter"


def test_it_is_trained_after_lora_and_frozen_with_a_warning_before_it():
    text = """<ir_version: 8, opset_import: ["" : 18]>
        g (float[N,2] x) => (float[N,2] y) <float[2,2] w = {1, 2, 3, 4}> { y = MatMul (x, w) }"""

    def trained(pipeline):
        entries = signature(optimize(text, pipeline))["inputs"]
        return {entry["name"] for entry in entries if entry["kind"] == "parameter"}

    everything = {"w.lora_A", "w.lora_B", "classifier.weight", "classifier.bias"}
    assert trained("lora(on=w),head(classes=3),joint") == everything
    late = "head(classes=3),lora(on=w)"
    assert 'freezes "classifier"' in warnings_of(text, late)
    assert trained(f"{late},joint(wrt=@parameters, wrt=classifier.*)") == everything


def test_names():
    inner = model("N,6", "").replace("h =", "logits =").replace("(h)", "(logits)")
    assert_classifies(optimize(inner, "head(classes=3)", "--check"), {"x": X[0]}, X[0])
    assert "output=" in refusal(model(output="logits"), "head(classes=3)")
    assert "name=" in refusal(model(), "head(classes=3),head(classes=2, output=z)")
    result = optimize(model(), "head(classes=3),head(classes=2, from=h, name=other, output=z)")
    assert run(result, {"x": X, "attention_mask": MASK})["z"].shape == (4, 2)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (model("N,S,C"), "", "no fixed number of features"),
        (model(), ", from=attention_mask", "not a float tensor"),
        (model(), ", axis=3", "lacks that axis"),
        (model("N,6", ""), ", pool=mean", "needs a batch of sequences or images"),
        (model("N,6,H,W", ""), ", pool=first", "needs a batch of sequences, but"),
        (model(), ", mask=x", "not [batch, sequence]"),
        (model(inputs=", bool[N,S] key_padding_mask"), "", "cannot tell"),
        (model(inputs=ATTENTION + ", int64[N,S] global_attention_mask"), "", "cannot tell"),
        (model(inputs=", int64[N,E] attention_mask, int64[N,E] input_ids"), "", "cannot tell"),
        (model("N,5,6", ", int64[N,80] attention_mask"), "", "cannot tell"),
    ],
)
def test_refusals(text, options, words):
    assert words in refusal(text, f"head(classes=3{options})")


@pytest.mark.parametrize("options", ["0", "-1", "9223372036854775807", "3, pool=none, mask=x"])
def test_wrong_options(options):
    assert "error: head:" in refusal(model(), f"head(classes={options})", status=2)


@pytest.mark.parametrize(
    "reader", ["Identity (q)", "QLinearMatMul (q, scale, zero, w, scale, zero, scale, zero)"]
)
def test_quantised_features_are_dequantised(reader):
    levels = "q" if reader.startswith("Identity") else "p"
    text = f"""<ir_version: 8, opset_import: ["" : 13]>
        g (float[N,2] x) => (float[N,2] y)
        <float scale = {{0.25}}, uint8 zero = {{100}}, uint8[2,2] w = {{90, 104, 101, 99}}> {{
            q = QuantizeLinear (x, scale, zero)  p = {reader}
            y = DequantizeLinear ({levels}, scale, zero) }}"""
    x = X[:, 0, :2].copy()
    assert_classifies(optimize(text, "head(classes=3, from=q)"), {"x": x}, np.round(x * 4) / 4)
