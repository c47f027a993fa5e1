"""A device that keeps something from one execution, model or cache to the next fails."""

import re
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from nnhal.client.vts.graphs.opening import outline
from nnhal.client.vts.graphs.reruns import rerun_tests
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.common import Executor, validate_model
from nnhal.common.model.enums import Version
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.server import ReferenceDriver
from tests.client.vts.graphs.served import (
    Small,
    failures,
    outcomes,
    planned,
    results,
    with_constant_weights,
)
from tests.sampling import sized

RERUNS = [test for test in planned() if "_rerun" in test.id and test.name != "cached"]


class Remembering(Small):
    """Uses the first execution's value of each input for which `is_kept(tensor, first, now)`."""

    def __init__(self, operations, is_kept, **options):
        super().__init__(operations, **options)
        self._is_kept = is_kept

    def prepare(self, model):
        executor, first = Executor(model), []

        def run(inputs):
            first[:] = first or [np.array(each) for each in inputs]
            given = zip(model.inputs, first, inputs, strict=True)
            return executor.run([a if self._is_kept(t, a, b) else b for t, a, b in given])

        return SimpleNamespace(run=run)


class Stale(ReferenceDriver):
    """Gives the results of the first execution of any model with the same outline."""

    def __init__(self):
        self._results = {}

    def prepare(self, model):
        executor, key = Executor(model), outline(model.model)

        def run(inputs):
            return self._results.setdefault(key, [each.copy() for each in executor.run(inputs)])

        return SimpleNamespace(run=run)


class Sharing(ReferenceDriver):
    """Compiles models with the same `key_of` only once."""

    def __init__(self, key_of):
        self._key_of, self._compiled = key_of, {}

    def prepare(self, model):
        return self._compiled.setdefault(self._key_of(model.model), Executor(model))


def with_each_operand(change):
    return lambda model: replace(model, operands=tuple(map(change, model.operands)))


def test_every_operation_is_rerun():
    stems = [test.case_name for test in RERUNS]
    stems += [each.choice.name for v in Version if v.aidl for each in rerun_tests(v, False)]
    names = {re.match(r"(?:v1_|aidl)\d_(\w+?)_rerun", stem)[1] for stem in stems}
    assert names == {op.name.lower() for op in DEFINITIONS.values()}


@pytest.mark.parametrize("start", range(sized(1, full=25)))
def test_each_rerun_passes_on_the_reference_and_fails_stale_results(start):
    only = "|".join(test.id for test in RERUNS[start::25])
    assert outcomes(None, only) == {Outcome.PASSED}
    assert [r.test.id for r in results(Stale(), only) if r.outcome is not Outcome.FAILED] == []


def test_weights_that_are_packed_only_once_fail():
    device = Remembering("FULLY_CONNECTED", lambda tensor, a, b: tensor.index and tensor.rank == 2)
    failed = failures(device, "fully_connected_rerun_weights")
    assert len(failed) == 2
    assert failed[0].message.startswith("in execution 2 of 3: output 0")


def test_a_parameter_that_is_read_only_once_fails():
    device = Remembering("SOFTMAX", lambda tensor, a, b: not tensor.type.is_tensor)
    assert failures(device, "softmax_rerun_parameters")


def test_a_plan_that_is_kept_while_the_byte_count_is_fails():
    def run_as_first_shape(model):
        executor, shapes = Executor(model), {}

        def run(inputs):
            (x,) = inputs
            (result,) = executor.run([x.reshape(shapes.setdefault(x.size, x.shape))])
            return [np.resize(result, executor.run([x])[0].shape)]

        return SimpleNamespace(run=run)

    device = ReferenceDriver()
    device.prepare = run_as_first_shape
    assert failures(device, "(conv|pool)_2d_rerun_sizes")


def test_a_device_with_constant_weights_and_one_stride_is_still_rerun():
    def takes(node):
        return with_constant_weights(node) and node["stride_width"] == 1

    device = Remembering("CONV_2D", lambda tensor, a, b: a.shape == b.shape, takes=takes)
    assert failures(device, r"v1_0_conv_2d_rerun_twins")
    assert outcomes(Small("CONV_2D", takes=takes), "_0_conv_2d_rerun_weights_any_float") == {
        Outcome.UNSUPPORTED
    }


@pytest.mark.parametrize(
    "forget",
    [
        lambda o: replace(o, value=o.value and o.value[:4096]),
        lambda o: replace(o, value=o.value and o.value[:256] + o.value[-256:]),
        lambda o: replace(o, value=None) if len(o.dimensions) == 1 else o,
        lambda o: o if o.type.is_tensor else replace(o, value=None),
        lambda o: replace(o, scale=0),
    ],
    ids=["the end of weights", "their middle", "the bias", "scalars", "scales"],
)
def test_a_key_that_leaves_something_out_fails(forget):
    (failed,) = failures(Sharing(with_each_operand(forget)), "_0_conv_2d.*near_twins_any_q.*sync")
    assert re.match(r"in execution (\d) of 7, on model \1 of 6: ", failed.message)


def test_sharing_between_equal_models_passes():
    assert outcomes(Sharing(lambda model: model), "_0_conv_2d.*twins") == {Outcome.PASSED}


class SortingFromCache(Small):
    """Loses the outputs' order in its third preparation of a model, which is that from a cache."""

    def __init__(self, operations):
        super().__init__(operations)
        self._counts = Counter()

    def prepare(self, valid):
        model = valid.model
        self._counts[model] += 1
        if self._counts[model] % 3 == 0:
            model = replace(model, output_indexes=tuple(sorted(model.output_indexes)))
        return Executor(validate_model(model))


@pytest.mark.parametrize("op", ["ADD", "CONV_2D"])
@pytest.mark.parametrize("only", ["v1_0.*out_of_order_.*(any|float)/cached", "load/out-of-order"])
def test_a_cache_that_loses_the_order_of_outputs_fails(op, only):
    assert len(failures(SortingFromCache(op), only)) == 1


def test_reruns_are_planned_only_where_the_interface_has_the_operation():
    names = {test.case_name for test in planned(Version.V1_1)}
    assert "v1_1_mean_rerun_sizes_any" in names
    assert not any(name.startswith("v1_2") for name in names)
    assert outcomes(None, "_mean_rerun", Version.V1_1) == {Outcome.PASSED}
