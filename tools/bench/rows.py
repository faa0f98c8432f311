"""The targets. A row is a function that measures through a session and leaves verdicts there."""

import json
import math
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import synthetic
from process import Command, empty, fastest, peak_mib, run
from session import HERE, PATIENCE, Measurement, Session

MODELS = [
    *(f"{name}.{by}" for name in ("resnet18", "bert", "llama_deep") for by in ("ts", "dynamo")),
    "llama_wide.ts",
]
PYTHON_PEERS = ("onnxslim", "onnxscript")
PEERS = ("onnxruntime", "onnxsim", "onnxoptimizer", *PYTHON_PEERS)
# Their weights are scaled (Conv and BatchNormalization) or transposed by simplify.
REWRITTEN = ("resnet18.dynamo", "bert.dynamo")
BUFFERS_MIB = 1  # for reading and writing weights

STEP_BOUNDS = {"bert": 1, "gpt2": 1, "resnet18": 1.3, "mobilenet": 2}

# {} is the folder of models. Those that need a joint graph make it first.
SCALED_PIPELINES = [
    *("none", "inline", "dce", "lift-constants", "eliminate-casts", "fold", "cse", "canonicalize"),
    *("fuse", "simplify", "decompose", "infer-shapes", "set-shapes(N=1)", "convert-opset(to=21)"),
    *("extract(output=y)", "mode(train=true)", "mutate(output=y,target=x)", "loss(kind=mse)"),
    'strip-weights(file="{}/w.safetensors")',
    'bind-weights(file="{}/w.safetensors")',
    'rewrite(rules="{}/negate.rules")',
    "joint,optimizer(kind=sgd)",
    "joint,partition(part=backward)",
]


def is_deep(name: str) -> bool:
    return name.startswith("llama_deep")


def speedup(ours: Measurement, others: list[Measurement]) -> float | None:
    """Over the fastest that finished, right or not. The limit is a bound for one that passed it."""
    times = [m.seconds for m in others if m.timed_out or not m.problem]
    return min(times) / ours.seconds if times else None


def simplify(s: Session) -> None:
    for name in s.models:
        copy = s.copy(name)
        ours = s.check(s.ours(s.model(name), "simplify"))
        if not ours.right:
            sys.exit(f"simplify changed what {name} computes")
        peers = [s.check(s.peer(name, "simplify", tool)) for tool in PEERS]
        over_all = speedup(ours, peers)
        over_python = speedup(ours, [m for m in peers if m.tool in PYTHON_PEERS])
        if is_deep(name) and over_python:
            s.at_least("simplify", name, "times the fastest Python peer", over_python, 100)
        target = 25 if is_deep(name) else 10
        if over_all and (is_deep(name) or over_all >= target):
            s.at_least("simplify", name, "times the fastest peer", over_all, target)
        elif not is_deep(name):
            what = "times `cp`" + (f" ({over_all:.1f} times the fastest peer)" if over_all else "")
            bound = 3 if name in REWRITTEN else 1.5
            s.at_most("simplify", name, what, ours.seconds / copy.seconds, bound)


def torch_joint(s: Session, network: str) -> Measurement:
    command: Command = [s.torch_python, HERE / "networks.py", "joint", network]
    done = run(command, s.limit)
    measured = s.record(network, "decompose,joint", "PyTorch", done)
    measured.own_seconds = None if done.problem else float(done.printed)
    return measured


def joint(s: Session) -> None:
    exports: dict[str, Measurement] = {}
    for name in s.models:
        network = name.split(".")[0]
        if network not in exports:
            exports[network] = torch_joint(s, network)
        torch = exports[network]
        ours = s.ours(s.model(name), "decompose,joint")
        if torch.own_seconds or torch.timed_out:
            what = "times PyTorch's joint export" + (", cut short" if torch.timed_out else "")
            s.at_least("joint", name, what, (torch.own_seconds or s.limit) / ours.seconds, 100)
        if over := speedup(ours, [s.peer(name, "decompose,joint", "onnx-ad")]):
            s.at_least("joint", name, "times onnx-ad", over, 25)


def copying(s: Session) -> None:
    """Models that are mostly graph, and not weights, have nothing to do with `cp`."""
    for name in s.models:
        if is_deep(name):
            continue
        path, copy = s.model(name), s.copy(name).seconds
        s.at_most(
            "copying", name, "`cse,dce`, times `cp`", s.ours(path, "cse,dce").seconds / copy, 1.5
        )
        if name in REWRITTEN:
            rewriting = s.ours(path, "simplify").seconds
            s.at_most("copying", name, "`simplify`, times `cp`", rewriting / copy, 3)


