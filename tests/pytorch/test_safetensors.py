"""Our safetensors files open in the safetensors package, and its files open here."""

import json

import torch
from onnx import TensorProto, helper
from safetensors.torch import load_file, save_file

from support import optimize

TYPES = {
    torch.bool: TensorProto.BOOL,
    torch.uint8: TensorProto.UINT8,
    torch.int8: TensorProto.INT8,
    torch.int16: TensorProto.INT16,
    torch.int32: TensorProto.INT32,
    torch.int64: TensorProto.INT64,
    torch.float8_e4m3fn: TensorProto.FLOAT8E4M3FN,
    torch.float8_e5m2: TensorProto.FLOAT8E5M2,
    torch.float16: TensorProto.FLOAT16,
    torch.bfloat16: TensorProto.BFLOAT16,
    torch.float32: TensorProto.FLOAT,
    torch.float64: TensorProto.DOUBLE,
}


def test_every_type_makes_the_round_trip(tmp_path):
    tensors = {
        f'"{dtype}" é{shape}': torch.arange(torch.Size(shape).numel()).reshape(shape).to(dtype)
        for dtype in TYPES
        for shape in [(), (0, 2), (3, 5)]
    }
    ports = [helper.make_tensor_value_info(n, TYPES[t.dtype], t.shape) for n, t in tensors.items()]
    model = helper.make_model(helper.make_graph([], "g", ports, ports), ir_version=10)
    signature = {
        "version": 1,
        "inputs": [{"name": name, "kind": "buffer"} for name in tensors],
        "outputs": [{"name": name, "kind": "saved"} for name in tensors],
    }
    helper.set_model_props(model, {"onnxopt.signature": json.dumps(signature)})

    theirs, ours = tmp_path / "theirs.safetensors", tmp_path / "ours.safetensors"
    save_file(tensors, theirs, metadata={"format": "pt"})
    optimize(model, f'bind-weights(file="{theirs}"),strip-weights(file="{ours}")')
    loaded = load_file(ours)
    assert loaded.keys() == tensors.keys()
    for name, tensor in tensors.items():
        assert loaded[name].dtype == tensor.dtype
        assert torch.equal(loaded[name].double(), tensor.double())
