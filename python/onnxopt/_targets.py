"""The built-in targets. The classes follow the structs of onnxopt/targets.h."""

from dataclasses import dataclass

from ._errors import Error
from ._library import Context, _c
from ._structs import Size, read_struct


@dataclass(frozen=True)
class Target:
    """`release` is the one that was probed. Unless it `feeds_defaults`, the initial values of
    parameters and state go to `OUTPUT.safetensors`."""

    name: str
    release: str | None
    first_opset: int
    last_opset: int
    feeds_defaults: bool


@dataclass(frozen=True)
class InitialValues:
    path: str
    count: Size
    carried: Size
    missing: Size
    text: str


def targets() -> dict[str, Target]:
    """The built-in targets by name, as `--list-targets` shows them."""
    found: list[Target] = []
    with Context() as context:
        while address := _c.onnxopt_describe_target(context._context, len(found)):
            found.append(read_struct(Target, address))
        if _c.onnxopt_error(context._context):
            raise context.latest_error(Error)
    return {target.name: target for target in found}


def saved_initial_values(context: Context) -> InitialValues | None:
    address = _c.onnxopt_saved_initial_values(context._model)
    return read_struct(InitialValues, address) if address else None
