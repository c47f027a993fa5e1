"""Faulty devices derived from the definitions, and the share of them that the suite catches.

See docs/mutation.md.
"""

from tools.mutants.derive import derived_faults
from tools.mutants.driver import Mutant
from tools.mutants.fault import Fault, Term

__all__ = ["Fault", "Mutant", "Term", "derived_faults"]
