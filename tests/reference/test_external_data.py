"""Data files: where they may lie, how they are saved, and what a fault while saving leaves."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import PROGRAM, make_inputs, onnxopt, run
from support.files import contents, fault_injector, payloads, save, summing


def external(name: str, count: int, **entries: object) -> TensorProto:
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=[count])
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def places(path: Path) -> list[dict[str, str]]:
    tensors = onnx.load(path, load_external_data=False).graph.initializer
    return [{entry.key: entry.value for entry in tensor.external_data} for tensor in tensors]


def copy(source: Path, target: Path | str, status: int = 0) -> str:
    return onnxopt("-q", "-p", "none", source, "-o", target, status=status).stderr


def copy_limited(
    source: Path, target: Path, kind: int, limit: int
) -> subprocess.CompletedProcess[str]:
    def restrict() -> None:
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(kind, (limit, limit))

    command = [PROGRAM, "-q", "-p", "none", source, "-o", target]
    return subprocess.run(command, preexec_fn=restrict, capture_output=True, text=True)


def test_stays_external_and_independent_of_the_input(tmp_path: Path) -> None:
    source, target = tmp_path / "déjà vu" / "in.onnx", tmp_path / "out put é.onnx"
    expected = save(source)
    copy(source, target)
    shutil.rmtree(source.parent)
    assert payloads(target) == expected
    assert {place["location"] for place in places(target)} == {"out put é.onnx.data"}
    assert all(int(place["offset"]) % 4096 == 0 for place in places(target))
    assert run(target, {})["y"].shape == (20001,)


def test_shared_bytes_stay_shared_and_length_is_optional(tmp_path: Path) -> None:
    data = bytes(range(256)) * 5
    (tmp_path / "d").write_bytes(data)
    tensors = [external(name, 256, location="d", offset=4) for name in "ab"]
    onnx.save(summing(tensors), tmp_path / "in.onnx")
    copy(tmp_path / "in.onnx", tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx.data").read_bytes() == data[4:1028]
    assert payloads(tmp_path / "out.onnx") == [data[4:1028]] * 2


STEERED = """<ir_version: 10, opset_import: ["" : 21]>
g (float[2,300] x) => (float[?,?,?] y)
<float[300] w = {WEIGHT}, int64[3] shape = {2, -1, 10}, float[3] scales = {1, 1, 2}> {
  scaled = Mul (x, w)
  folded = Reshape (scaled, shape)
  axes = Constant <value = int64[1] {1}> ()
  summed = ReduceSum (folded, axes)
  y = Resize (summed, , scales)
}"""


@pytest.mark.parametrize("pipeline", ["none", "simplify", "infer-shapes", "decompose,joint"])
def test_small_external_tensors_come_inside(pipeline: str, tmp_path: Path) -> None:
    source, target = tmp_path / "in.onnx", tmp_path / "out.onnx"
    model = onnx.parser.parse_model(STEERED.replace("WEIGHT", ",".join(map(str, range(300)))))
    feeds = make_inputs(model)
    expected = run(model, feeds)["y"]
    for tensor in (*model.graph.initializer, model.graph.node[2].attribute[0].t):
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
    onnx.save(model, source, save_as_external_data=True, size_threshold=0, convert_attribute=True)
    onnxopt("-p", pipeline, source, "-o", target)
    onnx.checker.check_model(target, full_check=True)
    assert sum(map(bool, places(target))) == 1
    result = onnx.load(target)
    np.testing.assert_array_equal(run(target, make_inputs(result) | feeds)["y"], expected)
    if pipeline == "infer-shapes":
        dims = result.graph.output[0].type.tensor_type.shape.dim
        assert [dim.dim_value for dim in dims] == [2, 1, 20]


def test_long_settings_come_inside(tmp_path: Path) -> None:
    numbers = np.arange(400, dtype=np.float32)
    tables = {"keys_tensor": numbers, "values_tensor": -numbers, "default_tensor": numbers[:1]}
    attributes = {name: numpy_helper.from_array(table) for name, table in tables.items()}
    pieces = [f"piece{i}" for i in range(400)]
    model = summing([numpy_helper.from_array(numbers, "w")])
    model.opset_import.add(domain="ai.onnx.ml", version=4)
    model.graph.initializer.append(numpy_helper.from_array(np.ones(400, np.int64), "sizes"))
    del model.graph.node[:]
    model.graph.node.extend(
        [
            helper.make_node("Split", ["w", "sizes"], pieces),
            helper.make_node("Concat", pieces, ["whole"], axis=0),
            helper.make_node("LabelEncoder", ["whole"], ["y"], domain="ai.onnx.ml", **attributes),
        ]
    )
    source, target = tmp_path / "in.onnx", tmp_path / "out.onnx"
    onnx.save(model, source, save_as_external_data=True, size_threshold=0, convert_attribute=True)
    copy(source, target)
    assert (tmp_path / "out.onnx.data").read_bytes() == numbers.tobytes()
    np.testing.assert_array_equal(run(target, {})["y"], -numbers)


def test_inline_tensors_stay_inline(tmp_path: Path) -> None:
    (tmp_path / "d").write_bytes(bytes(16))
    model = summing([external("w", 4, location="d")])
    model.graph.initializer.append(
        helper.make_tensor("typed", TensorProto.INT32, [2000], range(2000))
    )
    model.graph.initializer.append(numpy_helper.from_array(np.ones(2000), "raw"))
    onnx.save(model, tmp_path / "in.onnx")
    copy(tmp_path / "in.onnx", tmp_path / "out.onnx")
    assert onnx.load(tmp_path / "out.onnx").graph.initializer[1:] == model.graph.initializer[1:]


def test_in_place_keeps_the_mode_and_leaves_nothing_else(tmp_path: Path) -> None:
    path = tmp_path / "m.onnx"
    expected = save(path)
    path.chmod(0o640)
    copy(path, path)
    assert payloads(path) == expected
    assert path.stat().st_mode & 0o777 == 0o640
    assert sorted(contents(tmp_path)) == ["m.onnx", "m.onnx.data"]


@pytest.mark.parametrize("pipeline", ["none", "fold"])
@pytest.mark.parametrize("text", [False, True])
def test_a_renamed_inputs_data_is_not_overwritten(
    pipeline: str, text: bool, tmp_path: Path
) -> None:
    """After `fold` no tensor of the result comes straight from the data file."""
    source = tmp_path / "backup"
    (tmp_path / "m.onnx.data").write_bytes(bytes(8000))
    model = summing([external("w", 2000, location="m.onnx.data")])
    model.graph.node[0].op_type, model.graph.node[0].output[0] = "Neg", "n"
    model.graph.node.append(helper.make_node("Add", ["n", "x"], ["y"]))
    model.graph.input.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, [1]))
    source.write_bytes(onnx.printer.to_text(model).encode() if text else model.SerializeToString())
    before = contents(tmp_path)
    result = onnxopt("-p", pipeline, source, "-o", tmp_path / "m.onnx", status=1)
    assert "input's data file" in result.stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "arguments", [["-o", "m.onnx.data"], ["-p", "strip-weights(file=m.onnx.data)"]]
)
def test_no_other_output_replaces_the_inputs_data(arguments: list[str], tmp_path: Path) -> None:
    save(tmp_path / "m.onnx")
    before = contents(tmp_path)
    assert "input's data file" in onnxopt("m.onnx", *arguments, cwd=tmp_path, status=1).stderr
    assert contents(tmp_path) == before


def test_an_unknown_element_type_needs_a_length(tmp_path: Path) -> None:
    (tmp_path / "d").write_bytes(bytes(16))
    tensor = external("w", 4, location="d")
    tensor.data_type = 99
    (tmp_path / "m.onnx").write_bytes(summing([tensor]).SerializeToString())
    assert "needs a length" in copy(tmp_path / "m.onnx", tmp_path / "out.onnx", status=1)


def test_more_files_than_descriptors(tmp_path: Path) -> None:
    source, target = tmp_path / "in" / "m.onnx", tmp_path / "out.onnx"
    expected = save(source, count=200, size=100, one_file=False)
    assert copy_limited(source, target, resource.RLIMIT_NOFILE, 32).returncode == 0
    assert payloads(target) == expected


def link(path: Path, target: Path) -> None:
    """Moves a file, and leaves a relative symbolic link to it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    path.rename(target)
    path.symlink_to(os.path.relpath(target, path.parent))


