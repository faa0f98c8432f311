"""Untidy but usable files go through real passes, in any locale, and compute what they should."""

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import onnx
import pytest
from onnx import helper

from support import PROGRAM, assert_same_results, check_gradients, make_inputs, optimize

TEXT = """<ir_version: 8, opset_import: ["" : 9]>
g (float[N,2] x) => (float[N,2] y) <float[2,2] w = {0.5, -1.25, 2, 1e-3}, float[2] b = {1.5, 2}> {
    p = MatMul (x, w)
    s = Add (p, b)
    same = Identity (s)
    y = LeakyRelu <alpha = 0.25> (same)
}
"""


def unsorted(model: onnx.ModelProto) -> None:
    model.graph.node.reverse()


def long_domain(model: onnx.ModelProto) -> None:
    for item in (*model.opset_import, *model.graph.node):
        item.domain = "ai.onnx"


def one_node_name(model: onnx.ModelProto) -> None:
    for node in model.graph.node:
        node.name = "node"


def stale_value_info(model: onnx.ModelProto) -> None:
    for name, shape in {"gone": [1], "p": [1, 7], "s": [3]}.items():
        model.graph.value_info.append(helper.make_tensor_value_info(name, 1, shape))


def ir_3(model: onnx.ModelProto) -> None:
    model.ir_version = 3
    for tensor in model.graph.initializer:
        model.graph.input.append(helper.make_tensor_value_info(tensor.name, 1, tensor.dims))


@pytest.mark.parametrize("untidy", [unsorted, long_domain, one_node_name, stale_value_info, ir_3])
def test_untidy_models(untidy: Callable[[onnx.ModelProto], None]) -> None:
    model = onnx.parser.parse_model(TEXT)
    untidy(model)
    simplified = optimize(model, "simplify")
    assert "Identity" not in [node.op_type for node in simplified.graph.node]
    assert_same_results(TEXT, simplified)
    joint = optimize(model, "joint")
    check_gradients(joint, make_inputs(joint))


def test_an_opset_newer_than_ours() -> None:
    model = onnx.parser.parse_model(TEXT)
    model.ir_version, model.opset_import[0].version = 99, 99
    model.graph.node[-1].op_type = "FutureRelu"
    result = optimize(model, "simplify", check=False)
    assert (result.ir_version, result.opset_import[0].version) == (99, 99)
    assert result.graph.node[-1].op_type == "FutureRelu"
    assert result.graph.node[-1].attribute == model.graph.node[-1].attribute


def test_text_from_windows(tmp_path: Path) -> None:
    path = tmp_path / "déjà vu.onnxtxt"
    path.write_bytes(TEXT.replace("\n", "\r\n").replace(" ", "\t").encode("utf-8-sig"))
    assert optimize(path, "simplify") == optimize(TEXT, "simplify")


EMBEDDER = r"""
#include <locale.h>
#include <onnxopt.h>
#include <string.h>

int main(int argc, char **argv)
{
    if (!setlocale(LC_ALL, "") || strcmp(localeconv()->decimal_point, argv[1]) != 0)
        return 3;
    onnxopt_model *model = onnxopt_load(onnxopt_context_new(), argv[2]);
    int failed = onnxopt_run(model, argv[3]);
    for (int i = 4; i < argc; i++)
        failed |= onnxopt_save(model, argv[i]);
    return failed;
}
"""


def test_a_locale_with_a_decimal_comma_and_a_dotless_i(tmp_path: Path) -> None:
    """The program never sets a locale, but one that embeds the library may."""
    if not shutil.which("localedef") or not Path("/usr/share/i18n/locales/tr_TR").exists():
        pytest.skip("the system's locale sources are not installed")
    subprocess.run(["localedef", "-i", "tr_TR", "-f", "ISO-8859-9", tmp_path / "tr"], check=True)
    (tmp_path / "embedder.c").write_text(EMBEDDER)
    (tmp_path / "in.onnxtxt").write_text(TEXT)
    include, library = Path(__file__).parents[2] / "include", PROGRAM.parent
    link = [f"-L{library}", f"-Wl,-rpath,{library}", "-lonnxopt"]
    subprocess.run(["cc", f"-I{include}", "embedder.c", *link], cwd=tmp_path, check=True)

    def outputs(locale: str, point: str) -> list[bytes]:
        names = [f"{locale}.{ending}" for ending in ("ONNXTXT", "onnx", "dot", "html")]
        pipeline = "decompose,loss(kind=mse),joint,optimizer(kind=adam,lr=0.125),simplify"
        environment = os.environ | {"LOCPATH": str(tmp_path), "LC_ALL": locale}
        command = ["./a.out", point, "in.onnxtxt", pipeline, *names]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
        return [(tmp_path / name).read_bytes() for name in names]

    assert outputs("tr", ",") == outputs("C", ".")
