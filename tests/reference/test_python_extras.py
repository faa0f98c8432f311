"""What the extras require exists for the oldest Python that the package claims."""

import re
import subprocess
import sys

import pytest
import tomllib
from packaging.requirements import Requirement

from support.program import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
OLDEST = PROJECT["requires-python"].removeprefix(">=")
REQUIREMENTS = sorted(set().union(*PROJECT["optional-dependencies"].values()))


def versions(name, *options):
    """Those that have a wheel. Only the list is fetched."""
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--retries=0"]
    command = [*pip, "index", "versions", name, "--only-binary=:all:", *options]
    listing = subprocess.run(command, capture_output=True, text=True).stdout
    return re.findall(r"\d[^,\s]*", listing.partition("Available versions:")[2].partition("\n")[0])


@pytest.mark.parametrize("text", REQUIREMENTS)
def test_the_oldest_python_has_a_wheel(text):
    requirement = Requirement(text)
    offered = versions(requirement.name, f"--python-version={OLDEST}")
    if not offered and not versions("pip"):
        pytest.skip("no package index can be reached")
    assert list(requirement.specifier.filter(offered)), offered
