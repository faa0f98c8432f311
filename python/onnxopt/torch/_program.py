"""One export, ready to run: two graphs behind one autograd node."""

from pathlib import Path
from typing import Any

import torch

from .._api import quoted, run, signature
from .._errors import Error
from ._call import Call, describe
from ._export import Export
from ._runtime import Graph
from ._state import assign
from ._trees import rebuild


def _device_of(tensors: list[torch.Tensor]) -> torch.device:
    others = sorted({tensor.device for tensor in tensors if tensor.device.type != "cpu"}, key=str)
    if len(others) > 1 or (others and others[0].type != "cuda"):
        raise Error(
            f"a graph runs on the CPU or one CUDA device, not {', '.join(map(str, others))}"
        )
    return others[0] if others else torch.device("cpu")


class Program:
    def __init__(self, call: Call, export: Export, dump: Path | None) -> None:
        self._export = export
        self._dump = dump
        self._captured = [describe(tensor) for tensor in export.captures.tensors]
        self._device = _device_of([*call.sources, *export.captures.tensors])
        self._devices = dict(zip(export.outputs, export.plan.devices, strict=True))
        self._differentiable = set[int]().union(*export.plan.reach)
        if export.model is None:
            return
        self._write("exported", export.model)
        if self._differentiable:
            self._build_halves(export.model)
        else:
            self._forward = self._graph("forward", run(export.model, "simplify"))

    def _write(self, name: str, model: bytes) -> None:
        if self._dump:
            self._dump.mkdir(parents=True, exist_ok=True)
            (self._dump / f"{name}.onnx").write_bytes(model)

    def _graph(self, name: str, model: bytes) -> Graph:
        self._write(name, model)
        return Graph(model, self._device)

    def _build_halves(self, model: bytes) -> None:
        export = self._export
        pairs = zip(export.outputs, export.plan.reach, strict=True)
        seeded = [name for name, reach in pairs if reach]
        options = [("loss", seeded[0]), *(("seed", name) for name in seeded)]
        options += [("wrt", export.inputs[index]) for index in sorted(self._differentiable)]
        options += [("detach", name) for name in export.stops]
        spelled = ",".join(f"{key}={quoted(name)}" for key, name in options)
        joint = run(model, f"joint({spelled}),simplify")
        roles = signature(joint) or {}
        self._seeds = {e["target"]: e["name"] for e in roles["inputs"] if e["kind"] == "seed"}
        self._gradients = {e["target"]: e["name"] for e in roles["outputs"] if e["target"]}
        self._forward = self._graph("forward", run(joint, "partition(part=forward)"))
        self._backward = self._graph("backward", run(joint, "partition(part=backward)"))

    def admits(self, call: Call) -> bool:
        captures = self._export.captures
        return (
            self._export.admits(call.free_sizes(call.sources))
            and captures.are_current()
            and [describe(tensor) for tensor in captures.tensors] == self._captured
        )

    def __call__(self, call: Call) -> Any:
        plan = self._export.plan
        sources = [*call.sources, *self._export.captures.tensors]
        self._check_overlap(sources)
        values = [*sources, *self._compute(sources)]
        for index, place in plan.mutations.items():
            target, new = sources[index], values[place]
            (target if new.requires_grad else target.detach()).copy_(new)
        leaves = [values[i].item() if i in plan.scalars else values[i] for i in plan.leaves]
        returned, assignments = rebuild(plan.structure, leaves)
        assign(call.module, assignments)
        return returned

    def _compute(self, sources: list[torch.Tensor]) -> list[torch.Tensor]:
        export = self._export
        if export.model is None:
            return []
        if not self._differentiable:
            results = self._forward.run(
                dict(zip(export.inputs, sources, strict=True)), self._devices
            )
            return [results[name] for name in export.outputs]
        # What is about to be overwritten is copied, for the backward graph. What no gradient
        # reaches stays out of autograd's graph, where DistributedDataParallel would wait for it.
        given = [t if i in self._differentiable else t.detach() for i, t in enumerate(sources)]
        given = [t.clone() if i in export.plan.mutations else t for i, t in enumerate(given)]
        return list(OnnxGraph.apply(self, *given))

    def _check_overlap(self, sources: list[torch.Tensor]) -> None:
        """The graph takes its inputs to be apart, so it would miss a change through another."""
        if not self._export.plan.mutations:
            return
        sharing: dict[int, list[int]] = {}
        for index, tensor in enumerate(sources):
            if tensor.numel():
                sharing.setdefault(tensor.untyped_storage().data_ptr(), []).append(index)
        for index in self._export.plan.mutations:
            for other in sharing.get(sources[index].untyped_storage().data_ptr(), ()):
                if other != index and _overlap(sources[index], sources[other]):
                    changed, shared = self._export.inputs[index], self._export.inputs[other]
                    raise Error(f"forward changes {changed}, which shares memory with {shared}")

    def forward(self, ctx: Any, sources: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
        export = self._export
        values: dict[str, Any] = dict(zip(export.inputs, sources, strict=True))
        values |= self._forward.run(values, self._devices)
        results = [values[name] for name in export.outputs]
        needed = {name: values[name] for name in self._backward.inputs if name in values}
        ctx.names = [name for name, value in needed.items() if torch.is_tensor(value)]
        ctx.save_for_backward(*(needed.pop(name) for name in ctx.names))
        ctx.sequences = needed
        ctx.results = [(result.shape, result.dtype, result.device) for result in results]
        ctx.devices = [source.device for source in sources]
        pairs = zip(results, export.plan.reach, strict=True)
        ctx.mark_non_differentiable(*(result for result, reach in pairs if not reach))
        ctx.set_materialize_grads(False)
        ctx.totals = {name: _total(values[name]) for name in self._seeds if len(self._seeds) > 1}
        return tuple(results)

    def backward(self, ctx: Any, arriving: tuple[Any, ...]) -> list[torch.Tensor | None]:
        export = self._export
        feeds = dict(zip(ctx.names, ctx.saved_tensors, strict=True)) | ctx.sequences
        reached: set[int] = set()
        for name, reach, seed, (shape, dtype, device) in zip(
            export.outputs, export.plan.reach, arriving, ctx.results, strict=True
        ):
            if reach and seed is None:
                feeds[self._seeds[name]] = torch.zeros(shape, dtype=dtype, device=device)
            elif reach:
                feeds[self._seeds[name]] = seed
                reached |= reach
        names = {index: self._gradients[export.inputs[index]] for index in reached}
        results = self._backward.run(feeds, {n: ctx.devices[i] for i, n in names.items()})
        unused = {n for n, seed in zip(export.outputs, arriving, strict=True) if seed is None}
        broken = {name for name, total in ctx.totals.items() if not total.isfinite()}
        if broken and broken <= unused and any(results[n].isnan().any() for n in names.values()):
            raise Error(
                "the gradients are NaN, and an output that the loss does not use is not finite",
                why="the backward graph runs through that output too, with a gradient of zeros",
                hint="detach it in forward",
            )
        return [results[names[i]] if i in names else None for i in range(len(export.inputs))]


def _total(tensor: torch.Tensor) -> torch.Tensor:
    """Tells later whether the tensor was finite, without keeping it alive."""
    return tensor.sum(dtype=torch.promote_types(tensor.dtype, torch.float32))


def _overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    def end(tensor: torch.Tensor) -> int:
        last = sum(
            (size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True)
        )
        return tensor.data_ptr() + (last + 1) * tensor.element_size()

    return a.data_ptr() < end(b) and b.data_ptr() < end(a)


class OnnxGraph(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, program: Program, *sources: torch.Tensor) -> tuple[torch.Tensor, ...]:
        ctx.program = program
        return program.forward(ctx, sources)

    @staticmethod
    def backward(ctx: Any, *arriving: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise Error(
                "a wrapped module cannot be differentiated twice, as create_graph=True asks"
            )
        return None, *ctx.program.backward(ctx, arriving)
