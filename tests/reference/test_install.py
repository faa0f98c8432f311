"""An installation in an empty prefix serves the manual's examples, outside the checkout."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

from support import PROGRAM, ROOT, assert_same_results, onnxopt, op_counts, run, signature

CLASSIFIER = ROOT / "examples" / "classifier.onnxtxt"


def shell(command, cwd, **variables):
    environment = {key: value for key, value in os.environ.items() if key != "LD_LIBRARY_PATH"}
    environment |= {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        ["bash", "-ec", command], cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed in one place and then moved, as packagers do."""
    folder = tmp_path_factory.mktemp("install")
    shell(
        'cmake --install "$BUILD" --prefix first && mv first prefix', folder, BUILD=PROGRAM.parent
    )
    return folder / "prefix"


@pytest.fixture
def use(prefix, tmp_path):
    """Runs a command among copies of the examples, with the installation on the builders' paths."""
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    (libdir,) = {path.parent for path in prefix.rglob("libonnxopt.a")}
    return lambda command: shell(
        command,
        tmp_path,
        PATH=f"{prefix / 'bin'}:{os.environ['PATH']}",
        PREFIX=prefix,
        CMAKE_PREFIX_PATH=prefix,
        PKG_CONFIG_PATH=libdir / "pkgconfig",
        LIBDIR=libdir,
    )


@pytest.mark.parametrize(
    "build",
    [
        "cmake -S embed -B out && cmake --build out && mv out/optimize .",
        "sed -i s/::onnxopt/::static/ embed/CMakeLists.txt && cmake -S embed -B out && "
        "cmake --build out && mv out/optimize . && ! ldd optimize | grep libonnxopt",
        "cc embed/optimize.c $(pkg-config --cflags --libs onnxopt) -o optimize",
        "cc -static embed/optimize.c $(pkg-config --static --cflags --libs onnxopt) -o optimize",
        "c++ -Wall -Wextra -Werror -x c++ embed/optimize.c "
        "$(pkg-config --cflags --libs onnxopt) -o optimize",
    ],
    ids=["cmake", "cmake-static", "pkg-config", "pkg-config-static", "c++"],
)
def test_a_program_runs_a_pipeline(use, build, tmp_path):
    use(build)
    use("LD_LIBRARY_PATH=$LIBDIR ./optimize decompose,joint classifier.onnxtxt joint.onnx")
    onnxopt("-p", "decompose,joint", CLASSIFIER, "-o", tmp_path / "expected.onnx")
    assert signature(onnx.load(tmp_path / "joint.onnx"))
    assert (tmp_path / "joint.onnx").read_bytes() == (tmp_path / "expected.onnx").read_bytes()


@pytest.mark.usefixtures("check_environment")
def test_a_program_trains(use, tmp_path):
    use("cmake -S train -B out && cmake --build out")
    command = "LD_LIBRARY_PATH=$LIBDIR out/train train/network.onnxtxt"
    losses = re.findall(r"loss is (.*)", use(f"{command} 200 whole.safetensors whole.onnx"))
    assert float(losses[1]) < float(losses[0]) / 4
    use(f"{command} 70 parts.safetensors parts.onnx")
    assert use(f"{command} 200 parts.safetensors parts.onnx").startswith("after 70 steps")
    assert (tmp_path / "parts.onnx").read_bytes() == (tmp_path / "whole.onnx").read_bytes()
    points = np.float32([[0, 0], [0.5, -0.5], [1.2, 0.8], [-1.4, 0]])
    logits = run(tmp_path / "whole.onnx", {"points": points})["logits"]
    assert list(logits.argmax(1)) == [1, 1, 0, 0]


CMAKE_PLUGIN = "cmake -S plugin -B out && cmake --build out && mv out/libexpand_powers.so powers.so"
PLUGIN_BUILDS = {
    "cmake": CMAKE_PLUGIN,
    "cmake-linked": f"sed -i s/::plugin/::onnxopt/ plugin/CMakeLists.txt && {CMAKE_PLUGIN}",
    "pkg-config": "cc -shared -fPIC plugin/expand_powers.c "
    "$(pkg-config --cflags --libs onnxopt) -o powers.so",
}


