"""The limits of docs/limits.md: a model built to pass one is refused, or left alone, cheaply."""

import resource
import subprocess
from pathlib import Path

import pytest

from support import PROGRAM

HEADER = '<ir_version: 10, opset_import: ["" : 18, "local" : 1]>\n'
PIPELINES = ["simplify", "decompose", "joint(wrt=x)", "infer-shapes", "convert-opset(to=13)"]
SMALL = {resource.RLIMIT_AS: 1 << 30, resource.RLIMIT_CPU: 5}


def run_capped(
    text: str, pipeline: str, folder: Path, caps: dict[int, int] = SMALL
) -> subprocess.CompletedProcess[str]:
    """The caps are on memory and processor time, so a busy machine does not matter."""

    def restrict() -> None:
        for kind, cap in caps.items():
            resource.setrlimit(kind, (cap, cap))

    (folder / "in.onnxtxt").write_text(HEADER + text)
    command = [PROGRAM, "-p", pipeline, "in.onnxtxt", "-o", "out.onnx"]
    return subprocess.run(command, cwd=folder, preexec_fn=restrict, capture_output=True, text=True)


def assert_refused(result: subprocess.CompletedProcess[str], words: str = "limit") -> None:
    assert result.returncode == 1, result.stderr[-1000:]
    assert words in result.stderr


def assert_stays_small(result: subprocess.CompletedProcess[str], folder: Path) -> None:
    assert result.returncode == 0, result.stderr[-1000:]
    assert (folder / "out.onnx").stat().st_size < 1 << 20


def graph(body: str, output: str = "float[N] y") -> str:
    return f"g (float[N] x, bool c) => ({output}) {{\n{body}\n}}\n"


def function(name: str, body: str) -> str:
    return (
        f'<domain: "local", opset_import: ["" : 18, "local" : 1]> {name} (x, c) => (y) {{{body}}}\n'
    )


def branch(body: str, result: str) -> str:
    return (
        f"If (c) <then_branch = t () => ({result}) {{ {result} = {body} }},"
        f" else_branch = e () => ({result}) {{ {result} = Neg (x) }}>"
    )


def call_chain(length: int, body: str) -> str:
    """Each function has this body, in which NEXT is the next one."""
    functions = [function(f"F{i}", body.replace("NEXT", f"local.F{i + 1}")) for i in range(length)]
    last = function(f"F{length}", "y = Relu (x)")
    return graph("y = local.F0 (x, c)") + "".join(functions) + last


def test_nested_graphs(tmp_path: Path) -> None:
    body = "Relu (x)"
    for level in range(3000):
        body = branch(body, f"y{level}")
    assert_refused(run_capped(graph(f"y = {body}"), "simplify", tmp_path))


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_loops_nested_to_the_limit(pipeline: str, tmp_path: Path) -> None:
    body = "Relu (s0)"
    for level in range(60):
        start = f"s{level + 1}" if level < 59 else "x"
        body = (
            f"Loop (n, c, {start}) <body = b (int64 i{level}, bool c{level}, float[N] s{level}) =>"
            f" (bool d{level}, float[N] r{level})"
            f" {{ d{level} = Not (c{level}) r{level} = {body} }}>"
        )
    result = run_capped(graph(f"n = Size (x) y = {body}"), pipeline, tmp_path)
    assert_stays_small(result, tmp_path)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_functions_that_each_call_the_next_twice(pipeline: str, tmp_path: Path) -> None:
    result = run_capped(call_chain(40, "h = NEXT (x, c) y = NEXT (h, c)"), pipeline, tmp_path)
    if pipeline in PIPELINES[:3]:
        assert_refused(result)
    else:
        assert_stays_small(result, tmp_path)


def test_functions_that_nest_graphs_once_inlined(tmp_path: Path) -> None:
    chain = call_chain(3000, "y = " + branch("NEXT (x, c)", "r"))
    assert_refused(run_capped(chain, "simplify", tmp_path))


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_long_chain_of_calls(pipeline: str, tmp_path: Path) -> None:
    caps = {**SMALL, resource.RLIMIT_STACK: 512 << 10}
    chain = call_chain(5000, "y = NEXT (x, c)")
    assert_stays_small(run_capped(chain, pipeline, tmp_path, caps), tmp_path)


def test_a_function_that_calls_itself(tmp_path: Path) -> None:
    text = graph("y = local.F (x, c)") + function("F", "y = local.F (x, c)")
    result = run_capped(text, "simplify", tmp_path)
    assert_refused(result)
    assert "calls itself" in result.stderr


@pytest.mark.parametrize("pipeline", ["simplify", "decompose,joint(wrt=x),simplify"])
@pytest.mark.parametrize(
    "source",
    [
        "ConstantOfShape (shape)",
        "Expand (one, shape)",
        "Tile (one, shape)",
        "Pad (one, pads)",
        "Range (zero, end, step)",
        "Resize (one, , , shape)",
        "OneHot (shape, end, pair)",
        "HannWindow (count)",
    ],
)
def test_a_huge_constant_is_left_unfolded(source: str, pipeline: str, tmp_path: Path) -> None:
    body = f"""
        shape = Constant <value = int64[2] {{1000000, 1000000}}> ()
        pads = Constant <value = int64[4] {{0, 0, 999999, 999999}}> ()
        count = Constant <value = int64 {{1000000000000}}> ()
        one = Constant <value = float[1,1] {{1}}> ()
        pair = Constant <value = float[2] {{0, 1}}> ()
        zero = Constant <value = float {{0}}> ()
        step = Constant <value = float {{1}}> ()
        end = Constant <value = float {{1e12}}> ()
        huge = {source}
        sines = Sin (huge)
        total = ReduceSum <keepdims = 0> (sines)
        y = Mul (x, total)"""
    assert_stays_small(run_capped(graph(body), pipeline, tmp_path), tmp_path)


