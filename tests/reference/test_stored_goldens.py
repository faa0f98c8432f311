"""A golden that an earlier release blessed still passes, although the text syntax has grown."""

import pytest

from support import onnxopt

BLESSED_BY_0_3 = """# RUN: onnxopt -p infer-shapes %s
<ir_version: 10, opset_import: ["" : 21]>
g (float[n] x) => (float[?] y) { y = Concat <axis = 0> (x, x) }
# EXPECT:
# <ir_version: 10, opset_import: ["" : 21]>
# g (float[n] x) => (
#   float[?] y  #@= float["2*n"] y
# ) {
#   y = Concat <axis = 0> (x, x)
# }
"""


@pytest.mark.parametrize(("size", "status"), [("2*n", 0), ("3*n", 1), ("2 *n", 1)])
def test_a_dimension_in_an_annotation(tmp_path, size, status):
    (tmp_path / "old.onnxtxt").write_text(BLESSED_BY_0_3.replace("2*n", size))
    report = onnxopt("test", tmp_path / "old.onnxtxt", status=status).stdout
    assert f"{status} failed" in report
