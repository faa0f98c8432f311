"""No sequence of ordinary commands loses weights, changes another model, or shows a private one."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from safetensors.numpy import load_file

import onnxopt as package
from support import PROGRAM, onnxopt
from support.files import contents, fault_injector, payloads, save

HERE = Path()
MODEL, WEIGHTS = Path("m.onnx"), Path("w.safetensors")
STRIP, BIND = f"strip-weights(file={WEIGHTS})", f"bind-weights(file={WEIGHTS})"
FAILING = "extract(output=absent)"


@pytest.fixture(autouse=True)
def weights(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[list[bytes]]:
    """Those of MODEL, which has a data file and is alone in the current folder."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("ONNXOPT_ONNXRUNTIME", str(Path(onnxruntime.__file__).parent / "capi"))
    mask = os.umask(0o022)
    yield save(MODEL, size=300)
    os.umask(mask)


def write(pipeline: str, source: str | Path, target: str | Path, *options: str) -> None:
    onnxopt("-p", pipeline, source, "-o", target, *options)


def refused(*arguments: str | Path) -> str:
    """The error of a command that must fail and change nothing."""
    before = contents(HERE)
    error = onnxopt(*arguments, status=1).stderr
    assert contents(HERE) == before
    return error


def stored(path: Path) -> list[bytes]:
    return [array.tobytes() for _, array in sorted(load_file(path).items())]


def mode_of(path: str | Path) -> int:
    return os.stat(path).st_mode & 0o777


# strip-weights.


@pytest.mark.parametrize("target", [MODEL, "other.onnx"])
def test_stripping_twice_keeps_the_weights(target: Path, weights: list[bytes]) -> None:
    write(STRIP, MODEL, MODEL)
    assert "stripped already" in refused("-p", STRIP, MODEL, "-o", target)
    write(BIND, MODEL, "whole.onnx")
    assert payloads(Path("whole.onnx")) == weights


def test_stripping_a_model_that_forgot_its_weights_keeps_them() -> None:
    write(STRIP, MODEL, MODEL)
    bare = onnx.load(MODEL)
    del bare.metadata_props[:]
    onnx.save(bare, MODEL)
    assert "would lose its tensor" in refused("-p", STRIP, MODEL, "-o", MODEL)


def test_a_command_that_strips_can_be_repeated(weights: list[bytes]) -> None:
    for _ in range(2):
        write(STRIP, MODEL, "bare.onnx")
        write("joint,optimizer(kind=adam),strip-weights(file=state)", "bare.onnx", "step.onnx")
    assert stored(WEIGHTS) == weights


@pytest.mark.parametrize(
    ("pipeline", "target", "cause"),
    [
        ("strip-weights(file=m.onnx)", "out.onnx", "the input model"),
        ("strip-weights(file=./m.onnx)", MODEL, "the input model"),
        ("strip-weights(file=m.onnx.data)", MODEL, "the input's data file"),
        ("strip-weights(file=out.onnx)", "./out.onnx", "two outputs"),
        ("strip-weights(file=o.data),bind-weights(file=o.data)", "o.data", "two outputs"),
        (f"{STRIP},{BIND},{STRIP}", "out.onnx", "two outputs"),
        ("strip-weights", MODEL, "would lose its weights"),
        ("strip-weights(file=/dev/null),dce", MODEL, "would lose its weights"),
    ],
)
def test_stripping_that_would_lose_weights(pipeline: str, target: Path, cause: str) -> None:
    assert cause in refused("-p", pipeline, MODEL, "-o", target)


def test_weights_that_are_bound_again_are_not_lost() -> None:
    other = save(Path("other.onnx"), seed=1, size=300)
    write(STRIP, "other.onnx", "/dev/null")
    write(f"strip-weights,{BIND}", MODEL, MODEL)
    assert payloads(MODEL) == other


@pytest.mark.parametrize("options", [[], ["--check"]])
def test_a_pipeline_reads_the_weights_that_it_wrote(
    options: list[str], weights: list[bytes]
) -> None:
    WEIGHTS.write_text("stale")
    write(f"{STRIP},dce,{BIND}", MODEL, "out.onnx", *options)
    assert payloads(Path("out.onnx")) == stored(WEIGHTS) == weights


