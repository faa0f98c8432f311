"""Writes the fuzzers' first inputs and dictionaries: seeds.py PROGRAM FOLDER.

They come from the goldens, the built-in rules, the program's own help and ONNX's operator tests.
tests/reference must be on PYTHONPATH.
"""

import io
import json
import re
import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
from edges import edge_cases
from single_nodes import single_node_models

from support import ROOT, NodeTest, node_tests

RULES = ROOT / "patterns" / "rules"
LARGEST_SEED = 3000

MODEL_PIPELINES = [
    "simplify",
    "decompose,simplify",
    "joint(wrt=*),simplify",
    "convert-opset(to=11),infer-shapes",
    "loss(kind=mse),joint(wrt=*),optimizer(kind=adam)",
    "convert-opset(to=29),fuse",
    "joint(wrt=*),partition(part=backward)",
    "mode(train=true),lift-constants(to=inputs),strip-weights",
    "lora(rank=2),merge-lora",
    "head(classes=2),loss(kind=cross-entropy),joint,optimizer(kind=sgd,accumulate=2)",
]
SAMPLE_PIPELINES = [
    'repeat(inline(keep="local.Act"),cse,dce),decompose(keep=Gemm,ops=Softmax)',
    "simplify(skip=fuse,exact=true),eliminate-casts(lossy=true)",
    "mode(train=true),loss(kind=cross-entropy,output=0,axis=1,ignore-index=-100),joint",
    "loss(kind=bce,soft=true),joint(freeze=b),optimizer(kind=lamb,lr=0.01),simplify",
    "mutate(output=next,target=mean),joint(loss=y,wrt=@parameters,wrt=x,detach=h,seed=1)",
    "joint,partition(part=forward),set-shapes(N=4)",
    "outline(ops=MatMul,ops=Add,ops=If,domain=acme),outline(ops=*),inline",
    "set-shapes(x=[B,2]),extract(input=h,output=d),convert-opset(to=9)",
    "strip-weights(file=weights),bind-weights(file=weights)",
    "rewrite(rules=none,list=true)",
    "lora(rank=2,alpha=4,on=w),head(classes=3,from=h),save-adapter(file=a.onnx_adapter)",
    "mode(train=true,keep=n),joint,optimizer(kind=adamw,accumulate=2,group=w,group-lr=1)",
]
RULE_PIPELINES = {"rule": "rewrite", "decompose": "decompose", "grad": "joint(wrt=*)"}


def goldens() -> Iterator[tuple[str, str]]:
    """Each golden's pipeline, and its model without the comments."""
    for path in sorted(ROOT.glob("tests/golden/**/*.onnxtxt")):
        text = path.read_text(errors="replace").split("# EXPECT:")[0]
        command = re.search(r"^# RUN: .* -p (.*)", text, re.MULTILINE)
        if command:
            yield shlex.split(command[1])[0], re.sub(r"(?m)^# .*\n", "", text)


def with_constant_inputs(test: NodeTest, first: int) -> onnx.ModelProto:
    """The inputs from `first` on become initializers, for the evaluator and the shape rules.

    They stay inputs if the seed would be too large.
    """
    result = onnx.ModelProto.FromString(test.model.SerializeToString())
    del result.graph.input[:]
    for index, value in enumerate(test.model.graph.input):
        data = test.inputs.get(value.name)
        if index < first or not isinstance(data, np.ndarray):
            result.graph.input.append(value)
        else:
            result.graph.initializer.append(onnx.numpy_helper.from_array(data, value.name))
    return result if result.ByteSize() < LARGEST_SEED else test.model


def operator_tests() -> Iterator[tuple[NodeTest, int]]:
    """The first three tests of each operator, numbered."""
    taken: Counter[str] = Counter()
    for test in (test for test in node_tests() if "_expanded" not in test.name):
        operator = test.model.graph.node[0].op_type
        if taken[operator] < 3:
            yield test, taken[operator]
            taken[operator] += 1


def operator_models() -> Iterator[tuple[str, bytes]]:
    for test, count in operator_tests():
        yield MODEL_PIPELINES[count], with_constant_inputs(test, min(count, 1)).SerializeToString()


