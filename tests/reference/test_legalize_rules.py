"""Each of legalize's own rules is forced to fire, and must keep the results of awkward values.

The cases are in legalize_cases/, with a blank line between two:

    RULE ...: OPTION ...
      (INPUTS) <CONSTANTS> { NODES }
      ENTRIES OF A TARGET

The outputs are the values whose names begin with y. The options are:

    float, int8, ...   what T stands for, one after another; the default is float
    opset=13           the default is 21
    no-nan             the standard does not say what NaN gives, or onnxruntime drops it
    finite             the rule inserts zeros, which turn an infinity into NaN
    no-empty           N is never 0, which the original does not accept on onnxruntime
    on-reference       onnx.reference runs both, as onnxruntime loses a zero's sign or a long sum

An input whose name begins with i holds indices from -2 to 1, one with n holds counts from 1 to 3,
and one with d holds divisors other than 0 and -1.
"""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from support import ROOT, assert_same_outputs, make_inputs, runner
from support.legalizing import legalized
from support.runtime import reference_runner

SPECIAL = [0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 2, -3, 0.49999997, 1e-3, 6, -20, 40, 8388609]
SPECIAL += [-5e9, 1e-20, 1e30, np.inf, -np.inf, np.nan]


def rule_flags():
    """The flags of each rule in the group, by name. Those in C are at worst `rounding`."""
    texts = [path.read_text() for path in ROOT.glob("patterns/rules/legalize/*.rules")]
    sources = [path.read_text() for path in ROOT.glob("passes/lower/legalize/*.c")]
    written = re.findall(r"^rule (\w+) ([\w ]+)\{", "\n".join(texts), re.MULTILINE)
    compiled = re.findall(r'\{"(\w+)",[^{}]*\.rewrite =', "\n".join(sources))
    return {name: flags.split() for name, flags in written} | {n: ["rounding"] for n in compiled}


FLAGS = rule_flags()


@dataclass
class Case:
    rules: list[str]
    options: list[str]
    graph: str
    entries: str
    type: str

    def __str__(self):
        return f"{self.rules[0]}-{self.type}"

    def model(self):
        opset = next((o[6:] for o in self.options if o.startswith("opset=")), "21")
        graph = re.sub(r"\bT\b", self.type, self.graph)
        inputs, rest = graph.split(")", 1)
        names = dict.fromkeys(re.findall(r"\by\d?\b", rest))
        header = f'<ir_version: 10, opset_import: ["" : {opset}]>'
        model = onnx.parser.parse_model(f"{header} g {inputs}) => ({','.join(names)}){rest}")
        model = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
        del model.graph.value_info[:]
        for output in model.graph.output:
            for dim in output.type.tensor_type.shape.dim:
                if dim.dim_param.startswith("unk__"):
                    dim.Clear()
        return model


def read_cases():
    for path in sorted((Path(__file__).parent / "legalize_cases").glob("*.txt")):
        for block in re.sub(r"(?m)^#.*\n", "", path.read_text()).strip().split("\n\n"):
            heading, body = block.strip().split("\n", 1)
            rules, options = (part.split() for part in heading.split(":"))
            graph, entries = re.split(r"\n(?=  (?:lacks|supports) )", body, maxsplit=1)
            types = [o for o in options if o.upper() in onnx.TensorProto.DataType.keys()]  # noqa: SIM118
            for name in types or ["float"]:
                yield Case(rules, options, graph, entries, name)


CASES = list(read_cases())


def ordinary_feeds(model, size):
    floats = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE)
    ranges = {"i": (-2, 1), "n": (1, 3), "d": (2, 9)}
    limits = {
        value.name: ranges.get(value.name[0], (-4, 4) if kind in floats else (0, 9))
        for value in model.graph.input
        if (kind := value.type.tensor_type.elem_type) != onnx.TensorProto.BOOL
    }
    return make_inputs(model, size, seed=size, ranges=limits)


def awkward_values(name, dtype):
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.array(SPECIAL).astype(dtype)
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    values = [
        low,
        low + 1,
        low // 3,
        max(low, -7),
        max(low, -1),
        0,
        1,
        7,
        high // 3,
        high - 1,
        high,
    ]
    return np.array([v for v in values if name[0] != "d" or v not in (0, -1)], dtype)


def awkward_feeds(model, options):
    """Inputs of one element for each N hold every awkward value; others hold one at a time."""
    size = len(SPECIAL)
    feeds = ordinary_feeds(model, size)
    free = [name for name, v in feeds.items() if name[0] not in "in" and v.dtype.kind != "b"]
    lists = {n: np.resize(awkward_values(n, feeds[n].dtype), feeds[n].shape) for n in free}
    if all(value.size in (1, size) for value in feeds.values()):
        yield feeds | {name: value for name, value in lists.items() if value.size == size}
        return
    feeds = ordinary_feeds(model, 2)
    for name in free:
        floats = [np.inf, -np.inf, -0.0] + ([] if "no-nan" in options else [np.nan])
        limits = awkward_values(name, feeds[name].dtype)[[0, -1]]
        for odd in floats if feeds[name].dtype.kind == "f" else limits:
            changed = feeds[name].copy()
            changed.flat[changed.size // 3] = odd
            yield feeds | {name: changed}


def assert_same_bits(actual, expected):
    assert_same_outputs(actual, expected, rtol=0, atol=0)
    for name, value in expected.items():
        if value.dtype.kind == "f":
            zeros = value == 0
            np.testing.assert_array_equal(np.signbit(actual[name][zeros]), np.signbit(value[zeros]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("case", CASES, ids=str)
def test_rule_keeps_results(case):
    model = case.model()
    is_lossy = any("lossy" in FLAGS[rule] for rule in case.rules)
    lowered, fired = legalized(
        model, f"legalize(lossy={str(is_lossy).lower()})", entries=case.entries
    )
    assert set(case.rules) <= set(fired), f"fired: {list(fired)}"
    is_exact = all("exact" in FLAGS.get(rule, ["exact"]) for rule in fired if "_" in rule)
    is_exact &= all("exact" in FLAGS[rule] for rule in case.rules)
    may_be_empty = "no-empty" not in case.options and "[N" in case.graph
    all_feeds = [ordinary_feeds(model, size) for size in [3, 1, 0][: 3 if may_be_empty else 2]]
    all_feeds += [] if is_lossy or "finite" in case.options else awkward_feeds(model, case.options)
    load = reference_runner if "on-reference" in case.options else partial(runner, fallback=True)
    before, after = load(model), load(lowered)
    for feeds in all_feeds:
        (assert_same_bits if is_exact else assert_same_outputs)(after(feeds), before(feeds))


def test_every_rule_has_a_case():
    assert set(FLAGS) == {rule for case in CASES for rule in case.rules}
