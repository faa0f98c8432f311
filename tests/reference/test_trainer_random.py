"""A trainer's random numbers depend on its seed and the number of the step, and on nothing else."""

import numpy as np
import pytest

import onnxopt

COUNT = 20_000
X = {"x": np.full((2, COUNT), 0.25, np.float32)}
STEP = "loss(kind=mean),joint(wrt=w),optimizer(kind=sgd,lr=0.1)"
IN_A_LOOP = """turns = Constant <value = int64 {2}> ()
  r = Loop (turns, "") <body = b (int64 i, bool go) => (bool on, float[M] row) {
    on = Identity (go) zero = Constant <value = int64 {0}> ()
    first = Gather (x, zero) row = RandomUniformLike (first)
  }>"""
IN_A_FUNCTION = """a, b = Split <num_outputs = 2> (x)
  p = local.Noise (a) q = local.Noise (b) r = Concat <axis = 0> (p, q)"""
# The nodes that give `r`, and its mean and deviation.
DRAWS = {
    "uniform": ("r = RandomUniformLike <low = -1.0, high = 5.0> (x)", 2, 3**0.5),
    "shaped": (f"r = RandomUniform <shape = [2, {COUNT}]> ()", 0.5, 12**-0.5),
    "normal": ("r = RandomNormalLike <mean = 1.0, scale = 2.0> (x)", 1, 2),
    "double": (
        f"d = RandomNormal <shape = [2, {COUNT}], dtype = 11> () r = Cast <to = 1> (d)",
        0,
        1,
    ),
    "bernoulli": ("r = Bernoulli (x)", 0.25, 0.1875**0.5),
    "dropout": ("r = Dropout (x, ratio, on)", 0.25, 0.25 * 3**0.5),
    "multinomial": (
        f"l = Log (odds) m = Multinomial <sample_size = {COUNT}> (l) r = Cast <to = 1> (m)",
        1.25,
        0.6875**0.5,
    ),
    "loop": (IN_A_LOOP.replace("bool on", "bool again").replace("on =", "again ="), 0.5, 12**-0.5),
    "function": (IN_A_FUNCTION, 0.5, 12**-0.5),
}


def trainer_of(nodes, **options):
    model = f"""<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
    g (float[2,M] x) => (float[2,M] y, float[2,M] r)
    <float[1] w = {{1}}, float ratio = {{0.75}}, bool on = {{1}},
     float[2,3] odds = {{1, 1, 2, 1, 1, 2}}>
    {{ {nodes} y = Mul (r, w) }}
    <domain: "local", opset_import: ["" : 18]> Noise (a) => (n) {{ n = RandomUniformLike (a) }}"""
    return onnxopt.Trainer(model.encode(), STEP, **options)


def unrelated(a, b):
    return abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 5 / COUNT**0.5


@pytest.mark.parametrize("kind", DRAWS)
def test_the_numbers_have_their_distribution_and_never_repeat(kind):
    nodes, mean, deviation = DRAWS[kind]
    trainer = trainer_of(nodes)
    first, second = (trainer.step(X)["r"] for _ in range(2))
    assert abs(first.mean() - mean) < 5 * deviation / (2 * COUNT) ** 0.5
    assert first.std() == pytest.approx(deviation, rel=0.02)
    assert unrelated(first, second)
    assert unrelated(first[0], first[1])
    assert unrelated(first[:, 1:], first[:, :-1])
    assert unrelated(first, trainer_of(nodes, seed=1).step(X)["r"])


@pytest.mark.parametrize("kind", DRAWS)
def test_resuming_gives_the_same_bits(kind, tmp_path):
    unbroken, resumed = (trainer_of(DRAWS[kind][0]) for _ in range(2))
    for _ in range(3):
        unbroken.step(X)
    unbroken.save(tmp_path / "state.safetensors")
    unbroken.evaluate(X)
    resumed.load(tmp_path / "state.safetensors")
    for _ in range(2):
        np.testing.assert_equal(resumed.step(X), unbroken.step(X))


def test_the_gradient_has_the_mask_of_the_forward_pass():
    model = b"""<ir_version: 10, opset_import: ["" : 18]>
    g (float[8] x) => (float[8] y) <float[8] w = {1, 1, 1, 1, 1, 1, 1, 1}>
    { h = Mul (x, w) y = Dropout (h) }"""
    step = "mode(train=true),loss(kind=sum),joint(wrt=w),optimizer(kind=sgd,lr=1)"
    trainer = onnxopt.Trainer(model, step)
    y = trainer.step({"x": np.ones(8, np.float32)})["y"]
    assert set(y) == {0, 2}
    np.testing.assert_equal(trainer.weights()["w"], 1 - y)


def test_nodes_with_one_seed_agree():
    draw = "RandomNormalLike <seed = {}> (x)".format
    for other, differs in (("3.0", False), ("4.0", True)):
        nodes = f"a = {draw('3.0')} b = {draw(other)} r = Sub (a, b)"
        assert trainer_of(nodes).step(X)["r"].any() == differs
