"""Every operation of the cases, made again through the builder's methods."""

import itertools
from dataclasses import replace

import pytest

from nnhal.client import ModelBuilder, Spec
from nnhal.client.builder.signatures import method_name
from nnhal.common import OperandLifeTime, validate_model
from nnhal.common.model.tensor import merge_shapes
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.validation.simplify import without_default_inputs
from nnhal.common.validation.subgraphs import relinked
from nnhal.server.versions import installed_versions
from tests.sampling import sample
from tests.support import built_in_cases, fault_of, run


def cases_with(code=None):
    return [
        case
        for case in built_in_cases()
        if not case.expect_failure and (code is None or case.model.operations[-1].type is code)
    ]


def quantization(operand):
    if quant := operand.channel_quant:
        return {"scale": quant.scales, "channel_dim": quant.channel_dim}
    return {"scale": operand.scale, "zero_point": operand.zero_point}


def without_output_shapes(case):
    if case.model.referenced:  # Control flow needs them declared.
        return validate_model(case.model)
    blank = [
        replace(o, dimensions=()) if o.lifetime.is_computed else o for o in case.model.operands
    ]
    return validate_model(replace(case.model, operands=tuple(blank)))


def rebuild(case, hide=lambda position, shape: shape):
    """Builds a model again with inferred shapes. Returns the builder and each operand's Value."""
    inferred = without_output_shapes(case).tensors
    valid, builder, values = validate_model(case.model), ModelBuilder(), {}
    for position, tensor in enumerate(valid.inputs):
        shape = tensor.known_shape
        if shape and not tensor.channel_quant and not case.model.referenced:
            shape = hide(position, shape)
        values[tensor.index] = builder.input(shape, tensor.type, **quantization(tensor.operand))

    def argument(tensor):
        if tensor.index in values or not tensor.has_data:
            return values.get(tensor.index)
        if not tensor.type.is_tensor:
            return tensor.data.item()
        if tensor.is_quantized or tensor.scale:
            return builder.constant(tensor.data, tensor.type, **quantization(tensor.operand))
        return tensor.data

    for node in valid.nodes:
        given = {}
        for param, tensor in zip(node.input_params, node.inputs, strict=True):
            value = argument(tensor)
            given[param.name] = [*given.get(param.name, ()), value] if param.many else value
        for name, graph in node.subgraphs.items():
            referenced = {}
            main = relinked(replace(graph.model, referenced=case.model.referenced), referenced)
            given[name] = replace(main, referenced=tuple(referenced))
        out = [
            Spec(
                t.scale,
                t.zero_point,
                t.type,
                None if inferred[t.index].known_shape else t.known_shape,
            )
            for t in node.outputs
        ]
        results = getattr(builder, method_name(node.op))(**given, out=out)
        results = results if isinstance(results, tuple) else [results]
        values.update(zip(node.operation.outputs, results, strict=True))
    builder.finish(*(values[i] for i in case.model.output_indexes), relaxed=case.model.relaxed)
    return builder, values


def oldest_version(case):
    """Returns the version that the case needs without default inputs or unknown ranks."""
    valid = validate_model(case.model)
    operands = [
        replace(tensor.operand, dimensions=tuple(extent or 0 for extent in tensor.known_shape))
        if tensor.known_shape
        else tensor.operand
        for tensor in valid.tensors
    ]
    operands = [
        replace(o, dimensions=(0,)) if o.lifetime is OperandLifeTime.NO_VALUE else o
        for o in operands
    ]
    ranked = validate_model(replace(case.model, operands=tuple(operands)))
    return validate_model(without_default_inputs(ranked)).version


@pytest.mark.parametrize("code", DEFINITIONS, ids=lambda code: code.name)
def test_rebuilt_cases_have_the_same_shapes_version_and_results(code):
    cases = cases_with(code)
    assert cases
    for case in cases:
        builder, values = rebuild(case)
        for tensor in validate_model(case.model).tensors:
            if tensor.index in values:
                merge_shapes(values[tensor.index].shape, tensor.known_shape)
        unranked = any(value.shape is None for value in values.values())
        assert unranked or builder.version == oldest_version(case), case.name
        assert fault_of(replace(case, model=builder.model)) is None, case.name


def test_shapes_are_inferred_wherever_validation_can():
    for case in cases_with():
        builder, values = rebuild(case)
        for tensor in without_output_shapes(case).tensors:
            if tensor.index in values and tensor.has_shape:
                assert values[tensor.index].shape == tensor.shape, case.name
        assert len(builder.operations) == len(case.model.operations)


def test_every_form_and_row_of_types_is_reached():
    reached = set()
    for case in cases_with():
        for node in validate_model(rebuild(case)[0].model).nodes:
            variant = node.variant
            parts = (id(variant.inputs), id(variant.outputs), tuple(variant.variables.items()))
            reached |= set(itertools.product([node.op], parts))
    missing = {
        f"{op.name}: {name}"
        for op in DEFINITIONS.values()
        for variant in op.variants()
        if variant.since <= installed_versions()[-1]
        for name, part in (
            (f"{len(variant.inputs.params)} inputs", id(variant.inputs)),
            (f"{len(variant.outputs.params)} outputs", id(variant.outputs)),
            (variant.variables, tuple(variant.variables.items())),
        )
        if (op, part) not in reached
    }
    assert not missing


@pytest.mark.parametrize(
    "hide",
    [
        lambda position, shape: shape if position else (None, *shape[1:]),
        lambda position, shape: shape if position else (*shape[:-1], None),
        lambda position, shape: (None,) * len(shape),
    ],
    ids=["first extent", "last extent", "every extent"],
)
def test_unknown_extents_never_lead_to_a_refusal_or_a_wrong_shape(hide):
    for case in sample(cases_with()):
        builder, values = rebuild(case, hide)
        for index, output in zip(case.model.output_indexes, run(case), strict=True):
            merge_shapes(values[index].shape, output.shape)
        assert fault_of(replace(case, model=builder.model)) is None, case.name
