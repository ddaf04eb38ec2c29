"""A user's tests. One of them reads the gaps of a view."""

import numpy as np
import pytest
import triton
import triton.language as tl


@triton.jit
def row_sums(table, out, stride):
    rows = tl.arange(0, 4)
    tl.store(out + rows, tl.sum(tl.load(table + rows[:, None] * stride + tl.arange(0, 8)[None, :]), 1))


@pytest.mark.parametrize("width", [8, 7])
def test_rows(width):
    whole = np.arange(32, dtype=np.int32).reshape(4, 8)
    row_sums[(1,)](whole[:, :width], np.zeros(4, np.int32), 8)


def test_nothing():
    assert np.zeros(1) == 0
