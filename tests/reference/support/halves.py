"""Running the two halves of a joint graph, by their signatures."""

from typing import Any

import onnx

from .gradients import signature
from .models import Model
from .program import optimize
from .runtime import Values, runner


def names_of_kind(entries: Any, kind: str) -> list[str]:
    return [entry["name"] for entry in entries if entry["kind"] == kind]


class Halves:
    """Both halves, each from a run of its own. `before` is a pipeline that ends in a comma."""

    def __init__(self, model: Model, before: str = "", options: str = "") -> None:
        self.forward = optimize(model, f"{before}partition(part=forward{options})")
        self.backward = optimize(model, f"{before}partition(part=backward{options})")
        self.saved = names_of_kind(signature(self.forward)["outputs"], "saved")
        assert self.saved == names_of_kind(signature(self.backward)["inputs"], "saved")
        self._run_forward, self._run_backward = runner(self.forward), runner(self.backward)

    def run_forward(self, feeds: Values) -> Values:
        return self._run_forward(_inputs_of(self.forward, feeds))

    def run_backward(self, feeds: Values, results: Values) -> Values:
        saved = {name: results[name] for name in self.saved}
        return self._run_backward(_inputs_of(self.backward, feeds | saved))

    def saved_bytes(self, feeds: Values) -> int:
        results = self.run_forward(feeds)
        return sum(results[name].nbytes for name in self.saved)


def _inputs_of(model: onnx.ModelProto, values: Values) -> Values:
    return {value.name: values[value.name] for value in model.graph.input if value.name in values}
