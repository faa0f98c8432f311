"""`outline` makes groups that are connected, free of cycles and as large as can be."""

import itertools
import random
import resource
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import (
    all_nodes,
    as_model,
    assert_same_outputs,
    assert_same_results,
    make_inputs,
    onnxopt,
    op_counts,
    optimize,
    refusal,
    run,
    shared_files,
    signature,
)
from support.graphs import loaded


def text(graph, opset=18, ir=10, imports=""):
    return f'<ir_version: {ir}, opset_import: ["" : {opset}{imports}]>\n{graph}'


def unary(body, **header):
    return text(f"g (float[N,3] x) => (float[N,3] y) {{ {body} }}", **header)


def outlined(model, options, *flags):
    """The result, once it and its inlined form are known to compute the same as the model."""
    result = optimize(model, f"outline({options})", *flags)
    assert_same_results(model, result)
    inlined = optimize(result, "inline")
    assert not inlined.functions
    assert_same_results(model, inlined)
    return result


def bodies(model):
    return [[node.op_type for node in function.node] for function in model.functions]


def operators(graph):
    return [node.op_type for node in graph.node]


def names(values):
    return [value.name for value in values]


# Groups.


def test_a_diamond_is_cut_where_it_would_make_a_cycle():
    model = unary("a = Relu (x) \n b = Tanh (a) \n c = Neg (a) \n y = Add (b, c)")
    result = outlined(model, "ops=Relu,ops=Neg,ops=Add")
    assert bodies(result) == [["Relu", "Neg"], ["Add"]]
    assert operators(result.graph) == ["group_0", "Tanh", "group_1"]


def test_two_groups_that_are_each_convex_do_not_make_a_cycle_together():
    model = text("""g (float[N] x) => (float[N] y, float[N] z) {
        a = Relu (x)
        b = Neg (x)
        from_a = Tanh (a)
        from_b = Tanh (b)
        y = Add (a, from_b)
        z = Add (b, from_a)
    }""")
    result = outlined(model, "ops=Relu,ops=Neg,ops=Add")
    assert bodies(result) == [["Relu", "Add"], ["Neg"], ["Add"]]


def test_an_early_node_joins_its_late_reader():
    model = unary("early = Neg (x) \n a = Relu (x) \n b = Tanh (a) \n y = Add (b, early)")
    result = outlined(model, "ops=Relu,ops=Neg,ops=Add")
    assert bodies(result) == [["Neg", "Add"], ["Relu"]]
    assert operators(result.graph) == ["group_1", "Tanh", "group_0"]


def random_graph(rng):
    """Sum and Sin are to be chosen. An If reads its operands by capturing them."""
    share, reach = rng.uniform(0.3, 0.95), rng.choice([3, 8, 100])
    lines, reads, chosen = [], {}, set()
    for name in (f"v{i}" for i in range(rng.choice([8, 30, 120]))):
        near = ["x", *reads][-reach:]
        operands = [rng.choice(near if rng.random() < 0.85 else ["x", *reads]) for _ in range(3)]
        if rng.random() < share:
            chosen.add(name)
            op, count = rng.choice([("Sin", 1), ("Sum", 2), ("Sum", 3)])
        else:
            op, count = rng.choice([("Cos", 1), ("Mean", 2), ("If", 2)])
        reads[name] = operands = operands[:count]
        if op == "If":
            lines.append(f"""{name} = If (c) <
                then_branch = t () => (float[2] {name}t) {{ {name}t = Cos ({operands[0]}) }},
                else_branch = e () => (float[2] {name}e) {{ {name}e = Cos ({operands[1]}) }}>""")
        else:
            lines.append(f"{name} = {op} ({', '.join(operands)})")
    read = set(itertools.chain(*reads.values()))
    outputs = [name for name in reads if rng.random() < (0.1 if name in read else 0.9)] or ["v0"]
    declared = ", ".join(f"float[2] {name}" for name in outputs)
    model = text(f"g (float[2] x, bool c) => ({declared}) {{" + "\n".join(lines) + "}")
    return model, [(source, name) for name in reads for source in reads[name]], chosen


def reachable(edges, starts):
    found, size = set(starts), -1
    while size != len(found):
        size = len(found)
        found |= {b for a, b in edges if a in found}
    return found


