"""--check-inputs reads NumPy's archives in each of their forms, and says what is wrong with one."""

import io
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

from support import refusal

pytestmark = pytest.mark.usefixtures("check_environment")

MODEL = """<ir_version: 10, opset_import: ["" : 18]>
g (float[N] x, float[N] "zé") => (float[N] y) { y = Max (x, "zé") }"""
X = np.random.default_rng(0).random(20_000, np.float32)


def npy(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    ("start", "limit"),
    [(0, zipfile.ZIP64_LIMIT), (0, 100), (5 << 30, zipfile.ZIP64_LIMIT), (5 << 30, 100)],
    ids=["plain", "wide-sizes", "wide-offsets", "wide-both"],
)
def test_every_element_is_read(
    tmp_path: Path,
    monkeypatch: pytest.MonkeyPatch,
    save: Callable[..., None],
    start: int,
    limit: int,
) -> None:
    """Numbers past the limit go into ZIP64 fields. A hole in the file makes the offsets large."""
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", limit)
    other = X.copy()
    other[[0, 777, -1]] += 1
    path, rules = tmp_path / "a.npz", tmp_path / "my.rules"
    with path.open("wb") as file:
        file.seek(start)
        save(file, x=X, zé=other)
    rules.write_text("rule least exact { Max(x, z) => Min(x, z) }")
    error = refusal(MODEL, f'rewrite(rules="{rules}")', "--check-inputs", path)
    path.unlink()
    assert "3 of 20000 elements differ" in error


def flip(whole: bytes, at: int) -> bytes:
    return whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]


@pytest.mark.parametrize(
    ("method", "content", "damage", "words"),
    [
        (zipfile.ZIP_DEFLATED, npy(X), lambda z: flip(z, 9000), '"x": its compressed data is dam'),
        (zipfile.ZIP_BZIP2, npy(X), bytes, '"x": it is compressed in a way that NumPy does not'),
        (zipfile.ZIP_STORED, npy(X)[:-1], bytes, '"x": the file is truncated'),
        (zipfile.ZIP_STORED, b"some text", bytes, '"x": it is not in NumPy\'s format'),
        (zipfile.ZIP_STORED, npy(X), lambda z: flip(z, 0), '"x": the file is truncated or damaged'),
        (zipfile.ZIP_STORED, npy(X), lambda z: flip(z, z.rindex(b"PK\1\2")), "directory is dam"),
        (zipfile.ZIP_STORED, npy(X), lambda z: flip(z, z.rindex(b"PK\1\2") + 8), "is encrypted"),
        (zipfile.ZIP_STORED, b"", lambda z: b"", "neither .npz nor safetensors"),
    ],
    ids=["deflate", "bzip2", "short", "text", "header", "directory", "encrypted", "empty"],
)
def test_an_error_names_the_file_and_the_cause(
    tmp_path: Path, method: int, content: bytes, damage: Callable[[bytes], bytes], words: str
) -> None:
    path = tmp_path / "a.npz"
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr("x.npy", content)
    path.write_bytes(damage(path.read_bytes()))
    error = refusal(MODEL, "none", "--check-inputs", path)
    assert error.startswith(f"{path}: error: ") and words in error
