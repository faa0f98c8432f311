"""Models for the tests of adapters, and ways to look at them."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper
from safetensors.numpy import save_file

from .gradients import signature
from .models import Model
from .program import optimize
from .published import weights_of
from .runtime import Values


def model_of(
    text: str, weights: dict[str, Any], opset: int = 18, functions: str = ""
) -> onnx.ModelProto:
    """`text` is a graph, whose nodes are named [so]. It gets those of the weights that it reads."""
    imports = f'"" : {opset}, "com.microsoft" : 1, "local" : 1'
    model = onnx.parser.parse_model(
        f"<ir_version: 10, opset_import: [{imports}]> {text} {functions}"
    )
    words = set(text.translate(str.maketrans('(),"', "    ")).split())
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name)
        for name, value in weights.items()
        if name in words
    )
    return model


def adapters_of(model: onnx.ModelProto) -> Values:
    return {n: w for n, w in weights_of(model).items() if n.endswith((".lora_A", ".lora_B"))}


def adapted_weights(model: Model, pipeline: str = "lora") -> list[str]:
    names = adapters_of(optimize(model, pipeline))
    return sorted(name.removesuffix(".lora_A") for name in names if name.endswith("A"))


def parameters_of(model: Model, pipeline: str = "joint") -> list[str]:
    inputs = signature(optimize(model, pipeline))["inputs"]
    return sorted(entry["name"] for entry in inputs if entry["kind"] == "parameter")


def trained(model: onnx.ModelProto, folder: Path, *, check: bool = True) -> onnx.ModelProto:
    """With random adapters, which are bound as a checkpoint would be."""
    rng = np.random.default_rng(1)
    state = {n: rng.normal(0, 0.2, w.shape).astype(w.dtype) for n, w in adapters_of(model).items()}
    save_file(state, folder / "state.safetensors")
    return optimize(model, f'bind-weights(file="{folder}/state.safetensors")', check=check)


def change_of(adapters: Values, name: str, alpha: float = 8) -> np.ndarray:
    """What they add to a weight of the shape [in, out]."""
    a, b = adapters[f"{name}.lora_A"], adapters[f"{name}.lora_B"]
    return np.asarray(alpha / len(a) * (b @ a).T)


def with_weights(model: onnx.ModelProto, weights: Values) -> onnx.ModelProto:
    result = onnx.ModelProto()
    result.CopyFrom(model)
    for tensor in result.graph.initializer:
        if tensor.name in weights:
            dtype = numpy_helper.to_array(tensor).dtype
            tensor.CopyFrom(
                numpy_helper.from_array(weights[tensor.name].astype(dtype), tensor.name)
            )
    return result


def decoder(root: str = "model.", head: str = "lm_head") -> onnx.ModelProto:
    """One block, named as the TorchScript exporter names it, and a head tied to the embedding."""
    rng = np.random.default_rng(0)
    block = "/" + root.replace(".", "/") + "layers.0"
    shapes: dict[str, tuple[int, ...]] = {
        "onnx::q": (8, 8),
        "onnx::k": (8, 8),
        "onnx::v": (8, 8),
        "onnx::up": (8, 12),
    }
    shapes |= {"onnx::down": (12, 8), f"{root}embed.weight": (16, 8), f"{root}norm.weight": (8,)}
    bias = f"{root}layers.0.mlp.up_proj.bias"
    weights = {n: rng.normal(0, 0.4, s).astype("f") for n, s in (shapes | {bias: (12,)}).items()}
    text = f"""g (int64[N,S] ids) => (float[N,S,16] logits, float[N,S,8] values) {{
      x = Gather ("{root}embed.weight", ids)
      ["{block}/self_attn/q_proj/MatMul"] q = MatMul (x, "onnx::q")
      ["{block}/self_attn/k_proj/MatMul"] k = MatMul (x, "onnx::k")
      ["{block}/self_attn/v_proj/MatMul"] values = MatMul (x, "onnx::v")
      keys = Transpose <perm = [0, 2, 1]> (k)
      scores = MatMul (q, keys)
      shares = Softmax (scores)
      mixed = MatMul (shares, values)
      ["{block}/mlp/up_proj/MatMul"] product = MatMul (mixed, "onnx::up")
      ["{block}/mlp/up_proj/Add"] up = Add ("{bias}", product)
      active = Tanh (up)
      ["{block}/mlp/down_proj/MatMul"] down = MatMul (active, "onnx::down")
      sum = Add (x, down)
      normal = LayerNormalization (sum, "{root}norm.weight")
      table = Transpose ("{root}embed.weight")
      ["/{head.replace(".", "/")}/MatMul"] logits = MatMul (normal, table)
    }}"""
    return model_of(text, weights)


TOKENS = {"ids": np.array([[3, 1, 4, 15, 9], [2, 6, 5, 3, 5]])}