@pytest.mark.parametrize(
    "step",
    [
        "v{next} = Concat <axis = 0> (v{i}, v{i})",
        "s{i} = Shape (v{i}) v{next} = Tile (v{i}, s{i})",
        "s{i} = Shape (v{i}) t{i} = Tile (v{i}, s{i}) v{next} = Concat <axis = 0> (t{i}, x)",
        "m{i} = Unsqueeze (v{i}, one) o{i} = Mul (m{i}, v{i}) v{next} = Reshape (o{i}, all)",
    ],
    ids=["doubled", "squared", "polynomial", "outer"],
)
@pytest.mark.parametrize("start", ["Identity (x)", "Constant <value = float[2] {1, 2}> ()"])
def test_sizes_that_explode(step: str, start: str, tmp_path: Path) -> None:
    steps = "\n".join(step.format(i=i, next=i + 1) for i in range(200))
    constants = "one = Constant <value_ints = [1]> () all = Constant <value_ints = [-1]> ()"
    text = graph(f"{constants} v0 = {start} {steps}", "float[?] v200")
    assert_stays_small(run_capped(text, "simplify,infer-shapes", tmp_path), tmp_path)


@pytest.mark.parametrize("result", ["Relu(Relu(x))", "Relu(x) + Relu(x)"])
def test_a_rule_that_never_finishes(result: str, tmp_path: Path) -> None:
    (tmp_path / "r").write_text(f"rule again exact {{ Relu(x) => {result} }}")
    assert_refused(run_capped(graph("y = Relu (x)"), "rewrite(rules=r)", tmp_path))


def test_rule_functions_that_each_call_the_last_twice(tmp_path: Path) -> None:
    functions = "".join(f"def f{i + 1}(x) = f{i}(f{i}(x))\n" for i in range(40))
    (tmp_path / "r").write_text(
        f"def f0(x) = Neg(x)\n{functions}rule many exact {{ Relu(x) => f40(x) }}"
    )
    assert_refused(run_capped(graph("y = Relu (x)"), "rewrite(rules=r)", tmp_path))


@pytest.mark.parametrize("pipeline", ["simplify", "joint(wrt=x)"])
def test_a_chain_of_a_million_nodes_on_a_small_stack(pipeline: str, tmp_path: Path) -> None:
    count = 10**6
    steps = "\n".join(f"v{i + 1} = {('Neg', 'Relu')[i % 2]} (v{i})" for i in range(count))
    text = graph(f"v0 = Tanh (x) {steps}", f"float[N] v{count}")
    caps = {resource.RLIMIT_STACK: 256 << 10, resource.RLIMIT_CPU: 120}
    result = run_capped(text, pipeline, tmp_path, caps)
    assert result.returncode == 0, result.stderr[-1000:]
    for path in tmp_path.iterdir():
        path.unlink()


def many(template: str, separator: str = " ") -> str:
    return separator.join(template.replace("$", str(i)) for i in range(40000))


WIDE_MODELS = {
    "operands": lambda: graph(f"{many('v$ = Neg (x)')} y = Sum ({many('v$', ',')})"),
    "parts": lambda: graph(f"y = Concat <axis = 0> ({many('x', ',')})", "float[?] y"),
    "results": lambda: graph(f"{many('v$', ',')} = Split <num_outputs = 40000> (x) y = Neg (v0)"),
    "outputs": lambda: graph(many("v$ = Identity (x)"), many("float[N] v$", ",")),
    "inputs": lambda: graph("y = Neg (x)").replace("bool c", many("float[N$] v$", ",")),
    "names": lambda: graph(many("[same] v$ = Neg (x)") + " y = Neg (v0)"),
    "functions": lambda: graph("y = local.F7 (x, c)") + many(function("F$", "y = Neg (x)")),
    "axes": lambda: graph("t = Transpose (x) y = ReduceSum <keepdims = 0> (t)", "float y").replace(
        "[N]", f"[{many('1', ',')}]"
    ),
}


@pytest.mark.parametrize("pipeline", ["infer-shapes,simplify", "decompose,joint(wrt=x)"])
@pytest.mark.parametrize("kind", WIDE_MODELS)
def test_no_list_takes_quadratic_time(kind: str, pipeline: str, tmp_path: Path) -> None:
    result = run_capped(WIDE_MODELS[kind](), pipeline, tmp_path)
    assert result.returncode == 0, result.stderr[-1000:]


def test_too_many_attributes(tmp_path: Path) -> None:
    text = graph(f"y = local.Odd <{many('a$ = 1', ',')}> (x)")
    assert_refused(run_capped(text, "none", tmp_path))


def test_nodes_that_differ_only_in_a_constant_are_not_searched_one_by_one(tmp_path):
    steps = [
        f"k{i} = Constant <value_float = {i + 1}.0> () v{i + 1} = Sub (v{i}, k{i})"
        for i in range(5000)
    ]
    text = graph("\n".join(["v0 = Relu (x)", *steps, "y = Relu (v5000)"]))
    assert_refused(run_capped(text, "legalize(ops=Relu)", tmp_path), "5000 Sub, ")