def memory(s: Session) -> None:
    """The graph's share is the peak when the result is written without its weights."""
    for name in s.models:
        path = s.model(name)
        peaks = []
        for pipeline in ("simplify,strip-weights", "simplify"):
            empty(s.out)
            peaks.append(peak_mib([s.program, "-q", "-p", pipeline, path, "-o", s.result]))
        graph, peak = peaks
        tensor = s.ask("judge.py", "rewritten", path, s.result) / 2**20
        what = f"MiB; the graph {graph:.1f}, the tensor {tensor:.1f}"
        s.at_most("memory", name, what, peak, graph + 2 * tensor + BUFFERS_MIB)
        if name.startswith("bert"):
            s.at_most("memory", name, "MiB", peak, 96)


def sizes(s: Session, shape: str) -> tuple[Path, Path]:
    return s.graph(shape, s.nodes // 10), s.graph(shape, s.nodes)


def scale(s: Session) -> None:
    (s.folder / "negate.rules").write_text("rule negate exact { Neg(x) => Mul(x, -1) }\n")
    for shape in synthetic.SHAPES:
        for pipeline in SCALED_PIPELINES:
            small, large = (s.ours(g, pipeline.format(s.folder), 3, 0) for g in sizes(s, shape))
            case = f"{shape}, `{large.work}`"
            s.at_most("scale", case, "times the time", large.seconds / small.seconds, 12)
            s.at_most("scale", case, "times the memory", large.mib / small.mib, 12)


def heavy(s: Session) -> None:
    path = s.folder / "heavy.onnxtxt"
    synthetic.write_heavy(path, 100)
    commands: dict[str, Command] = {"info": [s.program, "info", path], "text": [s.program, path]}
    for work, command in commands.items():
        done = fastest(command, s.out, s.limit, 3, 0)
        s.record("100 GB", work, "onnxopt", done)
        seconds = float("inf") if done.problem else done.seconds
        s.at_most("heavy", f"100 GB, {work}", "seconds", seconds, 1)
    synthetic.write_stacked(path, 160, 512)
    seconds = s.ours(path, "simplify", 3, 0).seconds
    s.at_most("heavy", "160 layers of one stacked weight, `simplify`", "seconds", seconds, 2)
    path.with_suffix(".data").unlink()
    for op in ("Mul", "MatMul"):
        synthetic.write_products(path, op, 5000)
        ours = s.ours(path, "loss(kind=mean),joint(wrt=w),simplify", 3, 0)
        case = f"5,000 {op}s, `{ours.work}`"
        s.at_most("heavy", case, "seconds", ours.seconds, 5)
        s.at_most("heavy", case, "MiB", ours.mib, 1024)


def step_job(s: Session, job: str, name: str, *more: Path) -> Command:
    return [s.torch_python, HERE / "steps.py", job, name, s.folder, *more]


def step_model(s: Session, name: str) -> Path:
    path = s.folder / f"{name}.step.onnx"
    if not path.exists():
        subprocess.run(step_job(s, "export", name), check=True)
    return path


def steps(s: Session) -> None:
    """The joint graph in onnxruntime, against PyTorch's eager forward and backward."""
    for name, bound in STEP_BOUNDS.items():
        s.ours(step_model(s, name), "joint,simplify", 1, 0)
        found = {}
        for tool in ("PyTorch", "onnxruntime"):
            done = run(step_job(s, tool, name, s.result), PATIENCE)
            if done.problem:
                sys.exit(f"steps.py {tool} {name}: {done.problem}")
            found[tool] = json.loads(done.printed)
            measured = s.record(name, "loss and gradients", tool, done)
            measured.own_seconds = found[tool]["seconds"]
        ours, theirs = found["onnxruntime"], found["PyTorch"]
        measured.right = math.isclose(ours["norm"], theirs["norm"], rel_tol=1e-3)
        if not measured.right:
            sys.exit(f"the gradients of {name} differ from PyTorch's")
        profile = ", ".join(f"{op} {share:.0%}" for op, share in ours["profile"].items())
        ratio = ours["seconds"] / theirs["seconds"]
        s.at_most("steps", name, f"times PyTorch; {profile}", ratio, bound)


ROWS: dict[str, Callable[[Session], None]] = {
    row.__name__: row for row in (heavy, copying, memory, simplify, joint, steps, scale)
}
