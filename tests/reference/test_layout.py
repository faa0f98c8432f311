"""The check of the layout finds each fault that it is for."""

import importlib.util

import pytest

from support import ROOT

spec = importlib.util.spec_from_file_location("check_layout", ROOT / "tools" / "check_layout.py")
check_layout = importlib.util.module_from_spec(spec)
spec.loader.exec_module(check_layout)

OPERATORS = ["Add", "Sub", "Mul", "Div", "Pow"]


@pytest.mark.parametrize(
    ("files", "fault"),
    [
        ({"ir/a.c": '#include "passes/b.h"'}, "breaks the order"),
        ({"passes/a.c": "#include <protobuf-c/protobuf-c.h>"}, "only io"),
        ({"tools/onnxopt/a.c": '#include "ir/b.h"', "ir/b.h": ""}, "only public headers"),
        ({"tools/onnxopt/a.c": '#include "../../ir/b.h"'}, "only public headers"),
        (
            {"ir/a.h": "", "ir/a.c": '#include "ir/b.h"', "ir/b.h": '#include "ir/a.h"'},
            "one another",
        ),
        ({"ir/a.c": "", "io/a.c": ""}, "one name"),
        ({"passes/a.c": "".join(f"case OO_OP_{name}:\n" for name in OPERATORS)}, "as a trait"),
        ({"passes/a.c": " ||\n".join(f"n->op == OO_OP_{name}" for name in OPERATORS)}, "a trait"),
    ],
)
def test_a_fault_is_found(tmp_path, files, fault):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (found,) = check_layout.faults(tmp_path)
    assert fault in found


def test_the_architecture_page_quotes_a_record_as_it_is():
    page = (ROOT / "docs" / "architecture.md").read_text()
    record = page.split("```c\n")[1].split("```")[0]
    assert "OO_STANDARD(Gemm)" in record
    assert record in (ROOT / "ir/operators/records/matrices.c").read_text()
