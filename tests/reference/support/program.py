"""Running the onnxopt program."""

import os
import subprocess
import tempfile
from pathlib import Path

import onnx

from .models import Model

ROOT = Path(__file__).resolve().parents[3]
PROGRAM = Path(os.environ.get("ONNXOPT", ROOT / "build" / "onnxopt")).resolve()

_shared = Path(os.environ.get("ONNXOPT_SHARED", ROOT.parent / "shared"))
SHARED = _shared if _shared.is_dir() else None


def shared_files(pattern: str) -> list[Path]:
    """Outside models that match, such as "zoo/*.onnx"; none where the folder is absent."""
    return sorted(SHARED.glob(pattern)) if SHARED else []


def onnxopt(
    *arguments: str | Path,
    status: int | None = 0,
    stdin: str | None = None,
    cwd: Path | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs the program, and checks its exit status unless `status` is None."""
    result = subprocess.run(
        [PROGRAM, *arguments],
        input=stdin or "",
        cwd=cwd,
        capture_output=True,
        encoding="utf-8",
        errors="backslashreplace",
    )
    assert status in (None, result.returncode), f"exit status {result.returncode}:\n{result.stderr}"
    return result


def _as_file(model: Model, folder: Path) -> Path:
    if isinstance(model, Path):
        return model
    if isinstance(model, str):
        (folder / "in.onnxtxt").write_text(model)
        return folder / "in.onnxtxt"
    (folder / "in.onnx").write_bytes(model.SerializeToString())
    return folder / "in.onnx"


def optimize(
    model: Model, pipeline: str, *options: str | Path, check: bool = True
) -> onnx.ModelProto:
    """The pipeline's result. With `check`, both our verifier and onnx.checker have passed it."""
    with tempfile.TemporaryDirectory() as name:
        source, output = _as_file(model, Path(name)), Path(name) / "out.onnx"
        verify = ["--verify-each"] if check else []
        onnxopt("-q", "-p", pipeline, source, "-o", output, *verify, *options)
        result = onnx.load(output)
    if check:
        onnx.checker.check_model(result, full_check=True)
    return result


def refusal(model: Model, pipeline: str, *options: str | Path, status: int = 1) -> str:
    """The error of a pipeline that must fail and write nothing."""
    with tempfile.TemporaryDirectory() as name:
        source, output = _as_file(model, Path(name)), Path(name) / "out.onnx"
        result = onnxopt("-p", pipeline, source, "-o", output, *options, status=status)
        assert not output.exists()
    return result.stderr


def warnings_of(model: Model, pipeline: str, *options: str | Path) -> str:
    """The warnings of a pipeline that must succeed."""
    with tempfile.TemporaryDirectory() as name:
        source, output = _as_file(model, Path(name)), Path(name) / "out.onnx"
        return onnxopt("-q", "-p", pipeline, source, "-o", output, *options).stderr
