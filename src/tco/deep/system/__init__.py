"""All that depends on the operating system: the extent of stacks, larger ones, and how much memory is left.

`portable.System` is the interface, and says what is assumed of a system that can't be asked. `linux`, `macos` and
`windows` each override it. The rest of the package uses only the names here.
"""

import sys

from tco.deep.system.portable import LargeStack, Memory, Stack, System

__all__ = ["LargeStack", "Memory", "Stack"]


def _host() -> System:
    platform = str(sys.platform)  # A type checker then reads every branch.
    if platform == "linux":
        from tco.deep.system.linux import Linux

        return Linux()
    try:
        if platform == "win32":
            from tco.deep.system.windows import Windows

            return Windows()
        if platform == "darwin":
            from tco.deep.system.macos import MacOS

            return MacOS()
        if platform.startswith(("freebsd", "netbsd", "dragonfly")):
            from tco.deep.system.posix import Posix

            return Posix()
    except ImportError:  # This Python was built without ctypes.
        pass
    return System()


_system = _host()

own_stack = _system.own_stack
reserve_main_stack = _system.reserve_main_stack
prepare_large_stacks = _system.prepare_large_stacks
large_stack = _system.large_stack
thread_stack_size = _system.thread_stack_size
restart = _system.restart
settle_after_restart = _system.settle_after_restart
free_memory = _system.free_memory
limits_address_space = _system.limits_address_space
promises_what_is_reserved = _system.promises_what_is_reserved
before_limiting_address_space = _system.before_limiting_address_space
