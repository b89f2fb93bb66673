"""Telling when a private copy of a generator or coroutine is being closed.

`close` drops what a generator returns, so a step would be lost, and its call never made. A copy that is being closed
therefore makes ordinary calls. It gets that far only by catching an exception. Mostly that is GeneratorExit, which its
own code notes. But if its delegate raises another error as it is closed, the copy gets that one, and has to ask here.
"""

from __future__ import annotations

from sys import _getframe

from tco.core.flags import KIND
from tco.core.frames import is_ours
from tco.core.marks import origin_of


def is_cut_off() -> bool:
    """Whether the copy that calls this was resumed by `close`.

    `send` and `throw` come by way of the frame that delegates to it, which is an entry, a copy or the loop.
    """
    caller = _getframe(1).f_back
    if not caller or not caller.f_code.co_flags & KIND:
        return True
    return not (is_ours(caller.f_code) or origin_of(caller.f_code))
