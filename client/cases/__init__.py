"""Cases: a model with its inputs and expected outputs. docs/cases.md gives the file format."""

from nnhal.client.cases.case import Case, Expected, Tolerance
from nnhal.client.cases.files import load_cases, save_cases

__all__ = ["Case", "Expected", "Tolerance", "load_cases", "save_cases"]
