"""The tutorial's example runs, and learns."""

import os
import re
import subprocess
import sys

import onnx

from support import PROGRAM, ROOT, signature


def test_the_classifier_passes_95_percent(tmp_path):
    environment = os.environ | {"ONNXOPT": str(PROGRAM), "PYTHON": sys.executable}
    command = [ROOT / "examples" / "digits" / "run", tmp_path]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    print(result.stdout)
    assert float(re.search(r"held-out accuracy: ([\d.]+)%", result.stdout)[1]) > 95
    # The kernel, the matrix, and their biases.
    inputs = signature(onnx.load(tmp_path / "step.onnx"))["inputs"]
    assert sum(entry["kind"] == "parameter" for entry in inputs) == 4
