"""Running `legalize`, and seeing which rules it used."""

import json
import tempfile
from collections import Counter
from pathlib import Path

import onnx

from .models import Model, as_model
from .program import onnxopt


def only(*operators: str, **options: str) -> str:
    """The pipeline that lowers to those operators."""
    settings = [f"ops={name}" for name in operators] + [f"{k}={v}" for k, v in options.items()]
    return f"legalize({', '.join(settings)})"


def write_target(folder: Path, entries: str, rules: str = "") -> Path:
    path = folder / "small.target"
    path.write_text(f"target small {{\n{entries}\n}}\n{rules}\n")
    return path


def legalized(
    model: Model, pipeline: str = "legalize", *, entries: str | None = None, rules: str = ""
) -> tuple[onnx.ModelProto, Counter[str]]:
    """The checked result for a target of those entries and rules, and the rules that fired."""
    with tempfile.TemporaryDirectory() as name:
        source, output = Path(name) / "in.onnx", Path(name) / "out.onnx"
        source.write_bytes(as_model(model).SerializeToString())
        target: list[str | Path] = (
            [] if entries is None else ["--target", write_target(Path(name), entries, rules)]
        )
        flags: list[str | Path] = ["--verify-each", "--stats", "--json", *target]
        report = onnxopt("-p", pipeline, source, "-o", output, *flags).stderr
        result = onnx.load(output)
    onnx.checker.check_model(result, full_check=True)
    return result, Counter(json.loads(report).get("rules", {}))