def download(cache: Path, shared: list[str]) -> tuple[Path, list[bytes]]:
    """Lays a model out as huggingface_hub does; since 2.8 it shares some files in CACHE/blobs."""
    repository = cache / "models--acme--net"
    model = repository / "snapshots" / "main" / "onnx" / "m.onnx"
    expected = save(model)
    for number, path in enumerate(sorted(model.parent.iterdir())):
        blob = repository / "blobs" / str(number)
        link(path, blob)
        if path.name in shared:
            link(blob, cache / "blobs" / f"a{number}" / f"a{number}ffee")
    return model, expected


@pytest.mark.parametrize("shared", [[], ["m.onnx"], ["m.onnx.data"], ["m.onnx", "m.onnx.data"]])
def test_symlinks_of_a_download_cache(shared: list[str], tmp_path: Path) -> None:
    model, expected = download(tmp_path, shared)
    blobs = {path: path.read_bytes() for path in map(Path.resolve, model.parent.iterdir())}
    for target in (tmp_path / "out.onnx", model):
        copy(model, target)
        assert payloads(target) == expected
    assert blobs == {path: path.read_bytes() for path in blobs}


@pytest.mark.parametrize("place", ["token", "models--acme--other/blobs/1", "blobs2/1"])
def test_a_cached_model_reads_only_blobs(place: str, tmp_path: Path) -> None:
    model, _ = download(tmp_path, ["m.onnx", "m.onnx.data"])
    link((model.parent / "m.onnx.data").resolve(), tmp_path / place)
    assert "outside the model's folder" in copy(model, tmp_path / "out.onnx", status=1)


