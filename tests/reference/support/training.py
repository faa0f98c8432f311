"""The training loop that a step's signature describes."""

from collections.abc import Iterable, Iterator

import onnx

from .gradients import signature
from .runtime import Values, runner


def train(step: onnx.ModelProto, batches: Iterable[Values]) -> Iterator[tuple[float, Values]]:
    """After each batch: its loss, and every value that is fed back, by the name of its target."""
    outputs, run = signature(step)["outputs"], runner(step)
    (loss,) = (entry["name"] for entry in outputs if entry["kind"] == "loss_output")
    state: Values = {}
    for batch in batches:
        results = run(batch | state)
        state = {e["target"]: results[e["name"]] for e in outputs if e["target"]}
        yield float(results[loss]), state
