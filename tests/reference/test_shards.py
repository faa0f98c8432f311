"""Checkpoints that are split over several safetensors files, and files mistaken for them."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from support import onnxopt, optimize, refusal, run

MODEL = """<ir_version: 10, opset_import: ["" : 21]>
g (float[2] x) => (float[2] y) <float[2] a = {0, 0}, float[2] b = {0, 0}, float[2] c = {0, 0}> {
  y = Sum (x, a, b, c)
}"""
WEIGHTS = {name: np.array([10**i, -(10**i)], np.float32) for i, name in enumerate("abc")}
PLACES = {"a": "1.safetensors", "b": "2.safetensors", "c": "1.safetensors"}


def write_index(folder: Path, places: object, encoding: str = "utf-8") -> Path:
    path = folder / "model.safetensors.index.json"
    document = {"metadata": {"total_size": 24}, "weight_map": places}
    path.write_text(json.dumps(document, indent=2), encoding, newline="\r\n")
    return path


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    (tmp_path / "checkpoint").mkdir()
    for shard in PLACES.values():
        tensors = {name: WEIGHTS[name] for name in PLACES if PLACES[name] == shard}
        save_file(tensors, tmp_path / "checkpoint" / shard)
    return tmp_path / "checkpoint"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_an_index_is_bound(encoding: str, folder: Path) -> None:
    bound = optimize(MODEL, f'bind-weights(file="{write_index(folder, PLACES, encoding)}")')
    assert run(bound, {"x": np.zeros(2, np.float32)})["y"].tolist() == [111, -111]


def test_info_and_diff_take_an_index(folder: Path) -> None:
    index = write_index(folder, PLACES)
    save_file(WEIGHTS, folder / "whole.safetensors")
    onnxopt("diff", index, folder / "whole.safetensors")
    onnxopt("diff", index, folder / "1.safetensors", status=1)
    assert onnxopt("info", index).stdout == onnxopt("info", folder / "whole.safetensors").stdout


def test_the_index_decides_which_shard_counts(folder: Path) -> None:
    save_file({"b": WEIGHTS["b"], "a": WEIGHTS["c"]}, folder / "2.safetensors")
    save_file(WEIGHTS, folder / "whole.safetensors")
    onnxopt("diff", write_index(folder, PLACES), folder / "whole.safetensors")


@pytest.mark.parametrize(
    ("places", "cause"),
    [
        ({"a": "3.safetensors"}, '3.safetensors": it is missing'),
        ({"a": "2.safetensors"}, '"a" is not in "2.safetensors"'),
        ({"a": "../elsewhere"}, "outside the index's folder"),
        ({"a": "model.bin"}, "model.bin: error: not a safetensors file or an index of shards"),
        ({"a": "pointer"}, "git lfs pull"),
        ({"a": "fenced"}, "this is text that does not start as a JSON object does"),
        ({"a": 1}, '"a" has no file name'),
        (None, "weight_map"),
    ],
)
def test_a_bad_index_names_the_cause(places: object, cause: str, folder: Path) -> None:
    save_file(WEIGHTS, folder.parent / "elsewhere")
    (folder / "model.bin").write_bytes(b"PK\3\4" + bytes(40))
    (folder / "pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    (folder / "fenced").write_text("```json\n{}\n```\n")
    assert cause in refusal(MODEL, f'bind-weights(file="{write_index(folder, places)}")')


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16_is_refused_by_name(encoding: str, folder: Path) -> None:
    index = write_index(folder, PLACES, encoding)
    assert "UTF-16" in refusal(MODEL, f'bind-weights(file="{index}")')
    (folder / "m.onnxtxt").write_text(MODEL, encoding)
    assert "UTF-16" in refusal(folder / "m.onnxtxt", "none")
    assert "UTF-16" in onnxopt("test", folder / "m.onnxtxt", status=1).stdout
    (folder / "my.rules").write_text("rule twice exact { Neg(Neg(x)) => x }", encoding)
    assert "UTF-16" in refusal(MODEL, "none", "--rules", folder / "my.rules")