@pytest.mark.parametrize("location", ["../other", "a/../../other", "ABSOLUTE", "link", "up/other"])
def test_data_outside_the_folder_is_refused(location: str, tmp_path: Path) -> None:
    folder, other = tmp_path / "oth", tmp_path / "other"
    folder.mkdir()
    other.write_bytes(bytes(16))
    (folder / "link").symlink_to(other)
    (folder / "up").symlink_to(tmp_path)
    tensor = external("w", 4, location=other if location == "ABSOLUTE" else location)
    (folder / "m.onnx").write_bytes(summing([tensor]).SerializeToString())
    assert "outside the model's folder" in copy(folder / "m.onnx", folder / "out.onnx", status=1)
    assert sorted(os.listdir(folder)) == ["link", "m.onnx", "up"]


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "absent"}, "missing"),
        ({"location": "d", "offset": 12}, "truncated"),
        ({"location": "d", "offset": -1}, "not a valid number"),
        ({"location": "d", "offset": 2**70}, "not a valid number"),
        ({"location": "d", "length": 8}, "16 bytes"),
        ({"location": "pipe"}, "not a regular file"),
        ({}, "is empty"),
    ],
)
def test_bad_references_name_the_cause(
    entries: dict[str, object], cause: str, tmp_path: Path
) -> None:
    (tmp_path / "d").write_bytes(bytes(16))
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "m.onnx").write_bytes(summing([external("w", 4, **entries)]).SerializeToString())
    assert cause in copy(tmp_path / "m.onnx", tmp_path / "out.onnx", status=1)
    assert sorted(os.listdir(tmp_path)) == ["d", "m.onnx", "pipe"]


def test_the_graph_can_be_read_without_its_data(tmp_path: Path) -> None:
    save(tmp_path / "m.onnx")
    (tmp_path / "m.onnx.data").unlink()
    assert "Sum" in onnxopt("-p", "none", tmp_path / "m.onnx").stdout


def test_devices_get_the_whole_model(tmp_path: Path) -> None:
    source = tmp_path / "m.onnx"
    expected = save(source)
    copy(source, "/dev/null")
    with (tmp_path / "redirected.onnx").open("wb") as output:
        subprocess.run(
            [PROGRAM, "-p", "none", source, "-o", "/dev/stdout"], stdout=output, check=True
        )
    assert payloads(tmp_path / "redirected.onnx") == expected
    assert not any(places(tmp_path / "redirected.onnx"))


