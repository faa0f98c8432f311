"""Families for the rarer operators, from the node tests of the onnx package."""

from __future__ import annotations

import pickle
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from .. import element_types
from ..forms import Family, Form, Stored, Variant, input_names, literal
from ..models import working_formal

_LONGEST_SETTING = 8  # an integer input of no more elements is tried as a constant first


def _attribute(proto: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(proto)
    return value.decode() if isinstance(value, bytes) else value


def _default(op: str, name: str) -> Any:
    attribute = onnx.defs.get_schema(op).attributes.get(name)
    has_default = attribute and attribute.default_value.type
    return _attribute(attribute.default_value) if attribute and has_default else None


def _operand(position: int, value: Any) -> Any:
    array = np.asarray(onnx.numpy_helper.to_array(value) if hasattr(value, "raw_data") else value)
    if array.dtype.kind == "U":
        array = array.astype(object)
    is_setting = array.ndim == 0 or (array.dtype == np.int64 and array.size <= _LONGEST_SETTING)
    return Stored(array) if position and is_setting else array


def _all_forms() -> dict[str, list[Form]]:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    forms = defaultdict(list)
    for case in sorted(cases, key=lambda case: (len(case.name), case.name)):
        assert case.model and case.data_sets
        graph, node = case.model.graph, case.model.graph.node[0]
        has_tensors = all(v.type.HasField("tensor_type") for v in (*graph.input, *graph.output))
        if len(graph.node) > 1 or node.domain or "expanded" in case.name or not has_tensors:
            continue
        values = dict(zip((v.name for v in graph.input), case.data_sets[0][0], strict=True))
        arguments = {attribute.name: _attribute(attribute) for attribute in node.attribute}
        arguments = {k: v for k, v in arguments.items() if v != _default(node.op_type, k)}
        for i, (name, own) in enumerate(zip(input_names(node.op_type), node.input, strict=False)):
            if own in values:
                arguments[name] = _operand(i, values[own])
        if all(node.output):
            forms[node.op_type].append(Form(node.op_type, arguments, len(node.output)))
    return dict(forms)


def _cached_forms(cache: Path | None) -> dict[str, list[Form]]:
    """The package takes a quarter of a minute to make its tests."""
    if not cache:
        return _all_forms()
    file = cache / f"node-tests-{onnx.__version__}.pickle"
    if not file.exists():
        file.write_bytes(pickle.dumps(_all_forms()))
    forms: dict[str, list[Form]] = pickle.loads(file.read_bytes())
    return forms


def _array(operand: Any) -> np.ndarray:
    return np.asarray(operand.array if isinstance(operand, Stored) else operand)


def _peculiarities(form: Form) -> Iterator[str]:
    """For each optional thing that the form has, a condition that says that a node has it not."""
    schema = onnx.defs.get_schema(form.op)
    optional = onnx.defs.OpSchema.FormalParameterOption.Optional
    for name, formal in zip(input_names(form.op), schema.inputs, strict=True):
        if name in form.arguments and formal.option == optional:
            yield f"{name} == none"
    for formal in schema.outputs[1 : form.outputs]:
        if formal.option == optional:
            yield f"not is_used({formal.name.lower()})"
    for name, attribute in sorted(schema.attributes.items()):
        value, default = form.arguments.get(name), _default(form.op, name)
        if value is None:
            continue
        if isinstance(value, str) and value.isidentifier():
            yield f"@{name} != {literal(value)}"
        elif isinstance(default, float):
            yield f"near(@{name}, {default:.7g})"
        elif not attribute.required:
            yield f"@{name} == {'none' if default is None else literal(default)}"


def _typing(form: Form) -> dict[str, str]:
    inputs = (name for name in input_names(form.op) if name in form.arguments)
    return {name: element_types.name_of(_array(form.arguments[name])) for name in inputs}


def _tied(form: Form, first: str) -> Form:
    """Inputs that have the type of the first keep having it."""
    types, formals = _typing(form), onnx.defs.get_schema(form.op).inputs
    inputs = zip(input_names(form.op), formals, strict=True)
    alike = (name for name, f in inputs if len(f.types) > 1 and types.get(name) == types[first])
    return form.changed(tied=tuple(alike))


def _family(forms: list[Form]) -> Family:
    """The plainest test is the base, and each that shows something new is a variant."""
    schema = onnx.defs.get_schema(forms[0].op)
    group = working_formal(schema).type_str
    inputs = list(zip(input_names(schema.name), schema.inputs, strict=True))
    first = next((name for name, formal in inputs if formal.type_str == group), inputs[0][0])
    free = [name for name, formal in inputs if formal.type_str != group]

    def oddness(form: Form) -> tuple[bool, bool, int]:
        types = _typing(form)
        return types[first] != "float", "float16" in types.values(), len([*_peculiarities(form)])

    forms = sorted(forms, key=oddness)
    family, usual = Family(_tied(forms[0], first)), _typing(forms[0])
    plain = set(_peculiarities(family.base))
    seen = set(plain)
    for form in forms[1:]:
        types = _typing(form)
        if types[first] != usual[first]:
            continue
        conditions = [c for c in _peculiarities(form) if c not in plain]
        conditions += [
            f"{name} == none or dtype({name}) != {types[name]}"
            for name in free
            if name in types and usual.setdefault(name, types[name]) != types[name]
        ]
        rank = _array(form.arguments[first]).ndim
        if rank != _array(family.base.arguments[first]).ndim:
            conditions.append(f"rank({first}) != {rank}")
        if not seen.issuperset(conditions):
            seen.update(conditions)
            family.variants.append(Variant(_tied(form, first), tuple(conditions)))
    return family


def families(operators: set[str], cache: Path | None) -> list[Family]:
    forms = _cached_forms(cache)
    if missing := operators - set(forms):
        raise LookupError(f"there is no probe for {', '.join(sorted(missing))}")
    return [_family(forms[op]) for op in sorted(operators)]
