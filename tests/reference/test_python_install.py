"""pip installs a working command and module, from a wheel and from a git URL."""

import os
import re
import subprocess
import sys
import zipfile

import pytest

import support
from support.program import ROOT

CLASSIFIER = ROOT / "examples" / "classifier.onnxtxt"
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-build-isolation"]
# The C library's parts.
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|pthread)\.so\.\d+|ld-linux.*")
BUNDLED = {"protobuf-c": "Benson", "yajl": "Hilaiel", "minizip": "Vollant", "zlib": "Adler"}


def call(*command, cwd=None, **variables):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    return subprocess.check_output(command, cwd=cwd, env=environment | variables, text=True)


def fresh_environment(folder, source, *options, **variables):
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    call(
        *PIP,
        "--python",
        folder / "bin" / "python",
        "install",
        *OFFLINE,
        *options,
        source,
        **variables,
    )
    return folder


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built in build/wheel, so that only the first run compiles everything."""
    folder = tmp_path_factory.mktemp("wheel")
    setting = f"--config-settings=build-dir={ROOT / 'build' / 'wheel'}"
    call(*PIP, "wheel", *OFFLINE, setting, "--wheel-dir", folder, ROOT)
    (file,) = folder.iterdir()
    return file


def repository_from_sdist(folder):
    """A git repository of what the sdist holds, so that one build tests both."""
    code = "import sys, scikit_build_core.build as b; b.build_sdist(sys.argv[1])"
    folder.mkdir()
    call(sys.executable, "-c", code, folder, cwd=ROOT)
    (archive,) = folder.iterdir()
    call("tar", "--extract", "--strip-components=1", "--file", archive, cwd=folder)
    archive.unlink()
    call("git", "init", "--quiet", cwd=folder)
    call("git", "add", ".", cwd=folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    call("git", *author, "commit", "--quiet", "--no-gpg-sign", "-m", "Sources", cwd=folder)
    return folder


def results_of(environment):
    """The bytes that the command writes, and those that the module does."""
    command, module = environment / "command.onnx", environment / "module.onnx"
    call(environment / "bin" / "onnxopt", "-q", "-p", "joint,simplify", CLASSIFIER, "-o", command)
    code = "import sys, onnxopt; onnxopt.run(*sys.argv[1:]); print(onnxopt.__file__)"
    python = environment / "bin" / "python"
    found = call(python, "-c", code, CLASSIFIER, "joint,simplify", module, cwd=environment)
    assert found.startswith(str(environment))
    return [command.read_bytes(), module.read_bytes()]


def check_contents(wheel, environment):
    assert "-py3-none-" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("METADATA"))).decode()
    others = [name for name in names if not name.endswith((".py", "/")) and "dist-info" not in name]
    assert sorted(name.rpartition("/")[2] for name in others) == [
        "libonnxopt.so",
        "onnxopt",
        "py.typed",
    ]
    for library, author in BUNDLED.items():
        (licence,) = environment.rglob(f"{library}/LICENSE")
        assert author in licence.read_text()
    requirements = re.findall("Requires-Dist: .*", metadata)
    assert requirements and all("extra ==" in line for line in requirements)
    for binary in (environment / "bin" / "onnxopt", next(environment.rglob("libonnxopt.so"))):
        dynamic = call("readelf", "--dynamic", binary, LC_ALL="C")
        needed = re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)
        assert needed and all(map(SYSTEM_LIBRARY.fullmatch, needed)) and "TEXTREL" not in dynamic
        # What is linked in must not take the place of the copies that other libraries load.
        exported = call("nm", "--dynamic", "--defined-only", "--format=just-symbols", binary)
        assert "onnxopt_run" in exported
        assert not re.search("^(json_|unz|inflate|protobuf_c_)", exported, re.MULTILINE)


def check_plugin_loads(environment):
    """It links the library of an ordinary installation, which is then nowhere to be found."""
    source, plugin = ROOT / "examples" / "plugin" / "expand_powers.c", environment / "powers.so"
    paths = [f"-I{ROOT / 'include'}", f"-L{support.PROGRAM.parent}"]
    call("cc", "-shared", "-fPIC", source, *paths, "-lonnxopt", "-o", plugin)
    programs = environment / "bin"
    assert "expand-powers" in call(programs / "onnxopt", "--plugin", plugin, "--list-passes")
    code = "import sys, onnxopt; print(*onnxopt.passes(plugins=sys.argv[1]))"
    assert "expand-powers" in call(programs / "python", "-c", code, plugin, cwd=environment)


def test_a_wheel_and_a_git_url_give_the_same_bytes(wheel, tmp_path):
    """One test, so that parallel workers do not each build the wheel."""
    support.onnxopt("-p", "joint,simplify", CLASSIFIER, "-o", tmp_path / "expected.onnx")
    expected = [(tmp_path / "expected.onnx").read_bytes()] * 2

    from_wheel = fresh_environment(tmp_path / "wheel", wheel)
    check_contents(wheel, from_wheel)
    assert results_of(from_wheel) == expected
    check_plugin_loads(from_wheel)

    # The build tools are this environment's. Unoptimised, this second build takes a fraction.
    url = f"git+{repository_from_sdist(tmp_path / 'repository').as_uri()}"
    tools = os.pathsep.join(path for path in sys.path if path.endswith("site-packages"))
    quick = "--config-settings=cmake.build-type=None"
    assert results_of(fresh_environment(tmp_path / "git", url, quick, PYTHONPATH=tools)) == expected
