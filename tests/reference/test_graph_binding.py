"""`onnxopt.graph`: reading models, callbacks, lifetimes, wrong arguments and its manual."""

import gc
import re
import subprocess
import sys
import threading
import weakref

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import onnxopt
from onnxopt import graph as api
from onnxopt.graph import Attribute, AttributeKind, Builder, ElementType, Node, load
from onnxopt.graph._prototypes import FUNCTIONS
from support import PROGRAM, ROOT, op_counts, run
from support.graphs import checked, loaded

CHAIN = """g (float[N,3] x) => (float[N,1] y) <float[3] w = {1, 2, 3}> {
  [first] t = Mul (x, w)
  s = Softsign (t)
  y = ReduceSum <axes = [1]> (s) }"""
X = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def model():
    with loaded(CHAIN, 11) as opened:
        yield opened


def test_a_graph_is_walked(model):
    mul, softsign, total = model.graph
    (x,), (w,), t = model.graph.inputs, model.graph.initializers, mul.output()
    assert (mul.name, mul.op_type, mul.domain, mul.inputs) == ("first", "Mul", "", [x, w])
    assert (t.producer, t.users, t.use_count, x.producer) == (mul, [softsign], 1, None)
    assert t.element_type is ElementType.FLOAT and t.shape == (x.shape[0], 3)
    assert t.shape[0] != model.dim("N") and t.shape[0].text == "N" and {t.shape[1], 3} == {3}
    assert total.attributes == {"axes": [1]} and total.operand_ints(1) == [1]
    assert (total.attribute("keepdims"), total.attribute("none")) == (1, None)
    assert (model.opset(), model.opset("com.acme"), model.metadata("none")) == (11, None, None)
    assert (
        repr([mul, t, w.constant])
        == "[<Node Mul 'first'>, <Value 't' float[N,3]>, <Tensor float[3]>]"
    )
    with pytest.raises(IndexError):
        softsign.input(1)


def test_an_unknown_size_equals_nothing(model):
    unknown = model.dim(None) + 1
    assert not unknown.is_known and unknown != unknown and not unknown.at_most(5)
    assert model.dim("n").at_most(model.dim("n") + 1)


def model_with_each_kind():
    tensor = numpy_helper.from_array(np.array([4, 5], np.float32))
    sparse = helper.make_sparse_tensor(tensor, numpy_helper.from_array(np.array([1, 3])), [2, 2])
    declared = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, ["n", 2])
    singles = {"f": 0.5, "i": -(2**63), "s": "é", "raw": b"\xff\0x", "t": tensor, "sparse": sparse}
    singles["type"] = helper.make_sequence_type_proto(declared)
    singles["g"] = onnx.parser.parse_graph("inner () => (float[n,2] z) { z = Neg (x) }")
    lists = {f"{name}_list": [value, value] for name, value in singles.items()}
    node = helper.make_node("All", ["x"], ["y"], domain="com.acme", **singles, **lists)
    ports = [[helper.make_value_info(name, declared)] for name in "xy"]
    imports = [helper.make_opsetid("", 18), helper.make_opsetid("com.acme", 1)]
    return helper.make_model(helper.make_graph([node], "g", *ports), opset_imports=imports)


def test_each_kind_of_attribute_is_read_and_written_back():
    original = model_with_each_kind()
    assert len({a.type for a in original.graph.node[0].attribute}) == len(AttributeKind) - 1
    model = load(original)
    (node,) = model.graph
    found = node.attributes
    assert [found[name] for name in ("f", "i", "s", "raw")] == [0.5, -(2**63), "é", b"\xff\0x"]
    assert found["t_list"][1].numpy().tolist() == found["sparse"].values.numpy().tolist() == [4, 5]
    assert found["sparse"].shape == (2, 2) and np.array(found["sparse"].indices).tolist() == [1, 3]
    assert found["type"].kind == "sequence" and found["type"].item.shape == (model.dim("n"), 2)
    assert [found["g"], *found["g_list"]] == node.subgraphs

    b = Builder.before(node)
    found["g"] = b.subgraph_copy(found["g"])
    found["g_list"] = [b.subgraph_copy(inner) for inner in found["g_list"]]
    found["sparse"] = model.sparse_tensor(found["t"], np.array([1, 3]), [2, 2])
    node.replace(b.node("com.acme.All", node.inputs, found).output())
    assert next(iter(model.graph)) != node
    assert onnx.load_from_string(model.to_bytes()).graph == original.graph


