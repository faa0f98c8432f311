"""Every golden's command gives a valid model that computes what its input did.

docs/testing.md describes the comments by which a golden steers this.
"""

import re
import shlex
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import support
from support.gradients import GRADIENT_KINDS
from support.runtime import reference_runner
from support.runtime_operators import has_kernel

FOLDER = support.ROOT / "tests" / "golden"

# The passes whose job is to change inputs or outputs, and those whose job is to change results.
NEW_INTERFACE = {
    *("joint", "loss", "partition", "optimizer", "mode", "mutate", "extract"),
    *("strip-weights", "bind-weights", "set-shapes", "lift-constants", "append", "head"),
}
NEW_RESULTS = {"mode", "bind-weights"}


class Golden:
    def __init__(self, path):
        self.path = path
        self.head = path.read_text(errors="replace").split("\n# EXPECT:")[0]
        line = self.comments("RUN")[0].replace("%s", path.name).replace("%S", ".")
        self.command = shlex.split(line)

    def __str__(self):
        return str(self.path.relative_to(FOLDER).with_suffix(""))

    def comments(self, key):
        return re.findall(rf"^# {key}: *(\S.*)$", self.head, re.MULTILINE)

    def names(self, passes):
        line = " ".join(word for word in self.command if word != self.path.name)
        return not passes.isdisjoint(re.findall(r"[\w-]+", line))

    @property
    def ranges(self):
        entries = map(shlex.split, self.comments("RANGE"))
        return {name: (float(low), float(high)) for name, low, high in entries}

    @property
    def sizes(self):
        def parse(line):
            if "=" not in line:
                return int(line)
            return {name: int(size) for name, size in re.findall(r"(\S+)=(\d+)", line)}

        return [parse(line) for line in self.comments("SIZES")] or [3, 1]

    def build(self, folder, arguments):
        support.onnxopt(*arguments, "-q", "-o", folder / "out.onnx", cwd=self.path.parent)
        return onnx.load(folder / "out.onnx")

    def result(self, folder, partition=None):
        """The command's output, with the text of its partition pass replaced if one is given."""
        arguments = self.command[1:]
        if partition:
            arguments = [re.sub(r"partition\(.*?\)", partition, word) for word in arguments]
        return self.build(folder, arguments)


GOLDENS = [Golden(p) for p in sorted(FOLDER.rglob("*.onnxtxt")) if "inputs" not in p.parts[-3:]]


def nodes_of(model):
    for body in [model.graph, *model.functions]:
        yield from support.all_nodes(body)


def has_foreign_operator(model):
    local = {(function.domain, function.name) for function in model.functions}
    return any(
        (node.domain, node.op_type) not in local
        and not onnx.defs.has(node.op_type, node.domain)
        and not has_kernel(node)
        for node in nodes_of(model)
    )


def is_random(model):
    """Dropout is when the model stores a training_mode that is not false."""
    falses = {t.name for t in model.graph.initializer if not numpy_helper.to_array(t).any()}
    return any(
        re.match("Random|Bernoulli|Multinomial", node.op_type)
        or (node.op_type == "Dropout" and set(node.input[2:]) - falses - {""})
        for node in nodes_of(model)
    )


def names_of(values):
    return [value.name for value in values]


def copy_of(model):
    return onnx.ModelProto.FromString(model.SerializeToString())


def exposing(model, names):
    """The model, also returning those of `names` that its nodes compute."""
    computed = {name for node in model.graph.node for name in node.output}
    exposed = copy_of(model)
    for name in sorted((computed & set(names)) - set(names_of(model.graph.output))):
        exposed.graph.output.add(name=name)
    return exposed


def with_sizes_of(model, other):
    """The model, with each input dimension that only `other` fixes fixed too."""
    fixed, shapes = copy_of(model), {v.name: v.type.tensor_type.shape for v in other.graph.input}
    for value in fixed.graph.input:
        theirs = shapes[value.name].dim if value.name in shapes else []
        for dim, their in zip(value.type.tensor_type.shape.dim, theirs, strict=False):
            if their.HasField("dim_value"):
                dim.dim_value = their.dim_value
    return fixed


def only_inputs(model, values):
    """Below IR 4 an initializer is listed as an input, but cannot be fed."""
    constants = names_of(model.graph.initializer) if model.ir_version < 4 else []
    names = set(names_of(model.graph.input)) - set(constants)
    return {name: value for name, value in values.items() if name in names}


