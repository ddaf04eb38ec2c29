"""Run these with `pytest --wavetrap=TARGET`."""

import kernels
import patterns
import pytest
from triton.runtime import driver

CASES = kernels.CASES | patterns.CASES


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_numpy(name):
    CASES[name](driver.active.get_current_target().arch)