def test_a_closed_pipe_is_no_success(tmp_path: Path) -> None:
    save(tmp_path / "m.onnx")
    reader, writer = os.pipe()
    os.close(reader)
    command = [PROGRAM, "-p", "none", tmp_path / "m.onnx", "-o", "/dev/stdout"]
    result = subprocess.run(command, stdout=writer)
    os.close(writer)
    assert result.returncode in (1, -signal.SIGPIPE)


@pytest.mark.parametrize("target", ["absent/out.onnx", "."])
def test_an_impossible_output_is_named(target: str, tmp_path: Path) -> None:
    save(tmp_path / "m.onnx")
    assert "cannot write" in copy(tmp_path / "m.onnx", tmp_path / target, status=1)


@pytest.mark.parametrize("target", ["m.onnx", "new.onnx"])
@pytest.mark.parametrize("room", [10, 100_000])
def test_a_full_disk_changes_nothing(target: str, room: int, tmp_path: Path) -> None:
    save(tmp_path / "m.onnx")
    before = contents(tmp_path)
    result = copy_limited(tmp_path / "m.onnx", tmp_path / target, resource.RLIMIT_FSIZE, room)
    assert result.returncode == 1 and "cannot write" in result.stderr
    assert contents(tmp_path) == before


@pytest.mark.skipif(sys.platform != "linux", reason="injects faults through LD_PRELOAD")
@pytest.mark.parametrize("kills", [False, True])
def test_a_fault_at_any_step_leaves_one_whole_model(kills: bool, tmp_path: Path) -> None:
    faults = fault_injector(tmp_path, "kill" if kills else "fail")
    new = save(tmp_path / "new.onnx", seed=1, count=4, size=300)
    outcomes = []
    for step in range(1, 18):
        target = tmp_path / str(step) / "m.onnx"
        old = save(target)
        before = contents(target.parent)
        command = [PROGRAM, "-q", "-p", "none", tmp_path / "new.onnx", "-o", target]
        result = subprocess.run(command, env=faults(step))
        assert payloads(target) in ([old, new] if result.returncode else [new]), step
        outcomes.append((result.returncode == 0, payloads(target) == new))
        if result.returncode == 1:
            assert contents(target.parent) == before, step
        copy(target, target)  # how the manual says to recover
    assert (False, False) in outcomes and outcomes[-1][0]
    assert ((False, True) in outcomes) == kills


@pytest.fixture
def roomy(tmp_path: Path) -> Iterator[Path]:
    """A folder for gigabytes, which pytest would otherwise keep."""
    yield tmp_path
    shutil.rmtree(tmp_path)


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def test_a_model_past_2_gib_becomes_external(roomy: Path) -> None:
    size, source, target = (1 << 30) + 4096, roomy / "in.onnx", roomy / "out.onnx"
    with source.open("wb") as file:
        file.write(
            summing([numpy_helper.from_array(np.ones(1, np.float32), "small")]).SerializeToString()
        )
        for name in "ab":
            head = TensorProto(
                name=name, data_type=TensorProto.UINT8, dims=[size]
            ).SerializeToString()
            head += b"\x4a" + varint(size)  # raw_data
            for tag in (b"\x2a", b"\x3a"):  # an initializer, in a graph that merges into the first
                head = tag + varint(len(head) + size) + head
            file.write(head)
            file.seek(size - 1, os.SEEK_CUR)
            file.write(name.encode())
    assert "limit" in copy(source, "/dev/stdout", status=1)
    copy(source, target)
    small, *large = places(target)
    assert not small and [place["length"] for place in large] == [str(size)] * 2
    with (roomy / "out.onnx.data").open("rb") as data:
        ends = [os.pread(data.fileno(), 2, int(place["offset"]) + size - 2) for place in large]
    assert ends == [b"\0a", b"\0b"]


def test_offsets_past_4_gib(roomy: Path) -> None:
    with (roomy / "d").open("wb") as data:
        data.seek(5 << 30)
        data.write(b"12345678")
    onnx.save(summing([external("w", 2, location="d", offset=5 << 30)]), roomy / "in.onnx")
    copy(roomy / "in.onnx", roomy / "out.onnx")
    assert payloads(roomy / "out.onnx") == [b"12345678"]
