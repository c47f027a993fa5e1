"""Drawing random classes."""

import secrets

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import F16, F32, I32, V1_2
from nnhal.common.operations.blockwise import blocks, check_stop
from nnhal.common.operations.cost import Cost
from nnhal.common.operations.error_bound import NoBound
from nnhal.common.operations.op import Op, require, require_shape
from nnhal.common.operations.properties import Unswept
from nnhal.common.operations.signature import Types, forms, scalar, tensor

_WORD = 2**32 - 1
# A sample takes this many times the temporaries of a logit.
_SAMPLE_WEIGHT = 4


def philox(counter: list[Array], key: int) -> list[Array]:
    """Returns Philox 4x32-10 (Salmon et al., 2011) of four 32-bit words, each in a uint64."""
    a, b, c, d = counter
    low, high = key & _WORD, key >> 32 & _WORD
    for _ in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = second >> 32 ^ b ^ low, second & _WORD, first >> 32 ^ d ^ high, first & _WORD
        low, high = (low + 0x9E3779B9) & _WORD, (high + 0xBB67AE85) & _WORD
    return [a, b, c, d]


def _uniform(seeds: list[int], start: int, stop: int) -> Array:
    """Returns numbers `start` to `stop` of TensorFlow's stream of doubles in [0, 1).

    Android uses this stream. Its cases draw so few samples that another might fail them by chance.
    """
    key, stream = seeds
    index = np.arange(start // 2, (stop + 1) // 2, dtype=np.uint64)
    upper = [np.full_like(index, stream >> shift & _WORD) for shift in (0, 32)]
    a, b, c, d = philox([index & _WORD, index >> 32, *upper], key)
    mantissas = np.stack([a << 32 | b, c << 32 | d], axis=1) & (2**52 - 1)
    return np.asarray(mantissas.ravel()[start % 2 :][: stop - start] / 2**52)


def _cumulative(values: Array, first_row: int) -> Array:
    """Returns the running totals of the classes' weights, for rows of logits from `first_row`."""
    logits = np.where(np.isfinite(values), values, -np.inf).astype(np.float64)
    peaks = logits.max(1, keepdims=True)
    row = first_row + peaks.argmin()
    require(np.isfinite(peaks).all(), "x", f"has no finite logit in row {row}")
    check_stop()
    bounds = np.exp(logits - peaks).cumsum(1)
    check_stop()
    return np.asarray(bounds)


class RandomMultinomial(Op, code=OperationType.RANDOM_MULTINOMIAL):
    """For each row of logits, sample_count classes drawn with the probabilities softmax(x).

    The same two seeds give the same samples, unless both are 0. A class whose logit is not
    finite is never drawn.
    """

    inputs = forms(
        tensor("x", rank=2), scalar("sample_count", minimum=0), tensor("seeds", I32, rank=1)
    )
    outputs = forms(tensor("output", I32))
    types = (Types(V1_2, T=(F32, F16)),)
    error_bound = NoBound("its results are random")
    sweep = Unswept("each device draws samples of its own")

    @staticmethod
    def shape(x: Tensor, sample_count: int, seeds: Tensor) -> Shape:
        require_shape("seeds", seeds, (2,))
        return (x.shape[0], sample_count)

    @staticmethod
    def cost(x: Tensor) -> Cost:
        return Cost(scratch=48 * x.shape[1], piece=x.shape[1])

    @staticmethod
    def kernel(x: Tensor, sample_count: int, seeds: Tensor) -> Array:
        batch, classes = x.shape
        chosen = seeds.data.tolist() if seeds.data.any() else [secrets.randbits(64), 0]
        samples = np.empty(batch * sample_count, np.int32)
        for (some,) in blocks((batch,), classes):
            bounds, first = _cumulative(x.data[some], some.start), some.start * sample_count
            # Complex numbers sort by their real part first, so one search serves every row.
            table = (np.arange(len(bounds))[:, None] + 1j * bounds).ravel()
            for (span,) in blocks((len(bounds) * sample_count,), _SAMPLE_WEIGHT):
                rows = np.arange(span.start, span.stop) // sample_count
                start, stop = first + span.start, first + span.stop
                targets = rows + 1j * (_uniform(chosen, start, stop) * bounds[rows, -1])
                samples[start:stop] = table.searchsorted(targets, "right") - rows * classes
            del bounds, table
        return samples.reshape(batch, sample_count)
