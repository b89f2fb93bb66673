"""Computations as data.

notation      `@trampolined`, which writes steps as generators
copies        the private copy of such a generator function
shortcuts     what makes that copy quicker
steps         `Trampoline`, its nodes, and the loop that runs them
tail_yields   where a generator waits only to return
"""

from tco.trampoline.notation import trampolined
from tco.trampoline.steps import Trampoline

__all__ = ["Trampoline", "trampolined"]