def test_weights_that_were_read_are_replaced_only_by_themselves(weights: list[bytes]) -> None:
    write(STRIP, MODEL, MODEL)
    write(f"{BIND},{STRIP}", MODEL, MODEL)
    assert stored(WEIGHTS) == weights
    assert "would lose its tensor" in refused("-p", f"{BIND},fold,{STRIP}", MODEL, "-o", "out.onnx")


@pytest.mark.parametrize("exists", [False, True])
def test_a_run_that_fails_writes_nothing(exists: bool) -> None:
    if exists:
        WEIGHTS.write_text("older")
    assert "absent" in refused("-p", f"{STRIP},{FAILING}", MODEL, "-o", "out.onnx")
    assert "cannot write" in refused("-p", STRIP, MODEL, "-o", "absent/out.onnx")
    Path("wrong.rules").write_text("rule wrong exact { Sum(a, b, c) => a }")
    wrong = ["--rules", "wrong.rules", "--check"]
    assert "wrong" in refused("-p", f"{STRIP},rewrite", MODEL, "-o", "out.onnx", *wrong)


@pytest.mark.parametrize("function", [package.run, package.summary])
def test_python_commits_its_outputs_together(function, weights: list[bytes]) -> None:
    before = contents(HERE)
    failures = [(f"{STRIP},{FAILING}", None), (STRIP, "absent/o.onnx"), ("strip-weights", MODEL)]
    for pipeline, output in failures:
        with pytest.raises(package.Error):
            function(MODEL, pipeline, output)
        assert contents(HERE) == before
    function(MODEL, STRIP)
    assert stored(WEIGHTS) == weights


def test_a_reader_that_leaves_early_does_not_cost_the_weights(weights: list[bytes]) -> None:
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run([PROGRAM, "-p", STRIP, MODEL], stdout=writer, check=True)
    os.close(writer)
    assert stored(WEIGHTS) == weights


@pytest.mark.parametrize("fault", ["fail", "kill"])
def test_a_fault_while_stripping_in_place(fault, tmp_path: Path, weights: list[bytes]) -> None:
    environment = fault_injector(tmp_path, fault)
    whole, failures = contents(HERE), 0
    for step in range(1, 12):
        for name, content in whole.items():
            Path(name).write_bytes(content)
        WEIGHTS.write_text("older")
        before = contents(HERE)
        command = [PROGRAM, "-q", "-p", STRIP, MODEL, "-o", MODEL]
        status = subprocess.run(command, env=environment(step)).returncode
        assert weights == (payloads(MODEL) or stored(WEIGHTS))
        assert status != 1 or contents(HERE) == before
        failures += status != 0
    assert failures >= 4 and status == 0  # two syncs and two renames


# Other files that a run reads.


@pytest.mark.parametrize(
    ("target", "arguments"),
    [
        (WEIGHTS, ["-p", BIND]),
        ("link", ["-p", BIND]),
        (WEIGHTS, ["-p", "bind-weights(file=link)"]),
        (WEIGHTS, ["-p", "bind-weights(file=index.json)"]),
        ("index.json", ["-p", "bind-weights(file=index.json)"]),
        (WEIGHTS, ["--check-inputs", WEIGHTS]),
        ("my.rules", ["--rules", "my.rules"]),
        ("my.rules", ["-p", "rewrite(rules=my.rules)"]),
    ],
)
def test_an_output_never_replaces_what_the_run_reads(target: str, arguments: list[str]) -> None:
    write(STRIP, MODEL, "bare.onnx")
    Path("link").symlink_to(WEIGHTS)
    places = dict.fromkeys(load_file(WEIGHTS), WEIGHTS.name)
    Path("index.json").write_text(json.dumps({"weight_map": places}))
    Path("my.rules").write_text("rule twice exact { Neg(Neg(x)) => x }")
    assert "this run reads" in refused("bare.onnx", "-o", target, *arguments)


@pytest.mark.parametrize("name", ["m.html", "m.dot"])
def test_a_picture_never_replaces_the_model(name: str) -> None:
    shutil.copy(MODEL, name)
    assert "the input model" in refused(name, "-o", name)


@pytest.mark.parametrize("options", [[], ["-o", "-"], ["-o", "/dev/stdout"]])
def test_standard_output_is_never_the_model(options: list[str]) -> None:
    before = contents(HERE)
    with MODEL.open("ab") as output:
        assert subprocess.run([PROGRAM, MODEL, *options], stdout=output).returncode == 1
    assert contents(HERE) == before