def untested_operators(program: str, texts: Iterable[bytes]) -> Iterator[onnx.ModelProto]:
    """A golden's node for each operator that ONNX has no test of, such as onnxruntime's own."""
    nodes = (test.model.graph.node[0] for test, _ in operator_tests())
    seen = {(node.domain, node.op_type) for node in nodes}
    for text in texts:
        typed = onnx.ModelProto.FromString(
            converted(program, text, "-o", "-", pipeline="infer-shapes")
        )
        for model in single_node_models(typed):
            node = model.graph.node[0]
            if (node.domain, node.op_type) not in seen and model.ByteSize() < LARGEST_SEED:
                seen.add((node.domain, node.op_type))
                yield model


def edge_seeds(others: Iterable[onnx.ModelProto]) -> Iterator[bytes]:
    """Each operator with wrong operands and attributes, both on an input and on constants."""
    lowering, folding = b"simplify,decompose,joint(wrt=0),simplify", b"fold,convert-opset(to=11)"
    starts = [(lowering, model) for model in others]
    for test in (test for test, count in operator_tests() if count == 0):
        starts.append((lowering, with_constant_inputs(test, 1)))
        starts.append((folding, with_constant_inputs(test, 0)))
    for pipeline, model in starts:
        yield from (pipeline + b"\n" + case.SerializeToString() for case in edge_cases(model))


def converted(program: str, model: bytes, *options: str, pipeline: str = "none") -> bytes:
    """Empty if the program refuses the model."""
    command = [program, "-q", "-p", pipeline, "-", *options]
    return subprocess.run(command, input=model, capture_output=True, check=False).stdout


def external_model() -> bytes:
    weight = onnx.numpy_helper.from_array(np.zeros(4, np.float32), "w")
    onnx.external_data_helper.set_external_data(weight, "weights.data", offset=8, length=16)
    weight.ClearField("raw_data")
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 18]> g () => (float[4] y) { y = Neg (w) }'
    )
    model.graph.initializer.append(weight)
    return model.SerializeToString()


def model_seeds(models: Iterable[tuple[str, bytes]]) -> Iterator[bytes]:
    for (own, model), other in zip(models, cycle(MODEL_PIPELINES)):
        if model:
            yield from (f"{pipeline}\n".encode() + model for pipeline in (own, other))


def rule_items(path: Path) -> list[str]:
    """The rules and functions of a built-in file, after the functions that it imports."""
    source = re.sub(r"#.*", "", path.read_text())
    items = re.split(r"(?m)^(?=rule |decompose |grad |def |import )", source)[1:]
    imported = [
        item
        for name in re.findall(r'(?m)^import "(.*)"', source)
        for item in rule_items(RULES / name)
        if item.startswith("def ")
    ]
    return [*dict.fromkeys(imported), *(item for item in items if not item.startswith("import "))]


def rule_seeds(models: list[bytes]) -> Iterator[bytes]:
    """Each built-in rule with the functions it calls, and the smallest model with its operators."""
    texts = sorted((model.decode(errors="replace") for model in models), key=len)
    operators = [set(re.findall(r"\b[A-Z]\w+", text)) for text in texts]
    for items in map(rule_items, sorted(RULES.glob("**/*.rules"))):
        for item in (item for item in items if not item.startswith("def ")):
            needed = item
            for function in reversed([other for other in items if other.startswith("def ")]):
                if re.search(rf"\b{function[4:].split('(')[0]}\(", needed):
                    needed = function + needed
            pattern = set(re.findall(r"\b[A-Z]\w+", re.split(r"=>|where|let |\w: ", item)[0]))
            model = next((t for t, has in zip(texts, operators, strict=True) if pattern <= has), "")
            yield f"{RULE_PIPELINES[item.split()[0]]}\n{needed}\0{model}".encode()


def target_seeds(models: list[bytes]) -> Iterator[bytes]:
    """Each entry of a built-in target, and the smallest model with its first operator."""
    texts = sorted((model.decode(errors="replace") for model in models), key=len)
    for path in sorted((ROOT / "targets").glob("*.target")):
        block = re.search(r"(?ms)^target .*?^}", re.sub(r"#.*", "", path.read_text()))
        for entry in re.findall(r"(?m)^  \S.*(?:\n   .*)*", block[0] if block else ""):
            operator = re.search(r"\b[A-Z]\w+|$", entry)
            model = next((text for text in texts if operator and f"= {operator[0]}" in text), "")
            yield f"none\ntarget t {{\n{entry}\n}}\0{model}".encode()


