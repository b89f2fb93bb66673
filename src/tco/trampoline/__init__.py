"""Computations as data. Each module imports only those below it.

notation      `@trampolined`, which writes steps as generators
steps         `Trampoline`, whose methods make steps
interpreter   the loop that runs them
unwinding     an error's way up the loop's stack
printing      steps as text, and the errors that show them
nodes         what a step is made of
tail_yields   where a generator waits only to return
"""

from tco.trampoline.notation import trampolined
from tco.trampoline.steps import Trampoline

__all__ = ["Trampoline", "trampolined"]
