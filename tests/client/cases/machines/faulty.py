"""Machines that are only a little wrong."""

import numpy as np

from tests.client.cases.machines.machine import Machine


class HalfAccumulator(Machine):
    def dot(self, pairs, start=0.0):
        return Machine(dtype="f2", fuses=True).dot(pairs, start)


class Saturating(Machine):
    def integer_dot(self, rows, weights):
        return (rows @ weights).clip(-(2**15), 2**15 - 1)


class DropsTerm(Machine):
    """It leaves out the last term of each sum."""

    def terms(self, values, axis):
        values = values.copy()
        np.moveaxis(values, axis, 0)[-1] = 0
        return values


class TwoStepsOff(Machine):
    def scaled(self, integers, factor, spare_bits=0):
        return super().scaled(integers, factor, spare_bits) + 2


class TenthTooSmall(Machine):
    def terms(self, values, axis):
        return self.round(values * 0.9)
