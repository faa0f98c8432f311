"""The groups of optimizer, and the layers that mode switches."""

import numpy as np
import pytest
from onnx import numpy_helper

from support import as_model, onnxopt, optimize, refusal, run, signature
from test_training import BATCH, STEP, X, assert_states_close, model

# Groups

NAMES = ["body.weight", "body.bias", "head.weight", "head.bias"]
SUM = model(
    "y = Sum (x, " + ", ".join(f'"{name}"' for name in NAMES) + ")",
    ", ".join(f'float[2] "{name}" = {{{2**i}, 0}}' for i, name in enumerate(NAMES)),
)


def rates_and_decays(options, **feeds):
    """Each gradient is 1, so an element w moves by rate * (1 + decay * w)."""
    step = optimize(SUM, f"loss(kind=sum),joint(wrt=*.*),optimizer(kind=sgd, {options})")
    results = run(step, {"x": X[:1]} | feeds)
    moves = [np.float32([2**i, 0]) - results[f"{name}.new"] for i, name in enumerate(NAMES)]
    rates = [float(move[1]) for move in moves]
    return rates, [float(m[0] / m[1] - 1) / 2**i if m[1] else None for i, m in enumerate(moves)]


@pytest.mark.parametrize(
    ("groups", "rates", "decays"),
    [
        ("group=head.*, group-lr=2, group=*.bias, group-decay=0", [1, 1, 2, 2], [1, 0, 1, 0]),
        ("group=head.*, group-lr=2, group=*.bias, group-lr=4", [1, 4, 2, 4], [1, 1, 1, 1]),
        ("group=0, group=head.bias, group-decay=3, group-lr=2", [2, 1, 1, 2], [3, 1, 1, 3]),
        ("no-decay=*.bias, group=head.*, group-decay=2", [1, 1, 1, 1], [1, 0, 2, 0]),
        ("group=body.*, group-lr=0", [0, 0, 1, 1], [None, None, 1, 1]),
    ],
)
def test_the_last_group_that_gives_a_setting_decides_it(groups, rates, decays):
    assert rates_and_decays(f"lr=1, weight-decay=1, {groups}") == (rates, decays)


def test_a_groups_rate_follows_the_fed_one():
    rates, _ = rates_and_decays("lr=0.5, group=head.*, group-lr=2", lr=np.array(0.125, "f"))
    assert rates == [0.125, 0.125, 0.5, 0.5]


@pytest.mark.parametrize("named", ["table", "head"])
@pytest.mark.parametrize("option", ["group={}, group-lr=0.5, group-decay=2", "no-decay={}"])
def test_tied_copies_stay_equal(option, named):
    table = np.random.default_rng(0).standard_normal((12, 8)).astype(np.float32)
    body = "h = Gather (table, x) y = MatMul (h, head)"
    source = as_model(model(body, "", "float[N,12] y", "int64[N] x"))
    source.graph.initializer.extend(
        [numpy_helper.from_array(table, "table"), numpy_helper.from_array(table.T.copy(), "head")]
    )

    def new_weights(options):
        step = optimize(source, f"loss(kind=mean),joint,optimizer(kind=adamw, lr=0.1, {options})")
        return run(step, {"x": np.arange(3)})

    results = new_weights(option.format(named))
    assert np.array_equal(results["table.new"], results["head.new"].T)
    assert np.array_equal(results["table.new"], new_weights(option.format("*"))["table.new"])


def test_the_summary_counts_each_group():
    pipeline = "joint(wrt=*.*),optimizer(kind=sgd, group=head.*, group-lr=1e-2, group-decay=0)"
    said = onnxopt("-p", pipeline, "-", stdin=SUM).stderr
    assert 'group "head.*" has 2 parameters, with lr 1e-2 and decay 0' in said


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("group=tail.*, group-lr=1", 1, 'group="tail.*" matches no trained parameter'),
        ("group=head.*", 2, "needs a group-lr= or a group-decay="),
        ("group-lr=1, group=head.*", 2, "needs a group= of its own"),
        ("group=head.*, group-lr=1, group-lr=2", 2, "group-lr=2 needs a group= of its own"),
        ("group=head.*, group-decay=-1", 2, "at least 0"),
        ("lr=0, group=head.*, group-lr=1", 2, "needs a larger lr="),
    ],
)
def test_bad_groups(options, status, words):
    assert words in refusal(SUM, f"joint(wrt=*.*),optimizer(kind=sgd, {options})", status=status)


