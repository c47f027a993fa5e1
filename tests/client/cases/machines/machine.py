"""How a machine rounds, adds up, approximates functions and requantizes."""

import math
from dataclasses import dataclass, replace

import numpy as np

LOG2_E = math.log2(math.e)


@dataclass(frozen=True)
class Machine:
    """Values are float64 arrays that hold only numbers of the type `dtype`."""

    dtype: str = "f4"  # `narrowed` sets it for each operation.
    has_half: bool = True  # Otherwise it only stores float16, and computes in float32.
    truncates: bool = False
    flushes: bool = False
    fuses: bool = False
    lanes: int = 1  # 0 is a balanced tree.
    backwards: bool = False
    divides_first: bool = False
    has_transcendentals: bool = False  # exp2, log2, 1/x and 1/sqrt(x), each good to 2 ULP.
    tile: int = 0  # Of Winograd's method.
    multiplier_bits: int = 31  # 0 is a float32 multiplier.

    def narrowed(self, is_half):
        return replace(self, dtype="f2" if is_half and self.has_half else "f4")

    def round(self, exact):
        exact = np.asarray(exact, "f8")
        stored = exact.astype(self.dtype)
        if self.truncates:
            stored = np.where(np.abs(stored) > np.abs(exact), np.nextafter(stored, 0), stored)
        values = stored.astype("f8")
        return values * (np.abs(values) >= np.finfo(self.dtype).tiny) if self.flushes else values

    def multiply_add(self, x, y, addend):
        return self.round((x * y if self.fuses else self.round(x * y)) + addend)

    def dot(self, pairs, start=0.0):
        """Adds the products of a list of pairs to `start`. A pair may be a function giving one."""
        if not self.lanes and len(pairs) > 1:
            half = len(pairs) // 2
            return self.round(self.dot(pairs[:half], start) + self.dot(pairs[half:]))
        totals = [start] + [0.0] * (min(self.lanes, len(pairs)) - 1)
        for place, pair in enumerate(pairs[::-1] if self.backwards else pairs):
            lane = place % len(totals)
            totals[lane] = self.multiply_add(*(pair() if callable(pair) else pair), totals[lane])
        while len(totals) > 1:
            totals.append(self.round(totals.pop() + totals.pop()))
        return totals[0]

    def total(self, terms):
        """Adds up the first axis. A long sum goes in 64 runs, as the threads of a GPU share it."""
        if len(terms) > 4096:
            padding = np.zeros((-len(terms) % 64, *terms.shape[1:]))
            terms = self.total(np.concatenate([terms, padding]).reshape(-1, 64, *terms.shape[1:]))
        return self.dot([(term, 1.0) for term in terms])

    def mean(self, terms, counts):
        if self.dtype == "f2" and (len(terms) > 4096 or np.abs(terms).sum(0).max() > 6e4):
            return self.round(replace(self, dtype="f4").mean(terms, counts))
        if self.divides_first:
            return self.total(self.round(terms * self.round(1 / counts)))
        return self.divide(self.total(terms), counts)

    def _estimated(self, exact):
        """Returns what a hardware unit gives: off by up to an ULP, before it is rounded."""
        wobble = np.sin(1e4 * np.frexp(np.nan_to_num(exact))[0])
        return self.round(exact * (1 + np.finfo(self.dtype).eps.item() * wobble))

    def divide(self, x, y):
        return self.round(x * self._estimated(1 / y) if self.has_transcendentals else x / y)

    def rsqrt(self, x):
        if self.has_transcendentals:
            return self._estimated(x**-0.5)
        guess = self.round(x**-0.5 * (1 + 2.0**-12))  # One step of Newton's method follows.
        return self.round(guess * self.multiply_add(self.round(x * guess), -guess / 2, 1.5))

    def sqrt(self, x):
        return np.where(x, self.round(x * self.rsqrt(x)), 0)

    def exp(self, x):
        if self.has_transcendentals:
            return self._estimated(np.exp2(self.round(x * self.round(LOG2_E))))
        whole = np.rint(x * LOG2_E).clip(-200, 200)
        rest, result = self.round(x - whole / LOG2_E).clip(-1, 1), 0.0
        for power in range(6 if self.dtype == "f4" else 3, -1, -1):
            result = self.multiply_add(result, rest, self.round(1 / math.factorial(power)))
        return self.round(result * np.exp2(whole))

    def log(self, x):
        return self.round(self._estimated(np.log2(x)) * self.round(1 / LOG2_E))

    def power(self, x, y):
        exponent = self.round(y * self._estimated(np.log2(np.abs(x))))
        return np.where(y, self._estimated(np.exp2(exponent)) * np.sign(x) ** y, 1)

    def sin(self, x):
        turns = self.round(x * self.round(0.5 / math.pi)) if self.dtype == "f4" else x / math.tau
        return self._estimated(np.sin(math.tau * turns))

    def logistic(self, x):
        return self.divide(1, self.round(1 + self.exp(np.minimum(-x, self._steepest))))

    def tanh(self, x):
        if self.has_transcendentals:
            return self.multiply_add(2, self.logistic(2 * x), -1)
        square = self.exp(-2 * np.abs(x))
        return np.sign(x) * self.divide(self.round(1 - square), self.round(1 + square))

    @property
    def _steepest(self):
        return 9 if self.dtype == "f2" else 80

    def scaled(self, integers, factor, spare_bits=0):
        """Returns `integers` times `factor` as whole numbers, or with `spare_bits` more."""
        if not self.multiplier_bits:
            products = (integers.astype("f4") * np.float32(factor)).astype("f8")
            return products if spare_bits else np.rint(products)
        mantissa, exponent = np.frexp(factor)
        mantissa = np.rint(np.ldexp(mantissa, self.multiplier_bits))
        exact = np.ldexp(integers * mantissa, exponent - self.multiplier_bits + spare_bits)
        return np.ldexp(np.floor(exact + (0 if self.truncates else 0.5)), -spare_bits)

    def terms(self, values, axis):
        """Returns the weights or the terms of sums along `axis`, as the machine reads them."""
        return values

    def integer_dot(self, patches, weights):
        """Multiplies matrices of whole numbers, which every legal machine does exactly."""
        return patches @ weights


MACHINES = {
    "gpu": Machine(flushes=True, fuses=True, has_transcendentals=True, multiplier_bits=0),
    "gpu with tiles": Machine(lanes=4, divides_first=True, has_transcendentals=True, tile=4),
    "cpu": Machine(fuses=True, lanes=8, backwards=True, tile=6),
    "npu": Machine(flushes=True, lanes=0, tile=2, multiplier_bits=15),
    "dsp": Machine(has_half=False, truncates=True, flushes=True, multiplier_bits=15),
}
