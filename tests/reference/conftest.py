"""Fixtures of the reference tests. What they share with tests/pytorch is in support/."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import onnxruntime
import pytest

pytest.register_assert_rewrite("support")

import support  # noqa: E402


@pytest.fixture
def shared() -> Path:
    """The folder of outside models beside the checkout; skips the test where there is none."""
    if support.SHARED is None:
        pytest.skip("there is no ../shared folder")
    return support.SHARED


@pytest.fixture
def check_environment(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> Iterator[None]:
    """Gives --check this onnxruntime, and requires that it leaves no temporary file."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setenv("ONNXOPT_ONNXRUNTIME", str(Path(onnxruntime.__file__).parent / "capi"))
    monkeypatch.setenv("TMPDIR", str(folder))
    yield
    assert not list(folder.glob("onnxopt-*"))


@pytest.fixture(scope="session")
def older_library_folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A release that numbers the newest element types otherwise, and misreduces empty tensors."""
    folder = tmp_path_factory.mktemp("older")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
    subprocess.run([*pip, "onnxruntime==1.24.2"], check=True)
    return folder / "onnxruntime/capi"