# Layers


def two_blocks(opset=18, training=False):
    weights, body = [], ""
    for block, source, result, start in [("body", "x", "h", 1), ("head", "h", "y", 2)]:
        names = [f'"{block}.norm.{part}"' for part in ("weight", "bias", "mean", "var")]
        weights += [f"float[2] {name} = {{{start}, {3 + i}}}" for i, name in enumerate(names)]
        outputs, switch = (f", p{start}, q{start}", "<training_mode = 1>") if training else ("", "")
        body += f"""["/{block}/norm/BatchNormalization"] n{start}{outputs} =
            BatchNormalization {switch} ({source}, {", ".join(names)})
            ["/{block}/Dropout"] {result} = Dropout (n{start})"""
    return model(body, ", ".join(weights), opset=opset)


def in_training(result):
    """The updated statistics, and the results of the Dropout nodes that are on."""
    outputs = (signature(result) or {"outputs": []})["outputs"]
    buffers = [entry["target"] for entry in outputs if entry["kind"] == "buffer_mutation"]
    dropouts = [n for n in result.graph.node if n.op_type == "Dropout" and len(n.input) == 3]
    return sorted(buffers + [node.output[0] for node in dropouts])


HEAD = ["head.norm.mean", "head.norm.var", "y"]


@pytest.mark.parametrize(
    ("pipeline", "expected"),
    [
        ("mode(train=true, on=head.*)", HEAD),
        ("mode(train=true, on=head)", HEAD),
        ("mode(train=true, on=/head/*)", HEAD),
        ("mode(train=true, keep=body.*)", HEAD),
        ("mode(train=true, on=head.*, keep=*Dropout)", HEAD[:2]),
        ("mode(train=true, on=head.norm.weight, on=y)", HEAD),
        ("mode(train=true, on=*Dropout)", ["h", "y"]),
        ("mode(train=true, on=*, keep=*)", []),
        ("mode(train=true),mode(train=false, on=body.*)", HEAD),
        ("mode(train=true),simplify,mode(train=false, keep=head.*)", HEAD),
        ("mode(train=true, on=head.*),mode(train=true, on=h)", ["h", *HEAD]),
    ],
)
@pytest.mark.parametrize("opset", [11, 18])
def test_layers_answer_to_their_names(pipeline, expected, opset):
    assert in_training(optimize(two_blocks(opset), pipeline)) == expected


def test_the_opset_is_raised_for_the_chosen_layers_alone():
    assert optimize(two_blocks(11), "mode(train=true, on=y)").opset_import[0].version == 12


def test_a_decomposed_layer_is_switched_or_left_whole():
    expected = run(optimize(two_blocks(), "mode(train=true, on=head.norm)"), {"x": X})
    pipeline = "mode(train=true, on=*.norm),decompose,mode(train=false, on=body.*)"
    assert_states_close(run(optimize(two_blocks(), pipeline), {"x": X}), expected)


def test_a_layer_that_is_left_in_training_needs_its_update():
    frozen = STEP.replace("joint", "joint(freeze=body.*)")
    error = refusal(two_blocks(training=True), f"mode(train=true, keep=body.*),{frozen}")
    assert "/body/norm/" in error and "mode(train=false, on=LAYER)" in error
    pipeline = f"mode(train=false),mode(train=true, keep=body.*),{frozen}"
    results = run(optimize(two_blocks(training=True), pipeline), BATCH)
    assert "head.norm.mean.new" in results and not any("body" in name for name in results)


def test_a_layer_that_is_left_does_not_follow_statistics_that_it_shared():
    text = two_blocks().replace('"head.norm.mean", ', '"body.norm.mean", ')
    training = optimize(text, "mode(train=true, on=n2)")
    assert "body.norm.mean" not in [value.name for value in training.graph.input]
    assert len(in_training(training)) == 2


@pytest.mark.parametrize("option", ["on=tail.*", "keep=tail.*", "on=4"])
def test_a_layer_that_does_not_exist(option):
    assert "no Dropout or BatchNormalization" in refusal(
        two_blocks(), f"mode(train=true, {option})"
    )
