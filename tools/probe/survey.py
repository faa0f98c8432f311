"""Decides which probes to run, and draws conditions from their verdicts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import onnx

from .forms import Family, Form, Variant, input_names
from .limits import Limits
from .models import Probe, allowed_types, is_stored, operand_array, schema_in
from .trials import Trials

# Inputs that exporters compute from the shapes of other values.
_SIZES = {"shape", "sizes", "starts", "ends", "limit", "repeats", "split", "input"}
_MOVE_QUANTISED_VALUES = {"Cast", "Concat", "Gather", "Identity", "Reshape", "Slice", "Transpose"}


@dataclass(frozen=True)
class Finding:
    """In these opsets and types, and under these conditions, the operator works."""

    op: str
    choice: tuple[str, str] | None
    opsets: frozenset[int]
    types: frozenset[str] | None  # None for every type
    conditions: tuple[str, ...]


@dataclass(frozen=True)
class _Constant:
    """An input that the family has only as a constant, and the forms in which it is none."""

    name: str
    is_optional: bool
    fed: Form
    measured: Form | None

    def condition(self, test: str) -> str:
        return f"{self.name} == none or " * self.is_optional + f"{test}({self.name})"


def _has_body(schema: Any) -> bool:
    """A runtime may run such an operator through a body that loads only in some opsets."""
    return bool(schema.has_function or schema.has_context_dependent_function)


def _constants(family: Family) -> Iterator[_Constant]:
    """Each input is taken from the first form that has it."""
    if family.base.text:
        return
    op, forms = family.base.op, [family.base, *(variant.form for variant in family.variants)]
    for name, formal in zip(input_names(op), onnx.defs.get_schema(op).inputs, strict=True):
        having = [form for form in forms if name in form.arguments]
        if having and all(is_stored(form.arguments[name]) for form in having):
            form = having[0]
            array = operand_array(form.arguments[name])
            is_size = name in _SIZES and array.dtype.kind == "i" and (array > 0).all()
            yield _Constant(
                name,
                formal.option == onnx.defs.OpSchema.FormalParameterOption.Optional,
                form.changed(**{name: array}),
                form.changed(measured=name) if is_size else None,
            )


@dataclass
class _Era:
    """Opsets in which an operator is spelled alike. The newest that works is probed in full."""

    family: Family
    constants: list[_Constant]
    # Each opset in which the base is tried stands for those up to the next.
    stands_for: dict[int, list[int]]
    types: list[str | None]
    dtype: str | None = None
    working: list[int] = field(default_factory=list)

    def base_probes(self) -> list[Probe]:
        return [Probe(self.family.base, opset, self.dtype) for opset in self.stands_for]

    def is_worth_trying(self, dtype: str | None) -> bool:
        """After the first type has failed. Some runtimes want both operands in one type."""
        return self.types[0] != "float" or self.family.choice == ("dtype(y)", dtype)

    def probe(self, form: Form) -> Probe:
        return Probe(form, self.working[-1], self.dtype)

    def in_type(self, dtype: str | None) -> Probe:
        return Probe(self.family.base, self.working[-1], dtype)


class Survey:
    def __init__(self, trials: Trials, limits: Limits) -> None:
        self.trials, self.opsets = trials, limits.opsets
        self.is_thorough = trials.subject.is_thorough
        self.is_slow = trials.subject.screens is not None
        self.types = [t for t in trials.subject.types if t != "double" or limits.keeps_double]

    def findings(self, families: list[Family]) -> list[Finding]:
        eras = [era for family in families if self._is_wanted(family) for era in self._eras(family)]
        self._find_working_types(eras)
        eras = [era for era in eras if era.working]
        self.trials.run(era.in_type(dtype) for era in eras for dtype in era.types)
        self.trials.run(era.probe(v.form) for era in eras for v in era.family.variants)
        self.trials.run(era.probe(c.fed) for era in eras for c in era.constants)
        found: list[Finding] = []
        for _, group in groupby(eras, lambda era: id(era.family)):
            found += self._conclusions(list(group))
        return found

    def _is_wanted(self, family: Family) -> bool:
        subject, value = family.choice or ("", "")
        return not subject.startswith("dtype") or value in self.types

    def _eras(self, family: Family) -> Iterator[_Era]:
        op, constants = family.base.op, list(_constants(family))
        possible = (n for n in self.opsets if family.base.since <= n <= family.base.until)
        schemas = {opset: schema for opset in possible if (schema := schema_in(op, opset))}

        def spelling(opset: int) -> object:
            schema = schemas[opset]
            if self.is_thorough:
                return schema.since_version
            if self.is_slow:
                return [name for name in input_names(op) if name in schema.attributes]
            return len(schema.inputs), len(schema.outputs), sorted(schema.attributes)

        for _, group in groupby(schemas, spelling):
            opsets = list(group)
            stands_for: dict[int, list[int]] = {}
            for opset in opsets:
                is_edge = opset in (opsets[0], self.opsets[-1], schemas[opset].since_version)
                if is_edge or (self.is_thorough and _has_body(schemas[opset])):
                    stands_for[opset] = []
                stands_for[max(stands_for)].append(opset)
            yield _Era(family, constants, stands_for, self._types(family, opsets))

    def _types(self, family: Family, opsets: list[int]) -> list[str | None]:
        """Those that all of the opsets have come first."""
        oldest, newest = (allowed_types(family.base.op, opsets[end]) for end in (0, -1))
        if family.base.text or len(oldest | newest) < 2:
            return [None]
        wanted = (oldest | newest) & set(family.types or self.types)
        if "float" in wanted and family.base.op not in _MOVE_QUANTISED_VALUES:
            wanted -= set(self.trials.subject.rare_types)
        return [*sorted((t for t in self.types if t in wanted), key=lambda t: t not in oldest)]

    def _find_working_types(self, eras: list[_Era]) -> None:
        """Most operators that fail in float are given up, unless the survey is thorough."""
        for attempt in range(len(self.types)):
            open_eras = [
                era
                for era in eras
                if not era.working
                and attempt < len(era.types)
                and (self.is_thorough or not attempt or era.is_worth_trying(era.types[attempt]))
            ]
            for era in open_eras:
                era.dtype = era.types[attempt]
            self._find_working_opsets(open_eras)

    def _find_working_opsets(self, eras: list[_Era]) -> None:
        """Where compiling is slow, the oldest and the newest speak for all if they agree."""
        self.trials.run(era.base_probes()[end] for era in eras for end in (0, -1))
        undecided = []
        for era in eras:
            verdicts = {self.trials.holds(era.base_probes()[end]) for end in (0, -1)}
            if not self.is_slow or len(verdicts) > 1:
                undecided.append(era)
            elif True in verdicts:
                era.working = list(era.stands_for)
        self.trials.run(probe for era in undecided for probe in era.base_probes())
        for era in undecided:
            era.working = [probe.opset for probe in era.base_probes() if self.trials.holds(probe)]

    def _conclusions(self, eras: list[_Era]) -> Iterator[Finding]:
        """What an opset cannot express is judged as in the next, so that their entries merge."""
        verdicts: dict[object, bool] = {}

        def holds(key: object, probe: Probe, otherwise: bool) -> bool:
            if (verdict := self.trials.holds(probe)) is not None:
                verdicts[key] = verdict
            return verdicts.get(key, otherwise)

        newest, is_complete = eras[-1], True
        for era in reversed(eras):
            family, types = era.family, None
            if era.types != [None]:
                tried = dict.fromkeys(newest.types + era.types)
                types = frozenset(t for t in tried if t and holds(t, era.in_type(t), False))
                is_complete &= types >= allowed_types(family.base.op, era.working[-1])
                types = None if is_complete else types
            failed = [v for v in family.variants if not holds(id(v), era.probe(v.form), True)]
            conditions = self._exclusions(family, failed)
            if conditions is None:
                continue
            for constant in era.constants:
                if self._is_moot(era, constant) or holds(
                    constant.name, era.probe(constant.fed), True
                ):
                    continue
                measured = constant.measured and era.probe(constant.measured)
                follows = measured and holds((constant.name, "measured"), measured, False)
                conditions.append(constant.condition("is_sizes" if follows else "is_constant"))
            opsets = frozenset(n for opset in era.working for n in era.stands_for[opset])
            yield Finding(family.base.op, family.choice, opsets, types, tuple(conditions))

    def _is_moot(self, era: _Era, constant: _Constant) -> bool:
        """The form that has this input fails even while it is a constant."""
        forms = (era.family.base, *(variant.form for variant in era.family.variants))
        form = next(form for form in forms if constant.name in form.arguments)
        return self.trials.holds(era.probe(form)) is False

    def _exclusions(self, family: Family, failed: list[Variant]) -> list[str] | None:
        """Conditions that keep out every failed variant, or None if there are none.

        Of several, those are taken that keep out no variant that works.
        """
        works = [v for v in family.variants if not any(v is other for other in failed)]
        innocent = {condition for variant in works for condition in variant.conditions}
        conditions: list[str] = []
        for variant in sorted(failed, key=lambda variant: len(variant.conditions)):
            if not variant.conditions:
                return None
            if not set(variant.conditions) & set(conditions):
                suspects = [c for c in variant.conditions if c not in innocent]
                conditions += suspects or variant.conditions
        return [c for c in conditions if not any(c.startswith(f"{o} or ") for o in conditions)]
