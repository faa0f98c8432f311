"""Every form in which a model is published is as good an input as its plain export."""

import re

import numpy as np
import onnx
import pytest

from support import assert_same_outputs, op_counts, optimize, run, shared_files
from support.published import (
    dequantized,
    exact_results,
    fitted,
    matched_by_value,
    parameter_gradients,
    relative_errors,
    weights_of,
    windowed_nodes,
    with_exact_products,
)
from support.runtime_operators import assert_standard

MODELS = shared_files("published/*.onnx")
LOWERING = "decompose,simplify(skip=fuse)"
STEPS = ["joint", "decompose,joint", f"{LOWERING},joint,simplify"]
PLAIN_FORMS = ("plain", "cache")


def form_of(path):
    return path.stem.partition(".")[2]


def among(*forms):
    return pytest.mark.parametrize(
        "path", [p for p in MODELS if not forms or form_of(p) in forms], ids=lambda p: p.stem
    )


def plain_export(path):
    siblings = (path.with_name(f"{path.name.partition('.')[0]}.{f}.onnx") for f in PLAIN_FORMS)
    return next(sibling for sibling in siblings if sibling.exists())


def stored_inputs(path):
    feeds = dict(np.load(path.with_suffix(".inputs.npz")))
    feeds["input_ids"] = feeds["input_ids"].clip(2)  # only some forms record a padding token
    return feeds


def decoder_inputs(stored, lengths, new, past):
    """Rows of those lengths, the cached tokens included, padded on the right."""
    rng, rows = np.random.default_rng(0), len(lengths)
    feeds = {
        name: rng.standard_normal((rows, cache.shape[1], past, cache.shape[3]), np.float32)
        for name, cache in stored.items()
        if "past" in name
    }
    feeds["input_ids"] = rng.integers(2, 100, (rows, new))
    feeds["attention_mask"] = (np.arange(past + new) < np.array(lengths)[:, None]).astype(np.int64)
    if "position_ids" in stored:
        feeds["position_ids"] = np.tile(np.arange(past, past + new), (rows, 1))
    return feeds


def runs_of(path):
    stored = stored_inputs(path)
    if not any("past" in name for name in stored):
        return [stored, {name: value[:1, :3] for name, value in stored.items()}]
    settings = [([5], 5, 0), ([7, 7], 1, 6), ([7, 4], 1, 6)]
    if not windowed_nodes(onnx.load(path)):  # their kernel refuses a padded prompt
        settings.append(([5, 3], 5, 0))
    return [stored, *(decoder_inputs(stored, *setting) for setting in settings)]


@pytest.mark.newest_runtime("older kernels give other results at the padding of a prompt")
@among()
def test_lowering_gives_standard_operators_and_the_same_results(path):
    original, lowered = onnx.load(path), optimize(path, LOWERING)
    assert_standard(lowered)
    assert lowered.ByteSize() <= 1.2 * original.ByteSize()
    for feeds in (fitted(feeds, original) for feeds in runs_of(path)):
        expected = exact_results(original, feeds)
        assert_same_outputs(run(lowered, feeds), expected, rtol=1e-3, atol=1e-4)


@among()
def test_simplify_leaves_the_operators_and_sees_through_them(path):
    original, simplified = onnx.load(path), optimize(path, "simplify", check=False)
    own = {n.op_type for n in original.graph.node if not onnx.defs.has(n.op_type, n.domain)}
    assert [op_counts(simplified)[op] for op in own] == [op_counts(original)[op] for op in own]
    assert simplified.opset_import == original.opset_import
    del original.graph.value_info[:]
    typed = optimize(original, "infer-shapes", check=False).graph
    shapes = {v.name: v.type.tensor_type.shape.dim for v in [*typed.value_info, *typed.output]}
    for node in (node for node in original.graph.node if node.op_type in own):
        assert all(dim.WhichOneof("value") for dim in shapes[node.output[0]]), node.name
        assert shapes[node.output[0]][-1].dim_value, node.name


@pytest.mark.parametrize("pipeline", STEPS)
@among("fused", "genai")
def test_float_forms_have_the_gradients_of_the_plain_export(path, pipeline):
    plain = plain_export(path)
    feeds = fitted(stored_inputs(path), onnx.load(path))
    ours = parameter_gradients(optimize(path, pipeline, check=False), feeds)
    theirs = parameter_gradients(optimize(plain, "joint"), stored_inputs(path))
    pairs = matched_by_value(ours, theirs)
    assert pairs.keys() == ours.keys()
    assert sum(v.size for v, _ in ours.values()) == sum(v.size for v, _ in theirs.values())
    assert max(relative_errors(pairs).values()) < 2e-3


@pytest.mark.parametrize("pipeline", STEPS)
@among("int4", "genai4")
def test_4_bit_forms_have_the_gradients_of_their_weights_in_float(path, pipeline):
    """That is all that quantisation leaves of the plain export's."""
    original = onnx.load(path)
    feeds = fitted(stored_inputs(path), original)
    joint = optimize(path, pipeline, check=False)
    ours = parameter_gradients(with_exact_products(joint), feeds)
    theirs = parameter_gradients(optimize(dequantized(original), "joint", check=False), feeds)
    assert ours.keys() == {name for name in theirs if not name.startswith("dequantized.")}
    assert not [name for name in ours if re.search("scales|cos_cache|sin_cache", name)]
    assert max(relative_errors({n: (ours[n][1], theirs[n][1]) for n in ours}).values()) < 2e-3
    floats = [
        sum(np.count_nonzero(w) for w in weights_of(m).values() if w.dtype == "f")
        for m in (joint, original)
    ]
    assert floats[0] < 1.05 * floats[1]


@pytest.mark.parametrize("pipeline", STEPS)
@among("int8")
def test_int8_forms_have_nearly_the_gradients_of_the_plain_export(path, pipeline):
    plain = plain_export(path)
    ours = parameter_gradients(optimize(path, pipeline), stored_inputs(path))
    pairs = matched_by_value(
        ours, parameter_gradients(optimize(plain, "joint"), stored_inputs(path))
    )
    assert pairs.keys() == ours.keys()
    assert max(relative_errors(pairs).values()) < 0.1


@pytest.mark.usefixtures("check_environment")
@pytest.mark.parametrize("pipeline", ["simplify", LOWERING, "joint", "decompose,joint"])
@among()
def test_check_passes(path, pipeline):
    optimize(path, pipeline, "--check", check=False)
