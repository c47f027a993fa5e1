"""Devices with the arithmetic of real GPUs, DSPs and CPUs, against which the bounds are tested.

They share no kernel with the reference, the quirks or the bounds.
"""
