"""Architectures from several fields, from both exporters, get autograd's gradients."""

import pytest
import torch
import torchvision
import transformers as hf
from torch import nn
from torch.nn import functional as F
from torchvision.models.segmentation.deeplabv3 import DeepLabHead

from architectures import trained_looking
from exporting import EXPORTERS, assert_gradients_match, export


class Field(nn.Module):
    """One tensor of a transformers model's result."""

    def __init__(self, model, name):
        super().__init__()
        self.model, self.name = model, name

    def forward(self, x):
        return getattr(self.model(x), self.name)


def wav2vec2():
    config = hf.Wav2Vec2Config(
        vocab_size=12,
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=24,
        conv_dim=(8, 8),
        conv_stride=(5, 2),
        conv_kernel=(10, 3),
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
        mask_time_prob=0.0,
    )
    return Field(hf.Wav2Vec2ForCTC(config), "logits")


def segformer():
    config = hf.SegformerConfig(
        num_encoder_blocks=2,
        depths=[1, 1],
        sr_ratios=[2, 1],
        hidden_sizes=[8, 16],
        patch_sizes=[7, 3],
        strides=[4, 2],
        num_attention_heads=[1, 2],
        mlp_ratios=[2, 2],
        decoder_hidden_size=8,
        num_labels=3,
    )
    return Field(hf.SegformerForSemanticSegmentation(config), "logits")


class DeepLab(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 4, 3, 2, 1),
            nn.BatchNorm2d(4),
            nn.ReLU6(),
            nn.MaxPool2d(3, 2, ceil_mode=True),
        )
        self.head = DeepLabHead(4, 3, atrous_rates=(2, 3))

    def forward(self, image):
        scores = self.head(self.stem(image))
        return F.interpolate(scores, size=image.shape[-2:], mode="bilinear", align_corners=False)


class Detector(nn.Module):
    """A feature pyramid, a dense head that keeps its best boxes, and a RoIAlign head."""

    def __init__(self):
        super().__init__()
        self.fine = nn.Sequential(nn.Conv2d(3, 6, 3, 2, 1), nn.LeakyReLU(0.1))
        self.coarse = nn.Sequential(nn.Conv2d(6, 8, 3, 2, 1), nn.Mish())
        self.pyramid = torchvision.ops.FeaturePyramidNetwork([6, 8], 4)
        self.dense = nn.Conv2d(4, 5, 3, padding=1)
        self.classes = nn.Linear(16, 5)
        self.register_buffer(
            "regions", torch.tensor([[0, 1.0, 2.0, 11.0, 9.5], [0, 4.5, 0.0, 15.0, 14.0]])
        )

    def forward(self, image):
        fine = self.fine(image)
        levels = self.pyramid({"fine": fine, "coarse": self.coarse(fine)})
        raw = torch.cat([self.dense(level).flatten(2) for level in levels.values()], 2)
        centre, size, score = raw.transpose(1, 2).split([2, 2, 1], dim=2)
        boxes = torch.cat([centre.sigmoid(), size.clamp(max=0.2).exp(), score], 2)
        best = boxes.gather(1, score.topk(3, dim=1).indices.expand(-1, -1, 5))
        crops = torchvision.ops.roi_align(levels["fine"], self.regions, 2, 0.5, 2, aligned=False)
        return best + self.classes(crops.flatten(1)).mean(0)


class Denoiser(nn.Module):
    """A diffusion U-Net's parts: a time embedding that modulates, self-attention, resampling."""

    def __init__(self):
        super().__init__()
        self.time = nn.Sequential(nn.Linear(8, 16), nn.SiLU(), nn.Linear(16, 16))
        self.stem = nn.Conv2d(3, 8, 3, padding=1)
        self.norm = nn.GroupNorm(2, 8)
        self.down = nn.Conv2d(8, 8, 3, 2)
        self.qkv = nn.Conv2d(8, 24, 1)
        self.out = nn.Conv2d(16, 3, 3, padding=1, padding_mode="reflect")

    def forward(self, image, step):
        angles = step[:, None] * torch.exp(-torch.arange(4, dtype=step.dtype))
        scale, shift = self.time(torch.cat([angles.sin(), angles.cos()], 1))[..., None, None].chunk(
            2, 1
        )
        skip = F.silu(self.norm(self.stem(image)) * (1 + scale) + shift)
        low = self.down(F.pad(skip, (0, 1, 0, 1)))
        q, k, v = self.qkv(low).flatten(2).chunk(3, 1)
        weights = torch.einsum("bci,bcj->bij", q, k).softmax(-1)
        low = low + torch.einsum("bij,bcj->bci", weights, v).reshape(low.shape)
        return self.out(torch.cat([F.interpolate(low, scale_factor=2.0), skip], 1))


