"""The probes give what the committed files say, and they notice a runtime that is wrong."""

import os
import re

import numpy as np
import onnx
import pytest

import runtimes
import support
from probe.__main__ import FOLDER, describe
from probe.catalog import families_of
from probe.subjects import SUBJECTS, Screens, Subject
from probe.trials import Trials

ENTRY = re.compile(r"^  supports .*\n(?:   .*\n)*", re.MULTILINE)


def ways(text, operator):
    """The conditions of each entry that lists the operator."""
    parts = (" ".join(entry.split()[1:]).partition(" where ") for entry in ENTRY.findall(text))
    return sorted(conditions for names, _, conditions in parts if operator in names.split(", "))


def header(text):
    return re.findall(r"^  (?:release|opsets|newest_ir_version) .*", text, re.MULTILINE)


def probed(subject, *operators):
    return describe(Trials(subject), families_of(list(operators)))


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino", "tract"])
def test_probing_again_gives_the_committed_entries(runtime):
    operators = ("CumSum", "Erf", "If", "Tile")
    committed = (FOLDER / f"{runtime}.target").read_text()
    fresh = probed(SUBJECTS[runtime], *operators)
    assert header(fresh) == header(committed)
    assert ways(fresh, "CumSum")
    for operator in operators:
        assert ways(fresh, operator) == ways(committed, operator), operator


@pytest.mark.parametrize("runtime", runtimes.NAMES)
def test_a_probed_file_is_a_target_of_the_pinned_release(runtime, tmp_path):
    model, path = tmp_path / "sum.onnxtxt", FOLDER / f"{runtime}.target"
    model.write_text(
        '<ir_version: 8, opset_import: ["" : 17]> g (float[2] x) => (float[2] y) { y = Add(x, x) }'
    )
    done = support.onnxopt("--dry-run", "--target", path, "-p", "none", model)
    assert f"every node is supported by {runtime} " in done.stderr
    if runtime != "onnxruntime":
        [release] = re.findall(r'release "(.*)"', path.read_text())
        assert f"=={release}\n" in (support.ROOT / "tools/runtimes/requirements.txt").read_text()


def faulty_session(open_session):
    """onnxruntime, with a fault of each kind that the probes must tell apart."""

    def open_faulty(_, path):
        model = onnx.load(path)
        if model.opset_import[0].version > 19:
            raise ValueError("too new")
        stored = {tensor.name for tensor in model.graph.initializer}
        for node in model.graph.node:
            if node.op_type == "Tile" and node.input[1] not in stored:
                raise ValueError("the repeats must be a constant")
            if node.op_type == "Floor":
                node.op_type = "Ceil"
            if node.op_type == "Sin":
                os._exit(1)
            for attribute in node.attribute:
                if attribute.name == "reverse":
                    attribute.i = 0
        onnx.save(model, path)
        session, last = open_session("onnxruntime", path), model.graph.node[-1].op_type

        def run(feeds):
            results = session(feeds)
            if last == "Abs":
                return {name: value[np.newaxis] for name, value in results.items()}
            if last == "Neg" and any(value.dtype == np.int64 for value in feeds.values()):
                return {name: value + 1 for name, value in results.items()}
            return results

        return run

    return open_faulty


LENIENT = Screens(single=lambda model: None, packed=lambda model: None)


@pytest.mark.parametrize("screens", [None, LENIENT], ids=["alone", "packed"])
def test_a_wrong_runtime_is_caught(monkeypatch, screens):
    monkeypatch.setattr(runtimes, "open_session", faulty_session(runtimes.open_session))
    subject = Subject("onnxruntime", types=("float", "int64"), screens=screens)
    text = probed(subject, "Ceil", "CumSum", "Floor", "Sin", "Tile")
    assert "opsets 13 to 19" in text
    assert ways(text, "Ceil") == ["dtype == float"]
    assert ways(text, "Floor") == ways(text, "Sin") == []
    assert ways(text, "Tile") == ["dtype in [float, int64], is_constant(repeats)"]
    [running_sum] = ways(text, "CumSum")
    assert running_sum.startswith("dtype in [float, int64], @reverse == 0")


def test_a_wrong_shape_and_a_wrong_type_are_caught(monkeypatch):
    monkeypatch.setattr(runtimes, "open_session", faulty_session(runtimes.open_session))
    text = probed(Subject("onnxruntime", types=("float", "int64")), "Abs", "Neg")
    assert ways(text, "Abs") == []
    assert ways(text, "Neg") == ["dtype == float"]
