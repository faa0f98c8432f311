"""onnxopt.torch follows what forward reads besides its arguments, or refuses it."""

import cProfile
import dataclasses
import datetime
import itertools
import logging
import os
import random
import sys
import time
import types

import numpy as np
import pytest
import torch
import transformers
from torch import nn
from torch.nn.modules import module as modules

import onnxopt.torch
from onnxopt import testing
from wrapping import Custom

X = torch.linspace(-1, 1, 8).reshape(2, 4)
GAIN = 1.0
settings = types.ModuleType("settings")


@dataclasses.dataclass(slots=True)
class Slotted:
    gain: float = 1.0


class Base:
    inherited = 1.0


class Config(Base):
    def __init__(self):
        self.inner = types.SimpleNamespace(gain=1.0, table={"gains": [1.0]})
        self.slotted = Slotted()
        self.array = np.ones(1)
        self.part_0 = [1.0]
        self.history = []

    @property
    def derived(self):
        return GAIN


def exports(wrapped, plain, *args):
    """How many one call needs. It must agree with PyTorch."""
    before = wrapped.export_count
    with torch.no_grad():
        testing.assert_outputs_close(wrapped(X, *args), plain(X, *args))
    return wrapped.export_count - before


def test_every_way_to_a_setting_is_followed(monkeypatch):
    enclosed = 1.0

    def function(m, x):
        c = m.config
        nested = c.inner.gain, c.inner.table["gains"][-1], c.slotted.gain, float(c.array[0])
        looked_up = getattr(c, "optional", 1.0), getattr(c, f"part_{len(x) - 2}")[0], c.inherited
        outside = c.derived, settings.gain, enclosed, float(os.environ.get("WRAP_GAIN", "1"))
        return x * sum((*nested, *looked_up, *outside))

    def rebind():
        nonlocal enclosed
        enclosed = 2.0

    plain = Custom(function)
    plain.config = config = Config()
    monkeypatch.setattr(settings, "gain", 1.0, raising=False)
    wrapped = onnxopt.torch.wrap(plain)
    assert [exports(wrapped, plain), exports(wrapped, plain)] == [1, 0]
    for change in (
        lambda: setattr(config.inner, "gain", 2.0),
        lambda: config.inner.table["gains"].append(2.0),
        lambda: setattr(config.slotted, "gain", 2.0),
        lambda: config.array.fill(2),
        lambda: setattr(config, "optional", 2.0),
        lambda: config.part_0.insert(0, 2.0),
        lambda: monkeypatch.setattr(Base, "inherited", 2.0),
        lambda: setattr(config, "inherited", 3.0),
        lambda: monkeypatch.setitem(globals(), "GAIN", 2.0),
        lambda: setattr(settings, "gain", 2.0),
        rebind,
        lambda: monkeypatch.setenv("WRAP_GAIN", "2"),
        lambda: setattr(plain, "config", Config()),
    ):
        change()
        assert [exports(wrapped, plain), exports(wrapped, plain)] == [1, 0]


def test_what_forward_does_not_read_needs_no_export():
    plain = Custom(lambda m, x: x * m.config.inner.table["gains"][0])
    plain.config = config = Config()
    wrapped = onnxopt.torch.wrap(plain)
    assert exports(wrapped, plain) == 1
    config.history.append(1)
    config.inner.table = {"gains": [1.0]}
    assert exports(wrapped, plain) == 0
    config.inner.table["gains"][0] = 2.0
    assert exports(wrapped, plain) == 1
    config.inner.table["gains"][0] = 1.0
    assert exports(wrapped, plain) == 0


def test_a_global_is_not_read_by_an_attribute_of_its_name(monkeypatch):
    log = []
    monkeypatch.setitem(globals(), "log", log)
    plain = Custom(lambda m, x: torch.log(x.abs()))
    wrapped = onnxopt.torch.wrap(plain)
    assert exports(wrapped, plain) == 1
    log.append(1)
    assert exports(wrapped, plain) == 0


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: x * globals()["GAIN"],
        lambda m, x: x * sys.modules[__name__].GAIN,
        lambda m, x: x * m.home.GAIN,
    ],
)
def test_a_global_may_be_read_indirectly(function, monkeypatch):
    plain = Custom(function)
    plain.home = sys.modules[__name__]
    wrapped = onnxopt.torch.wrap(plain)
    assert exports(wrapped, plain) == 1
    monkeypatch.setitem(globals(), "GAIN", 2.0)
    assert exports(wrapped, plain) == 1


def test_an_argument_is_followed_to_any_depth():
    plain, config = Custom(lambda m, x, c: x * c.inner.gain), Config()
    wrapped = onnxopt.torch.wrap(plain)
    assert [exports(wrapped, plain, config), exports(wrapped, plain, config)] == [1, 0]
    config.inner.gain = 2.0
    assert exports(wrapped, plain, config) == 1


def test_a_transformers_configuration_is_followed():
    sizes = {"hidden_size": 4, "num_attention_heads": 1, "intermediate_size": 4}
    model = transformers.BertModel(transformers.BertConfig(num_hidden_layers=1, **sizes)).eval()
    wrapped, given = onnxopt.torch.wrap(model), X[None]
    with torch.no_grad():
        for wanted in (False, False, False, True):
            model.config.output_hidden_states = wanted
            result = wrapped(inputs_embeds=given)
            testing.assert_outputs_close(result, model(inputs_embeds=given))
            assert wanted or wrapped.export_count == 1


