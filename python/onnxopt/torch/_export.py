"""Exporting one call as a function of tensors: weights, buffers and captures are inputs too."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch.fx.experimental._config as shape_config
from onnxscript import opset18

from .._errors import Error
from ._call import Call, wants_gradient
from ._forward import TracedForward
from ._gradient_flow import GradientFlow, reached_leaves
from ._state import Captures, Snapshot, same_objects
from ._trees import Structure, Tree, rebuild

_SCALAR_TYPES = {torch.SymInt: torch.int64, torch.SymBool: torch.bool}
# These only scope their bodies, which the exporter inlines.
_SCOPES = {"wrap_with_set_grad_enabled", "wrap_with_autocast"}


@dataclasses.dataclass
class Plan:
    """How a graph's results become a call's effects. Values are the sources, then the results."""

    structure: Structure = None  # of the returned value, paired with the module's assignments
    leaves: list[int] = dataclasses.field(default_factory=list)  # the value at each leaf
    scalars: set[int] = dataclasses.field(default_factory=set)  # values that are Python numbers
    mutations: dict[int, int] = dataclasses.field(default_factory=dict)  # a source's new value
    reach: list[set[int]] = dataclasses.field(default_factory=list)  # each result's differentiables
    devices: list[torch.device] = dataclasses.field(default_factory=list)  # of each result


@dataclasses.dataclass
class Export:
    model: bytes | None  # None where there is nothing to compute
    inputs: list[str]
    outputs: list[str]
    stops: list[str]  # values at which the gradient stops
    plan: Plan
    captures: Captures
    admits: Callable[[list[int]], bool]  # whether the trace holds for these dynamic sizes


class _FoundCaptures(Exception):
    """Its arguments are tensors that must be inputs too, so the trace starts again."""


class _Trace:
    def __init__(self, call: Call, captures: Captures | None, forward: TracedForward) -> None:
        self.call = call
        self.forward = forward
        self.may_find_captures = captures is None
        self.sources = [*call.sources, *(captures.tensors if captures else ())]
        self.plan = Plan()
        self.changed: set[int] = set()
        self.sizes: list[Any] = []

    def run(self, leaves: list[torch.Tensor]) -> list[torch.Tensor]:
        self.sizes = self.call.free_sizes(leaves)
        # Autograd forbids changing a leaf in place, which the real tensor may not be.
        tensors = [
            leaf.clone() if leaf.requires_grad and not source.is_leaf else leaf
            for leaf, source in zip(leaves, self.sources, strict=True)
        ]
        first = self.call.argument_count
        flow = GradientFlow(dict(zip(map(id, self.sources[first:]), tensors[first:], strict=True)))
        snapshot = Snapshot(self.call.module)
        try:
            effects = Tree((self._call_module(flow, tensors), snapshot.assignments()))
            values = [flow.stand_in(v) if torch.is_tensor(v) else v for v in effects.leaves]
        finally:
            snapshot.restore()
            if flow.strangers and self.may_find_captures:  # they may be why it failed
                raise _FoundCaptures(*flow.strangers.values())
        flow.check_copies()
        self.plan.structure = effects.structure
        self.changed = {i for i, tensor in enumerate(tensors) if tensor._version}
        results = self._lay_out(tensors, values)
        self.plan.reach = [reached_leaves(result, leaves) for result in results]
        self.plan.devices = [result.device for result in results]
        return results

    def _call_module(self, flow: GradientFlow, tensors: list[torch.Tensor]) -> object:
        call = self.call
        given = [tensors[index] for index in call.source_of_leaf]
        named = rebuild(call.arguments.structure, given)
        keywords = {name: value for name, value in named.items() if name not in call.positional}
        with self.forward.followed(), flow:
            returned = call.module(*(named[name] for name in call.positional), **keywords)
        after = Tree(named)
        if after.structure != call.arguments.structure or not same_objects(after.leaves, given):
            raise Error(
                "forward changes a list, dict or object among its arguments",
                hint="return the new values instead",
            )
        return returned

    def _lay_out(self, tensors: list[torch.Tensor], values: list[Any]) -> list[torch.Tensor]:
        results: list[torch.Tensor] = []
        places = {id(tensor): index for index, tensor in enumerate(tensors)}

        def add(value: Any) -> int:
            place = len(tensors) + len(results)
            if not torch.is_tensor(value):
                self.plan.scalars.add(place)
                dtype = _SCALAR_TYPES.get(type(value), torch.float64)
                value = torch.scalar_tensor(value, dtype=dtype)
            if value.is_complex() or value.layout != torch.strided:
                raise Error("a sparse or complex result cannot cross out of a graph")
            results.append(value.clone())  # so that each has a name of its own
            return place

        for value in values:
            if id(value) not in places:
                places[id(value)] = add(value)
            self.plan.leaves.append(places[id(value)])
        self.plan.mutations = {index: add(tensors[index]) for index in sorted(self.changed)}
        return results


def _example(tensor: torch.Tensor) -> torch.Tensor:
    """Never read. It shares no storage, as the graph's inputs do not."""
    made = torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device)
    return made.requires_grad_(wants_gradient(tensor))


