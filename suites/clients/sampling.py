"""A pytest plug-in that keeps a fixed sample of the tests, in which every test function has its turn."""

import hashlib
import itertools
import math
from collections import defaultdict
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--sample", type=int, help="how many cases to keep")
    parser.addoption("--sample-seed", default="", help="another seed gives other cases")
    parser.addoption("--smallest", action="store_true", help="take a function's cases from its smallest quarter")


def size_of(value: Any) -> float:
    """The product of the whole numbers among a case's parameters. A list of offsets counts as its last."""
    if isinstance(value, list):
        return max(map(size_of, value), default=1)
    if isinstance(value, tuple):
        return math.prod(map(size_of, value))
    return max(value, 1) if isinstance(value, int) else 1


def case_size(item: pytest.Item) -> float:
    return size_of(tuple(item.callspec.params.values())) if hasattr(item, "callspec") else 1


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    def lot(name: str) -> bytes:
        return hashlib.sha256(f"{config.getoption('sample_seed')} {name}".encode()).digest()

    by_function = defaultdict(list)
    for item in items:
        by_function[item.nodeid.partition("[")[0]].append(item)
    queues = []
    for function in sorted(by_function, key=lot):
        cases = by_function[function]
        if config.getoption("smallest"):
            largest = sorted(map(case_size, cases))[(len(cases) - 1) // 4]
            cases = [case for case in cases if case_size(case) <= largest]
        queues.append(sorted(cases, key=lambda case: lot(case.nodeid)))
    in_turn = (case for turn in itertools.zip_longest(*queues) for case in turn if case)
    kept = set(itertools.islice(in_turn, config.getoption("sample")))
    items[:] = [item for item in items if item in kept]
