"""Tokenises labelled sentences: make_data.py TOKENIZER TRAIN TEST [CSV]

CSV has a label and a text in each row. Without it, the texts are the first lines of the docstrings
in four of Python's packages, and the label is the package. Every fifth text goes into TEST.
"""

import ast
import csv
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer

LENGTH = 32
PACKAGES = ("asyncio", "email", "logging", "unittest")


def docstrings() -> Iterator[tuple[str, str]]:
    for package in PACKAGES:
        for path in sorted(Path(sysconfig.get_path("stdlib"), package).glob("*.py")):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                    yield package, (ast.get_docstring(node) or "").partition("\n")[0]


def rows_of(path: str) -> list[tuple[str, str]]:
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return [(label, text) for label, text in csv.reader(file)]


tokenizer_file, train, test, *given = sys.argv[1:]
labels = {text: label for label, text in (rows_of(given[0]) if given else docstrings()) if text}
classes = sorted(set(labels.values()))
tokenizer = Tokenizer.from_file(tokenizer_file)
tokenizer.enable_truncation(LENGTH)
tokenizer.enable_padding(length=LENGTH)
encoded = tokenizer.encode_batch(list(labels))
arrays = {
    "input_ids": np.array([item.ids for item in encoded], np.int64),
    "attention_mask": np.array([item.attention_mask for item in encoded], np.int64),
    "token_type_ids": np.array([item.type_ids for item in encoded], np.int64),
    "target": np.array([classes.index(label) for label in labels.values()], np.int64),
}
held_out = np.arange(len(labels)) % 5 == 0
for path, chosen in ((train, ~held_out), (test, held_out)):
    save_file({name: array[chosen] for name, array in arrays.items()}, path)
print(f"{len(labels)} texts of {len(classes)} classes: {', '.join(classes)}")
