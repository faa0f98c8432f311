"""The guide's commands work on a residual network, and print what it quotes on the zoo's."""

import re
import shlex
import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import ROOT, onnxopt, op_counts

GUIDE = (ROOT / "docs/accelerator.md").read_text()
EXAMPLES = ROOT / "examples/accelerator"
SESSIONS = re.findall(r"^```console\n\$ onnxopt (.*?)\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)
RESIDUAL = """<ir_version: 8, opset_import: ["" : 17]> g (float[N,3,16,16] x) => (float[N,5] y) {
  a = Conv <pads = [1,1,1,1]> (x, stem)  b = Relu (a)
  c = MaxPool <kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1]> (b)
  d = Conv <pads = [1,1,1,1]> (c, block)  e = Add (c, d)  f = Relu (e)
  p = GlobalAveragePool (f)  q = Flatten (p)  y = Gemm <transB = 1> (q, head, bias)
}"""

pytestmark = pytest.mark.usefixtures("check_environment")


def follow_guide(folder):
    """What each command prints. Only the first one fails."""
    shutil.copytree(EXAMPLES, folder / "examples/accelerator")
    assert len(SESSIONS) == 3
    printed = [
        onnxopt(*shlex.split(command), cwd=folder, status=int(index == 0)).stderr
        for index, (command, _) in enumerate(SESSIONS)
    ]
    operators = set(op_counts(onnx.load(folder / "lowered.onnx")))
    assert {name.rsplit(".", 1)[-1] for name in operators} == {
        *("Add", "Conv", "ConvRelu", "MaxPool", "Mul", "Pad", "ReduceSum", "Relu", "Reshape")
    }
    return printed


def test_a_small_residual_network(tmp_path):
    model, rng = onnx.parser.parse_model(RESIDUAL), np.random.default_rng(0)
    for name, shape in {
        "stem": (8, 3, 3, 3),
        "block": (8, 8, 3, 3),
        "head": (5, 8),
        "bias": 5,
    }.items():
        weight = rng.standard_normal(shape, np.float32) / 4
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    onnx.save(model, tmp_path / "resnet18.onnx")
    missing, lowered, _ = follow_guide(tmp_path)
    assert "1 MaxPool, at " in missing
    assert "1 passed, 0 failed" in lowered


def test_the_quoted_output_is_that_of_the_zoos_resnet(shared, tmp_path):
    shutil.copy(shared / "zoo/resnet18.ts.onnx", tmp_path / "resnet18.onnx")
    for printed, (_, quoted) in zip(follow_guide(tmp_path), SESSIONS, strict=True):
        assert set(quoted.splitlines()) <= set(printed.splitlines())


def test_the_quoted_descriptions_are_those_of_the_files():
    files = "".join(path.read_text() for path in EXAMPLES.glob("*.target"))
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)
    quoted = [text for language, text in blocks if not language]
    assert len(quoted) == 6
    assert [text for text in quoted if text not in files] == []
