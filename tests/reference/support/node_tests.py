"""The operator tests that the onnx package ships."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import onnx
from onnx import numpy_helper

from .attention import attend
from .compare import assert_same_outputs
from .models import Model
from .runtime import Values, run

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"


def _read_value(path: Path, kind: onnx.TypeProto) -> Any:
    data = path.read_bytes()
    if kind.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    if kind.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    return numpy_helper.to_array(onnx.TensorProto.FromString(data))


@dataclass(frozen=True)
class NodeTest:
    """One test. Its files are read when first asked for."""

    folder: Path

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def path(self) -> Path:
        return self.folder / "model.onnx"

    @cached_property
    def model(self) -> onnx.ModelProto:
        return onnx.load(self.path)

    @cached_property
    def inputs(self) -> Values:
        defaults = {tensor.name for tensor in self.model.graph.initializer}
        return self._read("input", [v for v in self.model.graph.input if v.name not in defaults])

    @cached_property
    def outputs(self) -> Values:
        node = self.model.graph.node[0]
        if node.op_type == "Attention" and "qk_matmul" in self.name:  # stored before the errata
            return attend(node, self.inputs)
        return self._read("output", list(self.model.graph.output))

    def _read(self, stem: str, values: list[onnx.ValueInfoProto]) -> Values:
        data = self.folder / "test_data_set_0"
        return {
            value.name: _read_value(data / f"{stem}_{index}.pb", value.type)
            for index, value in enumerate(values)
        }

    def check(self, model: Model, *, fallback: bool = False) -> None:
        """The model gives this test's outputs, within the tolerance of ONNX's own runner."""
        results = run(model, self.inputs, fallback=fallback)
        assert_same_outputs(results, self.outputs, rtol=1e-3, atol=1e-7)

    @cached_property
    def passes_on_onnxruntime(self) -> bool:
        try:
            self.check(self.model)
        except Exception:
            return False
        return True


@cache
def node_tests(pattern: str = "*", kind: str = "node") -> list[NodeTest]:
    """The tests whose names match a glob. Parametrize over them with `ids=str`."""
    return [NodeTest(path.parent) for path in sorted((DATA / kind).glob(f"{pattern}/model.onnx"))]
