"""Weights in a few bits, and what must hold of a model that has them."""

import numpy as np
import onnx
import onnxruntime as ort

from .compare import assert_same_outputs
from .program import optimize
from .runtime import Runner, Values, runner
from .runtime_operators import assert_lowers

RNG = np.random.default_rng(0)


def floats(*shape: int, dtype: type = np.float32) -> np.ndarray:
    return RNG.standard_normal(shape).astype(dtype)


def steps(*shape: int, dtype: type = np.float32, size: float = 0.1) -> np.ndarray:
    return RNG.uniform(size / 4, size, shape).astype(dtype)


def random_bytes(*shape: int) -> np.ndarray:
    return RNG.integers(0, 256, shape, np.uint8)


def unpacked(packed: np.ndarray, bits: int) -> np.ndarray:
    """The levels of each row of bytes, as floats."""
    flags = np.unpackbits(packed, -1, bitorder="little")
    flags = flags[..., : flags.shape[-1] // bits * bits].reshape(*packed.shape[:-1], -1, bits)
    return (flags @ (1 << np.arange(bits, dtype=np.uint8))).astype(np.float32)


def interleaved(packed: np.ndarray, bits: int, tiled: bool = True) -> np.ndarray:
    """Rows of bytes in the order of a build for CUDA, step by step as the model builder goes."""
    levels, ways = unpacked(packed, bits).astype(np.uint8), 16 // bits
    length = levels.shape[-1]
    pairs = [8 * b + 2 * a + c for a in range(4) for b in range(ways) for c in range(2)]
    levels = levels.reshape(-1, len(pairs))[:, pairs]
    if tiled:
        levels = levels.reshape(-1, ways, length // 64, 64).swapaxes(1, 2)
    words = levels.reshape(-1, 2 * ways)
    levels = np.concatenate([words[:, ::2], words[:, 1::2]], 1).reshape(-1, 8 // bits)
    return np.asarray((levels << np.arange(0, 8, bits)).sum(1), np.uint8).reshape(packed.shape)


def stored_bytes(model: onnx.ModelProto) -> int:
    nodes = [node for node in model.graph.node if node.op_type == "Constant"]
    return sum(item.ByteSize() for item in [*model.graph.initializer, *nodes])


def run_optimized(model: onnx.ModelProto, feeds: Values) -> Values:
    """With onnxruntime's default rewrites, which look for quantised weights."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def assert_lowers_packed(
    model: onnx.ModelProto, *runs: Values, oracle: Runner | None = None, **tolerances: float
) -> onnx.ModelProto:
    """As assert_lowers. The weights also keep their size, and suit the runtime's own rewrites."""
    lowered = assert_lowers(model, *runs, oracle=oracle, **tolerances)
    simplified = optimize(lowered, "simplify")
    # The small models of these tests feel a table of the 256 bytes, and the shapes.
    assert stored_bytes(simplified) <= stored_bytes(model) * 1.2 + 1400
    expected = (oracle or runner(model))(runs[0])
    for result in (lowered, simplified):
        assert_same_outputs(run_optimized(result, runs[0]), expected, **tolerances)
    return lowered
