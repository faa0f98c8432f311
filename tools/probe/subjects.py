"""How each runtime is probed. None of this says what it supports."""

from __future__ import annotations

import ctypes
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import onnx

from . import element_types


@dataclass(frozen=True)
class Screens:
    """First stages of a compiler, which raise for most of the probes that would spoil a model."""

    single: Callable[[onnx.ModelProto], None]  # quick enough to be given each probe alone
    packed: Callable[[onnx.ModelProto], None]


@dataclass(frozen=True)
class Subject:
    name: str
    types: tuple[str, ...] = element_types.USUAL
    # To save time, these are tried only where quantised models need them. Elsewhere legalize
    # computes in a wider type.
    rare_types: tuple[str, ...] = ()
    # Results of these types cannot be read from Python, and are cast to float.
    hidden_types: tuple[str, ...] = element_types.NARROW
    # Many operators changed their meaning in 13, and older models are better converted.
    oldest_opset: int = 13
    # Every version of an operator is probed in full, and not just each that is spelled differently.
    is_thorough: bool = False
    # With these, probes share a model, since compiling is slow.
    screens: Screens | None = None


def _iree_compiles(model: onnx.ModelProto, execute: Callable[[Any], bool]) -> None:
    from iree.compiler.api import Session, Source
    from iree.compiler.tools.import_onnx import __main__ as importer

    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, "probe.onnx"))
        importer.main(importer.parse_arguments([str(path), "-o", f"{path}.mlir"]))
        session = Session()
        invocation, source = session.invocation(), Source.open_file(session, f"{path}.mlir")
        if not (invocation.parse_source(source) and execute(invocation)):
            raise ValueError("its front end refuses it")


def _first_pass(invocation: Any) -> bool:
    return bool(invocation.execute_text_pass_pipeline("func.func(convert-torch-onnx-to-torch)"))


def _front_end(invocation: Any) -> bool:
    from iree.compiler.api import ctypes_dl

    # Only the C interface can stop early.
    stop_after = ctypes_dl._dylib.ireeCompilerInvocationSetCompileToPhase
    stop_after(ctypes.c_void_p(invocation._inv_p), b"input")
    return bool(invocation.execute())


_IREE_SCREENS = Screens(
    single=partial(_iree_compiles, execute=_first_pass),
    packed=partial(_iree_compiles, execute=_front_end),
)
SUBJECTS = {
    subject.name: subject
    for subject in (
        Subject("iree", element_types.COMMON, ("int8", "uint8"), screens=_IREE_SCREENS),
        Subject("onnxruntime", types=element_types.ALL, oldest_opset=7, is_thorough=True),
        Subject("openvino"),
        # Its int64 results may be symbolic sizes.
        Subject("tract", hidden_types=(*element_types.NARROW, "int64")),
        Subject("tvm", types=element_types.COMMON),
    )
}
