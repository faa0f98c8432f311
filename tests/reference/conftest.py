"""Fixtures of the reference tests. What they share with tests/pytorch is in support/."""

from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

import support  # noqa: E402


@pytest.fixture
def shared() -> Path:
    """The folder of outside models beside the checkout; skips the test where there is none."""
    if support.SHARED is None:
        pytest.skip("there is no ../shared folder")
    return support.SHARED
