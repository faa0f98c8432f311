"""The forward half saves no more than autograd does."""

import pytest
import torch
import torchvision
import transformers

from exporting import EXPORTERS, export, feeds_of
from support.halves import Halves


class Classifier(torch.nn.Module):
    def __init__(self, **sizes):
        super().__init__()
        self.bert = transformers.BertForSequenceClassification(transformers.BertConfig(**sizes))

    def forward(self, tokens, mask):
        return self.bert(tokens, mask).logits


def bert():
    sizes = {"hidden_size": 64, "intermediate_size": 256, "num_attention_heads": 2}
    module = Classifier(vocab_size=100, num_hidden_layers=2, **sizes)
    return module, (torch.randint(100, (2, 32)), torch.ones(2, 32, dtype=torch.int64))


def resnet18():
    return torchvision.models.resnet18(num_classes=10), (torch.randn(2, 3, 32, 32),)


def bytes_saved_by_autograd(module, arguments):
    """Each storage counts once, and those of parameters, buffers and inputs not at all."""
    storages = {}

    def pack(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        module(*arguments)
    for free in (*module.parameters(), *module.buffers(), *arguments):
        storages.pop(free.untyped_storage().data_ptr(), None)
    return sum(storage.nbytes() for storage in storages.values())


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("make", [bert, resnet18])
def test_no_more_is_saved_than_by_autograd(make, exporter):
    torch.manual_seed(0)
    module, arguments = make()
    with torch.no_grad():  # the TorchScript exporter merges equal weights
        for weight in module.parameters():
            weight += 0.01 * torch.randn_like(weight)
    options = {"do_constant_folding": False} if exporter == "torchscript" else {}
    model = export(module.eval(), arguments, exporter, **options)
    limit = bytes_saved_by_autograd(module, arguments)
    for pipeline in ("joint,", "decompose,joint,", "decompose,joint,simplify,"):
        assert 0 < Halves(model, pipeline).saved_bytes(feeds_of(arguments)) <= limit, pipeline