class Translator(nn.Module):
    """A bidirectional GRU encoder, and an LSTM cell that attends to it."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(20, 6)
        self.encoder = nn.GRU(6, 4, batch_first=True, bidirectional=True)
        self.cell = nn.LSTMCell(8, 8)

    def forward(self, ids):
        memory, _ = self.encoder(self.embed(ids))
        state, outputs = (memory.mean(1), memory.amax(1)), []
        for _ in range(2):
            weights = torch.bmm(memory, state[0].unsqueeze(2)).softmax(1)
            state = self.cell((weights * memory).sum(1), state)
            outputs.append(state[0])
        return torch.stack(outputs, 1)


class GraphAttention(nn.Module):
    """Attention over the edges of a fixed graph, for a batch of node features."""

    def __init__(self):
        super().__init__()
        self.project, self.score, self.gate = nn.Linear(5, 4), nn.Linear(8, 1), nn.PReLU()
        self.register_buffer("source", torch.randint(6, (14,)))
        self.register_buffer("target", torch.arange(14) % 6)

    def forward(self, features):
        nodes = self.project(features)
        sent, received = nodes[:, self.source], nodes[:, self.target]
        weights = self.gate(self.score(torch.cat([sent, received], 2))).exp().expand_as(sent)
        slots = self.target[None, :, None].expand_as(sent)
        total = torch.zeros_like(nodes).scatter_add(1, slots, weights)
        mixed = torch.zeros_like(nodes).scatter_add(1, slots, weights * sent) / total
        return F.normalize(F.elu(mixed + nodes), dim=2)


class FlowUpscaler(nn.Module):
    """Video super-resolution: warps by a predicted flow, then shuffles channels into pixels."""

    def __init__(self):
        super().__init__()
        self.flow = nn.Conv2d(3, 2, 3, padding=1, padding_mode="replicate")
        self.body = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1),
            nn.InstanceNorm2d(8, affine=True),
            nn.Softplus(),
            nn.PixelShuffle(2),
        )

    def forward(self, image):
        grid = self.flow(image).tanh().permute(0, 2, 3, 1)
        return self.body(F.grid_sample(image, grid, align_corners=False))


class Experts(nn.Module):
    """A mixture of gated experts that routes each token to two."""

    def __init__(self):
        super().__init__()
        self.router = nn.Linear(6, 4)
        self.up, self.down = nn.Parameter(torch.randn(4, 6, 10)), nn.Parameter(torch.randn(4, 5, 6))

    def forward(self, tokens):
        scores, chosen = self.router(tokens).topk(2, dim=-1)
        hidden = F.glu(tokens[:, :, None, None] @ self.up[chosen], -1)
        mixed = ((hidden @ self.down[chosen]).squeeze(3) * scores.softmax(-1)[..., None]).sum(2)
        return mixed.cumsum(1).logsumexp(-1)


def floats(*shape):
    return lambda batch: (torch.randn(batch, *shape),)


ARCHITECTURES = {
    "wav2vec2": (wav2vec2, floats(120)),
    "segformer": (segformer, floats(3, 16, 16)),
    "deeplab": (DeepLab, floats(3, 16, 16)),
    "detector": (Detector, floats(3, 16, 16)),
    "denoiser": (Denoiser, lambda batch: (torch.randn(batch, 3, 8, 8), 10 * torch.rand(batch))),
    "translator": (Translator, lambda batch: (torch.randint(20, (batch, 4)),)),
    "graph-attention": (GraphAttention, floats(6, 5)),
    "flow-upscaler": (FlowUpscaler, floats(3, 6, 6)),
    "experts": (Experts, floats(3, 6)),
}


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_gradients_at_two_batch_sizes(name, exporter):
    torch.manual_seed(0)
    make_module, make_batch = ARCHITECTURES[name]
    module, batches = trained_looking(make_module()), [make_batch(2), make_batch(3)]
    # With folding, TorchScript merges and reorders weights until they are no longer the module's.
    options = {"do_constant_folding": False} if exporter == "torchscript" else {}
    assert_gradients_match(module, export(module, batches[0], exporter, **options), batches)
