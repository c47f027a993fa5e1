"""What the wrong outputs of one fault have in common: where the errors lie, and what they are."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from nnhal.client.vts.diagnosis.errors import Errors
from nnhal.client.vts.diagnosis.regions import Claim, region_claims
from nnhal.common.model.graph import Array, Shape

# The bits by which outputs must bear a claim out, lest it be chance.
_ENOUGH = 12
# What one value counts for, if a claim names it exactly.
_EXACT_BITS = 4
_MOST_OUTPUTS = 32
_HALF_ULP = 2.0**-10
# Returns whether a claim is true of each value or of the whole, or None if the output cannot tell.
_Test: TypeAlias = Callable[[Errors], Array | bool | None]


class Pattern(NamedTuple):
    """The claims that hold for every one of `samples`."""

    claims: Sequence[Claim] = ()
    samples: Sequence[Errors] = ()

    def __str__(self) -> str:
        return " ".join(claim.sentence for claim in self.claims)

    @np.errstate(all="ignore")
    def fits(self, errors: Errors) -> bool:
        return all(claim.support(errors) is not None for claim in self.claims)

    def conflicts(self, other: "Pattern") -> bool:
        """Returns whether the two have no claim in common, and one is untrue of the other."""
        pairs = [(a, b) for a, b in ((self, other), (other, self)) if a.claims and b.samples]
        with np.errstate(all="ignore"):
            return bool(pairs) and not any(
                2 * sum(claim.support(each) is not None for each in b.samples) > len(b.samples)
                for a, b in pairs
                for claim in a.claims
            )


@np.errstate(all="ignore")
def pattern_of(outputs: Sequence[Errors], exceptions: float = 0) -> Pattern:
    """Returns where the errors lie and what they are, as far as all but a share of them agree."""
    if not outputs:
        return Pattern()
    samples = outputs[:: math.ceil(len(outputs) / _MOST_OUTPUTS)]
    ranked = sorted(samples, key=lambda each: each.count)
    # Claims take their numbers from an output, which may be one of the exceptions.
    models = [ranked[-1], ranked[len(ranked) // 2]][: 1 + bool(exceptions)]

    def supported(claims: Iterable[Claim]) -> Iterator[tuple[float, Claim]]:
        for claim in claims:
            total, refuted = 0.0, 0
            for each in samples:
                bits = claim.support(each)
                total, refuted = total + (bits or 0), refuted + (bits is None)
                if refuted > exceptions * len(samples):
                    break
            else:
                if total >= _ENOUGH and (
                    exceptions or all(claim.support(e) is not None for e in outputs)
                ):
                    yield total, claim

    regions = supported(claim for each in models for claim in region_claims(each))
    where = max(regions, key=lambda found: found[0], default=None)
    what = next(supported(claim for each in models for claim in _value_claims(each)), None)
    return Pattern([found[1] for found in (where, what) if found], samples)


def _value_claims(sample: Errors) -> Iterator[Claim]:
    """Yields what the wrong values may be, the most telling first."""
    exact: dict[str, _Test] = {
        "The wrong values were never written.": lambda e: e.unwritten,
        "The wrong values are NaN.": lambda e: np.isnan(e.actual),
        "The wrong values are infinite.": lambda e: np.isinf(e.actual),
        "The wrong values are zero.": lambda e: e.actual == 0,
        "The wrong values are stored as 0, whatever the zero point.": _is_stored_zero,
    }
    yield from (Claim(words, partial(_support, test, _EXACT_BITS)) for words, test in exact.items())
    tests: dict[str, _Test] = {
        "The wrong values have the opposite sign.": partial(_is_near, lambda e: -e.expected),
    }
    actual, expected = sample.actual[sample.wrong], sample.expected[sample.wrong]
    factor, offset = actual @ expected / (expected @ expected), float(np.median(actual - expected))
    side = "high" if offset > 0 else "low"
    if sample.scale:
        words = f"{abs(offset):g} step{'s' * (abs(offset) != 1)}"
        tests[f"The wrong values are {words} too {side}."] = partial(
            _is_near, lambda e: e.expected + offset
        )
    real = offset * (sample.scale or 1)
    tests[f"The wrong values are {abs(real):.3g} too {side}."] = partial(
        _is_near, lambda e: e.expected + real / (e.scale or 1)
    )
    tests |= {
        "The errors are as small as float16's rounding.": _has_half_precision,
        f"The wrong values are {factor:.3g} times the right ones.": partial(
            _is_near, lambda e: e.expected * factor
        ),
        "The output is transposed.": _is_transposed,
        "The output is shifted by one value.": _is_shifted,
        "The right values are there, in another order.": _is_reordered,
        "Values wrap around where they should saturate.": _wraps,
        "Values that should be clamped are not.": _is_unclamped,
        "The output saturates too early.": _saturates,
        "The wrong values are off by a constant, which differs from case to case.": partial(
            _is_offset, None
        ),
        "The wrong values of a channel are off by a constant, as with a wrong bias.": partial(
            _is_offset, "channel"
        ),
        "The wrong values are off by a factor, which differs from case to case.": _is_scaled,
        f"The wrong values are all too {side}.": lambda e: (e.actual - e.expected) * offset > 0,
    }
    for sentence, test in tests.items():
        yield Claim(sentence, partial(_support, test, 1))


def _support(test: _Test, bits: int, errors: Errors) -> float | None:
    if (holds := test(errors)) is None:
        return 0
    if not (holds | ~errors.wrong).all():
        return None
    # One or two values fit almost any description that takes its numbers from them.
    return min(bits * errors.count - 0.75, _ENOUGH)


def _is_near(predicted: Callable[[Errors], Array], errors: Errors) -> Array:
    wanted = predicted(errors)
    if errors.limits:
        wanted = wanted.clip(*errors.limits)
    slack = errors.bounds + 0.5 * bool(errors.limits) + 0.02 * np.abs(wanted - errors.expected)
    return np.asarray(np.abs(errors.actual - wanted) <= slack)


def _is_stored_zero(errors: Errors) -> Array | bool:
    if not errors.limits:
        return np.asarray(errors.actual == 0)
    low, high = errors.limits
    return np.asarray(errors.actual == (low if errors.is_unsigned else (low + high + 1) / 2))


def _has_half_precision(errors: Errors) -> Array | bool:
    return not errors.limits and np.abs(errors.actual - errors.expected) <= np.maximum(
        _HALF_ULP * np.abs(errors.expected), _HALF_ULP**2
    )


def _is_transposed(errors: Errors) -> bool:
    return any(
        (np.abs(errors.actual - errors.expected.flat[sources]) <= errors.bounds.flat[sources]).all()
        for sources in _transpositions(errors.wrong.shape)
    )


def _transpositions(shape: Shape) -> Iterator[Array]:
    """Yields where each value comes from, if it is written with the axes in another order."""
    places = np.arange(math.prod(shape)).reshape(shape)
    for order in list(itertools.permutations(range(len(shape))))[1:] if len(shape) <= 4 else ():
        turned, back = places.transpose(order), np.argsort(order)
        yield turned.reshape(shape)
        yield places.reshape(turned.shape).transpose(back)
        yield turned.swapaxes(-1, -2).reshape(turned.shape).transpose(back)


def _is_shifted(errors: Errors) -> bool:
    actual, expected, bounds = (a.ravel() for a in (errors.actual, errors.expected, errors.bounds))
    later = np.abs(actual[1:] - expected[:-1]) <= bounds[:-1]
    return bool(later.all() or (np.abs(actual[:-1] - expected[1:]) <= bounds[1:]).all())


def _is_reordered(errors: Errors) -> bool:
    distances = np.abs(np.sort(errors.actual, None) - np.sort(errors.expected, None))
    return bool((distances <= errors.bounds.max()).all())


def _wraps(errors: Errors) -> Array | bool:
    if not errors.limits:
        return False
    low, high = errors.limits
    return np.asarray((errors.expected <= low + 1) | (errors.expected >= high - 1))


def _is_unclamped(errors: Errors) -> Array:
    expected, actual = errors.expected, errors.actual
    above = (expected == expected.max()) & (actual > expected)
    return np.asarray(above | ((expected == expected.min()) & (actual < expected)))


def _saturates(errors: Errors) -> Array:
    expected, actual = errors.expected, errors.actual
    below = (actual == actual.max()) & (expected > actual)
    return np.asarray(below | ((actual == actual.min()) & (expected < actual)))


def _unclipped(errors: Errors) -> Array:
    """Marks the wrong values that no clamp may have changed."""
    marked = errors.wrong
    for values in (errors.actual, errors.expected):
        marked = marked & (values > values.min()) & (values < values.max())
    return marked


def _is_offset(per: str | None, errors: Errors) -> bool | None:
    axis = errors.axes.get(per, errors.axes.get("last axis")) if per else None
    others = tuple(each for each in range(errors.wrong.ndim) if each != axis)
    marked, differences = _unclipped(errors), errors.actual - errors.expected
    slack = errors.bounds + 0.02 * np.abs(differences)
    low = (differences - slack).max(others, where=marked, initial=-np.inf)
    if (low > (differences + slack).min(others, where=marked, initial=np.inf)).any():
        return False
    return True if marked.sum(others).max() > 2 else None


def _is_scaled(errors: Errors) -> Array:
    marked = _unclipped(errors) if _unclipped(errors).any() else errors.wrong
    actual, expected = errors.actual[marked], errors.expected[marked]
    return _is_near(lambda e: e.expected * (actual @ expected / (expected @ expected)), errors)