def doubled(module, args, result=None):
    return 2 * (args[0] if result is None else result)


@pytest.mark.parametrize(
    "register",
    [
        lambda m: m.register_forward_hook(doubled),
        lambda m: m.a.register_forward_hook(doubled),
        lambda m: m.a.register_forward_pre_hook(doubled),
        lambda m: modules.register_module_forward_hook(doubled),
        lambda m: modules.register_module_forward_pre_hook(doubled),
    ],
)
def test_hooks_may_come_and_go(register):
    plain = Custom(lambda m, x: m.a(x))
    wrapped = onnxopt.torch.wrap(plain)
    assert exports(wrapped, plain) == 1
    with register(plain):
        assert [exports(wrapped, plain), exports(wrapped, plain)] == [1, 0]
    assert exports(wrapped, plain) == 0


def test_a_backward_hook_that_comes_later_is_refused():
    plain = Custom(lambda m, x: m.b(m.a(x)))
    wrapped = onnxopt.torch.wrap(plain)
    wrapped(X)
    plain.b.register_full_backward_hook(lambda _, given, __: (2 * given[0],))
    with pytest.raises(onnxopt.Error, match="its own backward"):
        wrapped(X)


GENERATOR, COUNTER = np.random.default_rng(0), itertools.count()


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda: random.random(), "random numbers"),
        (lambda: random.choice([1, 2]), "random numbers"),
        (lambda: random.SystemRandom().random(), "random numbers"),
        (lambda: np.random.rand(), "random numbers"),
        (lambda: GENERATOR.random(), "random numbers"),
        (lambda: np.random.default_rng().random(), "random numbers"),
        (lambda: time.time(), "the time"),
        (lambda: datetime.datetime.now().second, "the time"),
        (lambda: next(COUNTER), "iterator"),
    ],
)
def test_what_differs_at_every_call_is_refused(draw, words):
    with pytest.raises(onnxopt.Error, match=words):
        onnxopt.torch.wrap(Custom(lambda m, x: x * draw()))(X)


@pytest.mark.filterwarnings("ignore::onnxopt.ModelWarning")
def test_the_fallback_draws_the_numbers_that_pytorch_would():
    plain = Custom(lambda m, x: x * random.random() + np.random.rand())
    found = []
    for module in (onnxopt.torch.wrap(plain, fallback=True), plain):
        random.seed(0), np.random.seed(0)
        found.append([module(X) for _ in range(3)])
    testing.assert_outputs_close(*found)


@pytest.mark.filterwarnings("ignore::onnxopt.ModelWarning")
@pytest.mark.parametrize(
    ("record", "words"), [(lambda y: y, "stores a tensor in"), (lambda y: 1, "at every call")]
)
def test_a_hook_that_records_is_refused_or_runs_in_pytorch(record, words):
    plain, seen = Custom(lambda m, x: m.a(x)), []
    plain.a.register_forward_hook(lambda _, args, y: seen.append(record(y)))
    with pytest.raises(onnxopt.Error, match=words):
        wrapped = onnxopt.torch.wrap(plain)
        wrapped(X), wrapped(X)
    assert seen in ([], [1])
    seen.clear()
    wrapped = onnxopt.torch.wrap(plain, fallback=True)
    expected = [record(wrapped(X)) for _ in range(4)]
    testing.assert_outputs_close(seen, expected)


def test_a_change_that_happens_once_is_kept():
    state = {"ready": False}

    def function(m, x):
        first, state["ready"] = not state["ready"], True
        return x * (2 if first else 3)

    wrapped = onnxopt.torch.wrap(Custom(function))
    testing.assert_outputs_close([wrapped(X) for _ in range(3)], [2 * X, 3 * X, 3 * X])
    assert wrapped.export_count == 2


def test_attributes_that_forward_assigns():
    def function(m, x):
        m.recent = [x + 1]
        if not hasattr(m, "table"):
            m.table = [2]
        return x * m.table[0]

    plain = Custom(function)
    plain.recent = []
    wrapped = onnxopt.torch.wrap(plain)
    for x in (X, 2 * X, 3 * X):
        testing.assert_outputs_close((wrapped(x), plain.recent), (2 * x, [x + 1]))
    plain.table[0] = 5
    testing.assert_outputs_close(wrapped(X), 5 * X)


def test_imports_and_log_handlers_are_no_part_of_forward(tmp_path, monkeypatch):
    (tmp_path / "late_import.py").write_text("import time\nSTARTED = time.time()\nGAIN = 2")
    monkeypatch.syspath_prepend(tmp_path)
    logger, times = logging.Logger("module"), []
    logger.addFilter(lambda _: times.append(time.time()))

    def function(m, x):
        import late_import

        logger.warning("called")
        return x * late_import.GAIN

    plain = Custom(function)
    wrapped = onnxopt.torch.wrap(plain)
    assert [exports(wrapped, plain), exports(wrapped, plain)] == [1, 0]
    sys.modules["late_import"].GAIN = 3
    assert exports(wrapped, plain) == 1


def test_a_profiler_survives_an_export():
    with cProfile.Profile() as profiler:
        onnxopt.torch.wrap(nn.Identity())(X)
        assert sys.getprofile() is profiler
