"""Sessions of onnxruntime, for `onnxopt.torch`."""

import os
from collections.abc import Sequence
from typing import Any

from ._errors import Error

# Its telemetry starts as it loads, before any call could turn it off.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

OrtValue = onnxruntime.OrtValue

FAULTY_OPTIMIZERS = {
    "EliminateDropout",  # it does so in training mode too
    "FuseFp16InitializerToFp32NodeTransformer",  # crashes on a float16 input with a default
    "SkipLayerNormFusion",  # leaves the statistics unset, which a forward half saves
}


def open_session(model: bytes | str, providers: Sequence[Any], threads: int = 0) -> Any:
    """Fails where onnxruntime would quietly move to another provider."""
    names = [provider if isinstance(provider, str) else provider[0] for provider in providers]
    _require(names, onnxruntime.get_available_providers())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # it warns of every default that can be overridden
    # Sessions take turns, and the threads of an idle one must not hold the cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Its kernels for quantized weights round the activations, which the backward pass does not.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    try:
        session = onnxruntime.InferenceSession(
            model,
            options,
            providers=list(providers),
            enable_fallback=0,
            disabled_optimizers=FAULTY_OPTIMIZERS,
        )
    except Exception as error:  # its exceptions share no narrower base
        raise Error("onnxruntime cannot load the graph", why=str(error)) from error
    _require(names, session.get_providers())
    return session


def _require(wanted: list[str], present: list[str]) -> None:
    for name in wanted:
        if name not in present:
            raise Error(f"onnxruntime offers no {name} here, only {', '.join(present)}")