def test_an_attributes_kind_can_be_stated(model):
    given = {"a": [], "b": Attribute(AttributeKind.STRINGS, []), "c": [1, 0.5], "d": np.int32(1)}
    given |= {"e": Attribute(AttributeKind.FLOAT, 1), "f": None, "g": 1}
    Builder.at_end(model.graph).node("com.acme.Op", [], given).remove_attribute("g")
    written = onnx.load_from_string(model.to_bytes()).graph.node[-1].attribute
    kinds = [AttributeKind(attribute.type).name for attribute in written]
    assert kinds == ["INTS", "STRINGS", "FLOATS", "INT", "FLOAT"]


def test_the_numbers_are_onnxs():
    assert {kind.name: kind for kind in ElementType}.items() <= set(
        onnx.TensorProto.DataType.items()
    )
    assert {kind.name: kind for kind in AttributeKind} == dict(
        onnx.AttributeProto.AttributeType.items()
    )


@pytest.mark.parametrize("kind", list(ElementType)[1:], ids=lambda kind: kind.name)
def test_tensors_go_to_and_from_arrays(model, kind):
    numbers = np.array([[1, 2, 1], [1, 1, 4]])
    texts = numbers.astype(str).astype(object)
    array = (
        texts
        if kind is ElementType.STRING
        else numbers.astype(helper.tensor_dtype_to_np_dtype(kind))
    ).T
    expected = numpy_helper.from_array(array, "k")
    if kind.name in ("UINT4", "INT4", "FLOAT4E2M1", "UINT2", "INT2", "FLOAT6E2M3", "FLOAT6E3M2"):
        tensor = model.tensor_from_bytes(kind, array.shape, expected.raw_data)
        assert tensor.to_bytes() == expected.raw_data
        with pytest.raises(TypeError, match="packed"):
            tensor.numpy()
    else:
        tensor = model.tensor(array)
        assert tensor.numpy().dtype == array.dtype
        assert tensor.numpy().tolist() == array.tolist()
    model.graph.add_initializer("k", tensor)
    assert onnx.load_from_string(model.to_bytes()).graph.initializer[1] == expected


@pytest.mark.parametrize(
    "array", [np.array(2.5), np.zeros((0, 3)), np.arange(3, dtype=">i4"), ml_dtypes.bfloat16(3)]
)
def test_unusual_arrays_keep_their_shape_and_values(model, array):
    back = model.tensor(array).numpy()
    assert back.shape == array.shape and (back == array).all()


def test_external_weights_are_read_and_moved(tmp_path):
    weights = np.arange(3000, dtype=np.float32)
    with loaded("g (float x) => (float y) { y = Neg (x) }") as small:
        small.graph.add_initializer("w", weights)
        onnx.save(checked(small), tmp_path / "in.onnx", save_as_external_data=True)
    with load(tmp_path / "in.onnx") as model:
        tensor = model.graph.initializers[0].constant
        np.testing.assert_array_equal(tensor.numpy(), weights)
        model.graph.add_output(Builder.at_end(model.graph).op("Constant", value=tensor), "copy")
        model.save(tmp_path / "out.onnx")
    results = run(onnx.load(tmp_path / "out.onnx"), {"x": np.array(1, np.float32)})
    np.testing.assert_array_equal(results["copy"], weights)


