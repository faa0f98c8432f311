"""The benchmark's networks: real architectures with random weights. Runs where PyTorch is.

networks.py export NAME.EXPORTER FOLDER    writes the model and its inputs
networks.py joint NAME                     prints the seconds of PyTorch's own joint export
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import torchvision
import transformers
from torch.export.experimental import _export_forward_backward

Network = tuple[Any, dict[str, Any]]  # a module, and its arguments by name
LARGEST_INLINE = 2**31 - 2**24


def wrapped(inner: Any, forward: Callable[..., Any]) -> Any:
    """A module with the parameters of `inner`; `forward` gets it as `self`."""
    module = type("Wrapped", (torch.nn.Module,), {"forward": forward})()
    module.inner = inner
    return module


def tokens() -> dict[str, Any]:
    mask = torch.ones(2, 16, dtype=torch.int64)
    mask[0, -3:] = 0
    return {"ids": torch.randint(256, (2, 16)), "mask": mask}


def text(model: Any) -> Network:
    def forward(self: Any, ids: Any, mask: Any) -> Any:
        return self.inner(input_ids=ids, attention_mask=mask)[0]

    return wrapped(model, forward), tokens()


def llama(words: int, width: int, inner: int, layers: int, heads: int, shared: int) -> Network:
    config = transformers.LlamaConfig(
        vocab_size=words,
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=shared,
        use_cache=False,
    )
    return text(transformers.LlamaForCausalLM(config))


NETWORKS: dict[str, Callable[[], Network]] = {
    "resnet18": lambda: (torchvision.models.resnet18(), {"x": torch.randn(2, 3, 224, 224)}),
    "bert": lambda: text(
        transformers.BertModel(transformers.BertConfig(use_cache=False), add_pooling_layer=False)
    ),
    "mobilenet": lambda: (
        torchvision.models.mobilenet_v3_small(),
        {"x": torch.randn(2, 3, 224, 224)},
    ),
    "gpt2": lambda: text(transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False))),
    "llama_deep": lambda: llama(256, 32, 88, 80, 4, 2),
    "llama_wide": lambda: llama(32000, 2048, 5632, 11, 32, 4),  # half of TinyLlama's layers
}


def build(name: str) -> Network:
    torch.manual_seed(0)
    module, arguments = NETWORKS[name]()
    # Fresh biases and statistics are all equal, and exporters would merge them.
    for tensor in module.state_dict().values():
        if tensor.is_floating_point() and tensor.ndim == 1:
            tensor.add_(0.1 * torch.rand_like(tensor))
    return module.eval(), arguments


def export(case: str, folder: Path) -> None:
    name, exporter = case.split(".")
    module, arguments = build(name)
    axes = {0: "batch", 1: "length"} if "ids" in arguments else {0: "batch"}
    options: dict[str, Any] = {"input_names": list(arguments), "output_names": ["y"]}
    if exporter == "dynamo":
        options |= {"dynamo": True, "optimize": False, "dynamic_shapes": [axes] * len(arguments)}
    else:
        options |= {"dynamo": False, "opset_version": 17}
        options |= {"dynamic_axes": dict.fromkeys(arguments, axes)}
    np.savez(folder / f"{case}.inputs.npz", **{k: v.numpy() for k, v in arguments.items()})
    # Each exporter scatters large weights in its own way.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path = Path(scratch) / f"{case}.onnx"
        torch.onnx.export(module, tuple(arguments.values()), str(path), **options)
        large = sum(file.stat().st_size for file in path.parent.iterdir()) > LARGEST_INLINE
        model = onnx.load(path)
    data = folder / f"{case}.onnx.data"
    data.unlink(missing_ok=True)
    onnx.save(model, folder / path.name, save_as_external_data=large, location=data.name)


def joint_seconds(name: str) -> float:
    """Imports and building the module are not counted, and nothing is written."""
    module, arguments = build(name)
    with_loss = wrapped(module, lambda self, *inputs: self.inner(*inputs).sum())
    start = time.perf_counter()
    _export_forward_backward(torch.export.export(with_loss, tuple(arguments.values())))
    return time.perf_counter() - start


if __name__ == "__main__":
    if sys.argv[1] == "export":
        export(sys.argv[2], Path(sys.argv[3]))
    else:
        print(joint_seconds(sys.argv[2]))
