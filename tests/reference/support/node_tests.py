"""ONNX's operator tests, which its package generates, and the few model tests that it ships."""

import pickle
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from .compare import assert_same_outputs
from .models import Model, as_model
from .program import ROOT
from .runtime import Values, reference_runner, run

SHIPPED = Path(onnx.__file__).parent / "backend" / "test" / "data"
GENERATED = ROOT / "build" / f"node-tests-{onnx.__version__}"


def _as_value(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_value(item) for item in value]
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if value is None:
        return None
    array = np.asarray(value)
    return array.astype(object) if array.dtype.kind == "U" else array


def _generate() -> None:
    """It takes a while, so the files are kept. Of workers that race, the first to finish counts."""
    from onnx.backend.test.case.node import collect_testcases

    GENERATED.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=GENERATED.parent) as name, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for case in collect_testcases():
            assert case.model and case.data_sets
            folder = Path(name) / "all" / case.name
            folder.mkdir(parents=True)
            onnx.save(case.model, folder / "model.onnx")
            values = [_as_value(list(side)) for side in case.data_sets[0]]
            (folder / "values.pickle").write_bytes(pickle.dumps(values))
        with suppress(OSError):
            (Path(name) / "all").rename(GENERATED)


def _gives(compute: Callable[[], Values], expected: Values) -> bool:
    try:
        assert_same_outputs(compute(), expected, rtol=1e-3, atol=1e-7)
    except Exception:
        return False
    return True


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
        names = [value.name for value in self.model.graph.input if value.name not in defaults]
        return dict(zip(names, self._values[0], strict=True))

    @cached_property
    def outputs(self) -> Values:
        names = [value.name for value in self.model.graph.output]
        return dict(zip(names, self._values[1], strict=True))

    @cached_property
    def _values(self) -> Any:
        return pickle.loads((self.folder / "values.pickle").read_bytes())

    def check(self, model: Model, *, fallback: bool = False) -> None:
        """The model gives this test's outputs, within the tolerance of ONNX's own runner."""
        results = run(model, self.inputs, fallback=fallback)
        assert_same_outputs(results, self.outputs, rtol=1e-3, atol=1e-7)

    def check_rewrite(self, before: Model, after: Model, feeds: Values) -> None:
        """`after` gives the outputs on onnxruntime, or else what `before` gives on onnx.reference.

        The second is for where onnxruntime fails `before` too, and for float16, whose nodes it runs
        in float while a folded one is rounded.
        """
        try:
            assert_same_outputs(run(after, feeds), self.outputs, rtol=1e-3, atol=1e-7)
            return
        except Exception:
            halves = any(getattr(v, "dtype", None) == np.float16 for v in self.outputs.values())
            if not halves and _gives(lambda: run(before, feeds), self.outputs):
                raise
        try:
            expected = reference_runner(as_model(before))(feeds)
        except Exception:
            expected = None
        if not expected or not (halves or _gives(lambda: expected, self.outputs)):
            pytest.skip("neither onnxruntime nor onnx.reference passes it")
        actual = reference_runner(as_model(after))(feeds)
        assert_same_outputs(actual, expected, rtol=1e-3, atol=1e-7)

    @cached_property
    def passes_on_onnxruntime(self) -> bool:
        return _gives(lambda: run(self.model, self.inputs), self.outputs)


@cache
def node_tests(pattern: str = "*", kind: str = "node") -> list[NodeTest]:
    """The tests whose names match a glob. Parametrize over them with `ids=str`.

    Those of the kind "simple" have a model, and no values.
    """
    if not GENERATED.is_dir():
        _generate()
    folder = GENERATED if kind == "node" else SHIPPED / kind
    return [NodeTest(path.parent) for path in sorted(folder.glob(f"{pattern}/model.onnx"))]