def test_a_call_reaches_the_right_overload():
    text = """g (float[N,3] x) => (float[N,3] y) { y = local.F (x) }
        <domain: "local", opset_import: ["" : 18]> F (v) => (r) { r = Neg (v) }
        <domain: "local", overload: "t", opset_import: ["" : 18]>
        F (v) => (r) { r = Transpose (v) }"""
    model = loaded(text, imports=', "local" : 1')
    second = model.functions[1]
    call = Builder.at_end(model.graph).call(second, model.graph.inputs[0])
    assert (second.overload, call.callee, str(call.output().type)) == ("t", second, "float[3,N]")


def test_a_pass_gets_its_options(model):
    calls = []
    model.register_pass("look", lambda *given: calls.append(given), options={"a": "", "b": ""})
    assert model.run_with_summary("look(a=1,a=two)")["after"]
    assert calls == [(model.graph, {"a": ["1", "two"], "b": []})]


def test_a_rule_calls_helpers(model, tmp_path):
    before, seen = checked(model), []

    def one(b, x, *others):
        seen.append((b, others))
        return b.scalar(1, like=x)

    model.register_helper("one", "vifLs", one)
    model.register_helper("width", "v", lambda _, x: x.shape[-1].value)
    model.register_helper("half", "i", lambda _, number: number / 2)
    model.register_helper("pair", "i", lambda _, number: [number, 9])
    model.register_helper("never", "", lambda _: None)
    (tmp_path / "first.rules").write_text("rule declines exact { Softsign(x) where never() => x }")
    model.add_rule_file(tmp_path / "first.rules")
    model.add_rules(
        'rule r exact { Softsign(x) => x / (Abs(x) + one(x, width(x), half(1), pair(8), "s")) }'
    )
    model.run("rewrite")
    ((builder, others),) = seen
    assert others == (3, 0.5, [8, 9], "s") and "Softsign" not in op_counts(checked(model))
    np.testing.assert_allclose(run(checked(model), {"x": X})["y"], run(before, {"x": X})["y"], 1e-6)
    with pytest.raises(onnxopt.Error, match="only as long as its callback"):
        builder.dim(1)


@pytest.mark.parametrize("error", [KeyError("mine"), KeyboardInterrupt(), onnxopt.Error("mine")])
@pytest.mark.parametrize("pipeline", ["raises,dce", "rewrite", "matches"])
def test_an_exception_comes_back_as_itself(model, pipeline, error):
    calls = []

    def raises(*_):
        calls.append(1)
        raise error

    model.register_pass("raises", raises)
    model.register_helper("raises", "v", raises)
    model.add_rules("rule r exact { Softsign(x) where raises(x) => x }")
    pattern = model.pattern("Softsign(x) where raises(x)")
    model.register_pass("matches", lambda graph, _: [pattern.match(node) for node in graph])
    with pytest.raises(type(error)) as caught:
        model.run(pipeline)
    assert caught.value is error and calls == [1] and caught.traceback[-1].name == "raises"
    assert error.__context__ is None
    with pytest.raises(onnxopt.Error, match="failed"):
        model.to_bytes()


def test_a_failed_edit_fails_its_pass_even_if_caught(model):
    def careless(graph, _):
        with pytest.raises(onnxopt.Error):
            next(iter(graph)).fail("too wide")

    model.register_pass("careless", careless)
    with pytest.raises(onnxopt.Error, match=r'"first" \(Mul\): too wide\n  in: main'):
        model.run("careless")


def test_a_failed_match_raises(model):
    with pytest.raises(onnxopt.Error, match="other"):
        model.pattern("Mul(a, b)").match(next(iter(model.graph)), "other")


def test_warnings_come_when_the_call_ends(model):
    model.register_pass("churn", lambda graph, _: Builder.at_end(graph).op("Neg", *graph.inputs))
    with pytest.warns(onnxopt.ModelWarning, match="repeat stopped") as caught:
        model.run("repeat(churn)")
    assert caught[0].filename == __file__


