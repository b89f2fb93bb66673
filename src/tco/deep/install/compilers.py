"""Letting numba, which compiles a function's bytecode, see the function as it was before its depth check.

Any protected function may be handed to it, at any time, by a decorator or by a call. Nothing marks such a
function beforehand, so it is numba's way of reading a function's code that is changed.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import CodeType, ModuleType
from typing import Any

from tco.core.marks import original_code

_READER = "numba.core.bytecode"


class _Watcher:
    """An import hook that finds nothing. numba imports many more modules after its reader, and before it compiles."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        if name.startswith("numba."):
            _adapt_compilers()


_watcher = _Watcher()


def watch_for_compilers() -> None:
    """Adapt numba now, or else when it is imported."""
    if not _adapt_compilers() and sys.meta_path is not None and _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)


def _adapt_compilers() -> bool:
    """Have numba read the original code from now on. False if it has not been imported."""
    reader: Any = sys.modules.get(_READER)
    read = getattr(reader, "get_code_object", None)
    if read is None:
        return False

    def get_original_code(function: object) -> CodeType | None:
        code = read(function)
        return code and original_code(code)

    if read.__module__ != __name__:
        reader.get_code_object = get_original_code
    return True
