#!/usr/bin/env python3
"""Measures `onnxopt train` on a language model: the seconds of a step, and the peak memory.

The data is random token ids. The first step is left out of the time, since it takes the memory.
"""

import argparse
import csv
import json
import random
import struct
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import process

PROGRAM = Path(__file__).resolve().parents[2] / "build" / "onnxopt"
PIPELINE = "lora(rank=8),loss(kind=next-token),joint,optimizer(kind=adamw)"
FEWEST_TOKENS = 64  # in a vocabulary
LIMIT = 3600


def write_data(path: Path, rows: int, length: int, classes: int) -> None:
    """By hand, because numpy would raise the peak memory that a child reports."""
    ids = random.Random(0).choices(range(FEWEST_TOKENS), k=rows * length)
    arrays = {"input_ids": ([rows, length], ids), "target": ([rows, length], ids)}
    if classes:
        arrays["target"] = [rows], [i % classes for i in ids[:rows]]
        arrays["token_type_ids"] = [rows, length], [0] * len(ids)
    header, payload = {}, b""
    for name, (shape, values) in arrays.items():
        offsets = [len(payload), len(payload) + 8 * len(values)]
        header[name] = {"dtype": "I64", "shape": shape, "data_offsets": offsets}
        payload += struct.pack(f"<{len(values)}q", *values)
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + payload)


def measure(options: argparse.Namespace, size: str, folder: Path) -> str:
    batch, length = map(int, size.split("x"))
    data, log = folder / "data.safetensors", folder / "log.csv"
    write_data(data, batch * options.steps, length, options.classes)
    command = [PROGRAM, "train", "-q", "-p", options.pipeline, options.model, "--data", data]
    command += ["--batch", str(batch), "--threads", str(options.threads), "--log", log]
    command += ["--no-checkpoint", "-o", folder / "tuned.onnx"]
    run = process.run([str(word) for word in command], LIMIT)
    if run.problem:
        sys.exit(f"{size}: {run.problem}")
    with log.open() as file:
        ends = [float(row["seconds"]) for row in csv.DictReader(file)]
    step = min(end - start for start, end in pairwise(ends))
    return f"| {batch} x {length} | {step:.2f} | {run.mib:,.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("sizes", nargs="+", metavar="BATCHxLENGTH")
    parser.add_argument("-p", "--pipeline", default=PIPELINE)
    parser.add_argument("--classes", type=int, default=0, help="of a classifier on an encoder")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    if options.steps < 2:
        parser.error("--steps must be at least 2")
    print("| Tokens | Seconds for a step | Peak MiB |\n|---|---|---|")
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(options, size, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
