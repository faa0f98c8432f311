"""Rule files that import others."""

import pytest

import onnxopt as package
from onnxopt.graph import load
from support import ROOT, onnxopt, op_counts, optimize, refusal

MODEL = ROOT / "examples" / "rules" / "subtract.onnxtxt"
COMMON = "pattern negated(x) = Neg(x)!\ndef minus(a, b) = a - b\n"
RULE = "rule subtract exact { Add(a, negated(b)) => minus(a, b) }\n"
REWRITTEN = {"Sub": 1, "Neg": 1, "Add": 1}


@pytest.fixture
def files(tmp_path):
    """Writes them, and gives the options that name the first."""

    def write(texts):
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return "--rules", tmp_path / next(iter(texts))

    return write


@pytest.mark.parametrize(
    "texts",
    [
        {"main.rules": f'import "common.rules" {RULE}', "common.rules": COMMON},
        {"a/main.rules": f'import "../b c/é.rules" {RULE}', "b c/é.rules": COMMON},
        {"main.rules": 'import "all.rules"', "all.rules": COMMON + RULE},
        {
            "main.rules": f'import "lib/a.rules" import "lib/b.rules" {RULE}',
            "lib/a.rules": 'import "common.rules"',
            "lib/b.rules": 'import "./common.rules"',
            "lib/common.rules": COMMON,
        },
        {
            "main.rules": f'\ufeffimport "common.rules"\r\n{RULE}',
            "common.rules": "\ufeff" + COMMON.replace("\n", "\r\n"),
        },
    ],
    ids=["definitions", "relative", "rules", "diamond", "windows"],
)
def test_an_import_gives_definitions_and_rules(files, texts):
    options = files(texts)
    assert op_counts(optimize(MODEL, "rewrite", *options)) == REWRITTEN
    assert op_counts(optimize(MODEL, f'rewrite(rules="{options[1]}")')) == REWRITTEN


@pytest.mark.parametrize("order", [("main", "all"), ("all", "main")])
def test_rules_join_once(files, tmp_path, order):
    files({"main.rules": 'import "all.rules" import "all.rules"', "all.rules": COMMON + RULE})
    options = [item for name in order for item in ("--rules", f"{name}.rules")]
    listed = onnxopt("-p", "rewrite(list=true)", *options, MODEL, cwd=tmp_path).stderr
    assert listed.count("subtract matches") == 1


def test_definitions_reach_only_the_files_that_import_them(files, tmp_path):
    options = files({"common.rules": COMMON, "main.rules": RULE})
    error = refusal(MODEL, "rewrite", *options, "--rules", tmp_path / "main.rules")
    assert 'unknown pattern "negated"' in error


@pytest.mark.parametrize(
    ("texts", "place", "message"),
    [
        ({"a.rules": '\nimport "no.rules"'}, "a.rules:2:8", "No such file"),
        ({"a.rules": "import b"}, "a.rules:1:8", "in quotes"),
        ({"a.rules": 'import "a.rules"'}, "a.rules:1:8", "circle"),
        ({"a.rules": 'import "b.rules"', "b.rules": 'import "a.rules"'}, "b.rules:1:8", "circle"),
        ({"a.rules": 'import "b.rules"', "b.rules": "\ndef f(x) = Ad(x)"}, "b.rules:2:12", '"Ad"'),
        ({"a.rules": 'import "b.rules"', "b.rules": COMMON.encode("utf-16")}, "b.rules", "UTF-16"),
        (
            {"a.rules": 'def minus(x) = x\nimport "b.rules"', "b.rules": COMMON},
            "a.rules:2:8",
            "minus is defined twice",
        ),
        (
            {f"{i}.rules": f'import "{i + 1}.rules"' for i in range(40)},
            "31.rules:1:8",
            "limit of 32",
        ),
    ],
)
def test_errors_name_the_file_and_the_cause(files, texts, place, message):
    error = refusal(MODEL, "rewrite", *files(texts))
    assert f"{place}: error" in error
    assert message in error


def test_an_output_never_replaces_an_imported_file(files, tmp_path):
    options = files({"main.rules": 'import "all.onnx"', "all.onnx": COMMON + RULE})
    onnxopt("-p", "rewrite", *options, MODEL, "-o", tmp_path / "all.onnx", status=1)
    assert (tmp_path / "all.onnx").read_text() == COMMON + RULE


def test_text_from_memory_reads_no_file(files):
    _, path = files({"common.rules": COMMON})
    with pytest.raises(package.Error, match="only a rule file can import"):
        load(MODEL).add_rules(f'import "{path}"')