# Data files.


def test_a_data_file_is_replaced_only_with_its_own_model() -> None:
    other = save(Path("other.onnx"), seed=1, size=400)
    command = ["-p", "none", "other.onnx", "-o", MODEL]
    MODEL.rename("renamed")
    assert 'there is no "m.onnx"' in refused(*command)
    write("strip-weights", "renamed", MODEL)
    assert '"m.onnx" does not read it' in refused(*command)
    shutil.copy("renamed", MODEL)
    assert '"renamed" reads it' in refused(*command)
    write("none", "renamed", "renamed")
    onnxopt(*command)
    assert payloads(MODEL) == other


def test_one_output_serves_models_with_and_without_data(weights: list[bytes]) -> None:
    onnx.save(onnx.load(MODEL), "whole.onnx")
    for source in (MODEL, "whole.onnx", MODEL):
        write("none", source, "out.onnx")
        assert payloads(Path("out.onnx")) == weights
        assert Path("out.onnx.data").exists() == (source == MODEL)
    shutil.copy("out.onnx", "backup.onnx")
    write("none", "whole.onnx", "out.onnx")
    assert payloads(Path("backup.onnx")) == weights


def test_a_data_file_that_an_edited_copy_reads_is_kept() -> None:
    edited = onnx.load(MODEL, load_external_data=False)
    edited.doc_string = "edited"
    onnx.save(edited, "edited.onnx")
    assert '"edited.onnx" reads it' in refused("-p", "none", MODEL, "-o", MODEL)


@pytest.mark.parametrize("real", ["real.onnx", "../real.onnx"])
def test_a_link_is_not_saved_over_the_data_of_its_target(real: str) -> None:
    MODEL.rename(real)
    MODEL.symlink_to(real)
    assert "symbolic link" in refused("-p", "none", MODEL, "-o", MODEL)


def test_a_link_is_replaced_and_its_target_stays(weights: list[bytes]) -> None:
    before, latest = contents(HERE), Path("latest.onnx")
    latest.symlink_to(MODEL)
    write("none", latest, latest)
    assert not latest.is_symlink() and payloads(latest) == weights
    assert before.items() <= contents(HERE).items()


def test_a_model_is_saved_in_place_despite_a_link_to_it(weights: list[bytes]) -> None:
    Path("latest.onnx").symlink_to(MODEL)
    write("none", "latest.onnx", MODEL)
    assert payloads(Path("latest.onnx")) == weights


# Two runs at once.


@pytest.mark.parametrize("exists", [False, True])
def test_a_run_that_interrupts_another(exists: bool, tmp_path: Path, weights: list[bytes]) -> None:
    """The first run is stopped at each of its steps in turn, and the second gets a head start."""
    environment = fault_injector(tmp_path, "stop")
    other = save(Path("other.onnx"), seed=1, count=4, size=500)
    for step in range(1, 14):
        target = Path(str(step), "out.onnx")
        target.parent.mkdir()
        if exists:
            save(target, seed=2, size=700)
        command = [PROGRAM, "-q", "-p", "none", "-o", target]
        first = subprocess.Popen([*command, MODEL], env=environment(step))
        os.waitid(os.P_PID, first.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        second = subprocess.Popen([*command, "other.onnx"])
        with contextlib.suppress(subprocess.TimeoutExpired):
            second.wait(0.05)
        first.send_signal(signal.SIGCONT)
        assert (first.wait(), second.wait()) == (0, 0), step
        assert payloads(target) in (weights, other), step
        assert sorted(contents(target.parent)) == ["out.onnx", "out.onnx.data"]


def error_when_disturbed(disturb: Callable[[], object]) -> str:
    """Of a run that has loaded MODEL, and waits for its rules meanwhile."""
    os.mkfifo("slow.rules")
    command = [PROGRAM, "-p", "rewrite(rules=slow.rules)", MODEL, "-o", "out.onnx"]
    reader = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    with open("slow.rules", "w") as rules:
        disturb()
        rules.write("rule twice exact { Neg(Neg(x)) => x }")
    error = reader.communicate()[1]
    assert not Path("out.onnx").exists()
    return error


def test_data_that_was_replaced_after_loading_is_not_read() -> None:
    # Of the factors of a product, nothing is read before it is saved.
    model = onnx.load(MODEL, load_external_data=False)
    model.graph.node[0].op_type = "Einsum"
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("equation", "i,i,i->i"))
    MODEL.write_bytes(model.SerializeToString())
    save(Path("other.onnx"), seed=1, size=500)
    assert "has changed" in error_when_disturbed(lambda: write("none", "other.onnx", MODEL))