def _capture(trace: _Trace, examples: list[torch.Tensor]) -> torch.export.ExportedProgram:
    class Function(torch.nn.Module):
        """Keeps the module out of the exporter's sight, so that no weight is copied."""

        def forward(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
            return trace.run(tensors)

    free = trace.call.free_axes
    shapes = [dict.fromkeys(free.get(i, ()), torch.export.Dim.AUTO) for i in range(len(examples))]
    return torch.export.export(Function(), (examples,), dynamic_shapes=(shapes,), strict=False)


def _trace(
    call: Call, captures: Captures | None, forward: TracedForward
) -> tuple[_Trace, torch.export.ExportedProgram]:
    trace = _Trace(call, captures, forward)
    for name, tensor in zip(_input_names(trace), trace.sources, strict=True):
        if tensor.layout != torch.strided or tensor.is_complex() or tensor.is_quantized:
            raise Error(f"{name} is sparse, complex or quantized, and cannot cross into a graph")
    examples = [_example(tensor) for tensor in trace.sources]
    return trace, _capture(trace, examples)


def _input_names(trace: _Trace) -> list[str]:
    extra = len(trace.sources) - len(trace.call.names)
    names = [*trace.call.names, *(f"captured.{index}" for index in range(extra))]
    if len(set(names)) == len(names):
        return names
    return [f"{name}.{index}" for index, name in enumerate(names)]


def _check_program(program: torch.export.ExportedProgram, trace: _Trace) -> None:
    """The trace's own view must be complete: nothing may have passed it by."""
    for part in program.graph_module.modules():
        for node in part.graph.nodes if isinstance(part, torch.fx.GraphModule) else ():
            higher_order = isinstance(node.target, torch._ops.HigherOrderOperator)
            if higher_order and node.target.name() not in _SCOPES:
                raise Error(f"forward uses {node.target.name()}, whose body cannot be followed")
    held = {id(tensor) for tensor in trace.sources}
    for tensor in [*program.constants.values(), *program.state_dict.values()]:
        if torch.is_tensor(tensor) and (id(tensor) in held or tensor.requires_grad):
            raise Error("forward reads a tensor in a way that would freeze its value")


def _check_mutations(program: torch.export.ExportedProgram, trace: _Trace) -> None:
    signature = program.graph_signature
    mutated = set(signature.user_inputs_to_mutate.values())
    for index, name in enumerate(signature.user_inputs):
        if name in mutated and index not in trace.changed:
            raise Error(f"forward changes {_input_names(trace)[index]} in an unknown way")


def _size_guard(sizes: list[Any]) -> Callable[[list[int]], bool]:
    """Whatever the trace assumed of the dynamic sizes, by a branch or a broadcast."""
    symbols = [size for size in sizes if isinstance(size, torch.SymInt)]
    if not symbols:
        return lambda given: given == sizes
    shapes = symbols[0].node.shape_env
    code = shapes.produce_guards_expression(sizes, ignore_static=False) or "True"
    compiled = compile(code, "<guards>", "eval")
    return lambda given: bool(shapes.evaluate_guards_expression(compiled, given))


def _identity(x: Any) -> Any:
    return opset18.Identity(x)


def _export(call: Call, forward: TracedForward) -> Export:
    captures = Captures()
    try:
        trace, program = _trace(call, None, forward)
    except _FoundCaptures as found:
        captures = Captures(found.args)
        trace, program = _trace(call, captures, forward)
    _check_program(program, trace)
    inputs = _input_names(trace)
    outputs = [f"output.{index}" for index in range(len(trace.plan.reach))]
    data, stops = None, []
    if outputs:
        converted: Any = torch.onnx.export(
            program,
            input_names=inputs,
            output_names=outputs,
            custom_translation_table={torch.ops.onnxopt.stop_gradient.default: _identity},
            optimize=False,
            verbose=False,
        )
        _check_mutations(converted.exported_program, trace)
        for node in converted.model.graph:
            if "onnxopt.stop_gradient" in node.metadata_props.get("namespace", ""):
                stops.append(node.outputs[0].name)
            node.metadata_props.clear()  # stack traces, most of the model's size
        data = converted.model_proto.SerializeToString()
    return Export(data, inputs, outputs, stops, trace.plan, captures, _size_guard(trace.sizes))


def _export_for_any_size(call: Call, forward: TracedForward) -> Export:
    """A dynamic size of 0 or 1 stays dynamic, unless the trace needs it so, as a broadcast does."""
    try:
        with shape_config.patch(backed_size_oblivious=True):
            return _export(call, forward)
    except RuntimeError:
        if all(size > 1 for size in call.free_sizes(call.sources)):
            raise
    return _export(call, forward)


def export(call: Call, forward: TracedForward) -> Export:
    if call.uses_autocast():
        raise Error("a call under torch.autocast cannot be exported")
    recorded = torch.is_grad_enabled()
    try:
        with (
            forward.exporting(),
            warnings.catch_warnings(),
            torch.inference_mode(False),
            torch.set_grad_enabled(recorded),
        ):
            warnings.filterwarnings("ignore", category=FutureWarning)  # PyTorch's, about itself
            return _export_for_any_size(call, forward)
    except Error:
        raise
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        first_line = str(cause).strip().partition("\n")[0]
        raise Error(
            f"PyTorch cannot export {type(call.module).__name__}",
            why=f"{type(cause).__name__}: {first_line}",
        ) from error
