"""Assertions for users' tests: that a decorator changes nothing, and that it does its job."""

from tco.testing.equivalence import assert_equivalent
from tco.testing.stack import assert_constant_stack

__all__ = ["assert_constant_stack", "assert_equivalent"]
