"""Small jobs for `onnxopt train`."""

import csv
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from safetensors.numpy import save_file

from .models import as_model
from .program import onnxopt
from .runtime import Values

HEADER = '<ir_version: 10, opset_import: ["" : 20]>\n'


def with_weights(graph: str, **shapes: tuple[int, ...]) -> onnx.ModelProto:
    model, random = as_model(HEADER + graph), np.random.default_rng(0)
    for name, shape in shapes.items():
        array = random.uniform(0.1, 0.9, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def linear(batch: str = "n") -> onnx.ModelProto:
    graph = f"g (float[{batch},4] x) => (float[{batch},3] y) {{ y = Gemm(x, w, b) }}"
    return with_weights(graph, w=(4, 3), b=(3,))


def labelled(count: int, seed: int = 0) -> Values:
    """For `linear`, with classes that it can learn."""
    x = np.random.default_rng(seed).standard_normal((count, 4), np.float32)
    return {"x": x, "target": x[:, :3].argmax(1)}


class Job:
    """A model and its data in a folder, where the command runs."""

    def __init__(self, folder: Path, model: onnx.ModelProto, data: Values, pipeline: str) -> None:
        self.folder, self.pipeline = folder, pipeline
        self.output = folder / "out.onnx"
        self.checkpoint = folder / "out.onnx.checkpoint.safetensors"
        folder.mkdir(exist_ok=True)
        onnx.save(model, folder / "model.onnx")
        self.write(data)

    def write(self, data: Values, name: str = "data.safetensors") -> None:
        save_file(data, self.folder / name)

    def arguments(self, options: str) -> list[str]:
        output = [] if "-o" in options.split() else ["-o", "out.onnx"]
        data = [] if "--data" in options.split() else ["--data", "data.safetensors"]
        pipeline = ["-p", self.pipeline] if self.pipeline else []
        return ["train", *pipeline, "model.onnx", *data, *output, "--threads=1", *options.split()]

    def run(self, options: str = "", status: int = 0) -> subprocess.CompletedProcess[str]:
        return onnxopt(*self.arguments(options), cwd=self.folder, status=status)

    def files(self) -> dict[Path, bytes | None]:
        paths = self.folder.rglob("*")
        return {path: path.read_bytes() if path.is_file() else None for path in paths}

    def refusal(self, options: str = "", status: int = 1) -> str:
        """The error of a run that must fail before it changes any file."""
        before = self.files()
        error = self.run(f"-q {options}", status).stderr
        assert self.files() == before
        return error

    def log(self) -> list[dict[str, Any]]:
        """Without the times. An empty cell is None."""
        with (self.folder / "out.onnx.log.csv").open() as file:
            rows = list(csv.DictReader(file))
        return [{k: float(v) if v else None for k, v in r.items() if k != "seconds"} for r in rows]

    def column(self, name: str) -> list[float]:
        return [row[name] for row in self.log() if row[name] is not None]