def safetensors_seeds() -> Iterator[bytes]:
    for dtype, size in {"F32": 4, "F16": 2, "BF16": 2, "F64": 8, "I64": 8, "F8_E5M2": 1}.items():
        entries = {
            "__metadata__": {"format": "pt"},
            "w": {"dtype": dtype, "shape": [2, 2], "data_offsets": [0, 4 * size]},
            "b": {"dtype": dtype, "shape": [2], "data_offsets": [4 * size, 6 * size]},
        }
        header = json.dumps(entries).encode()
        yield len(header).to_bytes(8, "little") + header + bytes(range(6 * size))


def adapter_seeds() -> Iterator[bytes]:
    shapes = {"fc.lora_A.weight": (1, 2), "fc.lora_B.weight": (2, 1), "fc.base_layer.bias": (2,)}
    config = {"peft_type": "LORA", "use_rslora": True, "alpha_pattern": {r"^[a-f]+\w?.*$": 2.5}}
    for dtype in (np.float32, np.float16):
        tensors = {f"base_model.model.{name}": np.ones(s, dtype) for name, s in shapes.items()}
        yield json.dumps(config).encode() + b"\0" + safetensors.numpy.save(tensors)


def npz_seeds() -> Iterator[bytes]:
    for x in (
        np.ones((3, 2), np.float32),
        np.ones((2, 2), ">f8", order="F"),
        np.array(["a", "bc"]),
    ):
        for save in (np.savez, np.savez_compressed):
            file = io.BytesIO()
            save(file, x=x, c=np.array(True))
            yield file.getvalue()


def write(folder: Path, seeds: Iterable[bytes], vocabulary: bytes = b"") -> None:
    """The dictionary holds the words of the seeds and of `vocabulary`."""
    folder.mkdir(parents=True, exist_ok=True)
    kept = [seed for seed in seeds if len(seed) < LARGEST_SEED]
    for index, seed in enumerate(kept):
        (folder / f"seed-{index}").write_bytes(seed)
    words = set(re.findall(rb"[A-Za-z_@][\w.-]{2,30}[(=]?", b" ".join([*kept, vocabulary])))
    folder.with_suffix(".dict").write_bytes(b"".join(b'"%s"\n' % word for word in sorted(words)))


def help_of_passes(program: str) -> bytes:
    listing = subprocess.check_output([program, "--list-passes"], text=True)
    names = re.findall(r"(?m)^ *([a-z-]+)  ", listing)
    return b"".join(subprocess.check_output([program, "--help", name]) for name in names)


def main(program: str, folder: Path) -> None:
    texts = [(pipeline, text.encode()) for pipeline, text in goldens()]
    binaries = list(operator_models())
    all_texts = texts + [(p, converted(program, model)) for p, model in binaries]
    all_binaries = binaries + [(p, converted(program, text, "-o", "-")) for p, text in texts]
    lowered = [text for pipeline, text in texts if "decompose" in pipeline]
    pipelines = {pipeline for pipeline, _ in texts} | {*MODEL_PIPELINES, *SAMPLE_PIPELINES}

    write(folder / "text", model_seeds(all_texts))
    write(folder / "binary", model_seeds([*all_binaries, ("simplify", external_model())]))
    write(folder / "edges", edge_seeds(untested_operators(program, lowered)))
    write(folder / "rules", rule_seeds([text for _, text in all_texts]))
    write(folder / "target", target_seeds([text for _, text in all_texts]))
    write(folder / "pipeline", map(str.encode, sorted(pipelines)), help_of_passes(program))
    write(folder / "safetensors", safetensors_seeds(), b"BOOL U16 U32 U64 C64 F8_E4M3 F8_E8M0")
    write(folder / "adapter", adapter_seeds(), b"lora_alpha init_lora_weights modules_to_save")
    write(folder / "npz", npz_seeds())


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
