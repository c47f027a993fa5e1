"""The sweep's rows have the values, pairs and triples that docs/sweep.md promises."""

import itertools
import os
import subprocess
import sys

import pytest

from nnhal.client.vts.sweep import neighbours, rows_of, space_of, swept_operations
from nnhal.client.vts.sweep.constraints import constraints_of
from nnhal.client.vts.sweep.covering import CoveringArray
from nnhal.common.model.enums import Version
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.operations.properties import Property, Unswept
from tests.sampling import sized
from tests.support import ROOT

OPS = {op.name: op for op in swept_operations()}
each_operation = pytest.mark.parametrize("op", OPS.values(), ids=list(OPS))


def searcher(space, values_of):
    """Returns a test of whether a legal row can have some values. The array has no part in it."""
    start = {n: {*values_of(p), *[None] * bool(p.when)} for n, p in space.properties.items()}
    tables = []
    for names, holds in space.constraints:
        entries = itertools.product(*map(start.get, names))
        tables.append((names, [e for e in entries if holds(**dict(zip(names, e, strict=True)))]))

    def search(domains, changed):
        while changed:
            name = changed.pop()
            for names, table in (each for each in tables if name in each[0]):
                sets = [domains[n] for n in names]
                left = [e for e in table if all(map(set.__contains__, sets, e))]
                if not left:
                    return False
                for other, column in zip(names, zip(*left, strict=True), strict=True):
                    if set(column) != domains[other]:
                        domains[other] = set(column)
                        changed.add(other)
        name = next((name for name, values in domains.items() if len(values) > 1), None)
        return not name or any(search(domains | {name: {v}}, {name}) for v in domains[name])

    return lambda fixed: search(start | {name: {v} for name, v in fixed.items()}, set(fixed))


def missing_pairs(op, values_of):
    """Returns the legal pairs of these values that no row of only such values has."""
    space = space_of(op)
    wanted = {name: values_of(each) for name, each in space.properties.items()}
    found, is_possible = set(), searcher(space, values_of)
    for row in rows_of(op).values():
        # A value that is otherwise left to an exhaustive run may fill a spare place.
        if all(v in wanted[n] + space.properties[n].more for n, v in row.values.items()):
            found.update(itertools.permutations(row.values.items(), 2))
    choices = [(name, value) for name, values in wanted.items() for value in values]
    return [
        pair
        for pair in itertools.combinations(choices, 2)
        if pair[0][0] != pair[1][0] and pair not in found and is_possible(dict(pair))
    ]


def unreached(op, exhaustive):
    reached = {choice for row in rows_of(op, exhaustive).values() for choice in row.values.items()}
    return [
        (name, value)
        for name, each in space_of(op).properties.items()
        for value in each.values
        if (name, value) not in reached and (exhaustive or each.once or value not in each.more)
    ]


@each_operation
def test_every_declared_value_and_every_legal_pair_is_in_a_legal_row(op):
    assert unreached(op, exhaustive=False) == []
    assert all(space_of(op).allows(row.values) for row in rows_of(op).values())
    assert missing_pairs(op, lambda p: tuple(v for v in p.values if v not in p.more)) == []


@each_operation
def test_a_device_without_the_optional_features_still_gets_every_other_pair(op):
    assert missing_pairs(op, lambda each: each.common + each.extreme) == []


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD", "MEAN"])
@pytest.mark.parametrize("kind", ["float32", "quant8"])
def test_a_device_of_one_type_and_the_oldest_version_gets_every_common_pair(name, kind):
    op = OPS[name]
    assert missing_pairs(op, lambda each: (kind,) if each.name == "type" else each.common) == []
    for each in space_of(op).properties.values():
        needs = [each.since.get(value, Version.V1_0) for value in each.common]
        assert each.name == "type" or max(needs) <= op.code.since


@pytest.mark.parametrize("name", [n for n in OPS if "CONV" in n or "POOL_" in n or "FULLY" in n])
def test_layers_get_every_triple_of_classes(name):
    space = space_of(OPS[name])
    classes, is_possible = {}, searcher(space, lambda each: each.common)
    for each in space.properties.values():
        for value in each.common if len(each.common) > 1 else ():
            classes.setdefault((each.name, each.class_of(value)), []).append(value)
    found = set()
    for row in rows_of(OPS[name]).values():
        own = [(n, space.properties[n].class_of(v)) for n, v in row.values.items()]
        found.update(map(frozenset, itertools.combinations([c for c in own if c in classes], 3)))
    for triple in itertools.combinations(classes, 3):
        names = [each[0] for each in triple]
        if len(set(names)) == 3 and frozenset(triple) not in found:
            for values in itertools.product(*map(classes.get, triple)):
                fixed = dict(zip(names, values, strict=True))
                assert not is_possible(fixed), fixed


@pytest.mark.parametrize("name", sized(["GATHER", "SIN"], OPS))
def test_an_exhaustive_run_keeps_the_default_rows_and_reaches_every_value(name):
    default, longer = rows_of(OPS[name]), rows_of(OPS[name], True)
    assert default.items() <= longer.items()
    assert unreached(OPS[name], exhaustive=True) == []


def test_the_array_leaves_out_just_the_pairs_that_rules_forbid_between_them():
    properties = [Property(name, None, (0, 1, 2)) for name in "abcd"]
    # No rule names both a and c, and yet a of 2 forces c to be 2.
    rules = [lambda a, b: a <= b, lambda b, c: b <= c]
    array = CoveringArray(properties, constraints_of(properties, rules))
    array.cover(lambda each, value: True)

    def pairs(rows):
        return {pair for row in rows for pair in itertools.combinations(row.items(), 2)}

    every = (dict(zip("abcd", row, strict=True)) for row in itertools.product(range(3), repeat=4))
    legal = [row for row in every if row["a"] <= row["b"] <= row["c"]]
    assert all(row in legal for row in array.rows)
    assert pairs(array.rows) == pairs(legal)
    assert len(array.rows) < len(legal) / 2


def test_every_process_plans_the_same_rows():
    """Workers and reruns find a test by its id."""
    program = (
        "from nnhal.client.vts.sweep import *\n"
        "for op in swept_operations()[:4]: print([(n, str(r)) for n, r in rows_of(op).items()])"
    )
    environment = os.environ | {"PYTHONHASHSEED": "12345"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    own = [[(n, str(r)) for n, r in rows_of(op).items()] for op in swept_operations()[:4]]
    assert printed.splitlines() == list(map(str, own))


def test_neighbours_differ_in_one_property_and_what_follows_from_it():
    row = rows_of(OPS["CONV_2D"])["conv_2d_float32_0"]
    for other in neighbours(row, "stride"):
        assert {name for name in row.values if row.values[name] != other.values[name]} == {"stride"}
    by_type = {other.values["type"]: other.values for other in neighbours(row, "type")}
    assert "multiplier" in by_type["quant8"].keys() - by_type["float16"].keys()


def test_the_docs_name_each_operation_that_has_no_sweep():
    section = (
        (ROOT / "docs" / "sweep.md")
        .read_text()
        .split("## Operations without a sweep")[1]
        .split("\n## ")[0]
    )
    for op in DEFINITIONS.values():
        is_named = op.name in section.replace(",", " ").split()
        assert is_named == isinstance(op.sweep, Unswept), op.name
