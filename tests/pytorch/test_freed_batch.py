"""Models that were exported with static shapes, freed and run at another batch size."""

import numpy as np
import pytest
import timm
import torch
import transformers

from support import optimize, run

SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        result = self.model(*inputs)
        return result if isinstance(result, torch.Tensor) else result[0]


def build(name: str) -> tuple[torch.nn.Module, dict[str, torch.Tensor]]:
    images = {"x": torch.randn(3, 3, 32, 32)}
    if name == "resnet":
        return timm.create_model("resnet10t", num_classes=5), images
    if name == "vit":
        vit = transformers.ViTConfig(image_size=32, patch_size=8, **SMALL)
        return transformers.ViTModel(vit), images
    mask = (torch.arange(7) < torch.tensor([[6], [3], [5]])).long()
    bert = transformers.BertModel(transformers.BertConfig(vocab_size=50, **SMALL))
    return bert, {"x": torch.randint(50, (3, 7)), "mask": mask}


@pytest.mark.parametrize(("dynamo", "batch"), [(False, 1), (False, 2), (True, 1)])
@pytest.mark.parametrize("name", ["resnet", "bert", "vit"])
def test_freed_batch(tmp_path, name, dynamo, batch):
    torch.manual_seed(0)
    network, inputs = build(name)
    module, path = FirstOutput(network).eval(), tmp_path / "static.onnx"
    example = tuple(x[:batch] for x in inputs.values())
    torch.onnx.export(module, example, path, dynamo=dynamo, input_names=list(inputs))
    shapes = ",".join(f"{key}=[N,{','.join(map(str, x.shape[1:]))}]" for key, x in inputs.items())
    freed = optimize(path, f"set-shapes({shapes}),simplify")
    (actual,) = run(freed, {key: x.numpy() for key, x in inputs.items()}).values()
    np.testing.assert_allclose(actual, module(*inputs.values()).detach(), atol=1e-5)
