"""Models that a compiler or an optimizer has rewritten."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from nnhal.client.tflite import Cause, delegate, explain, load_model, parity
from nnhal.common.support.errors import BadInput
from tests.client.tflite.small_models import F16, F32, I8, Kind, Net, edited, one

BYTES = Kind("uint8")


def for_ethos_u():
    """Commands, weights, two scratch tensors and an image go to one operation, as Vela writes."""
    net = Net()
    scratch = [net.add(BYTES(size)) for size in (4096, 256)]
    operands = [BYTES.of([1] * 16), BYTES.of([2] * 64), *scratch, I8(1, 8, 8, 3)]
    content = net.finish(net.op("CUSTOM", operands, I8(1, 10)))
    return edited(content, lambda file: setattr(file.operatorCodes[0], "customCode", "ethos-u"))


def test_a_model_for_ethos_u_is_one_custom_operation(device):
    model = load_model(for_ethos_u())
    plan = explain(model, device).plan
    (fallback,) = plan.fallbacks
    assert (fallback.cause, fallback.reason) == (
        Cause.NO_HAL_FORM,
        "it is the custom operation ethos-u",
    )
    assert (plan.traffic(plan.steps[0]), model.is_stateful) == ((192, 10), False)
    with delegate(model, device) as delegated, pytest.raises(BadInput, match="ethos-u"):
        delegated.run([np.zeros((1, 8, 8, 3), np.int8)])


def test_only_a_custom_operation_may_read_what_nothing_writes():
    content = edited(one("NEG", [F32(3)]), lambda file: setattr(file.subgraphs[0], "inputs", []))
    with pytest.raises(BadInput, match="nothing earlier writes"):
        load_model(content)


def sparse_identity(file):
    """Makes tensor 0, which holds three values, the diagonal of a 3 by 3 matrix."""

    def vector(values):
        table = schema.Int32VectorT()
        table.values = values
        return table

    rows, columns = schema.DimensionMetadataT(), schema.DimensionMetadataT()
    rows.denseSize, columns.format = 3, schema.DimensionType.SPARSE_CSR
    columns.arraySegmentsType = columns.arrayIndicesType = schema.SparseIndexVector.Int32Vector
    columns.arraySegments, columns.arrayIndices = vector([0, 1, 2, 3]), vector([0, 1, 2])
    tensor = file.subgraphs[0].tensors[0]
    tensor.shape, tensor.sparsity = [3, 3], schema.SparsityParametersT()
    tensor.sparsity.traversalOrder, tensor.sparsity.dimMetadata = [0, 1], [rows, columns]


@pytest.mark.parametrize("kind", [F32, F16], ids=lambda kind: kind.dtype)
def test_sparse_weights_behind_densify_are_folded(kind, device):
    net = Net()
    weights = net.op("DENSIFY", [kind.of([2, 3, 4])], kind(3, 3))
    if kind is F16:
        weights = net.op("DEQUANTIZE", [weights], F32(3, 3))
    content = net.finish(net.op("FULLY_CONNECTED", [F32(1, 3), weights, None]))
    model = load_model(edited(content, sparse_identity))
    with delegate(model, device, require_full=True) as delegated:
        assert delegated.run([np.float32([1, 10, 100])])[0].tolist() == [[2, 30, 400]]
        assert delegated.plan.folded == 1 + (kind is F16)
    assert parity(model, device, require_full=True).passed
