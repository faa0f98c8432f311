"""Running a graph on onnxruntime, on tensors that are not copied."""

from collections.abc import Mapping
from typing import Any

import torch

from .._runtime import open_session

# TensorProto.DataType
_ELEMENT_TYPES = {
    torch.float32: 1,
    torch.uint8: 2,
    torch.int8: 3,
    torch.uint16: 4,
    torch.int16: 5,
    torch.int32: 6,
    torch.int64: 7,
    torch.bool: 9,
    torch.float16: 10,
    torch.float64: 11,
    torch.uint32: 12,
    torch.uint64: 13,
    torch.bfloat16: 16,
}
_DTYPES = {number: dtype for dtype, number in _ELEMENT_TYPES.items()}


class Graph:
    def __init__(self, model: bytes, device: torch.device) -> None:
        providers: list[Any] = ["CPUExecutionProvider"]
        if device.type == "cuda":
            precise = not torch.backends.cuda.matmul.allow_tf32
            options = {"device_id": device.index, "use_tf32": int(not precise)}
            providers.insert(0, ("CUDAExecutionProvider", options))
        self._session = open_session(model, providers, threads=torch.get_num_threads())
        self._device = device
        self.inputs: list[str] = [entry.name for entry in self._session.get_inputs()]
        self._outputs: list[str] = [entry.name for entry in self._session.get_outputs()]

    def run(self, feeds: Mapping[str, Any], devices: Mapping[str, torch.device]) -> dict[str, Any]:
        """Tensors in and out; a sequence stays an OrtValue. `devices` places outputs."""
        binding = self._session.io_binding()
        held = [_bind(binding, name, feeds[name]) for name in self.inputs]
        for name in self._outputs:
            device = devices.get(name, self._device)
            binding.bind_output(name, device.type, device.index or 0)
        if self._device.type == "cuda":  # onnxruntime works on a stream of its own
            torch.cuda.current_stream(self._device).synchronize()
        self._session.run_with_iobinding(binding)
        del held
        return dict(zip(self._outputs, map(_adopt, binding.get_outputs()), strict=True))


def _bind(binding: Any, name: str, value: Any) -> object:
    """Returns what must stay alive during the run."""
    if not isinstance(value, torch.Tensor):
        binding.bind_ortvalue_input(name, value)
        return value
    tensor = value.resolve_neg().contiguous()
    memory = tensor if tensor.numel() else tensor.new_empty(1)  # a null address is refused
    device, kind = tensor.device, _ELEMENT_TYPES[tensor.dtype]
    binding.bind_input(name, device.type, device.index or 0, kind, tensor.shape, memory.data_ptr())
    return memory


def _adopt(value: Any) -> Any:
    if not value.is_tensor():
        return value
    tensor = torch.from_dlpack(value._ortvalue.to_dlpack())
    dtype = _DTYPES[value.element_type()]
    return tensor if tensor.dtype == dtype else tensor.view(dtype)  # booleans come as bytes
