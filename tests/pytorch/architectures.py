"""Small, random-weight models of real architectures, and published files, for `simplify`.

As a script it writes every case and its inputs into a folder, which tools/bench/ can measure:

    PYTHONPATH=tests/reference python tests/pytorch/architectures.py FOLDER [GLOB]
"""

import fnmatch
import io
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import skl2onnx
import timm
import torch
import torchvision
import transformers as hf
from huggingface_hub import hf_hub_download
from sklearn import compose, decomposition, ensemble, impute, linear_model, preprocessing
from sklearn.pipeline import make_pipeline
from torch import nn

TEXT = {"vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
DECODER = TEXT | {"intermediate_size": 48, "use_cache": False}


class Text(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.model = hf.AutoModel.from_config(config)

    def forward(self, ids, mask):
        return self.model(input_ids=ids, attention_mask=mask).last_hidden_state


def generator():
    return nn.Sequential(
        *(nn.ConvTranspose2d(3, 8, 4, 2, 1, bias=False), nn.BatchNorm2d(8), nn.Mish()),
        *(nn.ZeroPad2d(1), nn.Conv2d(8, 8, 3), nn.GroupNorm(2, 8), nn.SiLU()),
        *(nn.AvgPool2d(3, 2, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        *(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.GELU("tanh"), nn.Linear(16, 4)),
    )


def encoder():
    layer = nn.TransformerEncoderLayer(32, 4, 48, batch_first=True, activation="gelu")
    return nn.Sequential(nn.Embedding(64, 32), nn.TransformerEncoder(layer, 2))


def image(batch, _length):
    return (torch.randn(batch, 3, 32, 32),)


def nine_tokens(batch, _length):
    """A trace of nn.MultiheadAttention holds for one length only."""
    return (torch.randint(2, 64, (batch, 9)),)


def padded_tokens(batch, length):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[0, -2:] = 0
    return torch.randint(2, 64, (batch, length)), mask


def text(config, **options):
    return lambda: Text(config(**options)), padded_tokens


# Each has a module and a maker of its arguments.
ARCHITECTURES = {
    "distilbert": text(hf.DistilBertConfig, hidden_dim=48, **TEXT),
    "qwen2": text(hf.Qwen2Config, num_key_value_heads=2, **DECODER),
    "gpt_neox": text(hf.GPTNeoXConfig, **DECODER),
    "opt": text(hf.OPTConfig, ffn_dim=48, word_embed_proj_dim=32, use_cache=False, **TEXT),
    "encoder": (encoder, nine_tokens),
    "generator": (generator, image),
    "densenet": (lambda: torchvision.models.DenseNet(4, (2, 2), 8, num_classes=4), image),
    "shufflenet": (
        lambda: torchvision.models.ShuffleNetV2([2, 2, 1], [8, 16, 24, 32, 32], 4),
        image,
    ),
    "efficientnet": (
        lambda: timm.create_model("test_efficientnet", pad_type="same", num_classes=4),
        image,
    ),
    "deit": (
        lambda: timm.create_model(
            "deit3_small_patch16_224", img_size=32, embed_dim=24, depth=2, num_classes=4
        ),
        image,
    ),
}
EXPORTS = [f"{name}.{exporter}" for name in ARCHITECTURES for exporter in ("ts", "dynamo")] + [
    f"{name}.dynamo23" for name in ("distilbert", "qwen2", "gpt_neox", "generator", "deit")
]

PUBLISHED = {
    "minilm.float": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm.quantized": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper.ljspeech": (
        "rhasspy/piper-voices",
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    ),
    "kokoro.float": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}


def trained_looking(module):
    """Fresh biases and statistics are all 0 or 1, which would hide a wrong fusion."""
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point() and tensor.min() == tensor.max():
            tensor.uniform_(*((-0.3, 0.3) if name.endswith(("bias", "mean")) else (0.5, 1.5)))
    return module.eval()


def exported(case):
    name, exporter = case.split(".")
    make_module, make_arguments = ARCHITECTURES[name]
    torch.manual_seed(0)
    module, arguments = trained_looking(make_module()), make_arguments(2, 9)
    names = [f"x{index}" for index in range(len(arguments))]
    axes = {0: "batch", 1: "length"} if make_arguments is padded_tokens else {0: "batch"}
    options = {"input_names": names, "output_names": ["y"]}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if exporter == "ts":
            file = io.BytesIO()
            options |= {"opset_version": 17, "dynamic_axes": dict.fromkeys(names, axes)}
            torch.onnx.export(module, arguments, file, dynamo=False, **options)
            return onnx.load_from_string(file.getvalue())
        options |= {"optimize": False, "verbose": False, "dynamic_shapes": [axes] * len(names)}
        options |= {"opset_version": 23} if exporter == "dynamo23" else {}
        return torch.onnx.export(module, arguments, dynamo=True, **options).model_proto


def published(case):
    return Path(hf_hub_download(*PUBLISHED[case]))


def table(rows):
    """Four columns of numbers, with gaps in the first, and one of categories."""
    rng = np.random.default_rng(rows)
    columns = np.c_[rng.standard_normal((rows, 4)), rng.integers(0, 3, rows)].astype(np.float32)
    columns[::7, 0] = np.nan
    return columns


def pipeline():
    numbers = make_pipeline(
        impute.SimpleImputer(), preprocessing.StandardScaler(), decomposition.PCA(3)
    )
    columns = compose.make_column_transformer(
        (numbers, [0, 1, 2, 3]), (preprocessing.OneHotEncoder(sparse_output=False), [4])
    )
    voters = [
        ("forest", ensemble.RandomForestClassifier(5, random_state=0)),
        ("linear", linear_model.LogisticRegression()),
    ]
    vote = ensemble.VotingClassifier(voters, voting="soft", flatten_transform=False)
    data = table(200)
    fitted = make_pipeline(columns, vote).fit(data, (data[:, 1] + data[:, 4] > 1).astype(np.int64))
    return skl2onnx.to_onnx(fitted, data[:1], target_opset=18, options={"zipmap": False})


def feeds(case, batch, length):
    name = case.split(".")[0]
    torch.manual_seed(batch)
    if name in ARCHITECTURES:
        arguments = ARCHITECTURES[name][1](batch, length)
        return {f"x{index}": value.numpy() for index, value in enumerate(arguments)}
    if name == "sklearn":
        return {"X": table(batch)}
    ids, mask = (value.numpy() for value in padded_tokens(batch, length))
    if name == "minilm":
        return {"input_ids": ids + 2000, "attention_mask": mask, "token_type_ids": 0 * ids}
    if name == "piper":  # With both noise scales zero, the voice is not random.
        scales = np.float32([0, 1, 0])
        return {"input": ids[:1], "input_lengths": np.int64([length]), "scales": scales}
    style = (0.1 * torch.randn(1, 256)).numpy()
    return {"input_ids": ids[:1], "style": style, "speed": np.float32([1])}


def write_cases(folder, pattern="*"):
    for case in fnmatch.filter([*EXPORTS, *PUBLISHED, "sklearn.pipeline"], pattern):
        path = Path(folder) / f"{case}.onnx"
        if case in PUBLISHED and not path.exists():
            path.symlink_to(published(case))
        elif not path.exists():
            onnx.save(exported(case) if case in EXPORTS else pipeline(), path)
        np.savez(path.with_suffix(".inputs.npz"), **feeds(case, 2, 16))


if __name__ == "__main__":
    write_cases(*sys.argv[1:])
