"""Models on disk, and faults while they are saved."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def summing(weights: list[TensorProto]) -> onnx.ModelProto:
    result = helper.make_tensor_value_info("y", TensorProto.FLOAT, weights[0].dims)
    node = helper.make_node("Sum", [tensor.name for tensor in weights], ["y"])
    graph = helper.make_graph([node], "g", [], [result], weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def save(
    path: Path, *, seed: int = 0, count: int = 3, size: int = 20001, one_file: bool = True
) -> list[bytes]:
    """Saves a model with external data and returns its payloads."""
    arrays = np.random.default_rng(seed).standard_normal((count, size), np.float32)
    model = summing([numpy_helper.from_array(array, f"w{i}") for i, array in enumerate(arrays)])
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(
        model,
        path,
        save_as_external_data=True,
        all_tensors_to_one_file=one_file,
        location=f"{path.name}.data",
        size_threshold=0,
    )
    return [array.tobytes() for array in arrays]


def payloads(path: Path) -> list[bytes]:
    return [tensor.raw_data for tensor in onnx.load(path).graph.initializer]


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


FAULTS = """
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int strikes(void)
{
    static int calls;
    if (++calls != atoi(getenv("FAULT_AT")))
        return 0;
    if (strcmp(getenv("FAULT"), "kill") == 0)
        raise(SIGKILL);
    if (strcmp(getenv("FAULT"), "stop") == 0)
        return raise(SIGSTOP);
    errno = EIO;
    return 1;
}
int rename(const char *a, const char *b)
{
    return strikes() ? -1 : renameat(AT_FDCWD, a, AT_FDCWD, b);
}
int unlink(const char *path) { return strikes() ? -1 : unlinkat(AT_FDCWD, path, 0); }
int fsync(int descriptor) { return strikes() ? -1 : 0; }
"""


def fault_injector(
    folder: Path, fault: Literal["fail", "kill", "stop"]
) -> Callable[[int], dict[str, str]]:
    """Gives the environment in which the program's Nth rename, unlink or sync meets the fault."""
    library = folder / "faults.so"
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", str(library)]
    subprocess.run(compiler, input=FAULTS, text=True, check=True)
    settings = {"LD_PRELOAD": str(library), "FAULT": fault}
    settings["ASAN_OPTIONS"] = "verify_asan_link_order=0"
    return lambda step: os.environ | settings | {"FAULT_AT": str(step)}