def test_a_handle_keeps_its_model_alive_and_no_longer():
    model = loaded(CHAIN, 11)
    model.register_pass("cycle", lambda *_, model=model: None)
    tensor, freed = model.graph.initializers[0].constant, model.owner._free
    owner = weakref.ref(model.owner)
    del model
    gc.collect()
    assert freed.alive and tensor.numpy().tolist() == [1, 2, 3]
    del tensor
    gc.collect()
    assert owner() is None and not freed.alive


def test_use_after_close_raises(model):
    graph = model.graph
    nodes, builder, (w,) = iter(graph), Builder.at_end(graph), graph.initializers
    node, dim, tensor = next(nodes), w.shape[0], w.constant
    model.close()
    uses = [model.to_bytes, model.info, tensor.numpy, lambda: next(nodes), lambda: node.attributes]
    for use in [*uses, lambda: dim + 1, lambda: builder.op("Neg", w), lambda: w.users]:
        with pytest.raises(onnxopt.Error, match="closed"):
            use()
    assert repr(node) == "<closed Node>"


def test_a_pass_cannot_close_its_model(model):
    model.register_pass("close", lambda *_: model.close())
    with pytest.raises(onnxopt.Error, match="cannot be closed"):
        model.run("close")


def test_threads_take_turns(model):
    def extend():
        for _ in range(200):
            Builder.at_end(model.graph).op("Neg", model.graph.inputs[0])

    threads = [threading.Thread(target=extend) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert op_counts(checked(model))["Neg"] == 800


def test_a_wrapper_is_made_from_a_pointer_and_its_owner(model):
    node = next(iter(model.graph))
    assert Node(node.handle, model.owner).name == "first"


@pytest.mark.parametrize(
    ("error", "misuse"),
    [
        (TypeError, lambda model, b, x: b.op("Neg", model.graph)),
        (TypeError, lambda model, b, x: b.op("Neg", x.handle)),
        (TypeError, lambda model, b, x: Builder.before(x)),
        (TypeError, lambda model, b, x: b.constant([1, 2])),
        (TypeError, lambda model, b, x: b.constant(np.array([None]))),
        (TypeError, lambda model, b, x: b.constant(np.array(["2020"], "M8[Y]"))),
        (TypeError, lambda model, b, x: b.op("com.acme.Op", a=[1, "b"])),
        (TypeError, lambda model, b, x: b.op("com.acme.Op", a=x)),
        (TypeError, lambda model, b, x: b.op("com.acme.Op", a=Attribute(AttributeKind.GRAPH, x))),
        (TypeError, lambda model, b, x: b.shape("batch")),
        (
            TypeError,
            lambda model, b, x: model.tensor_from_bytes(ElementType.STRING, [1], b"1" * 16),
        ),
        (OverflowError, lambda model, b, x: b.op("Softmax", x, axis=2**64)),
        (ZeroDivisionError, lambda model, b, x: x.shape[0] // 0),
        (ValueError, lambda model, b, x: model.tensor_type(2**32 + 1, [])),
        (onnxopt.Error, lambda model, b, x: model.tensor_type(ElementType.FLOAT, [-1])),
        (onnxopt.Error, lambda model, b, x: model.tensor_from_bytes(ElementType.FLOAT, [2], b"1")),
        (onnxopt.Error, lambda model, b, x: b.op("Neg\0", x)),
        (onnxopt.Error, lambda model, b, x: b.op("Neg", loaded(CHAIN, 11).graph.inputs[0])),
        (onnxopt.Error, lambda model, b, x: x.shape[0] + loaded(CHAIN, 11).dim(1)),
        (onnxopt.Error, lambda model, b, x: model.run("simplfy")),
    ],
)
def test_a_wrong_argument_leaves_the_model_as_it_was(model, error, misuse):
    before = model.to_bytes()
    with pytest.raises(error):
        misuse(model, Builder.at_end(model.graph), model.graph.inputs[0])
    assert model.to_bytes() == before


def test_each_prototype_has_as_many_arguments_as_its_declaration():
    header = "".join(path.read_text() for path in (ROOT / "include").rglob("*.h"))
    declared = dict(
        re.findall(r"^ONNXOPT_API[^(;]*?onnxopt_(\w+)\(([^;]*)\);", header, re.MULTILINE)
    )
    counts = {name: len(function.argtypes) for name, function in FUNCTIONS.items()}
    assert counts == {name: declared[name].count(",") + 1 for name in FUNCTIONS}


def python(program, folder):
    environment = {"PYTHONPATH": str(ROOT / "python")}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_it_works_without_numpy_or_onnx(tmp_path):
    program = f"""
import sys
sys.modules.update(numpy=None, onnx=None)
from onnxopt.graph import load
model = load({str(ROOT / "examples" / "classifier.onnxtxt")!r})
model.graph.add_initializer("k", model.tensor_from_bytes(2, [2], b"ab"))
print(load(model.to_bytes()).graph.initializers[-1].constant.to_bytes())"""
    assert python(program, tmp_path) == "b'ab'\n"


def test_the_manuals_python_example(tmp_path):
    page = (ROOT / "docs" / "python-graphs.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert f"# {python(example, tmp_path)}" in example
    result = onnx.load(tmp_path / "outlined.onnx")
    onnx.checker.check_model(result, full_check=True)
    assert result.graph.node[0].op_type == "Squash"
    x = np.arange(-4, 4, dtype=np.float32).reshape(2, 4)
    outputs = run(result, {"x": x})
    np.testing.assert_allclose(outputs["y"], x / (1 + abs(x)), 1e-6)
    assert outputs["ones"].tolist() == [1] * 8
    for name, members in re.findall(r"^\| `([A-Z]\w+)` \|(.*)", page, re.MULTILINE):
        assert set(re.findall(r"`(\w+)`", members)) <= set(dir(getattr(api, name)))


def test_the_manuals_c_examples(tmp_path):
    page = (ROOT / "docs" / "plugins.md").read_text()
    *examples, _helper = re.findall(r"```c\n(.*?)```", page, re.DOTALL)
    (tmp_path / "examples.c").write_text(
        """#include <onnxopt.h>
        int main(void) {
            onnxopt_context *context = onnxopt_context_new();
            onnxopt_model *model = onnxopt_load(context, "in.onnx");
            onnxopt_graph *graph = onnxopt_model_graph(model);
            onnxopt_builder *builder = onnxopt_build_at_end(graph);
            onnxopt_value *x = onnxopt_graph_input(graph, 0);
            onnxopt_value *condition = onnxopt_graph_input(graph, 1);
            onnxopt_value *shape = onnxopt_build(builder, "Shape", &x, 1);\n"""
        + "".join(examples)
        + "".join(
            f'onnxopt_add_output(onnxopt_node_output({name}, 0), "{name}");'
            for name in ("fill", "choice", "call")
        )
        + 'return onnxopt_save(model, "out.onnx"); }'
    )
    loaded("g (float[N,3] x, bool c) => (float[N,3] y) { y = Abs (x) }").save(tmp_path / "in.onnx")
    library = [f"-L{PROGRAM.parent}", f"-Wl,-rpath,{PROGRAM.parent}", "-lonnxopt"]
    build = ["cc", "-Wall", "-Werror", f"-I{ROOT / 'include'}", "examples.c", *library]
    subprocess.run(build, cwd=tmp_path, check=True)
    subprocess.run(["./a.out"], cwd=tmp_path, check=True)
    outputs = run(checked(load(tmp_path / "out.onnx")), {"x": X, "c": np.array(True)})
    expected = {"fill": X * 0 + 0.5, "choice": -X, "call": np.maximum(X, X / 10), "flat": X.ravel()}
    for name, array in expected.items():
        np.testing.assert_allclose(outputs[name], array, 1e-6)
