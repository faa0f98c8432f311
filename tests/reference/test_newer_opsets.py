"""A node of an opset that is newer than the tables is an unknown operator."""

import onnx
import pytest

from support import op_counts, optimize, refusal
from support.program import warnings_of
from support.shapes import declared_types

NEWEST = onnx.defs.onnx_opset_version()


def model(opset):
    return f"""<ir_version: 13, opset_import: ["" : {opset}]>
    g (float[2,3] x) => (float[2,3] y, int64[2] size) <float[3] w = {{1, 2, 3}}> {{
      a = Neg (x)  b = Neg (a)  c = Softsign (b)  twice = Add (w, w)  y = Mul (c, twice)
      size = Shape (c)
    }}"""


@pytest.mark.parametrize("pipeline", ["simplify", "decompose", "fold", "cse"])
def test_it_passes_through_with_a_warning(pipeline):
    newer = onnx.parser.parse_model(model(NEWEST + 1))
    assert list(optimize(newer, pipeline, check=False).graph.node) == list(newer.graph.node)
    assert warnings_of(newer, pipeline).count(f"opset {NEWEST + 1} of ai.onnx is newer") == 1


def test_the_newest_known_opset_is_rewritten_in_silence():
    assert op_counts(optimize(model(NEWEST), "simplify")).keys() == {"Softsign", "Mul"}
    assert not warnings_of(model(NEWEST), "simplify")


def test_no_shape_is_concluded():
    assert "c" in declared_types(optimize(model(NEWEST), "infer-shapes"))
    assert "c" not in declared_types(optimize(model(NEWEST + 1), "infer-shapes", check=False))


@pytest.mark.parametrize("pipeline", ["joint(wrt=x)", "loss(kind=mse)", "convert-opset(to=21)"])
def test_a_pass_that_needs_its_meaning_refuses(pipeline):
    error = refusal(model(NEWEST + 1), pipeline).partition("error:")[2]
    assert "opset" in error and "knows" in error


@pytest.mark.parametrize(
    ("domain", "newest", "node"),
    [
        ("ai.onnx.ml", 5, "ai.onnx.ml.Scaler <offset = [1.0], scale = [2.0]>"),
        ("com.microsoft", 1, "com.microsoft.Gelu"),
    ],
)
def test_other_domains_have_their_own_limits(domain, newest, node):
    def sized(version):
        return f"""<ir_version: 10, opset_import: ["" : 18, "{domain}" : {version}]>
        g (float[2,3] x) => (int64[2] size) {{ y = {node} (x)  size = Shape (y) }}"""

    assert not op_counts(optimize(sized(newest), "simplify"))
    assert op_counts(optimize(sized(newest + 1), "decompose,simplify", check=False)).total() == 2
    assert f"opset {newest + 1} of {domain} is newer" in warnings_of(sized(newest + 1), "none")


def test_a_function_keeps_its_own_opset():
    text = f"""<ir_version: 13, opset_import: ["" : {NEWEST + 1}, "local" : 1]>
    g (float[2] x) => (float[2] y) {{ y = local.F (x) }}
    <domain: "local", opset_import: ["" : {NEWEST}]> F (a) => (b) {{ b = Relu (a) }}"""
    assert "may differ in opset" in warnings_of(text, "inline")