@pytest.mark.parametrize("size", [300, 30000])
def test_a_model_that_was_overwritten_after_loading_is_not_read(size: int) -> None:
    for seed, name in enumerate(["a.onnx", "b.onnx"]):
        save(Path(name), seed=seed, size=size)
    onnx.save(onnx.load("a.onnx"), MODEL)
    os.utime(MODEL, (0, 0))  # the clock of a file system is coarse
    assert "has changed" in error_when_disturbed(lambda: onnx.save(onnx.load("b.onnx"), MODEL))


# Who can read the outputs.


@pytest.mark.parametrize("private", ["m.onnx", "m.onnx.data"])
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_outputs_are_as_private_as_the_inputs(private: str, mode: int) -> None:
    os.chmod("m.onnx.data", 0o644)  # onnx.save makes it private
    os.chmod(private, mode)
    Path("replaced.onnxtxt").write_text("")
    for target in ("o.onnx", "o.onnxtxt", "o.dot", "o.html", "replaced.onnxtxt"):
        write("none", MODEL, target)
    write(STRIP, MODEL, "bare.onnx")
    made = contents(HERE).keys() - {"m.onnx", "m.onnx.data"}
    assert len(made) == 8 and {mode_of(name) for name in made} == {mode}


def test_private_weights_make_a_private_model() -> None:
    os.chmod("m.onnx.data", 0o644)
    write(STRIP, MODEL, MODEL)
    assert mode_of(MODEL) == 0o644
    WEIGHTS.chmod(0o400)
    package.run(MODEL, BIND, MODEL)
    assert mode_of(MODEL) == 0o600


@pytest.mark.parametrize(("size", "mode"), [(300, 0o644), (3, 0o600)])
def test_a_model_in_place_turns_private_with_what_it_takes_in(size: int, mode: int) -> None:
    model = onnx.load(MODEL)
    model.graph.initializer.append(numpy_helper.from_array(np.ones(size, np.float32), "added"))
    onnx.save(model, "o.onnx", save_as_external_data=True, location="o.onnx.data", size_threshold=0)
    os.chmod("o.onnx.data", 0o600)
    write("none", "o.onnx", "o.onnx")
    assert (mode_of("o.onnx"), mode_of("o.onnx.data")) == (mode, 0o600)


def test_a_private_output_gets_private_data() -> None:
    os.chmod("m.onnx.data", 0o644)
    Path("out.onnx").touch(0o600)
    write("none", MODEL, "out.onnx")
    assert mode_of("out.onnx") == mode_of("out.onnx.data") == 0o600


def test_what_a_kill_leaves_is_private_too(tmp_path: Path) -> None:
    for path in HERE.iterdir():
        path.chmod(0o600)
    command = [PROGRAM, "-p", "none", MODEL, "-o", MODEL]
    subprocess.run(command, env=fault_injector(tmp_path, "kill")(7))
    leftovers = list(HERE.glob("*.tmp"))
    assert leftovers and {mode_of(path) for path in leftovers} == {0o600}


def test_a_pipe_makes_nothing_private() -> None:
    onnxopt("-", "-o", "out.onnx", stdin=onnx.printer.to_text(onnx.load(MODEL)))
    assert mode_of("out.onnx") == 0o644


@pytest.mark.parametrize(("pipeline", "warns"), [("none", True), ("strip-weights", False)])
def test_abbreviated_text_in_a_file_is_called_no_model(pipeline: str, warns: bool) -> None:
    with open("out.onnxtxt", "w") as output:
        command = [PROGRAM, "-q", "-p", pipeline, MODEL]
        result = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 0
    assert ("warning: the text is abbreviated" in result.stderr) == warns
    assert ("abbreviated" in onnxopt("-p", pipeline, MODEL).stderr) == warns
