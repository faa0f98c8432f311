"""A Scan keeps its results where a back end scans only forwards, or stacks nothing."""

import onnx
import pytest

from support import assert_same_results, optimize

TARGET = """target forwards {
  lacks Scan where @scan_input_axes != none or @scan_input_directions != none
      or @scan_output_axes != none or @scan_output_directions != none
}
"""


# The number of steps is not fixed, so unrolling is no way out. The body also reads all of `first`.
def scan(attributes, second, stacked):
    return onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        g (float[2,3] start, float[T,2,3] first, float[{second}] second)
          => (float[2,3] last, float[T,2,3] sums, float[{stacked}] products) {{
          last, sums, products = Scan (start, first, second) <
            num_scan_inputs = 2, {attributes},
            body = step (float[2,3] state, float[2,3] a, float[2,3] b)
              => (float[2,3] next, float[2,3] total, float[2,3] product)
              <int64 zero = {{0}}> {{
              head = Gather (first, zero)
              product = Mul (state, a)
              next = Sub (product, b)
              total = Add (next, head)
            }}
          >
        }}""")


@pytest.mark.parametrize(
    ("attributes", "second", "stacked"),
    [
        ("scan_input_directions = [1, 0]", "T,2,3", "T,2,3"),
        ("scan_output_directions = [0, 1]", "T,2,3", "T,2,3"),
        ("scan_input_axes = [0, 2], scan_input_directions = [0, 1]", "2,3,T", "T,2,3"),
        ("scan_output_axes = [0, -1], scan_output_directions = [1, 1]", "T,2,3", "2,3,T"),
        ("scan_input_axes = [0, -2], scan_output_axes = [0, 1]", "2,T,3", "2,T,3"),
    ],
)
def test_its_operands_are_turned_instead(attributes, second, stacked, tmp_path):
    (tmp_path / "forwards.target").write_text(TARGET)
    model = scan(attributes, second, stacked)
    lowered = optimize(model, "none", "--target", tmp_path / "forwards.target")
    [node] = [node for node in lowered.graph.node if node.op_type == "Scan"]
    assert {attribute.name for attribute in node.attribute} == {"body", "num_scan_inputs"}
    assert_same_results(model, lowered, [1, 4])


@pytest.mark.parametrize("directions", ["[0, 0]", "[1, 0]"])
def test_results_are_collected_in_state_where_none_can_be_stacked(directions, tmp_path):
    (tmp_path / "unstacked.target").write_text("""target unstacked {
      lacks Loop
      lacks results... = Scan<num_scan_inputs = @scanned, ...>(xs...)
        where len(results) > len(xs) - @scanned
    }""")
    model = scan(f"scan_output_directions = {directions}", "T,2,3", "T,2,3")
    lowered = optimize(model, "none", "--target", tmp_path / "unstacked.target")
    [node] = [node for node in lowered.graph.node if node.op_type == "Scan"]
    assert len(node.output) == len(node.input) - 2
    assert_same_results(model, lowered, [1, 4])
