"""With `-p tests.stand_ins.plugin --stand-in NAME`, pytest runs every kernel on a stand-in."""

import zlib
from collections import defaultdict

import pytest

import primdnn as dnn
from tests.stand_ins.client import Driver, redirect
from tests.stand_ins.targets import TARGETS

# `avx2_vnni` differs from `avx2` only in integer products, which tests of these names reach.
INTEGER_PRODUCTS = ("int8", "integer", "exact", "zero_point", "low_bit", "test_oracle")


def pytest_addoption(parser):
    parser.addoption("--stand-in", choices=TARGETS)
    parser.addoption("--one-in", type=int, default=1, help="run this share of each test's cases")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config):
    """The `engine` fixture lists the instruction sets as soon as conftest.py is imported."""
    command, _ = TARGETS[early_config.known_args_namespace.stand_in]
    driver = Driver(command())
    early_config.add_cleanup(driver.close)
    redirect(driver)


def pytest_collection_modifyitems(config, items):
    _, isas = TARGETS[config.option.stand_in]
    missing = set(isas) - set(dnn.Engine.isas())
    assert not missing, f"the stand-in does not offer {missing}, so nothing would test them"
    cases = defaultdict(list)
    for item in items:
        isa = item.callspec.params.get("engine") if hasattr(item, "callspec") else None
        if isa == "avx2_vnni" and not any(word in item.nodeid for word in INTEGER_PRODUCTS):
            continue
        if isa in (None, *isas):
            cases[item.function, isa].append(item)
    # Every test runs on every instruction set, and each of those takes other cases of it.
    kept = set()
    for group in cases.values():
        group.sort(key=lambda item: zlib.crc32(f"{item.nodeid}{isas}".encode()))
        kept.update(group[:: config.option.one_in])
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]
