"""The mutations really break what they are given, apart from the exceptions that the HAL has.

The suite leaves out a mutant that validation accepts, so a hole in validation would silently
become a hole in the suite. This lists the exceptions independently.
"""

import inspect

import pytest

from nnhal.client.library.connection import proxy_class
from nnhal.client.vts.harness.corpus import Corpus
from nnhal.client.vts.harness.mutation import is_valid
from nnhal.client.vts.v1_0 import operand_mutations, operation_mutations
from nnhal.client.vts.v1_2.validation import wrong_extra_params
from nnhal.common.model.enums import Version
from tests.sampling import sample

TAKE_AN_AXIS = {"SOFTMAX", "L2_NORMALIZATION", "LOCAL_RESPONSE_NORMALIZATION"}
TAKE_A_LAYOUT = {
    *("CONV_2D", "DEPTHWISE_CONV_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"),
    *("RESIZE_BILINEAR", "DEPTH_TO_SPACE", "SPACE_TO_DEPTH"),
    *("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"),
}
TAKE_OTHER_TYPES = {
    *("LSH_PROJECTION", "CAST", "ARGMAX", "ARGMIN", "QUANTIZE", "DEQUANTIZE"),
    *("RANDOM_MULTINOMIAL", "CONV_2D", "DEPTHWISE_CONV_2D", "GROUPED_CONV_2D", "TRANSPOSE_CONV_2D"),
}
HAVE_SPARE_OUTPUTS = {"SPLIT", "BIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_RNN"}


def on(side, mutation):
    return lambda model, version: mutation(model, version, side)


ALWAYS_INVALID = [
    function
    for module in (operand_mutations, operation_mutations)
    for name, function in inspect.getmembers(module, inspect.isfunction)
    if list(inspect.signature(function).parameters) == ["model", "version"]
    and name not in ("missing_operand", "operand_of_another_type")
]
MUTATIONS = {
    **{function.__name__: (function, set()) for function in [*ALWAYS_INVALID, wrong_extra_params]},
    "stray_input": (on("inputs", operation_mutations._stray_index), set()),
    "stray_output": (on("outputs", operation_mutations._stray_index), set()),
    "another_type": (operation_mutations.operand_of_another_type, TAKE_OTHER_TYPES),
    "one_more_input": (on("inputs", operation_mutations._one_more), TAKE_AN_AXIS),
    "one_more_output": (on("outputs", operation_mutations._one_more), {"SPLIT"}),
    "one_output_fewer": (on("outputs", operation_mutations._one_fewer), set()),
    "one_input_fewer": (
        on("inputs", operation_mutations._one_fewer),
        TAKE_AN_AXIS | TAKE_A_LAYOUT | {"CONCATENATION"},
    ),
    "missing_operand": (
        operand_mutations.missing_operand,
        TAKE_AN_AXIS | TAKE_A_LAYOUT | HAVE_SPARE_OUTPUTS | {"CONCATENATION"},
    ),
}


def operations_and_lifetimes(case):
    yield from (operation.type for operation in case.model.operations)
    yield from (operand.lifetime.name for operand in case.model.operands)


@pytest.fixture(scope="module")
def corpus():
    return Corpus((), exhaustive=False)


@pytest.mark.parametrize("name", MUTATIONS)
def test_only_the_hals_exceptions_survive(corpus, name):
    mutation, exceptions = MUTATIONS[name]
    codec, survivors, tried = proxy_class(Version.V1_2).codec, {}, 0
    cases = [c for c in corpus.spots if c.version <= Version.V1_2 and len(c.model.operands) <= 40]
    for case in sample(cases, operations_and_lifetimes):
        intact, pools = codec.write_model(case.model)
        for pool in pools:
            intact.pools.add(size=len(pool))
        assert is_valid(codec, intact, pools)
        for text, edit, _ in mutation(case.model, Version.V1_2):
            wire = type(intact).FromString(intact.SerializeToString())
            edit(wire)
            tried += 1
            is_excepted = exceptions & {operation.type.name for operation in case.model.operations}
            if not is_excepted and is_valid(codec, wire, pools):
                survivors[case.name] = text
    assert tried
    assert survivors == {}
