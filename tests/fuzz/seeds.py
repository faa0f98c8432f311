"""Writes the fuzzers' first inputs and dictionaries: seeds.py PROGRAM FOLDER.

They come from the goldens, the built-in rules, the program's own help and ONNX's operator tests.
"""

import io
import json
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import onnx
from edges import edge_cases

ROOT = Path(__file__).resolve().parents[2]
OPERATOR_TESTS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
LARGEST_SEED = 3000

MODEL_PIPELINES = [
    "simplify",
    "decompose,simplify",
    "joint(wrt=*),simplify",
    "convert-opset(to=11),infer-shapes",
    "loss(kind=mse),joint(wrt=*),optimizer(kind=adam)",
    "convert-opset(to=23),fuse",
    "joint(wrt=*),partition(part=backward)",
    "mode(train=true),lift-constants(to=inputs),strip-weights",
]
SAMPLE_PIPELINES = [
    'repeat(inline(keep="local.Act"),cse,dce),decompose(keep=Gemm,ops=Softmax)',
    "simplify(skip=fuse,exact=true),eliminate-casts(lossy=true)",
    "mode(train=true),loss(kind=cross-entropy,output=0,axis=1,ignore-index=-100),joint",
    "loss(kind=bce,soft=true),joint(freeze=b),optimizer(kind=lamb,lr=0.01),simplify",
    "mutate(output=next,target=mean),joint(loss=y,wrt=@parameters,wrt=x,detach=h,seed=1)",
    "joint,partition(part=forward),set-shapes(N=4)",
    "set-shapes(x=[B,2]),extract(input=h,output=d),convert-opset(to=9)",
    "strip-weights(file=weights),bind-weights(file=weights)",
    "rewrite(rules=none,list=true)",
]
RULE_PIPELINES = {"rule": "rewrite", "decompose": "decompose", "grad": "joint(wrt=*)"}


def goldens() -> Iterator[tuple[str, str]]:
    """Each golden's pipeline, and its model without the comments."""
    for path in sorted(ROOT.glob("tests/golden/**/*.onnxtxt")):
        text = path.read_text(errors="replace").split("# EXPECT:")[0]
        command = re.search(r"^# RUN: .* -p (.*)", text, re.MULTILINE)
        if command:
            yield shlex.split(command[1])[0], re.sub(r"(?m)^# .*\n", "", text)


def with_constant_inputs(model: onnx.ModelProto, folder: Path, first: int) -> onnx.ModelProto:
    """The inputs from `first` on become initializers, for the evaluator and the shape rules."""
    result = onnx.ModelProto.FromString(model.SerializeToString())
    del result.graph.input[:]
    for index, value in enumerate(model.graph.input):
        data = folder / "test_data_set_0" / f"input_{index}.pb"
        if index < first or not value.type.HasField("tensor_type"):
            result.graph.input.append(value)
        else:
            result.graph.initializer.append(onnx.load_tensor(data))
            result.graph.initializer[-1].name = value.name
    return result


def operator_tests() -> Iterator[tuple[Path, onnx.ModelProto, int]]:
    """The first three tests of each operator, numbered."""
    taken: dict[str, int] = {}
    for path in sorted(OPERATOR_TESTS.glob("*/model.onnx")):
        model = onnx.load(path)
        operator = model.graph.node[0].op_type
        count = taken.get(operator, 0)
        if "_expanded" not in path.parent.name and count < 3:
            taken[operator] = count + 1
            yield path, model, count


def operator_models() -> Iterator[tuple[str, bytes]]:
    for path, model, count in operator_tests():
        data = with_constant_inputs(model, path.parent, min(count, 1)).SerializeToString()
        yield (
            MODEL_PIPELINES[count],
            data if len(data) < LARGEST_SEED else model.SerializeToString(),
        )


def edge_seeds() -> Iterator[bytes]:
    """Each operator with wrong operands and attributes, both on an input and on constants."""
    pipelines = {
        1: b"simplify,decompose,joint(wrt=0),simplify\n",
        0: b"fold,convert-opset(to=11)\n",
    }
    for path, model, count in operator_tests():
        for first, pipeline in pipelines.items() if count == 0 else ():
            start = with_constant_inputs(model, path.parent, first)
            for case in edge_cases(start if start.ByteSize() < LARGEST_SEED else model):
                yield pipeline + case.SerializeToString()


def converted(program: str, model: bytes, *options: str) -> bytes:
    """Empty if the program refuses the model."""
    command = [program, "-q", "-p", "none", "-", *options]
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


def rule_seeds(models: list[bytes]) -> Iterator[bytes]:
    """Each built-in rule with the functions it calls, and the smallest model with its operators."""
    texts = sorted((model.decode(errors="replace") for model in models), key=len)
    operators = [set(re.findall(r"\b[A-Z]\w+", text)) for text in texts]
    for path in sorted(ROOT.glob("patterns/rules/*/*.rules")):
        source = re.sub(r"#.*", "", path.read_text())
        items = re.split(r"(?m)^(?=rule |decompose |grad |def )", source)[1:]
        for item in (item for item in items if not item.startswith("def ")):
            needed = item
            for function in reversed([other for other in items if other.startswith("def ")]):
                if function[4:].split("(")[0] + "(" in needed:
                    needed = function + needed
            pattern = set(re.findall(r"\b[A-Z]\w+", re.split(r"=>|where|let |\w: ", item)[0]))
            model = next((t for t, has in zip(texts, operators, strict=True) if pattern <= has), "")
            yield f"{RULE_PIPELINES[item.split()[0]]}\n{needed}\0{model}".encode()


def safetensors_seeds() -> Iterator[bytes]:
    for dtype, size in {"F32": 4, "F16": 2, "BF16": 2, "F64": 8, "I64": 8, "F8_E5M2": 1}.items():
        entries = {
            "__metadata__": {"format": "pt"},
            "w": {"dtype": dtype, "shape": [2, 2], "data_offsets": [0, 4 * size]},
            "b": {"dtype": dtype, "shape": [2], "data_offsets": [4 * size, 6 * size]},
        }
        header = json.dumps(entries).encode()
        yield len(header).to_bytes(8, "little") + header + bytes(range(6 * size))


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
    pipelines = {pipeline for pipeline, _ in texts} | {*MODEL_PIPELINES, *SAMPLE_PIPELINES}

    write(folder / "text", model_seeds(all_texts))
    write(folder / "binary", model_seeds([*all_binaries, ("simplify", external_model())]))
    write(folder / "edges", edge_seeds())
    write(folder / "rules", rule_seeds([text for _, text in all_texts]))
    write(folder / "pipeline", map(str.encode, sorted(pipelines)), help_of_passes(program))
    write(folder / "safetensors", safetensors_seeds(), b"BOOL U16 U32 U64 C64 F8_E4M3 F8_E8M0")
    write(folder / "npz", npz_seeds())


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
