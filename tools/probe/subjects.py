"""How each runtime is probed. None of this says what it supports."""

from __future__ import annotations

import ctypes
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx

from . import element_types


@dataclass(frozen=True)
class Subject:
    name: str
    types: tuple[str, ...] = element_types.USUAL
    # Results of these types cannot be read from Python, and are cast to float.
    hidden_types: tuple[str, ...] = element_types.NARROW
    # Many operators changed their meaning in 13, and older models are better converted.
    oldest_opset: int = 13
    # Every version of an operator is probed in full, and not just each that is spelled differently.
    is_thorough: bool = False
    # If compiling is slow, probes share a model. This quick test first raises for most bad ones.
    screen: Callable[[onnx.ModelProto], None] | None = None


def _iree_front_end(model: onnx.ModelProto) -> None:
    from iree.compiler.api import Session, Source, ctypes_dl
    from iree.compiler.tools.import_onnx import __main__ as importer

    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, "probe.onnx"))
        importer.main(importer.parse_arguments([str(path), "-o", f"{path}.mlir"]))
        session = Session()
        invocation = session.invocation()
        # Only the C interface can stop early.
        stop_after = ctypes_dl._dylib.ireeCompilerInvocationSetCompileToPhase
        stop_after(ctypes.c_void_p(invocation._inv_p), b"input")
        source = Source.open_file(session, f"{path}.mlir")
        if not (invocation.parse_source(source) and invocation.execute()):
            raise ValueError("its front end refuses it")


SUBJECTS = {
    subject.name: subject
    for subject in (
        Subject("iree", types=element_types.COMMON, screen=_iree_front_end),
        Subject("onnxruntime", types=element_types.ALL, oldest_opset=7, is_thorough=True),
        Subject("openvino"),
        # Its int64 results may be symbolic sizes.
        Subject("tract", hidden_types=(*element_types.NARROW, "int64")),
        Subject("tvm"),
    )
}