@pytest.fixture(params=PLUGIN_BUILDS)
def plugin(request, use):
    use(PLUGIN_BUILDS[request.param])
    needs_library = "[libonnxopt.so.0]" in use("readelf --dynamic powers.so")
    assert needs_library == (request.param != "cmake")


def test_a_plugin_adds_a_pass(use, plugin, tmp_path):
    assert "most=" in use("onnxopt --plugin powers.so --help expand-powers")
    for pipeline, counts in [
        ("expand-powers", {"Mul": 2, "Pow": 1}),
        ("expand-powers(most=5)", {"Mul": 6}),
    ]:
        use(f"onnxopt --plugin powers.so -p '{pipeline}' plugin/powers.onnxtxt -o out.onnx")
        assert op_counts(onnx.load(tmp_path / "out.onnx")) == counts
        assert_same_results(tmp_path / "plugin" / "powers.onnxtxt", tmp_path / "out.onnx")


def test_a_plugin_brings_no_second_copy_of_the_library(use, plugin):
    """Not even where the loader could find one."""
    trace = use("LD_LIBRARY_PATH=$LIBDIR LD_DEBUG=files onnxopt --plugin powers.so --version 2>&1")
    loaded = re.findall(r"calling init: (.*)", trace)
    assert "./powers.so" in loaded
    assert [path for path in loaded if "libonnxopt" in path] == []


def test_a_plugin_loads_into_the_built_program_and_into_python(use, plugin):
    assert "expand-powers" in use(f"'{PROGRAM}' --plugin powers.so --list-passes")
    code = 'import onnxopt; print(*onnxopt.passes(plugins="powers.so"))'
    command = f"PYTHONPATH='{ROOT / 'python'}' '{sys.executable}' -c '{code}'"
    assert "expand-powers" in use(command).split()


def test_a_rule_file_has_its_own_golden(use):
    assert "1 passed, 0 failed" in use("onnxopt test rules")


def test_only_the_header_is_exported(use):
    header = "".join(path.read_text() for path in (ROOT / "include").rglob("*.h"))
    declared = set(re.findall(r"^ONNXOPT_API[^(;]*?(onnxopt_\w+)\(", header, re.MULTILINE))
    exported = set(use("nm -D --defined-only --format=just-symbols $LIBDIR/libonnxopt.so").split())
    assert exported == declared - {"onnxopt_plugin_init"}


def test_the_manual_page_has_every_flag(prefix):
    page = (prefix / "share/man/man1/onnxopt.1").read_text().replace("\\-", "-")
    texts = onnxopt("--help").stdout + onnxopt("train", "--help").stdout
    flags = set(re.findall(r"--[a-z][a-z-]*", texts))
    assert len(flags) > 10
    assert flags == set(re.findall(r"--[a-z][a-z-]*", page))


@pytest.mark.parametrize(
    ("word", "previous", "expected"),
    [
        ("--verif", "model.onnx", "--verify-each"),
        ("inline,joi", "-p", "inline,joint"),
        ("dce,joint(loss=0,fre", "-p", "dce,joint(loss=0,freeze="),
        ("inf", "onnxopt", "info"),
        ("openv", "--target", "openvino"),
    ],
)
def test_bash_completion(use, word, previous, expected):
    script = "source $PREFIX/share/bash-completion/completions/onnxopt"
    assert (
        use(f"{script}; _onnxopt onnxopt '{word}' '{previous}'; echo ${{COMPREPLY[@]}}").strip()
        == expected
    )


def test_a_file_that_is_no_plugin(tmp_path):
    error = onnxopt("--plugin", CLASSIFIER, CLASSIFIER, status=1).stderr
    assert error.startswith(f"{CLASSIFIER}: error: cannot load this plugin")
    shell("echo 'int other;' | cc -shared -x c - -o other.so", tmp_path)
    assert (
        "onnxopt_plugin_init"
        in onnxopt("--plugin", "other.so", CLASSIFIER, status=1, cwd=tmp_path).stderr
    )