def holding(joint, names, feeds):
    """Runs the joint graph with the detached values held at what they are for `feeds`."""
    values = feeds | support.run(exposing(joint, names), feeds, fallback=True)
    values = {t.name: numpy_helper.to_array(t) for t in joint.graph.initializer} | values
    held = copy_of(joint)
    for name in names:
        held.graph.initializer.append(numpy_helper.from_array(values[name], f"{name}.held"))
    for node in support.all_nodes(held.graph):
        node.input[:] = [f"{name}.held" if name in names else name for name in node.input]
    return support.runner(held, fallback=True)


def check_differences(golden, joint, feeds):
    roles = support.signature(joint) or {"outputs": []}
    gradients = {entry["name"] for entry in roles["outputs"] if entry["kind"] in GRADIENT_KINDS}
    if not gradients or golden.comments("NO-DIFFERENCES"):
        return
    detached = re.findall(r'detach="?([^,)"]+)', " ".join(golden.command))
    types = {v.type.tensor_type.elem_type for v in joint.graph.output}
    coarse = types & {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16}
    support.check_gradients(
        joint,
        feeds,
        fallback=True,
        forward=holding(joint, detached, feeds) if detached else None,
        **({"step": 0.125, "tolerance": 0.1} if coarse else {}),
    )


def seeds_for(joint, original, feeds):
    """A seed has its output's shape, which its declaration need not spell out."""
    entries = (support.signature(joint) or {"inputs": []})["inputs"]
    targets = {entry["name"]: entry["target"] for entry in entries if entry["kind"] == "seed"}
    if not targets or support.signature(original):
        return {}
    results = support.run(original, only_inputs(original, feeds), fallback=True)
    rng = np.random.default_rng(0)
    return {
        name: np.asarray(rng.standard_normal(results[target].shape), results[target].dtype)
        for name, target in targets.items()
        if target in results
    }


def compare(golden, original, before, after, sizes, seed, forward_half):
    """Runs both on the same inputs, and returns those of `after`."""
    options = {"seed": seed, "ranges": golden.ranges}
    feeds = support.make_inputs(after, sizes, **options)
    feeds |= {t.name: numpy_helper.to_array(t) for t in before.graph.initializer}
    feeds |= support.make_inputs(with_sizes_of(before, after), sizes, **options)
    feeds |= seeds_for(before if forward_half else after, original, feeds)
    wanted = names_of(after.graph.input) + names_of(after.graph.output)
    load = (
        reference_runner if golden.comments("REFERENCE") else partial(support.runner, fallback=True)
    )
    expected = load(exposing(before, wanted))(only_inputs(before, feeds))
    feeds |= expected
    if forward_half:
        feeds |= support.run(forward_half, only_inputs(forward_half, feeds), fallback=True)
    feeds = only_inputs(after, feeds)
    if golden.names({"bind-weights"}):
        feeds = {k: v for k, v in feeds.items() if k not in names_of(after.graph.initializer)}
    actual = support.run(after, feeds, fallback=True)

    for name in actual.keys() & expected.keys():
        if is_random(before) or golden.names(NEW_RESULTS) or golden.comments("NEW-RESULTS"):
            assert np.shape(actual[name]) == np.shape(expected[name]), name
        else:
            support.assert_close(actual[name], expected[name], name)
    return feeds


@pytest.mark.parametrize("golden", [g for g in GOLDENS if g.command[0] != "not"], ids=str)
def test_golden_computes_the_same(golden: Golden, tmp_path: Path):
    original = before = golden.build(tmp_path, ["-p", "none", golden.path.name])
    after = golden.result(tmp_path)
    if not golden.comments("NOT-VALID"):
        onnx.checker.check_model(after, full_check=True)
    if not golden.names(NEW_INTERFACE):
        assert names_of(after.graph.output) == names_of(before.graph.output)
        assert list(support.make_inputs(after)) == list(support.make_inputs(before))
    if golden.comments("NOT-RUN") or golden.comments("NOT-VALID") or has_foreign_operator(before):
        return

    forward_half = None
    if golden.names({"partition"}):
        before = golden.result(tmp_path, "none")
        forward_half = golden.result(tmp_path, "partition(part=forward)")
    for seed, sizes in enumerate(golden.sizes):
        feeds = compare(golden, original, before, after, sizes, seed, forward_half)
        if golden.names({"joint"}) and not forward_half and not is_random(after):
            check_differences(golden, after, feeds)