@pytest.mark.parametrize("seed", range(150))
def test_groups_of_random_graphs_are_connected_and_cannot_grow(seed):
    model, edges, chosen = random_graph(random.Random(seed))
    result = optimize(model, "outline(ops=Sum,ops=Sin)")  # the checker refuses a cycle
    assert_same_results(model, result, [1], rtol=0, atol=0)

    groups = {f.name: {node.output[0] for node in f.node} for f in result.functions}
    assert sorted(itertools.chain(*groups.values())) == sorted(chosen)
    for members in groups.values():
        inner = [edge for edge in edges if members.issuperset(edge)]
        assert reachable(inner + [(b, a) for a, b in inner], [min(members)]) == members

    owner = {member: name for name, members in groups.items() for member in members}
    contracted = {(owner.get(a, a), owner.get(b, b)) for a, b in edges}
    for first, second in contracted:
        if first != second and first in groups and second in groups:
            others = {b for a, b in contracted if a == first} - {first, second}
            assert second in reachable(contracted, others), f"{first} and {second} could be one"


def long_skips(steps):
    """As in a joint graph: each of the second half reads its mirror image in the first."""
    for i in range(steps // 4):
        yield f"a{i} = Sin ({f'b{i - 1}' if i else 'x'})\nb{i} = Cos (a{i})"
    last = f"b{steps // 4 - 1}"
    for i in reversed(range(steps // 4)):
        yield f"c{i} = Sum ({last}, a{i})\nd{i} = Cos (c{i})"
        last = f"d{i}"
    yield f"y = Cos ({last})"


def between_two_chains(steps):
    """One group grows along a chain that feeds it and another that it feeds."""
    yield "a0 = Cos (x)\nb0 = Sin (x)\nc0 = Cos (x)"
    for i in range(steps // 3):
        j = i + 1
        yield f"a{j} = Cos (a{i})\nb{j} = Sum (b{i}, a{j})\nc{j} = Mean (c{i}, b{j})"
    yield f"y = Cos (c{steps // 3})"


def early_operands(steps):
    """Each group has a node at the very start, as a transposed weight is."""
    yield from (f"a{i} = Sin (x)" for i in range(steps // 3))
    yield "c0 = Cos (x)"
    for i in range(steps // 3):
        yield f"b{i} = Sum (c{i}, a{i})\nc{i + 1} = Cos (b{i})"
    yield f"y = Cos (c{steps // 3})"


def processor_seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    onnxopt(*arguments)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before


@pytest.mark.parametrize("lines", [long_skips, between_two_chains, early_operands])
def test_a_large_graph_takes_about_as_long_as_reading_it(lines, tmp_path):
    source = tmp_path / "large.onnxtxt"
    source.write_text(unary("\n".join(lines(100_000))))
    plain, grouped = (
        processor_seconds("-p", pipeline, source, "--dry-run")
        for pipeline in ("infer-shapes", "outline(ops=Sum,ops=Sin)")
    )
    assert grouped < 10 * plain + 1


# Inputs, outputs and constants.

LAYER = """g (float[N,6] x) => (float[N,2] y)
    <float[3,2] w = {1, 2, 3, 4, 5, 6}, float[2] b = {1, -1}, int64[3] shape = {-1, 2, 3},
     int64[1] axes = {1}, float low = {-2}> {
    rows = Reshape (x, shape)
    product = MatMul (rows, w)
    half = Constant <value = float {0.5}> ()
    scaled = Mul (product, half)
    clipped = Clip (scaled, low, "")
    sum = ReduceSum <keepdims = 0> (clipped, axes)
    y = Add (sum, b)
}"""


def test_weights_are_passed_and_settings_go_inside():
    result = outlined(text(LAYER), "ops=*")
    assert names(result.graph.initializer) == ["w", "b"]
    assert operators(result.graph) == ["group_0"]
    assert result.functions[0].input == ["x", "w", "b"]


def test_a_shared_constant_is_copied_and_joins_nothing():
    model = unary("""k = Constant <value_float = 2.0> ()
        a = Mul (x, k) \n b = Add (a, k) \n y = Mul (b, k)""")
    result = outlined(model, "ops=Mul")
    assert bodies(result) == [["Constant", "Mul"]] * 2
    assert operators(result.graph) == ["Constant", "group_0", "Add", "group_1"]


def test_a_large_constant_node_goes_inside_only_if_it_is_named():
    model = text(f"""g (float[100] x) => (float[100] y) {{
        table = Constant <value_floats = {[float(i) for i in range(100)]}> ()
        y = Add (x, table)
    }}""")
    assert bodies(outlined(model, "ops=Add")) == [["Add"]]
    assert bodies(outlined(model, "ops=Add,ops=Constant")) == [["Constant", "Add"]]


def test_a_default_that_can_be_overridden_stays_an_input():
    model = text("""g (float[6] x, int64[2] shape) => (float[A,B] y) <int64[2] shape = {2, 3}> {
        y = Reshape (x, shape)
    }""")
    result = optimize(model, "outline(ops=Reshape)")
    feeds = {"x": np.zeros(6, np.float32), "shape": np.array([6, 1])}
    assert run(result, feeds)["y"].shape == (6, 1)


def test_a_constant_from_a_data_file_is_held_in_the_function(tmp_path):
    model = as_model(text(LAYER))
    for tensor in model.graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=True, size_threshold=0)
    onnxopt("-p", "outline(ops=*)", "in.onnx", "-o", "out.onnx", cwd=tmp_path)
    (function,) = onnx.load(tmp_path / "out.onnx", load_external_data=False).functions
    held = [node.attribute[0].t for node in function.node if node.op_type == "Constant"]
    assert [len(tensor.external_data) for tensor in held] == [0] * 4
    assert_same_results(text(LAYER), tmp_path / "out.onnx")


def test_each_value_is_passed_once_and_only_what_is_read_comes_back():
    model = text("""g (float[2,3] x) => (float[2,3] y, float[2,3] square, float[2,1] inverse)
        <float[3] scale = {1, 2, 3}> {
        square = Mul (x, x)
        normal, "", inverse = LayerNormalization (square, scale, "")
        kept, mask = Dropout (normal)
        y = Add (kept, kept)
    }""")
    (function,) = outlined(model, "ops=Mul,ops=LayerNormalization,ops=Dropout").functions
    assert (function.input, function.output) == (["x", "scale"], ["square", "inverse", "kept"])


def test_a_group_that_nothing_reads_is_a_valid_call():
    result = outlined(unary("a = Neg (x) \n b = Neg (a) \n y = Relu (x)"), "ops=Neg")
    assert result.functions[0].output == ["b"]


def test_a_value_that_an_annotation_names_stays_in_the_graph():
    model = as_model(unary("a = Neg (x) \n y = Neg (a)"))
    model.graph.quantization_annotation.add(tensor_name="a")
    assert outlined(model, "ops=Neg").graph.node[0].output == ["a", "y"]


def test_a_body_declares_its_types_from_ir_10_on():
    (function,) = outlined(text(LAYER), "ops=Reshape,ops=MatMul").functions
    assert names(function.value_info) == ["x", "w", "rows", "product"]
    shape = function.value_info[-1].type.tensor_type.shape
    assert [dim.dim_param or dim.dim_value for dim in shape.dim] == ["N", 2, 2]

    older = outlined(optimize(text(LAYER, ir=9), "infer-shapes"), "ops=Reshape,ops=MatMul")
    assert (older.ir_version, len(older.functions[0].value_info)) == (9, 0)


@pytest.mark.parametrize(("opset", "inputs"), [(8, ["x", "shape"]), (9, ["x"])])
def test_an_old_model_moves_to_ir_8(opset, inputs):
    """Before opset 9, a Constant holds only floats."""
    graph = """g (float[6] x, int64[2] shape) => (float[2,3] y) <int64[2] shape = {2, 3}> {
        y = Reshape (x, shape)
    }"""
    result = outlined(text(graph, opset=opset, ir=3), "ops=Reshape")
    assert (result.ir_version, names(result.graph.input)) == (8, ["x"])
    assert result.functions[0].input == inputs


# Subgraphs.

LOOP = """g (float[N,3] x) => (float[N,3] y) <int64 trips = {3}, int64[1] axes = {1}> {
    gain = Sigmoid (x)
    y = Loop (trips, "", x) <body = step (int64 i, bool go, float[N,3] v)
        => (bool on, float[N,3] w) {
        on = Identity (go)
        sum = ReduceSum (v, axes)
        scaled = Mul (sum, gain)
        w = Tanh (scaled)
    }>
}"""


def test_groups_are_made_inside_a_node_that_stays():
    result = outlined(text(LOOP), "ops=Sigmoid,ops=ReduceSum,ops=Mul")
    assert bodies(result) == [["Sigmoid"], ["Constant", "ReduceSum", "Mul"]]
    assert operators(result.graph.node[1].attribute[0].g) == ["Identity", "group_1", "Tanh"]
    assert names(result.graph.initializer) == ["trips"]


def test_a_chosen_node_takes_its_subgraphs_and_what_they_capture():
    (function,) = outlined(text(LOOP), "ops=Loop,ops=Mul").functions
    assert function.input == ["x", "gain"]
    assert Counter(node.op_type for node in all_nodes(function))["Mul"] == 1


def test_groups_are_made_inside_scan_and_if():
    model = text("""g (float[N,3] x, bool c) => (float[N,3] y) {
        y = Scan (x) <num_scan_inputs = 1, body = row (float[3] r) => (float[3] s) {
            n = Neg (r)
            s = If (c) <then_branch = t () => (float[3] a) { a = Neg (n) },
                        else_branch = e () => (float[3] b) { b = Exp (n) }>
        }>
    }""")
    assert bodies(outlined(model, "ops=Neg")) == [["Neg"], ["Neg"]]
    assert bodies(outlined(model, "ops=Neg,ops=If")) == [["Neg", "If"]]


# Targets.


@pytest.fixture
def target(tmp_path):
    def flags(entries):
        (tmp_path / "npu.target").write_text(f"target npu {{\n{entries}\n}}")
        return "--target", tmp_path / "npu.target"

    return flags


def test_a_target_chooses_by_its_conditions_and_the_rest_stays(target):
    model = text("""g (float[N,3] x, int64[N] k) => (float[N,3] y, int64[N] j) {
        a = Add (x, x)
        b = Sin (a)
        y = Add (b, b)
        j = Add (k, k)
    }""")
    result = outlined(model, "", *target("supports Add where dtype == float"))
    assert bodies(result) == [["Add"], ["Add"]]
    assert operators(result.graph) == ["group_0", "Sin", "group_1", "Add"]


def test_a_target_gets_a_branch_only_with_all_that_is_inside(target):
    model = text("""g (float[N] x, bool c) => (float[N] y) {
        y = If (c) <then_branch = t () => (float[N] a) { a = Relu (x) },
                    else_branch = e () => (float[N] b) { b = Sin (x) }>
    }""")
    assert bodies(outlined(model, "", *target("supports If, Relu"))) == [["Relu"]]
    assert bodies(outlined(model, "", *target("supports If, Relu, Sin"))) == [["If"]]


def test_a_target_without_functions_is_refused(target):
    flags = target("newest_ir_version 7")
    error = refusal(unary("y = Relu (x)", opset=13, ir=7), "outline", *flags)
    assert "functions need IR version 8, and npu stops at 7" in error


# Names and domains.


def imports_of(holder):
    return {opset.domain: opset.version for opset in holder.opset_import}


def test_a_function_imports_the_domains_that_it_uses():
    model = unary(
        "a = com.microsoft.Gelu (x) \n y = ai.onnx.ml.Binarizer (a)",
        imports=', "com.microsoft" : 1, "ai.onnx.ml" : 3',
    )
    result = outlined(model, "ops=com.microsoft.Gelu,domain=com.acme")
    assert result.functions[0].domain == "com.acme"
    assert imports_of(result.functions[0]) == {"": 18, "com.microsoft": 1}
    assert imports_of(result) == imports_of(as_model(model)) | {"com.acme": 1}


def test_new_names_avoid_functions_and_custom_operators():
    model = unary(
        "a = acme.group_0 (x) \n b = Relu (a) \n y = acme.group_1 (b)", imports=', "acme" : 3'
    )
    model += '<domain: "acme", opset_import: ["" : 18]> group_0 (v) => (r) { r = Relu (v) }'
    result = optimize(model, "outline(ops=Relu,domain=acme)")
    assert operators(result.graph) == ["group_0", "group_2", "group_1"]
    assert imports_of(result)["acme"] == 3


def test_a_call_can_be_chosen():
    model = unary("a = local.Twice (x) \n y = Relu (a)", imports=', "local" : 1')
    model += '<domain: "local", opset_import: ["" : 18]> Twice (v) => (r) { r = Add (v, v) }'
    assert bodies(outlined(model, "ops=Twice,ops=Relu,ops=Add")) == [["Add"], ["Twice", "Relu"]]


@pytest.mark.parametrize("options", ["ops=*", "ops=MatMul,ops=Add"])
def test_a_second_run_changes_nothing(options):
    once = optimize(text(LAYER), f"outline({options})")
    assert optimize(once, f"outline({options})") == once


def test_two_runs_share_a_model_between_two_domains():
    result = optimize(text(LAYER), "outline(ops=MatMul,domain=npu),outline(ops=Clip,domain=dsp)")
    assert [function.domain for function in result.functions] == ["npu", "dsp"]
    assert len({node.name for node in result.graph.node if node.domain}) == 2
    assert_same_results(text(LAYER), result)


def test_a_model_without_chosen_nodes_stays_as_it_is():
    model = text(LAYER, opset=13, ir=7)
    assert optimize(model, "outline(ops=Conv)") == optimize(model, "none")


@pytest.mark.parametrize(
    ("pipeline", "status", "message"),
    [
        ("outline", 2, "needs to be told which operators"),
        ('outline(ops=Add,domain="")', 2, "belongs to the ONNX standard"),
        ("outline(ops=Add,domain=ai.onnx)", 2, "belongs to the ONNX standard"),
        ("outline(ops=Add,domain=ai.onnx.ml)", 2, "belongs to the ONNX standard"),
        ("outline(ops=Matmul)", 1, 'did you mean "MatMul"'),
    ],
)
def test_mistakes_are_refused(pipeline, status, message):
    assert message in refusal(text(LAYER), pipeline, status=status)


# With other passes.


@pytest.mark.usefixtures("check_environment")
@pytest.mark.parametrize("pipeline", ["{}", "{},joint", "joint,{}"])
def test_the_check_passes_and_the_summary_counts(pipeline):
    steps = pipeline.format("outline(ops=Reshape,ops=MatMul,ops=Mul,ops=Add)")
    summary = onnxopt("-p", steps, "--check", "--dry-run", "-", stdin=text(LAYER)).stderr
    assert "check" in summary
    if pipeline.startswith("{}"):
        assert "outline: moved 4 of 6 nodes into 2 functions, of sizes 3, 1" in summary


def test_a_users_pass_may_still_be_called_outline():
    model, visited = loaded("g (float[2] x) => (float[2] y) { y = Relu (x) }"), []
    model.register_pass("outline", lambda graph, _: visited.extend(node.op_type for node in graph))
    model.run("outline")
    assert visited == ["Relu"]


def assert_trains_alike(model, outline, feeds):
    plain, grouped = optimize(model, "joint"), optimize(model, f"{outline},joint")
    assert signature(grouped) == signature(plain)
    seeds = {e["name"]: e["target"] for e in signature(plain)["inputs"] if e["kind"] == "seed"}
    results = run(model, feeds) if seeds else {}
    feeds = feeds | {seed: np.ones_like(results[output]) for seed, output in seeds.items()}
    assert_same_outputs(run(grouped, feeds), run(plain, feeds))


def test_weights_in_constant_nodes_stay_parameters():
    model = text("""g (float[N,2] x) => (float[N,2] y) {
        w = Constant <value = float[2,2] {1, 2, 3, 4}> ()
        "/Constant_output_0" = Constant <value = float[2] {2, 3}> ()
        h = MatMul (x, w)
        y = Mul (h, "/Constant_output_0")
    }""")
    for outline in ("outline(ops=MatMul,ops=Mul)", "outline(ops=*)"):
        assert_trains_alike(model, outline, make_inputs(as_model(model)))


@pytest.mark.parametrize("path", shared_files("zoo/*.onnx"), ids=lambda path: path.stem)
def test_exported_models_compute_and_train_alike(path):
    feeds = dict(np.load(path.with_suffix(".inputs.npz")))
    present = sorted(op_counts(onnx.load(path)))
    chosen = random.Random(path.stem).sample(present, len(present) * 3 // 4)
    outline = f"outline({','.join(f'ops={op}' for op in chosen)})"
    result = optimize(path, outline)
    assert set(op_counts(result)) & set(chosen) <= {"Constant", "Identity"}
    assert_same_outputs(run(result, feeds), run(path, feeds))
    assert_trains_alike(path, outline, feeds)
